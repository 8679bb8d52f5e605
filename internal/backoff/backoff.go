// Package backoff spaces out the tries of something that keeps failing.
package backoff

import "time"

// Timer is a wait that doubles with each failure. The zero value is due at once.
type Timer struct {
	// At is when the next try is due.
	At time.Time
	// Wait is the latest wait, or zero if nothing has failed.
	Wait time.Duration
}

// Failed puts the next try off: by first the first time, and at most by limit.
func (t *Timer) Failed(now time.Time, first, limit time.Duration) {
	t.Wait = min(max(2*t.Wait, first), limit)
	t.At = now.Add(t.Wait)
}

// Due reports whether it is time for the next try.
func (t *Timer) Due(now time.Time) bool { return !now.Before(t.At) }
