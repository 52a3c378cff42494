// Package faults breaks whole clusters and checks what their clients were told.
//
// The nodes are the real ones, with Raft, gossip and their files, in one process
// on the virtual time of testing/synctest. Only the network, the clocks and the
// moment of each write are the test's. It has nothing but tests: seeded runs
// whose histories go to the checker, and scripted scenarios with known answers.
package faults
