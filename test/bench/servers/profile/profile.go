//go:build profile

// With -profiles, the benchmark builds this file into Varco's package main by an
// overlay. SIGUSR1 starts a CPU profile. SIGUSR2 writes it, and then a heap
// profile, into the working directory.
package main

import (
	"bytes"
	"errors"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

func init() {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGUSR2)
	go func() {
		var cpu bytes.Buffer
		for s := range signals {
			var err error
			if s == syscall.SIGUSR1 {
				cpu.Reset()
				err = pprof.StartCPUProfile(&cpu)
			} else {
				pprof.StopCPUProfile()
				var heap bytes.Buffer
				err = errors.Join(pprof.WriteHeapProfile(&heap), publish("cpu.prof", &cpu), publish("heap.prof", &heap))
			}
			if err != nil {
				log.Fatal(err)
			}
		}
	}()
}

// publish makes a file appear whole.
func publish(name string, content *bytes.Buffer) error {
	if err := os.WriteFile(name+".part", content.Bytes(), 0o644); err != nil {
		return err
	}
	return os.Rename(name+".part", name)
}
