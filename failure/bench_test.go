package failure_test

import (
	"testing"

	"github.com/logdirs/logdirs/failure"
)

// BenchmarkAdmit times admitting and finishing a write, stall tracking included.
// In parallel each core has its own handle of one gate, and ns/op is the wall
// time divided by the operations of all cores.
func BenchmarkAdmit(b *testing.B) {
	var gate failure.Gate
	b.Run("serial", func(b *testing.B) {
		b.ReportAllocs()
		h := gate.Open()
		for b.Loop() {
			if err := h.Do(failure.Write, nothing); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("parallel", func(b *testing.B) {
		b.ReportAllocs()
		b.RunParallel(func(pb *testing.PB) {
			h := gate.Open()
			for pb.Next() {
				if err := h.Do(failure.Write, nothing); err != nil {
					b.Error(err)
					return
				}
			}
		})
	})
}

func BenchmarkTick(b *testing.B) {
	var gate failure.Gate
	for range 100_000 {
		gate.Open()
	}
	for b.Loop() {
		gate.Tick()
	}
}
