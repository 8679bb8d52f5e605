package logdirs

import (
	"cmp"
	"context"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/core"
	"github.com/logdirs/logdirs/replication"
)

// Log is the host's records in one replica's folder. The node calls it when the protocol
// needs that, with the directory's gate already passed, so its methods do plain I/O and return
// the filesystem's errors. After an error the [Replica] ends, and is [Opened] again.
//
// Recover runs alone. Appends and Truncate run one at a time. Sync may overlap an append, but not
// Truncate. A read, and the remove of [Replica.Trim], may overlap any of these and each other.
// A read that overlaps Truncate may fail or get other records: the node drops its result.
type Log interface {
	// Recover opens the files and says what they hold. It is called first, and once. Unless
	// clean is set, it must check the records and cut the log at the first that is torn or
	// missing, in whichever file: a crash can keep a later write and lose an earlier one. If it can
	// tell that damaged records had been synced, it returns an error that wraps
	// errcode.CorruptMessage, and the copy is discarded.
	Recover(clean bool) (replication.Contents, error)
	// Truncate removes the records from offset on, so that the next one has that offset. If
	// offset lies outside the log, it removes them all, and the next Recover must give it as the
	// start. That happens only to a host that trims. Sync follows at once.
	Truncate(offset int64) error
	// Sync makes the log durable as it was at the call: its records, and the names of the files
	// that were made or removed. The first call also covers what an earlier process wrote.
	Sync() error
}

// Attach recovers the host's log, after which the replica leads or follows as the metadata
// says. Call it once for each [Created] and [Opened] event, on a goroutine that may wait for
// the disk. A host whose partitions have one replica can do without it, and use [Replica.Write].
//
// If it fails, the replica ends, and the node tries again with a new one where that can help.
func (r *Replica) Attach(log Log) error {
	if state, err := r.copy.Log.State(); state == replication.Closed {
		return err
	}
	if !r.log.CompareAndSwap(nil, &log) {
		return errors.Wrap(errcode.InvalidRequest, "the replica has a log already")
	}
	var short error
	err := r.Recover(func() error {
		contents, err := log.Recover(r.copy.Clean)
		// A process that was killed leaves records that can be read, but are not durable yet.
		if err == nil && !r.copy.Clean {
			err = log.Sync()
		}
		if err != nil {
			return err
		}
		contents.Committed = max(contents.Committed, r.copy.Committed)
		err = r.copy.Log.Recovered(contents)
		if !errors.Is(err, errcode.InvalidRequest) {
			short, err = err, nil // The core hears of it from the log.
		}
		return err
	})
	return cmp.Or(err, errors.WithMessagef(short, "recover %s", r.Partition().Name()))
}

// Log returns what [Replica.Attach] was given, or nil before that. The replica's methods refuse
// to use it until it is recovered.
func (r *Replica) Log() Log {
	if log := r.log.Load(); log != nil {
		return *log
	}
	return nil
}

// Append adds a client's records to the leader's log. write stores them from at.Offset on,
// with the leader epoch at.Epoch, and returns how many offsets they take. It does not sync.
// Appends run one at a time. Pass the result, which is the end of the records, to
// [Replica.WaitCommitted] before acknowledging them.
//
// Check the records first: any error from write ends the replica, as one from [Log] does.
// Append is refused with NOT_LEADER_OR_FOLLOWER by a follower, and with NOT_ENOUGH_REPLICAS
// while the ISR is below min.insync.replicas.
func (r *Replica) Append(write func(at replication.Position) (records int64, err error)) (replication.Position, error) {
	log := r.copy.Log
	change, err := log.BeginAppend()
	for err != nil && errors.Is(err, replication.ErrBusy) {
		<-log.Turn()
		change, err = log.BeginAppend()
	}
	if err != nil {
		return replication.Position{Epoch: replication.NoEpoch}, err
	}
	var records int64
	err = r.change(core.Append, func() (err error) {
		records, err = write(change.At)
		if err == nil && records < 0 {
			err = errors.Errorf("the append took %d offsets", records)
		}
		return err
	})
	if err != nil {
		return replication.Position{Epoch: replication.NoEpoch}, err
	}
	end := log.End(records)
	if r.node.cfg.Durability == replication.Synced && log.BeginSync() {
		go r.syncAll() //nolint:errcheck // A failure ends the log, and so reaches whoever waits.
	}
	return end, nil
}

// change does the I/O of a change that the log has allowed. On success the caller ends it.
func (r *Replica) change(use core.Use, io func() error) error {
	admitted := false
	err := r.do(use, func() error {
		admitted = true
		return io()
	})
	switch {
	case !admitted:
		r.copy.Log.Abort()
	case err != nil:
		r.copy.Log.Close(err)
	}
	return err
}

// syncAll does the sync that the log has allowed, and then any that has become due meanwhile.
func (r *Replica) syncAll() error {
	for more := true; more; more = r.copy.Log.BeginSync() {
		if err := r.do(core.Sync, r.Log().Sync); err != nil {
			r.copy.Log.Close(err)
			return err
		}
		r.copy.Log.EndSync()
	}
	return nil
}

