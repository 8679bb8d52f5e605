// Package processes runs examples/broker as real processes on real disks, and kills, pauses
// and cuts them off while kcat and franz-go write. It also blanks, restores, swaps and rebuilds
// the controllers' stores. Its tests carry the build tag "faults", and need kcat as well as
// what package faulttest needs.
package processes
