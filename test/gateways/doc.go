// Package gateways tests the files in deploy/ with real gateways in front of a real
// cluster. .ci/gateways installs the programs, and a test skips one that is absent.
//
// A test starts a gateway with one edition of its sample, inside a scenario:
//
//	w := newWorld(t, "a")
//	g := w.start(t, need(t, "nginx"), released, frontController)
//
// The site is then at g.URL(), and the node is w.cluster.Node("a").
package gateways
