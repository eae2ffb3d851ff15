// Spins in a method, three calls deep.
package main

import "time"

type counter struct{ total uint64 }

//go:noinline
func (c *counter) spin() {
	for i := uint64(0); i < 1000000; i++ {
		c.total = c.total*31 + i
	}
}

//go:noinline
func middle(c *counter) {
	c.spin()
}

func main() {
	c := &counter{}
	for start := time.Now(); time.Since(start) < 400*time.Millisecond; {
		middle(c)
	}
}
