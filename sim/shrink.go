package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"
)

// Shrink returns a scenario with as few of the steps of s as still break the
// same guarantee, or still panic, with short runs and no needless option. If s does
// neither, it returns s.
func Shrink(s *Scenario, sys System) *Scenario {
	sys.Trace = nil
	return s.ShrinkBy(func(s *Scenario) (int, error) {
		report := s.Run(sys)
		return len(report.Played.steps), report.Err
	})
}

// ShrinkBy is [Shrink] for another runner, which says how many steps it played and what went wrong.
func (s *Scenario) ShrinkBy(run func(*Scenario) (played int, err error)) *Scenario {
	// try returns the steps up to the violation, if there is one.
	try := func(steps []step) ([]step, Guarantee) {
		count, err := run(&Scenario{shape: s.shape, steps: steps})
		var v *Violation
		switch played := steps[:count]; {
		case errors.As(err, &v):
			return played, v.Guarantee
		case errors.As(err, new(*PanicError)):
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
	for shrunk := true; shrunk; {
		shrunk = false
		// replace puts with in place of the steps from i to j, if the failure stays.
		replace := func(i, j int, with ...step) bool {
			less, g := try(slices.Concat(steps[:i], with, steps[j:]))
			if g == broken {
				steps, shrunk = less, true
			}
			return g == broken
		}
		for size := (len(steps) + 1) / 2; size > 0; size /= 2 {
			for i := 0; i+size <= len(steps); {
				if !replace(i, i+size) {
					i += size
				}
			}
		}
		for i := 0; i < len(steps); i++ {
			for _, text := range steps[i].simpler() {
				if next, err := parseStep(text, s.shape); err == nil && replace(i, i+1, next) {
					break
				}
			}
		}
	}
	return &Scenario{shape: s.shape, steps: steps}
}

// simpler returns steps that might do in place of s, the simplest first.
func (s *step) simpler() (texts []string) {
	words := strings.Fields(s.text)
	for _, ms := range []time.Duration{1, 10, 100, 1000, 3000, 10_000, 20_000, 40_000} {
		if d := ms * time.Millisecond; words[0] == "run" && d < s.duration {
			texts = append(texts, "run "+d.String())
		}
	}
	for _, word := range words {
		if strings.Contains(word, "=") {
			texts = append(texts, strings.Replace(s.text, " "+word, "", 1))
		}
	}
	return texts
}
