package sim

import (
	"io/fs"
	"os"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/core"
	"github.com/logdirs/logdirs/replication"
)

// operation is one piece of the host's I/O on a copy: what logdirs.Replica does in Attach,
// Append and Follow. It goes through the broker, and the checker sees both its ends.
type operation struct {
	diskWork
	replica *replica
	use     core.Use
	change  replication.Change
	// records are those to append, or those that recovery has found.
	records []uint64
	room    [1]uint64

	number uint64
	epoch  int64 // The broker's, when it admitted the operation.
	// end ends an operation that Broker.Begin admitted, and gate any other.
	end  func(error) error
	gate core.Op
	err  error
}

// newOperation reuses one that is done, since a run makes millions.
func (c *Cluster) newOperation(use core.Use, change replication.Change, records []uint64) *operation {
	last := len(c.spareOps) - 1
	if last < 0 {
		return &operation{use: use, change: change, records: records}
	}
	op := c.spareOps[last]
	c.spareOps = c.spareOps[:last]
	op.use, op.change, op.records = use, change, records
	return op
}

// maxSpareOps bounds what a burst leaves behind.
const maxSpareOps = 64

func (c *Cluster) spare(op *operation) {
	if len(c.spareOps) < maxSpareOps {
		*op = operation{}
		c.spareOps = append(c.spareOps, op)
	}
}

var errOtherFolder = errors.New("the broker now has the replica in another folder")

// admit asks the broker. Appends always go through [Broker.Begin], so that a wrapper of
// this library's broker sees them.
func (op *operation) admit(r *replica) (err error) {
	if op.end != nil {
		return nil
	}
	if r.open != nil && op.use != core.Append {
		op.gate, err = r.open.Begin(op.use)
		return err
	}
	folder, end, err := r.process.broker.Begin(r.key)
	if err == nil && folder != r.folder {
		_ = end(nil) // Nothing was done.
		return errOtherFolder
	}
	op.end = end
	return err
}

// start reports whether the broker has admitted the operation.
func (r *replica) start(op *operation) bool {
	p, c := r.process, r.process.cluster
	if err := op.admit(r); err != nil {
		op.refuseClients(r, err)
		if r.open != nil && op.change.Kind != replication.Nothing {
			r.log.Abort()
		} else {
			r.fail(op.use, err)
		}
		return false
	}
	s := p.machine.slotAt(r.folder)
	if s == nil {
		c.fail(errors.Errorf("b%d admitted a write to %q, which is in none of its log directories", p.ID, r.folder))
		return false
	}
	c.ops++
	r.busy++
	op.replica, op.number, op.epoch = r, c.ops, p.epoch
	c.emit(&Event{Kind: Admitted, Broker: p.ID, Disk: s.disk.name, Key: r.key, Op: op.number})
	op.start(p, s, op, byHost)
	return true
}

// refuseClients answers those whose records the operation was to append, if any.
func (op *operation) refuseClients(r *replica, cause error) {
	if op.change.Kind == replication.Append {
		r.process.cluster.watch.answered(r, len(op.records), cause)
	}
}

// fail ends a log whose records are in doubt.
func (r *replica) fail(use core.Use, cause error) {
	if r.open != nil && use == core.Recover {
		r.open.End(cause)
	}
	r.log.Close(cause)
	if r.open == nil {
		r.process.logs.ended(r.key)
	}
	r.process.Notify()
}

func (op *operation) work() {
	r := op.replica
	r.working++
	r.process.cluster.watch.touch(r.key)
	switch op.use {
	case core.Append:
		op.err = r.withFile(func(f disk.File) error { return writeRecords(f, len(r.records), op.records) })
	case core.Truncate:
		op.err = r.truncate(op.change.At.Offset)
	case core.Sync:
		op.err = r.withFile(r.sync)
	default:
		op.records, op.err = r.recover()
	}
	r.working--
}

