package sim

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/core"
)

// NewBroker starts this library's broker: the core of logdirs.Node, with the cluster's
// [Timeouts]. It is also an [Operator] and a [DirAdder]. It hands its
// logs to the simulator's host through p, so it may be wrapped.
func NewBroker(p *Process) Broker {
	timeouts := p.Timeouts()
	p.core = core.New(core.Config{
		Self:    heartbeat.Registration{BrokerID: p.ID, ClusterID: p.ClusterID, Incarnation: p.Incarnation, Rack: p.Rack},
		LogDirs: p.LogDirs,
		FS:      p.FS,
		Random:  p.Random,
		Notify:  p.Notify,
		Host:    newsTaker{p: p},
		Intern:  p.cluster.intern,

		HeartbeatInterval:   timeouts.BrokerHeartbeatInterval,
		SessionTimeout:      timeouts.BrokerSessionTimeout,
		RegistrationTimeout: timeouts.registration(),
		FailureTimeout:      timeouts.LogDirFailureTimeout,
		StallTimeout:        timeouts.StallTimeout,
		LagTime:             timeouts.ReplicaLagTimeMax,
		Durability:          p.cluster.shape.Durability,
		// A real reserve would be megabytes of memory for each fake disk. This is one
		// block, the least that is not rounded down to none.
		Watermarks: space.Watermarks{ReserveBytes: 4096},
	}, p.Now())
	return &builtinBroker{p: p, core: p.core, moves: map[assignment.Key]*core.Move{}}
}

type builtinBroker struct {
	p     *Process
	core  *core.Core
	moves map[assignment.Key]*core.Move // those under way
}

func (b *builtinBroker) Metadata(u assignment.Update) { b.core.Metadata(u) }

func (b *builtinBroker) Step() time.Time {
	for {
		effects := b.core.Step(b.p.Now())
		for _, call := range effects.Calls {
			b.call(call)
		}
		for _, task := range effects.Tasks {
			b.p.IO(task.Dir, task.Run, func() { b.core.Finish(task) })
		}
		if err := b.core.Err(); err != nil {
			b.p.Exit(err)
		}
		if !b.core.Busy() {
			return effects.Wake
		}
	}
}

// newsTaker passes on the part of the core's news that the simulator checks or counts.
type newsTaker struct {
	core.NoHost
	p *Process
}

func (n newsTaker) Opened(p *assignment.Partition, open *core.Copy, _ bool) {
	n.p.Opened(p.Key, open.Path)
	n.p.attach(p.Key, open.Path, open.Log, open)
}

func (n newsTaker) Removed(p *assignment.Partition) { delete(n.p.replicas, p.Key) }

func (n newsTaker) Offline(_ *assignment.Partition, cause error) {
	if errors.Is(cause, assignment.Ambiguous) {
		n.p.cluster.fired[faultAmbiguous]++
	}
}

func (n newsTaker) DirChanged(d *core.Dir) {
	n.p.cluster.watch.touchAll()
	if _, cause := d.State(); errors.Is(cause, disk.ErrLocked) {
		n.p.cluster.fired[faultLocked]++
	}
}

func (b *builtinBroker) call(call *core.Call) {
	b.p.Call(Request{Register: call.Registration, Heartbeat: call.Heartbeat, Assign: call.Assign, AlterPartition: call.Alter}, func(resp Response) {
		call.Epoch, call.Beat, call.Codes, call.Err = resp.Epoch, resp.Heartbeat, resp.Codes, resp.Err
		b.core.Answer(call)
	})
}

func (b *builtinBroker) Begin(key assignment.Key) (string, func(error) error, error) {
	open := b.core.OpenCopy(key)
	if open == nil {
		return "", nil, assignment.Unrecorded
	}
	op, err := open.Begin(core.Append)
	if err != nil {
		return "", nil, err
	}
	return open.Path, op.End, nil
}

func (b *builtinBroker) ShutDown()                                { b.core.ShutDown(errors.New("node is closed")) }
func (b *builtinBroker) ReplaceDir(path string, done func(error)) { b.core.Replace(path, done) }
func (b *builtinBroker) AddDir(path string, done func(error))     { b.core.Add(path, done) }
func (b *builtinBroker) RetireDir(path string) error              { return b.core.Retire(path) }
func (b *builtinBroker) CordonDir(path string) error              { return b.cordon(path, true) }
func (b *builtinBroker) UncordonDir(path string) error            { return b.cordon(path, false) }
func (b *builtinBroker) AcceptLoss(key assignment.Key) error      { return b.core.AcceptLoss(key) }

func (b *builtinBroker) Discard(key assignment.Key) error {
	open := b.core.OpenCopy(key)
	if open == nil {
		return b.core.Unavailable(key)
	}
	err := open.Err()
	b.core.Discard(key, open, errors.New("corrupt"), func(error) {})
	return err
}

func (b *builtinBroker) RestoreDir(path string, done func(error)) {
	atOnce := true
	b.core.Restore(path, func(err error) {
		if err == nil && atOnce {
			err = errors.New("the directory is not offline")
		}
		done(err)
	})
	atOnce = false
}

func (b *builtinBroker) cordon(path string, cordoned bool) error {
	if slices.ContainsFunc(b.core.Dirs(), func(d *core.Dir) bool {
		return filepath.ToSlash(d.Path()) == path && d.Cordoned() == cordoned
	}) {
		return errors.New(string(alreadySo))
	}
	return b.core.Cordon(path, cordoned)
}

func (b *builtinBroker) Move(key assignment.Key, dir string) error {
	var m *core.Move
	var result error
	m = b.core.Move(b.p.Now(), key, dir, core.Mover{Copy: b.copy, Done: func(err error) {
		result = err
		if m != nil {
			delete(b.moves, key)
			b.countFailedMove(m, err)
		}
	}})
	if m == nil {
		return cmp.Or(result, errors.New("the replica is there already"))
	}
	b.moves[key] = m
	return nil
}

// countFailedMove counts a move that failed in one of its last two steps.
func (b *builtinBroker) countFailedMove(m *core.Move, err error) {
	var check *fs.PathError
	var promotion *os.LinkError
	switch {
	case errors.As(err, &check) && check.Op == "stat" && check.Path == m.From.Path:
		b.p.cluster.fired[faultSourceCheck]++
	case errors.As(err, &promotion) && m.To != nil && promotion.Old == m.To.Path:
		b.p.cluster.fired[faultPromotion]++
	}
}

func (b *builtinBroker) copy(m *core.Move) {
	var records []uint64
	var err error
	b.p.io(m.From.Dir, byHost, func() {
		err = through(m.From, core.Read, func() (err error) {
			records, err = b.p.ReadRecords(m.From.Path)
			return err
		})
	}, func() {
		b.p.io(m.To.Dir, byHost, func() {
			if err == nil {
				err = through(m.To, core.Write, func() error { return b.p.WriteRecords(m.To.Path, records) })
			}
		}, func() {
			if err != nil {
				b.core.CancelMove(m, err)
			} else {
				b.core.Copied(m)
			}
		})
	})
}

func (b *builtinBroker) CancelMove(key assignment.Key) error {
	m := b.moves[key]
	if m == nil {
		return errors.New("the replica is not being moved")
	}
	b.core.CancelMove(m, errors.New("cancelled"))
	if b.moves[key] == m {
		return errors.New("the target has been reported already")
	}
	return nil
}

// through runs io as one operation on a copy.
func through(open *core.Copy, use core.Use, io func() error) error {
	op, err := open.Begin(use)
	if err != nil {
		return err
	}
	return op.End(io())
}
