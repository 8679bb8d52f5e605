package sim

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/replication"
)

const clusterID = "simulated"

// Limits on a cluster's shape.
const (
	maxBrokers = 1000
	maxDirs    = 64
)

// Shape is a cluster before anything happens to it. Its brokers are b1, b2 and
// so on, and the disks of b1 are b1/d0, b1/d1 and so on.
type Shape struct {
	// Brokers is 1 to 1,000, and Dirs, which each has, 1 to 64.
	Brokers, Dirs int
	// Seed decides IDs, delays, and what a crash keeps.
	Seed uint64
	// NoIDs makes the disks date from before directories had IDs.
	NoIDs bool
	// Durability is when a replica counts as holding a record. A [Broker] that is not this
	// library's always syncs.
	Durability replication.Durability
	// MinISR is every topic's min.insync.replicas. Zero leaves that to the controller.
	MinISR int
	// Racks deals the brokers out to that many racks in turn: b1 to r1, b2 to r2 and so on.
	// Zero leaves them without.
	Racks    int
	Timeouts Timeouts
}

func (s Shape) validate() error {
	if s.Brokers < 1 || s.Brokers > maxBrokers || s.Dirs < 1 || s.Dirs > maxDirs {
		return errors.Errorf("a cluster has 1 to %d brokers with 1 to %d dirs each, not %d with %d", maxBrokers, maxDirs, s.Brokers, s.Dirs)
	}
	if s.MinISR < 0 || s.MinISR > controller.MaxReplicas || s.Durability > replication.Unsynced {
		return errors.Errorf("a cluster is synced or unsynced, and has a minimum ISR of at most %d", controller.MaxReplicas)
	}
	if s.Racks < 0 || s.Racks > s.Brokers {
		return errors.Errorf("%d brokers cannot fill %d racks", s.Brokers, s.Racks)
	}
	return s.Timeouts.validate()
}

// rack returns a broker's, which is empty if the cluster has none.
func (s Shape) rack(broker int32) string {
	if s.Racks == 0 {
		return ""
	}
	return fmt.Sprint("r", (int(broker)-1)%s.Racks+1)
}

// Cluster is a running simulation. It is not safe for concurrent use, but
// clusters share nothing.
type Cluster struct {
	clock
	sys     System
	shape   Shape
	played  []*played
	rand    *rand.Rand
	checker Checker
	err     error
	closed  bool
	fired   map[string]int

	machines    []*machine // b1 is at index 0
	woken       []*Process
	stirred     []*replica
	controllers controllers
	topics      map[string]dirid.ID
	clients     clients
	watch       *clientWatch
	timeouts    Timeouts // the shape's, with the defaults filled in
	ops         uint64
	spareOps    []*operation
	records     uint32
	// library says that the brokers are this library's, or wrap it.
	library bool
}

// New starts a cluster's controller and brokers, and runs until they are up.
// Close it when done.
func New(shape Shape, sys System) (*Cluster, error) {
	if err := shape.validate(); err != nil {
		return nil, err
	}
	if sys.Broker == nil {
		sys.Broker = NewBroker
	}
	if sys.Controller == nil {
		sys.Controller = NewController
	}
	c := &Cluster{
		sys: sys, shape: shape, rand: rand.New(rand.NewPCG(shape.Seed, 858)),
		fired: map[string]int{}, topics: map[string]dirid.ID{}, timeouts: shape.Timeouts.withDefaults(),
	}
	if sys.WatchClients {
		c.watch = newClientWatch(c)
	}
	c.checker.LogDirFailureTimeout, c.checker.BrokerSessionTimeout = c.timeouts.LogDirFailureTimeout, c.timeouts.BrokerSessionTimeout
	c.checker.EventualG1, c.checker.LastLeaderWins = sys.EventualG1, sys.LastLeaderWins
	c.checker.init()
	c.guarded(func() {
		c.activateController()
		for i := range shape.Brokers {
			c.machines = append(c.machines, c.newMachine(int32(i+1), shape))
		}
		for _, m := range c.machines {
			m.start()
		}
		c.run(time.Second)
	})
	return c, nil
}

// Do runs one step of a scenario, such as "fail b1/d0" or "run 5s", and returns
// the lines that it prints. The step is formatted as by fmt.Sprintf.
//
// A broken guarantee or a mistyped step ends the run: no further step runs, and Do
// and [Cluster.Err] return that error from then on. A step that does not apply is
// no error: see [Cluster.Skipped].
func (c *Cluster) Do(format string, args ...any) ([]string, error) {
	text := fmt.Sprintf(format, args...)
	s, err := parseStep(text, c.shape)
	c.fail(errors.WithMessagef(err, "%.80q", text))
	if c.Err() != nil {
		return nil, c.Err()
	}
	if c.closed {
		return nil, errors.New("the cluster is closed")
	}
	c.do(s)
	return c.current().output(), c.Err()
}

func (c *Cluster) do(s step) {
	p := &played{step: s}
	c.played = append(c.played, p)
	c.emit(&Event{Kind: Scripted, Broker: s.broker, Text: s.text})
	c.guarded(func() {
		if why := s.verb.run(c, &s.args); why != applied {
			p.why = why
		}
		c.watch.touchAll()
		c.settle()
	})
}

