package simtest_test

import (
	"errors"
	"fmt"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/simtest"
)

// careless is a broker that lets every write count.
type careless struct{ sim.Broker }

func (c careless) Begin(key assignment.Key) (string, func(error) error, error) {
	folder, end, err := c.Broker.Begin(key)
	return folder, func(error) error { return end(nil) }, err
}

func ExampleSearch() {
	sys := sim.System{Broker: func(p *sim.Process) sim.Broker { return careless{sim.NewBroker(p)} }}

	// Printing err would also show the few steps that lead to it.
	err := simtest.Search(sys, 1, 100)
	var violation *sim.Violation
	if errors.As(err, &violation) {
		fmt.Println(violation.Guarantee)
	}
	// Output: G2 (a failed directory takes nothing)
}
