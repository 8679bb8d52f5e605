// Package processes runs examples/broker as real processes on real disks, and kills, pauses
// and cuts them off while kcat and franz-go write. Its tests carry the build tag "faults", and
// need kcat as well as what package faulttest needs.
package processes
