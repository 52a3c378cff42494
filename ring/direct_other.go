//go:build !linux

package ring

import "net"

// Direct returns c as it is. Only Linux keeps its system calls stable.
func Direct(c *net.TCPConn) net.Conn { return c }
