package nodetest

import (
	"context"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// operate makes an operator's call to the running node. It does not wait, but a refusal is put
// down to the step. then, if set, gets the result on the playing goroutine, unless the process has ended.
func (p *process) operate(s *stage.Step, call func() error, then func(error)) stage.Reason {
	c := p.cluster
	go func() {
		err := call()
		c.locked(func() {
			if p.dead() {
				return
			}
			c.later(func() {
				s.Why = stage.Refusal("broker", err)
				if then != nil {
					then(err)
				}
			})
		})
	}()
	return stage.Applied
}

// onReplica makes a step of a call about the partition and the broker that it names.
func onReplica(act func(*process, assignment.Partition, *stage.Step) stage.Reason) action {
	return onPartition(func(c *cluster, partition assignment.Partition, s *stage.Step) stage.Reason {
		if p := c.serving(s.Broker); p != nil {
			return act(p, partition, s)
		}
		return stage.NotRunning
	})
}

func onOpenCopy(act func(*process, *logdirs.Replica, *drive, *stage.Step) stage.Reason) action {
	return onReplica(func(p *process, _ assignment.Partition, s *stage.Step) stage.Reason {
		r, err := p.node.Replica(s.Topic, s.Index)
		if err != nil {
			return stage.NoOpenCopy
		}
		return act(p, r, p.drives[slices.IndexFunc(p.drives, func(d *drive) bool { return mountedAt(r.Dir(), d.path) })], s)
	})
}

// inService reports whether the running process has the disk registered.
func (d *drive) inService() (registered bool) {
	p, c := d.machine.serving(), d.machine.cluster
	if p == nil {
		return false
	}
	epoch := p.node.Summary().Epoch
	c.locked(func() {
		b, ok := c.view.Broker(p.id)
		registered = ok && b.Epoch == epoch && slices.Contains(b.Dirs, d.id)
	})
	return registered
}

// forgive tells the checker that the operator lets the broker use a failed disk again.
func (d *drive) forgive() {
	c := d.machine.cluster
	c.locked(func() {
		if !d.failedAt.IsZero() {
			d.failedAt = time.Time{}
			c.observe(sim.Event{Kind: sim.Returned, Broker: d.machine.id, Disk: d.name})
		}
	})
}

func (d *drive) restore(s *stage.Step) stage.Reason {
	p, path := d.machine.serving(), d.path
	switch {
	case p == nil:
		return stage.NotRunning
	case !d.listed:
		return stage.NotListed
	}
	d.forgive()
	return p.operate(s, func() error { return p.node.RestoreDir(p.alive, path) }, nil)
}

// replace has the operator put a blank disk into service.
func (d *drive) replace(s *stage.Step) stage.Reason {
	m := d.machine
	switch p := m.serving(); {
	case !d.listed:
		return stage.NotListed
	case !d.reachable():
		return stage.Unreachable
	case d.formatted() && (p == nil || m.blanks == 0):
		return stage.NotBlank
	case p != nil:
		d.takeIn(p, s, p.node.ReplaceDir, nil)
	default:
		wasRunning := m.kill() == stage.Applied
		d.SetCapacity(1<<40, 0)
		d.faults = slices.DeleteFunc(d.faults, func(f string) bool { return f == "full" })
		d.format(true)
		if wasRunning {
			m.start()
		}
	}
	return stage.Applied
}

// add has the operator put a disk that is not in log.dirs into service.
func (d *drive) add(s *stage.Step) stage.Reason {
	switch p := d.machine.serving(); {
	case p == nil:
		return stage.NotRunning
	case d.listed:
		return stage.Listed
	case !d.reachable():
		return stage.Unreachable
	default:
		d.takeIn(p, s, p.node.AddDir, func() { d.listed, d.retired = true, false })
		return stage.Applied
	}
}

// takeIn makes a call that may format the disk. The operator waits for it, since no broker can
// tell a bare mount point from the blank disk that it was told to format.
func (d *drive) takeIn(p *process, s *stage.Step, call func(context.Context, string) error, agreed func()) {
	path, answered := d.path, false
	d.forgive()
	d.emit(sim.Formatted)
	p.operate(s, func() error { return call(p.alive, path) }, func(err error) {
		answered = true
		if err == nil && agreed != nil {
			agreed()
		}
	})
	p.cluster.runUntil(time.Minute, func() bool { return answered || p.dead() })
}

func (d *drive) retire(s *stage.Step) stage.Reason {
	if why := d.indispensable(); why != stage.Applied {
		return why
	}
	p, path, wasRetired := d.machine.serving(), d.path, d.retired
	if p == nil {
		return stage.NotRunning
	}
	// The node acts before it answers, and its process may end in between.
	d.retired = true
	d.emit(sim.Retired)
	d.emit(sim.Troubled)
	return p.operate(s, func() error { return p.node.RetireDir(path) }, func(err error) {
		d.listed, d.retired = d.listed && err != nil, wasRetired || err == nil
	})
}

// cordon plays uncordon too.
func (d *drive) cordon(s *stage.Step) stage.Reason {
	p, path := d.machine.serving(), d.path
	if p == nil {
		return stage.NotRunning
	}
	call := p.node.CordonDir
	if s.Verb == "uncordon" {
		call = p.node.UncordonDir
	}
	return p.operate(s, func() error { return call(path) }, nil)
}

func (p *process) move(partition assignment.Partition, s *stage.Step) stage.Reason {
	copyFiles, dir := p.cluster.host.Copy, p.drives[s.Dir].path
	if copyFiles == nil {
		copyFiles = logdirs.CopyFiles
	}
	var began bool
	level := func(ctx context.Context, from, to *logdirs.Replica) error {
		err := errDead
		p.cluster.locked(func() { began = true })
		p.cluster.guarded(p.alive, func() { err = copyFiles(ctx, from, to) })
		return err
	}
	ctx, cancel := context.WithCancel(p.alive)
	current := &move{partition.Key, cancel}
	p.moves = append(p.moves, current)
	return p.operate(s, func() error { return p.node.Move(ctx, s.Topic, s.Index, dir, level) }, func(error) {
		p.moves = slices.DeleteFunc(p.moves, func(m *move) bool { return m == current })
		// A move that has begun is an effect, however it ends.
		p.cluster.locked(func() { s.Why = stage.Unless(began, s.Why) })
	})
}

// move is a call of Node.Move that has not returned.
type move struct {
	key    assignment.Key
	cancel context.CancelFunc
}

func (p *process) cancelMove(partition assignment.Partition, _ *stage.Step) stage.Reason {
	var why stage.Reason = "the replica is not moving"
	for _, m := range p.moves {
		if m.key == partition.Key {
			m.cancel()
			why = stage.Applied
		}
	}
	return why
}

var errCorrupt = errors.New("the scenario says that the copy is corrupt")

// discard counts as destroying the copy, since the host has found it corrupt. The replica
// ends at once, whatever the call returns.
func (p *process) discard(r *logdirs.Replica, d *drive, _ *stage.Step) stage.Reason {
	p.cluster.locked(func() { d.lose(sim.Destroyed, r.Partition().Key) })
	go r.Discard(p.alive, errCorrupt) //nolint:errcheck // The node keeps at it.
	return stage.Applied
}

func (p *process) acceptLoss(partition assignment.Partition, s *stage.Step) stage.Reason {
	return p.operate(s, func() error { return p.node.AcceptLoss(s.Topic, s.Index) }, func(err error) {
		if err == nil {
			p.emit(sim.Event{Kind: sim.LossAccepted, Key: partition.Key})
		}
	})
}

// busy keeps one operation on a replica going, as a compaction does.
func (p *process) busy(r *logdirs.Replica, d *drive, s *stage.Step) stage.Reason {
	op, err := r.Begin(failure.Reclaim)
	if err != nil {
		return stage.Refusal("broker", err)
	}
	d.emit(sim.Slowed)
	time.AfterFunc(s.Duration, func() {
		_ = op.End(nil) // Nothing rests on it.
	})
	return stage.Applied
}
