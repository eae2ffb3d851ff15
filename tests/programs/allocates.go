// Writes a heap profile and a CPU profile with Go's own profiler.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var kept [][]byte

//go:noinline
func keep() {
	kept = append(kept, make([]byte, 4<<20))
}

func create(name string) *os.File {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	if err := pprof.StartCPUProfile(create("cpu.pprof")); err != nil {
		panic(err)
	}
	for start := time.Now(); time.Since(start) < 300*time.Millisecond; {
	}
	pprof.StopCPUProfile()
	keep()
	runtime.GC()
	if err := pprof.WriteHeapProfile(create("heap.pprof")); err != nil {
		panic(err)
	}
}