// PanicError is a panic of the system under test. It ends the run, and shrinks
// like a [Violation].
type PanicError struct {
	// Value is what was passed to panic, as text.
	Value string
	Stack string
}

func (e *PanicError) Error() string { return "panic: " + e.Value + "\n" + e.Stack }

func (c *Cluster) guarded(run func()) {
	defer func() {
		if value := recover(); value != nil {
			c.fail(&PanicError{fmt.Sprint(value), string(debug.Stack())})
		}
	}()
	run()
}

// Err returns what has ended the run, or nil: the first *[Violation], a
// *[PanicError], or a mistyped step.
func (c *Cluster) Err() error {
	if c.err != nil {
		return c.err
	}
	return c.checker.Err()
}

// Partition returns what the controller has committed about a partition.
func (c *Cluster) Partition(topic string, index int32) (assignment.Partition, bool) {
	if p := c.partition(partitionName{topic, index}); p != nil {
		own := *p.Partition
		own.Replicas, own.Dirs, own.ISR = slices.Clone(own.Replicas), slices.Clone(own.Dirs), slices.Clone(own.ISR)
		own.Eligible, own.LastKnown = slices.Clone(own.Eligible), slices.Clone(own.LastKnown)
		return own, true
	}
	return assignment.Partition{Leader: assignment.NoLeader}, false
}

// Elapsed returns how much fake time has passed.
func (c *Cluster) Elapsed() time.Duration { return c.now }

// Scenario returns the steps so far, which replay to the same state.
func (c *Cluster) Scenario() *Scenario {
	s := &Scenario{shape: c.shape}
	for _, p := range c.played {
		s.steps = append(s.steps, p.step)
	}
	return s
}

// Fired counts how often each of [Faults] has taken effect: not that a disk was
// set to fail, say, but that an operation failed.
func (c *Cluster) Fired() map[string]int { return maps.Clone(c.fired) }

// Close ends what waits on a hung disk.
func (c *Cluster) Close() {
	c.sys.Trace, c.closed = nil, true
	for _, m := range c.machines {
		if m.process != nil {
			m.process.dead = true
			m.releaseStuck()
		}
	}
}

func (c *Cluster) fail(err error) {
	if c.Err() == nil {
		c.err = err
	}
}

func (c *Cluster) emit(e *Event) {
	e.At = c.now
	if err := c.checker.observe(e); err != nil {
		c.fail(err)
	}
	if c.watch != nil {
		c.watch.observe(e)
	}
	if c.sys.Trace != nil {
		c.sys.Trace(*e)
	}
}

// run lets time pass, unless a guarantee breaks first.
func (c *Cluster) run(d time.Duration) {
	limit := c.now + d
	c.watch.touchAll() // The step that is running may have changed any disk or link.
	c.settle()
	for c.checker.broken == nil && c.err == nil {
		due := c.next(limit)
		if due == nil {
			c.now = limit
			c.checker.advance(limit)
			return
		}
		due.run()
		c.settle()
	}
}

// maxStepsAtOnce is far more than the largest cluster needs at one instant.
const maxStepsAtOnce = 100 * maxBrokers

// settle steps every process, and tends every replica, that something has happened to.
func (c *Cluster) settle() {
	for steps, tended := 0, 0; steps < len(c.woken) || tended < len(c.stirred); {
		if steps == len(c.woken) {
			c.stirred[tended].tend()
			tended++
			continue
		}
		if steps > maxStepsAtOnce {
			c.fail(errors.Errorf("b%d never stops waking itself", c.woken[steps].ID))
			break
		}
		c.woken[steps].step()
		steps++
	}
	clear(c.woken)
	clear(c.stirred)
	c.woken, c.stirred = c.woken[:0], c.stirred[:0]
	c.watch.judge()
}

// between draws a duration.
func (c *Cluster) between(low, high time.Duration) time.Duration {
	return low + time.Duration(c.rand.Int64N(int64(high-low)+1))
}

func (c *Cluster) chance(percent int) bool { return percent > 0 && c.rand.IntN(100) < percent }

// randomBytes reads from a cluster's random source.
type randomBytes struct{ *rand.Rand }

func (r randomBytes) Read(p []byte) (int, error) {
	for i := 0; i < len(p); i += 8 {
		copy(p[i:], binary.LittleEndian.AppendUint64(make([]byte, 0, 8), r.Uint64()))
	}
	return len(p), nil
}

func (c *Cluster) newID() dirid.ID {
	id, err := dirid.NewV4(randomBytes{c.rand})
	c.fail(err)
	return id
}

func (c *Cluster) machine(id int32) *machine {
	if id < 1 || int(id) > len(c.machines) {
		return nil
	}
	return c.machines[id-1]
}

func (c *Cluster) partition(name partitionName) *partitionTruth {
	return c.checker.partitions[assignment.Key{TopicID: c.topics[name.topic], Index: name.index}]
}
