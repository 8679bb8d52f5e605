package local

import (
	"context"
	"log/slog"
	"sync"

	"github.com/pkg/errors"
	"go.etcd.io/bbolt"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/engine"
	"github.com/logdirs/logdirs/controller/internal/store"
)

const (
	// maxBatch is the size in bytes at which a commit takes no more records.
	maxBatch = 8 << 20
	// minCompaction is the least replay work, counted like bytes, that is worth a
	// snapshot.
	minCompaction = 1 << 20
)

// boltLog commits the records that wait at the same time in one transaction. It
// stops at the first write that fails, which may or may not have reached the disk.
type boltLog struct {
	file    string
	db      *store.Guarded[*bbolt.DB]
	machine *engine.Machine

	proposals chan proposal
	ctx       context.Context
	stop      context.CancelCauseFunc
	running   sync.WaitGroup

	// replay is the work of replaying the records since the last snapshot.
	replay int
	// snapshotSize holds the size of the last snapshot, unless one is being written.
	snapshotSize chan int
}

type proposal struct {
	record controller.Record
	done   chan outcome
}

type outcome struct {
	result controller.Result
	err    error
}

// openLog loads file into the machine, restarts it and writes the file
// anew. That gives back free space, and trusts no page that was not checked. On
// a full disk it goes on in the file as it is.
func openLog(file string, m *engine.Machine, logger *slog.Logger) (*boltLog, error) {
	exists, err := store.Read(file, func() error { return load(file, m) })
	if err != nil {
		return nil, err
	}
	offset := m.Offset()
	restart := m.Restart()
	snapshot := m.Snapshot().Encode()
	write := func(temp string) error { return create(temp, m.Offset(), snapshot) }
	var inPlace bool
	if exists {
		inPlace, err = store.Rewrite(file, logger, write)
	} else {
		err = store.Replace(file, write)
	}
	if err != nil {
		return nil, err
	}
	db, err := store.Guard(file, func() (*bbolt.DB, error) { return openBolt(file, false) })
	if err != nil {
		return nil, err
	}
	l := &boltLog{file: file, db: db, machine: m, proposals: make(chan proposal), snapshotSize: make(chan int, 1)}
	l.ctx, l.stop = context.WithCancelCause(context.Background())
	if inPlace {
		if err := l.update(func(tx *bbolt.Tx) error { return putRecords(tx, offset, restart) }); err != nil {
			_ = db.Close()
			return nil, err
		}
	}
	l.snapshotSize <- len(snapshot)
	l.running.Go(l.run)
	return l, nil
}

// update commits a transaction, or else stops the log. Bolt's own Update would read
// the file again after a fault, and keep its lock if that failed too.
func (l *boltLog) update(change func(*bbolt.Tx) error) error {
	err := l.db.Do(func(db *bbolt.DB) error {
		tx, err := db.Begin(true)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // It does nothing after a commit.
		if err := change(tx); err != nil {
			return err
		}
		return tx.Commit()
	})
	if err != nil {
		err = store.Failed(l.file, err)
		l.stop(err)
	}
	return err
}

func (l *boltLog) close() error {
	l.stop(ErrClosed)
	l.running.Wait()
	return l.db.Close()
}

// Confirm has nothing to ask: no one else writes to the file.
func (l *boltLog) Confirm(context.Context) error { return context.Cause(l.ctx) }

func (l *boltLog) Commit(ctx context.Context, record controller.Record) (controller.Result, error) {
	p := proposal{record, make(chan outcome, 1)}
	select {
	case l.proposals <- p:
	case <-l.ctx.Done():
		return controller.Result{}, context.Cause(l.ctx)
	case <-ctx.Done():
		return controller.Result{}, errors.WithStack(ctx.Err())
	}
	select {
	case o := <-p.done:
		return o.result, o.err
	case <-ctx.Done():
		return controller.Result{}, errors.WithStack(ctx.Err())
	}
}

func (l *boltLog) run() {
	for l.ctx.Err() == nil {
		select {
		case <-l.ctx.Done():
		case first := <-l.proposals:
			l.commit(l.gather(first))
			l.compactIfDue()
		}
	}
}

func (l *boltLog) gather(first proposal) []proposal {
	batch := []proposal{first}
	for size := len(first.record); size < maxBatch; {
		select {
		case p := <-l.proposals:
			batch, size = append(batch, p), size+len(p.record)
		default:
			return batch
		}
	}
	return batch
}

func (l *boltLog) commit(batch []proposal) {
	records := make([]controller.Record, len(batch))
	for i, p := range batch {
		records[i] = p.record
	}
	offset := l.machine.Offset()
	err := l.update(func(tx *bbolt.Tx) error { return putRecords(tx, offset, records) })
	for _, p := range batch {
		var result controller.Result
		if err == nil {
			result, err = l.machine.Apply(p.record)
			if err != nil {
				l.stop(err)
			}
			l.replay += 64 + len(p.record) + 4*len(result.Changes.Partitions)
		}
		p.done <- outcome{result, err}
	}
}

// compactIfDue starts a snapshot once replaying costs more than reading one, so
// that each record bears a constant share of the cost.
func (l *boltLog) compactIfDue() {
	select {
	case size := <-l.snapshotSize:
		if l.replay < max(minCompaction, size) {
			l.snapshotSize <- size
			return
		}
	default:
		return
	}
	l.replay = 0
	l.running.Go(func() {
		snapshot := l.machine.Snapshot()
		data := snapshot.Encode()
		_ = l.update(func(tx *bbolt.Tx) error { return putSnapshot(tx, snapshot.Offset(), data) }) // A failure stops the log.
		l.snapshotSize <- len(data)
	})
}
