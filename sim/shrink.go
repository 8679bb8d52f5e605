package sim

import (
	"slices"

	"github.com/pkg/errors"
)

// Shrink returns a scenario with as few of the steps of s as still break the
// same guarantee, or still panic. If s does neither, it returns s.
func Shrink(s *Scenario, sys System) *Scenario {
	sys.Trace = nil
	// try returns the steps up to the violation, if there is one.
	try := func(steps []step) ([]step, Guarantee) {
		report := (&Scenario{shape: s.shape, steps: steps}).Run(sys)
		var v *Violation
		switch played := steps[:len(report.Played.steps)]; {
		case errors.As(report.Err, &v):
			return played, v.Guarantee
		case errors.As(report.Err, new(*PanicError)):
			return played, "no panic"
		}
		return nil, ""
	}
	bare := make([]step, len(s.steps))
	for i, each := range s.steps {
		bare[i] = step{text: each.text, verb: each.verb, args: each.args}
	}
	steps, broken := try(bare)
	if broken == "" {
		return s
	}
	for before := -1; before != len(steps); {
		before = len(steps)
		for size := (len(steps) + 1) / 2; size > 0; size /= 2 {
			for i := 0; i+size <= len(steps); {
				if fewer, g := try(slices.Concat(steps[:i], steps[i+size:])); g == broken {
					steps = fewer
				} else {
					i += size
				}
			}
		}
	}
	return &Scenario{shape: s.shape, steps: steps}
}
