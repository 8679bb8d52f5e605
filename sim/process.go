package sim

import (
	"io"
	"iter"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/core"
)

var errDead = errors.New("the process has ended")

// Process is the world as one run of a [Broker] sees it. Once the process has
// ended, its calls do nothing and no callback comes.
type Process struct {
	ID          int32
	ClusterID   string
	Incarnation dirid.ID
	// Rack is empty unless the cluster has racks.
	Rack string
	// LogDirs are the configured directories, which an operator has formatted.
	LogDirs []string
	FS      disk.FS
	Random  io.Reader

	cluster *Cluster
	machine *machine
	broker  Broker
	dead    bool
	woken   bool
	alarm   alarm
	// crashIn counts down the disk changes until the power fails, if above zero.
	crashIn int

	stream   stream
	epoch    int64
	replicas map[assignment.Key]*replica
	// The replicas' logs belong to core if the broker is this library's or wraps it, and
	// otherwise to logs.
	core *core.Core
	logs *ownLogs
}

// Now returns the fake time.
func (p *Process) Now() time.Time { return epoch.Add(p.cluster.now) }

// Notify asks for the broker's Step to be called before time moves on.
func (p *Process) Notify() {
	if !p.woken {
		p.woken, p.cluster.woken = true, append(p.cluster.woken, p)
	}
}

func (p *Process) step() {
	p.woken = false
	if p.dead {
		return
	}
	wake := p.broker.Step()
	if p.logs != nil {
		wake = p.logs.step(wake)
	}
	p.alarm.reset(&p.cluster.clock, wake)
	p.machine.showDisks()
}

// Opened tells the checker that the broker has opened its copy of a partition in
// folder, at which point a host recovers the log. A broker that never calls it is
// not checked for when it opens a copy.
func (p *Process) Opened(key assignment.Key, folder string) {
	if s := p.machine.slotAt(folder); s != nil && !p.dead {
		p.cluster.emit(&Event{Kind: Opened, Broker: p.ID, Disk: s.disk.name, Key: key})
	}
}

// Exit ends the process, as a broker does when it will not start or go on. The
// cause may be nil.
func (p *Process) Exit(cause error) {
	e := Event{Kind: Exited, Broker: p.ID}
	if cause != nil {
		e.Text = portable(cause)
	}
	if !p.dead {
		p.end(&e, false)
	}
}

// portable returns an error's text, with paths that read the same on any machine.
func portable(err error) string { return strings.ReplaceAll(err.Error(), `\`, "/") }

// end stops the process now, and cleans up after it once the code that is
// running has returned.
func (p *Process) end(e *Event, powerLoss bool) {
	p.dead = true
	p.cluster.emit(e)
	p.cluster.after(0, func() { p.machine.bury(p, powerLoss) })
}

// IO runs work, which does I/O in the log directory dir, after the disk's
// latency, and then done. If the disk hangs, work stops in the middle of an
// operation while all else goes on. I/O outside of work never hangs.
func (p *Process) IO(dir string, work, done func()) { p.io(dir, byBroker, work, done) }

// doer is whose I/O a piece of work is. Only the broker's own is evidence about a disk.
type doer uint8

const (
	byBroker doer = iota
	byHost
)

func (p *Process) io(dir string, by doer, work, done func()) {
	t := &brokerIO{doWork: work, whenDone: done}
	t.start(p, p.machine.slotAt(dir), t, by)
}

type brokerIO struct {
	diskWork
	doWork, whenDone func()
}

func (t *brokerIO) work() { t.doWork() }

func (t *brokerIO) done() {
	t.whenDone()
	t.process.Notify()
}

// diskWork is I/O that waits for its disk.
type diskWork struct {
	process *Process
	slot    *slot
	task    diskTask
	by      doer
}

type diskTask interface {
	work()
	done()
}

func (w *diskWork) start(p *Process, s *slot, task diskTask, by doer) {
	*w = diskWork{p, s, task, by}
	latency := p.cluster.between(100*time.Microsecond, 2*time.Millisecond)
	if s != nil && s.disk.slow > 0 {
		latency = p.cluster.between(s.disk.slow/2, s.disk.slow)
		s.disk.slowUntil = max(s.disk.slowUntil, p.cluster.now+latency)
		p.cluster.fired[faultSlow]++
	}
	p.cluster.schedule(latency, w)
}

func (w *diskWork) run() {
	switch p := w.process; {
	case p.dead:
	case w.slot != nil && w.slot.disk.hang != hangNone:
		p.suspendable(w.by, w.task.work, w.task.done)
	default:
		w.task.work()
		if !p.dead {
			w.task.done()
		}
	}
}

// job is work that a hung disk can stop and resume. It runs as a coroutine, so
// nothing runs beside it.
type job struct {
	machine *machine
	by      doer
	next    func() (struct{}, bool)
	yield   func(struct{}) bool
	done    func()
}

func (p *Process) suspendable(by doer, work, done func()) {
	j := &job{machine: p.machine, by: by, done: func() {
		if !p.dead {
			done()
		}
	}}
	j.next, _ = iter.Pull(func(yield func(struct{}) bool) {
		j.yield = yield
		work()
	})
	j.resume()
}

func (j *job) resume() {
	j.machine.job = j
	_, stuck := j.next()
	j.machine.job = nil
	if !stuck {
		j.done()
	}
}
