package nodetest

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/internal/timeline"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

const clusterID = "nodetest"

// cluster is one run. The goroutine that plays the steps owns whatever no comment gives to another.
type cluster struct {
	host     Host
	shape    sim.Shape
	began    time.Time
	quorum   *quorum
	machines []*machine // b1 is at index 0
	rand     *rand.Rand
	// writeGap is the time between clients' writes, or zero, and nextWrite is when the next is due.
	writeGap  time.Duration
	nextWrite time.Time
	// ctx ends with the run, or at its first failure, which is then the cause.
	ctx  context.Context
	fail context.CancelCauseFunc
	// wireLatency is how long bytes take on a connection between hosts.
	wireLatency atomic.Int64
	// stirred has the playing goroutine call settle before time passes.
	stirred chan struct{}

	// mu guards the rest, and is never held across a wait.
	mu        sync.Mutex
	checker   *sim.Checker
	judge     stage.Judge
	page      *timeline.Recorder
	ids       *rand.ChaCha8
	view      assignment.View
	ledgers   map[assignment.Key]*ledger
	histories []*stage.Partition
	sent      map[string]string // every record, and the name of its partition
	listeners map[string]*listener
	// errands is what other goroutines have left for the playing one.
	errands []func()
}

func newCluster(host Host, shape sim.Shape, checker *sim.Checker, judge stage.Judge, page *timeline.Recorder) *cluster {
	c := &cluster{
		host: host, shape: shape, began: time.Now(), rand: rand.New(rand.NewPCG(shape.Seed, 0)), stirred: make(chan struct{}, 1),
		checker: checker, judge: judge, page: page,
		ledgers: map[assignment.Key]*ledger{}, sent: map[string]string{}, listeners: map[string]*listener{},
	}
	c.wireLatency.Store(int64(latency))
	var seed [32]byte
	copy(seed[:], fmt.Sprint(shape.Seed))
	c.ids = rand.NewChaCha8(seed)
	c.ctx, c.fail = context.WithCancelCause(context.Background())
	return c
}

// play starts the controller and the brokers, and plays steps until one fails.
func (c *cluster) play(steps []*stage.Step) (result stage.Result) {
	c.guarded(c.ctx, func() {
		c.locked(func() {
			c.quorum = newQuorum(c)
			c.quorum.work()
		})
		for id := range int32(c.shape.Brokers) {
			c.machines = append(c.machines, newMachine(c, id+1))
			c.machines[id].start()
		}
		c.run(time.Second)
		for ; result.Played < len(steps) && c.err() == nil; c.settle() {
			step := steps[result.Played]
			result.Played++
			c.emit(sim.Event{Kind: sim.Scripted, Broker: step.Broker, Text: step.Text})
			if why := actions[step.Verb](c, step); why != stage.Applied {
				step.Why = why
			}
		}
	})
	c.locked(func() {
		result.Elapsed, result.Err, result.Partitions = c.now(), c.err(), c.histories
		c.fail(nil)
	})
	for _, m := range c.machines {
		m.link.Release()
	}
	time.Sleep(2 * time.Minute) // The goroutines of the processes return meanwhile.
	return result
}

func (c *cluster) err() error { return context.Cause(c.ctx) }

func (c *cluster) now() time.Duration { return time.Since(c.began) }

func (c *cluster) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// guarded calls code of the host's. A panic ends the run, unless it comes after the process
// has ended, when a real one would run no code.
func (c *cluster) guarded(alive context.Context, call func()) {
	defer func() {
		if value := recover(); value != nil && alive.Err() == nil {
			c.fail(&sim.PanicError{Value: fmt.Sprint(value), Stack: string(debug.Stack())})
		}
	}()
	call()
}

// newID needs mu.
func (c *cluster) newID() dirid.ID {
	id, _ := dirid.NewV4(c.ids) // This source never fails.
	return id
}

func (c *cluster) emit(e sim.Event) { c.locked(func() { c.observe(e) }) }

