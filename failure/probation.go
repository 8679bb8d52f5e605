package failure

import (
	"cmp"
	"time"
)

const (
	defaultHold = 5 * time.Second
	// maxDoublings caps the hold time at 64 times the first.
	maxDoublings = 6
)

// Probation keeps a directory that stalls again and again from flapping. The
// directory may return once its probes have passed for a hold time, which
// doubles with each relapse. Its record is cleared when it has stayed well for
// twice the longest hold time. The zero value is ready to use.
type Probation struct {
	// Hold is the first hold time. Zero means 5 seconds.
	Hold time.Duration

	stalls  int
	passing time.Time // since when probes have passed; zero if they have not
}

func (p *Probation) hold() time.Duration { return cmp.Or(p.Hold, defaultHold) }

// Stalled records a stall, on probation or in service.
func (p *Probation) Stalled(now time.Time) {
	if !p.passing.IsZero() && now.Sub(p.passing) > 2*p.hold()<<maxDoublings {
		p.stalls = 0
	}
	p.stalls++
	p.passing = time.Time{}
}

// Passed records a good probe, and reports whether the directory may return.
func (p *Probation) Passed(now time.Time) bool {
	if p.passing.IsZero() {
		p.passing = now
	}
	return p.stalls == 0 || now.Sub(p.passing) >= p.hold()<<min(p.stalls-1, maxDoublings)
}
