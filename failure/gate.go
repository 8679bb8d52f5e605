package failure

import (
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/errcode"
)

// State is a directory's health.
type State uint8

const (
	// Online admits everything.
	Online State = iota
	// Full admits reads and deletes, but no writes.
	Full
	// Stalled admits nothing, because an operation is stuck.
	Stalled
	// Failed admits nothing.
	Failed
)

// String returns the state's name in lower case.
func (s State) String() string {
	return [...]string{"online", "full", "stalled", "failed"}[min(s, Failed)]
}

// MarshalText returns the state's name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads a state's name.
func (s *State) UnmarshalText(text []byte) error {
	for state := range Failed + 1 {
		if state.String() == string(text) {
			*s = state
			return nil
		}
	}
	return errors.Errorf("%q is not a directory's state", text)
}

// Offline reports whether the state is [Stalled] or [Failed].
func (s State) Offline() bool { return s >= Stalled }

// A gate's refusals wrap one of these, which wrap errcode.KafkaStorageError,
// and the first cause.
var (
	// ErrOffline means that the directory has stalled or failed.
	ErrOffline = fmt.Errorf("log directory is offline (%w)", errcode.KafkaStorageError)
	// ErrFull means that the directory is short of space.
	ErrFull = fmt.Errorf("log directory is full (%w)", errcode.KafkaStorageError)
)

// slots is how many ages of operation a gate tells apart. A handle's counters,
// one for each, fill a cache line.
const slots = 16

// Gate stands before all I/O in one directory. Going offline ends a gate and
// its handles for good: a directory that returns gets a new one.
//
// The zero value is an online gate. Set its fields before use and do not copy
// it. Its methods are safe for concurrent use.
type Gate struct {
	// Classify judges errors. Nil means the package's [Classify].
	Classify Classifier
	// Notify, if set, is called after the state has changed or a suspect
	// error was seen. It runs on the goroutine that did the I/O,
	// and must not block.
	Notify func()

	trouble atomic.Pointer[trouble] // nil while online
	slot    atomic.Uint32           // where operations that begin now are counted
	suspect atomic.Bool

	mu      sync.Mutex
	handles []*Handle
	age     [slots]int // for how many ticks each slot has not been empty
	watched uint32     // bit set of the slots, besides the current one, that may be in use
}

type trouble struct {
	state State
	err   error
}

// State returns the gate's state and, unless that is [Online], the error with
// which it refuses.
func (g *Gate) State() (State, error) {
	if t := g.trouble.Load(); t != nil {
		return t.state, t.err
	}
	return Online, nil
}

// Degrade moves the gate to a worse state. It does nothing if the gate is
// there or beyond, so the first cause is kept. Nor is a stalled gate's own
// refusal a reason to fail it.
func (g *Gate) Degrade(state State, cause error) {
	for {
		old := g.trouble.Load()
		if state == Online || old != nil && (old.state >= state || old.state == Stalled && errors.Is(cause, old.err)) {
			return
		}
		if g.trouble.CompareAndSwap(old, &trouble{state, refusalFor(state, cause)}) {
			g.notify()
			return
		}
	}
}

func refusalFor(state State, cause error) error {
	refusal := ErrOffline
	if state == Full {
		refusal = ErrFull
	}
	if cause == nil {
		return refusal
	}
	return fmt.Errorf("%w: %w", refusal, cause)
}

// Resume brings a full gate back online. It does nothing in any other state.
func (g *Gate) Resume() {
	if t := g.trouble.Load(); t != nil && t.state == Full && g.trouble.CompareAndSwap(t, nil) {
		g.notify()
	}
}

// Report judges an error from I/O in the directory and acts on the verdict.
// [Op.End] calls it.
//
// An error that has passed a gate already is only [Suspect]: an operation that
// copies from a dead directory must not fail the healthy one that it writes to.
func (g *Gate) Report(err error) Verdict {
	verdict := g.judge(err)
	g.act(verdict, err)
	return verdict
}

func (g *Gate) judge(err error) Verdict {
	switch {
	case err == nil:
		return Harmless
	case errors.Is(err, ErrOffline), errors.Is(err, ErrFull):
		return Suspect
	case g.Classify != nil:
		return g.Classify(err)
	}
	return Classify(err)
}

func (g *Gate) act(verdict Verdict, err error) {
	switch verdict {
	case Harmless:
	case Suspect:
		if !g.suspect.Swap(true) {
			g.notify()
		}
	case NoSpace, Unsynced:
		g.Degrade(Full, err)
	default:
		g.Degrade(Failed, err)
	}
}

func (g *Gate) notify() {
	if g.Notify != nil {
		g.Notify()
	}
}

// Suspected reports whether a [Suspect] error was seen since the last call. If so,
// read the directory's ID again, and fail the gate if it is gone.
func (g *Gate) Suspected() bool { return g.suspect.Load() && g.suspect.Swap(false) }

// Open returns a new handle. Close it when it is no longer needed.
func (g *Gate) Open() *Handle {
	h := &Handle{gate: g}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.handles = append(g.handles, h)
	return h
}

// Tick returns for how many whole periods the oldest unfinished operation has
// been running, where a period is the time between two calls. Call it about
// ten times per stall timeout: the count is exact up to 14.
//
// Counting ticks costs an operation no clock reading, and a process that was
// paused does not take its own pause for a stall.
func (g *Gate) Tick() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	current := g.slot.Load()
	var busy uint32
	g.handles = slices.DeleteFunc(g.handles, func(h *Handle) bool {
		for set := g.watched | 1<<current; set != 0; set &= set - 1 {
			if slot := bits.TrailingZeros32(set); h.running[slot].Load() != 0 {
				busy |= 1 << slot
			}
		}
		return h.Err() != nil && h.Idle()
	})
	oldest := 0
	for slot := range g.age {
		if busy&(1<<slot) == 0 {
			g.age[slot] = 0
			continue
		}
		oldest = max(oldest, g.age[slot])
		g.age[slot]++
	}
	// An operation may be entering the current slot right now, so it is watched
	// for one more tick even if it looked empty.
	g.watched = busy | 1<<current
	if free := bits.TrailingZeros32(^g.watched); free < slots {
		g.slot.Store(uint32(free))
	} else {
		g.age[current] = 0 // New operations go on entering this slot, so it tells no age.
	}
	return oldest
}

// Idle reports whether every admitted operation has ended.
func (g *Gate) Idle() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !slices.ContainsFunc(g.handles, func(h *Handle) bool { return !h.Idle() })
}
