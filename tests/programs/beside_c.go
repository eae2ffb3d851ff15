// Spins in Go, three calls deep, in a program that is linked with C code.
package main

// #include <time.h>
import "C"

var total uint64

//go:noinline
func spin() {
	for i := uint64(0); i < 5000000; i++ {
		total = total*31 + i
	}
}

//go:noinline
func middle() {
	spin()
}

func main() {
	for C.clock() < 300000 {
		middle()
	}
}
