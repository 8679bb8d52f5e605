package sim

import (
	"io/fs"

	"github.com/pkg/errors"
)

// write is one replica's part in a round: the leader's append, or a follower's
// catching up. It goes through the broker, and the checker sees both its ends.
type write struct {
	diskWork
	replica *replica
	round   *round
	op      uint64
	epoch   int64 // the broker's, when it admitted the write
	folder  string
	end     func(error) error

	before []uint64 // what the copy held
	err    error
}

// write reports whether the broker admitted the replica's part in a round.
func (r *replica) write(rd *round) bool {
	p, c := r.process, r.process.cluster
	if r.busy {
		return false
	}
	folder, end, err := p.broker.Begin(r.Key)
	if err != nil {
		return false
	}
	s := p.machine.slotAt(folder)
	if s == nil {
		c.fail(errors.Errorf("b%d admitted a write to %q, which is in none of its log directories", p.ID, folder))
		return false
	}
	c.ops++
	r.busy = true
	c.emit(&Event{Kind: Admitted, Broker: p.ID, Disk: s.disk.name, Key: r.Key, Op: c.ops})
	w := &write{replica: r, round: rd, op: c.ops, epoch: p.epoch, folder: folder, end: end}
	w.start(p, s, w)
	return true
}

func (w *write) work() {
	rd := w.round
	if w.replica != rd.replica {
		var kept int
		kept, w.err = w.process.matchRecords(w.folder, rd.log)
		w.before = rd.log[:kept]
		return
	}
	w.err = w.process.withLog(w.folder, func(f *logFile) error {
		kept, err := f.common(rd.log)
		if err == nil && (kept != f.length || kept != len(rd.log) || rd.log == nil) {
			rd.log, err = f.read()
		}
		if err != nil {
			return err
		}
		if w.before = rd.log; rd.write {
			rd.log = append(rd.log, w.process.cluster.rand.Uint64())
		}
		return f.match(rd.log, len(w.before))
	})
}

func (w *write) done() {
	p, r, rd := w.process, w.replica, w.round
	r.busy = false
	if w.err != nil && failedSync(w.err) {
		p.cluster.fired[faultUnsynced]++
		p.cluster.emit(&Event{Kind: Unsynced, Broker: p.ID, Key: r.Key, Op: w.op})
	}
	e := Event{Kind: Counted, Broker: p.ID, Key: r.Key, Op: w.op, Log: w.before}
	if w.end(w.err) != nil {
		e.Kind, e.Log = Refused, nil
	} else if w.err != nil {
		e.Text = errors.Cause(w.err).Error()
	}
	ok := e.Kind == Counted
	if w.err == nil && w.epoch != p.epoch && !w.slot.disk.knownBad && !w.slot.disk.knownStuck {
		p.cluster.fired[faultOldWrite]++
	}
	if w.err != nil || !ok {
		p.Notify()
	}
	p.cluster.emit(&e)
	if r == rd.replica {
		rd.appended(ok)
		return
	}
	if ok && r.follows(rd) {
		rd.level = append(rd.level, p.ID)
	}
	rd.progress()
}

func failedSync(err error) bool {
	var failed *fs.PathError
	return errors.As(err, &failed) && failed.Op == "sync"
}
