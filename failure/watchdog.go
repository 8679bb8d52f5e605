package failure

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/logdirs/logdirs/dirid"
)

// DefaultTimeout is the default of Kafka's log.dir.failure.timeout.ms.
const DefaultTimeout = 30 * time.Second

// Watchdog is a broker's last resort when it cannot get leadership moved off an
// offline directory: it tells the broker to stop, so that its session ends.
//
// Each directory has its own deadline, and a passed deadline matters only while
// the broker still leads from that directory. The zero value is ready to use.
// It is not safe for concurrent use.
type Watchdog struct {
	// Timeout is log.dir.failure.timeout.ms. Zero means [DefaultTimeout].
	Timeout time.Duration

	armed []deadline // oldest first
}

type deadline struct {
	dir dirid.ID
	at  time.Time
}

// TimeoutError is why a [Watchdog] fired.
type TimeoutError struct {
	Dir     dirid.ID
	Timeout time.Duration
}

func (e *TimeoutError) Error() string {
	return fmt.Sprintf("still leading from offline directory %s, and the controller has not confirmed "+
		"a hand-over within log.dir.failure.timeout.ms (%s)", e.Dir, e.Timeout)
}

func (w *Watchdog) timeout() time.Duration { return cmp.Or(w.Timeout, DefaultTimeout) }

// Arm starts the clock for a directory that has gone offline. Arming it again
// does not move its deadline.
func (w *Watchdog) Arm(dir dirid.ID, now time.Time) {
	if w.Deadline(dir).IsZero() {
		w.armed = append(w.armed, deadline{dir, now.Add(w.timeout())})
	}
}

// Cancel forgets a directory that has returned.
func (w *Watchdog) Cancel(dir dirid.ID) {
	w.CancelFunc(func(id dirid.ID) bool { return id == dir })
}

// CancelFunc forgets each directory for which settled returns true.
func (w *Watchdog) CancelFunc(settled func(dirid.ID) bool) {
	w.armed = slices.DeleteFunc(w.armed, func(d deadline) bool { return settled(d.dir) })
}

// Deadline returns a directory's deadline, or the zero time if it has none.
func (w *Watchdog) Deadline(dir dirid.ID) time.Time {
	for _, d := range w.armed {
		if d.dir == dir {
			return d.at
		}
	}
	return time.Time{}
}

// Wake returns the first deadline after now, or the zero time.
func (w *Watchdog) Wake(now time.Time) time.Time {
	for _, d := range w.armed {
		if d.at.After(now) {
			return d.at
		}
	}
	return time.Time{}
}

// Check returns a *[TimeoutError] if the broker must stop. For each directory
// past its deadline it asks leading whether the broker still leads a replica
// there whose hand-over no reply has confirmed. Call it at each deadline and
// whenever that answer may have changed.
func (w *Watchdog) Check(now time.Time, leading func(dirid.ID) bool) error {
	for _, d := range w.armed {
		if !now.Before(d.at) && leading(d.dir) {
			return &TimeoutError{Dir: d.dir, Timeout: w.timeout()}
		}
	}
	return nil
}