// observe is emit for a caller that holds mu.
func (c *cluster) observe(e sim.Event) {
	if c.ctx.Err() != nil {
		return
	}
	e.At = c.now()
	c.page.Observe(e)
	if c.host.Trace != nil {
		c.host.Trace(e)
	}
	if err := c.checker.Observe(e); err != nil {
		c.fail(err)
	}
	if l := c.ledgers[e.Key]; l != nil {
		// With nothing owed, the checker's count cannot show that a shortened copy has lost what
		// waits or was read. Later records would be taken for those, and never be owed.
		l.reconcile(c.judge.Owed(e.Key), e.Kind == sim.LossAccepted || e.Kind == sim.Shortened && len(l.owed) == 0)
	}
	// These may come with a change of a disk's status, or leave a process to clean up after.
	switch e.Kind {
	case sim.Committed, sim.Failed, sim.Killed, sim.Exited:
		signal(c.stirred)
	case sim.Sent:
		if e.Heartbeat == nil || len(e.Heartbeat.OfflineDirs) > 0 {
			signal(c.stirred)
		}
	default:
	}
}

// committed follows the controller's state. It needs mu.
func (c *cluster) committed(u assignment.Update) {
	c.view.Apply(u)
	c.observe(sim.Event{Kind: sim.Committed, Update: &u})
	for _, p := range u.Partitions {
		if c.ledgers[p.Key] == nil {
			c.ledgers[p.Key] = &ledger{history: &stage.Partition{Topic: p.Topic, Index: p.Index, Created: c.now()}}
			c.histories = append(c.histories, c.ledgers[p.Key].history)
		}
		c.ledgers[p.Key].reconcile(c.judge.Owed(p.Key), false)
	}
	for _, key := range u.RemovedPartitions {
		c.ledgers[key].history.Deleted = c.now()
	}
}

func signal(to chan<- struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// later has the playing goroutine run an errand before time passes. It needs mu.
func (c *cluster) later(errand func()) {
	c.errands = append(c.errands, errand)
	signal(c.stirred)
}

func (c *cluster) violation(g sim.Guarantee, format string, args ...any) error {
	return &sim.Violation{Guarantee: g, At: c.now(), Detail: fmt.Sprintf(format, args...)}
}

// run lets time pass while clients write. It returns with every other goroutine at rest.
func (c *cluster) run(d time.Duration) {
	end := time.Now().Add(d)
	c.settle()
	for c.writeGap > 0 && c.nextWrite.Before(end) && c.err() == nil {
		c.sleepUntil(c.nextWrite)
		c.nextWrite = time.Now().Add(c.writeGap)
		c.writeAtRandom()
	}
	c.sleepUntil(end)
	c.settle()
}

// runUntil lets time pass until done, and reports whether that came within the limit.
func (c *cluster) runUntil(limit time.Duration, done func() bool) bool {
	end := time.Now().Add(limit)
	c.settle()
	for wait := 5 * latency; !done() && time.Now().Before(end) && c.err() == nil; wait = min(2*wait, time.Second) {
		c.run(min(wait, time.Until(end)))
	}
	return done()
}

func (c *cluster) sleepUntil(t time.Time) {
	for due := time.After(time.Until(t)); ; {
		select {
		case <-c.stirred:
			c.settle()
		case <-due:
			synctest.Wait()
			return
		case <-c.ctx.Done():
			return
		}
	}
}

// settle waits until every other goroutine is at rest, and tells the checker and the timeline
// how the links and the disks stand.
func (c *cluster) settle() {
	for {
		synctest.Wait()
		var errands []func()
		c.locked(func() { errands, c.errands = c.errands, nil })
		if errands == nil || c.err() != nil {
			break
		}
		for _, errand := range errands {
			errand()
		}
	}
	for _, m := range c.machines {
		if !m.running() && c.err() == nil {
			m.bury()
		}
		m.relink()
		m.showDisks()
	}
}

func (c *cluster) partitions() (all []assignment.Partition) {
	c.locked(func() { all = c.view.Partitions() })
	slices.SortFunc(all, func(a, b assignment.Partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
	return all
}

func (c *cluster) partition(topic string, index int32) (p assignment.Partition, ok bool) {
	c.locked(func() { p, ok = c.view.Lookup(topic, index) })
	return p, ok
}
