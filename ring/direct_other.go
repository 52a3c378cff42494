//go:build !linux || race

package ring

import "net"

// Direct returns c as it is. Only Linux keeps its system calls stable, and the race detector
// learns the order of events from the usual ones.
func Direct(c *net.TCPConn) net.Conn { return c }
