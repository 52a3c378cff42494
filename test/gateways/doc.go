// Package gateways tests the files in deploy/ with real gateways in front of a real
// cluster. It needs Debian's packages nginx, caddy and libnginx-mod-http-lua, and
// skips a gateway that is absent.
package gateways