// WaitCommitted waits until the records that [Replica.Append] said to end at a position are
// committed, and may be acknowledged. It fails at once when this replica stops leading. After
// any error the records may still be kept, so a client that retries may store them twice.
func (r *Replica) WaitCommitted(ctx context.Context, end replication.Position) error {
	result := make(chan error, 1)
	cancel := r.copy.Log.OnCommit(end, func(err error) { result <- err })
	if len(result) > 0 {
		return <-result
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		cancel()
		return errors.Wrapf(ctx.Err(), "wait for offset %d of %s to be committed", end.Offset, r.Partition().Name())
	}
}

// ServeFetch takes a follower's fetch on the leader, and says what to answer. If there are
// records to send, it runs read as [Replica.Read] would, to get those from the fetch offset up to
// at most until. Send them only if ServeFetch returns nil. It does not wait for records: for
// that use [Replica.WaitFetch] or, in a request of many partitions, [Replica.Notify].
func (r *Replica) ServeFetch(fetch replication.Fetch, read func(until int64) error) (replication.Answer, error) {
	answer, err := r.copy.Log.ServeFetch(fetch)
	if err != nil {
		return answer, err
	}
	return r.serve(answer, fetch.LeaderEpoch, fetch.From.Offset, read)
}

// ServeConsumer is like [Replica.ServeFetch] for a consumer, which gets only committed records.
// leaderEpoch is the current leader epoch of its request, or [replication.NoEpoch]. An offset
// outside the log is refused with OFFSET_OUT_OF_RANGE.
func (r *Replica) ServeConsumer(leaderEpoch int32, offset int64, read func(until int64) error) (replication.Answer, error) {
	answer, err := r.copy.Log.ServeConsumer(leaderEpoch, offset)
	if err != nil {
		return answer, err
	}
	return r.serve(answer, leaderEpoch, offset, read)
}

func (r *Replica) serve(answer replication.Answer, leaderEpoch int32, from int64, read func(until int64) error) (replication.Answer, error) {
	until := answer.Until
	if until == from {
		return answer, nil
	}
	if err := r.Read(func() error { return read(until) }); err != nil {
		return replication.Answer{}, err
	}
	// A leader that was deposed meanwhile may have read another's records at those offsets.
	return answer, r.copy.Log.Leads(leaderEpoch)
}

// NextFetch returns what this follower is to ask next, and of which broker. It fails while
// there is nothing to ask: before [Replica.Attach], with no other leader, or during a change.
func (r *Replica) NextFetch() (fetch replication.Fetch, leader int32, err error) {
	return r.copy.Log.NextFetch()
}

// Follow takes the leader's answer to a fetch. Call it for every answer, also one without
// records, but not for an error other than OFFSET_OUT_OF_RANGE. batches has the leader epoch
// and end offset of each batch that came, and write appends those batches as they are, without
// syncing. With no batches, write is not called.
//
// It truncates the log, or calls write and syncs, or does neither. An answer that has been
// overtaken is refused, and costs nothing but another fetch.
func (r *Replica) Follow(fetch replication.Fetch, answer replication.Answer, batches []replication.Position, write func() error) error {
	log := r.copy.Log
	change, err := log.BeginFollow(fetch, answer, batches)
	switch {
	case err != nil || change.Kind == replication.Nothing:
		return err
	case change.Kind == replication.Truncate:
		err = r.change(core.Truncate, func() error { return r.truncate(change.At.Offset) })
	default:
		err = r.change(core.Append, write)
	}
	if err != nil {
		return err
	}
	log.End(0)
	if r.node.cfg.Durability == replication.Synced && log.BeginSync() {
		return r.syncAll()
	}
	return nil
}

// truncate always syncs, or a crash could bring back records that a later leader never had.
func (r *Replica) truncate(offset int64) error {
	log := r.Log()
	if err := log.Truncate(offset); err != nil {
		return err
	}
	return log.Sync()
}

// Leads returns nil if this replica is recovered and leads, and otherwise the error with which
// to answer a client. leaderEpoch is the current leader epoch of the client's request, or
// [replication.NoEpoch] if it names none. Ask before answering ListOffsets.
func (r *Replica) Leads(leaderEpoch int32) error {
	return r.copy.Log.Leads(leaderEpoch)
}

// Offsets returns how far the log reaches. Consumers may read up to its Committed.
func (r *Replica) Offsets() replication.Offsets {
	return r.copy.Log.Offsets()
}

// EndOfEpoch answers Kafka's OffsetForLeaderEpoch: it returns the latest leader epoch up to
// the given one that has records, and where they end.
func (r *Replica) EndOfEpoch(epoch int32) replication.Position {
	return r.copy.Log.EndOfEpoch(epoch)
}

// Trim moves the log start offset forward, for retention, and then runs remove as
// [Replica.Reclaim] would, to delete the records below it. It refuses to pass the committed offset.
func (r *Replica) Trim(start int64, remove func() error) error {
	if err := r.copy.Log.Trim(start); err != nil {
		return err
	}
	return r.Reclaim(remove)
}

// Notify sends to c, without waiting, whenever the replica's offsets or role may have changed
// or it has ended, until stop is called. One channel with room for one value can serve all the
// partitions of a fetch. Call Notify first and look afterwards, so that no change is missed.
func (r *Replica) Notify(c chan<- struct{}) (stop func()) {
	return r.copy.Log.Watch(func() { signal(c) })
}
