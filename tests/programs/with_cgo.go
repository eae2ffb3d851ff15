// Spins in Go and in C on several goroutines, while the collector keeps interrupting them.
package main

// static __attribute__((noinline)) void c_spin(void) { for (volatile long i = 0; i < 20000000; i++); }
import "C"

import (
	"runtime"
	"sync/atomic"
	"time"
)

var stop uint32

//go:noinline
func goSpin() {
	for atomic.LoadUint32(&stop) == 0 {
	}
}

func main() {
	go goSpin()
	for start := time.Now(); time.Since(start) < 500*time.Millisecond; {
		C.c_spin()
		runtime.GC()
	}
	atomic.StoreUint32(&stop, 1)
}