// withFile opens the log by its path, so that a folder or a disk that has gone shows.
func (r *replica) withFile(use func(disk.File) error) error {
	if r.file == "" {
		r.file = r.folder + "/" + recordsFile
	}
	flag := os.O_WRONLY
	if len(r.records) == 0 {
		flag |= os.O_CREATE
	}
	f, err := r.process.FS.OpenFile(r.file, flag, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(f)
}

func (r *replica) sync(f disk.File) error {
	err := f.Sync()
	if err == nil && !r.named {
		err = r.process.FS.SyncDir(r.folder)
		r.named = err == nil
	}
	return err
}

func (r *replica) truncate(offset int64) error {
	return r.withFile(func(f disk.File) error {
		if err := f.Truncate(offset * recordSize); err != nil {
			return err
		}
		return r.sync(f)
	})
}

// recover takes the broker's word that a copy is clean, as a real host would.
func (r *replica) recover() ([]uint64, error) {
	// The library's broker drops what a failed sync left in the cache. Under another, the host does.
	if r.open == nil {
		if err := r.withFile(disk.DropCache); err != nil {
			return nil, err
		}
	}
	records, torn, err := readLog(r.process.FS, r.folder)
	switch {
	case err != nil || r.open != nil && r.open.Clean:
	case torn:
		err = r.truncate(int64(len(records)))
	case len(records) > 0:
		err = r.withFile(r.sync)
	}
	return records, err
}

func (op *operation) done() {
	p, r, c := op.process, op.replica, op.process.cluster
	r.busy--
	if op.err != nil && failedSync(op.err) {
		c.fired[faultUnsynced]++
		c.emit(&Event{Kind: Unsynced, Broker: p.ID, Key: r.key, Op: op.number})
	}
	if op.err == nil && op.epoch != p.epoch && !op.slot.disk.knownBad && !op.slot.disk.knownStuck {
		c.fired[faultOldWrite]++
	}
	var err error
	if op.end != nil {
		err = op.end(op.err)
	} else {
		err = op.gate.End(op.err)
	}
	if err != nil {
		op.refuseClients(r, err)
		r.fail(op.use, err)
	}
	if err != nil || op.use == core.Recover && op.err == nil && !r.recovered(op.records) {
		c.emit(&Event{Kind: Refused, Broker: p.ID, Key: r.key, Op: op.number})
		return
	}
	e := Event{Kind: Counted, Broker: p.ID, Key: r.key, Op: op.number, Log: r.sums}
	if op.use == core.Truncate {
		e.Log = r.sums[:r.keptBy(op)]
	}
	if op.err != nil {
		e.Text = errors.Cause(op.err).Error()
	}
	c.emit(&e)
	r.finish(op)
	c.spare(op)
}

// recovered tells the log what the copy holds, and reports whether it will do.
func (r *replica) recovered(records []uint64) bool {
	r.records, r.sums = records, appendSums(nil, records)
	err := r.log.Recovered(replication.Contents{Ends: appendEnds(nil, 0, records)})
	if state, _ := r.log.State(); state == replication.Recovering {
		r.process.cluster.fail(errors.WithMessagef(err, "b%d wrote an impossible log in %s", r.process.ID, r.folder))
	}
	return err == nil
}

// finish tells the log of an operation that has counted.
func (r *replica) finish(op *operation) {
	switch op.use {
	case core.Append:
		r.records, r.sums = append(r.records, op.records...), appendSums(r.sums, op.records)
		end := r.log.End(int64(len(op.records)))
		if op.change.Kind == replication.Append {
			r.acknowledgeAt(end, len(op.records))
		}
	case core.Truncate:
		r.process.cluster.fired[faultDiverged]++
		kept := r.keptBy(op)
		r.records, r.sums = slices.Clip(r.records[:kept]), slices.Clip(r.sums[:kept])
		r.log.End(0)
	case core.Sync:
		r.log.EndSync()
	default:
	}
	r.syncIfDue()
}

// keptBy returns how many records a truncation leaves.
func (r *replica) keptBy(op *operation) int { return min(int(op.change.At.Offset), len(r.records)) }

func failedSync(err error) bool {
	var failed *fs.PathError
	return errors.As(err, &failed) && failed.Op == "sync"
}
