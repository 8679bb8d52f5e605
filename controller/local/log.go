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

// boltLog commits the records that wait at the same time in one transaction.
type boltLog struct {
	db      *bbolt.DB
	machine *engine.Machine
	logger  *slog.Logger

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
	db, err := openBolt(file, false)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	if inPlace {
		if err := db.Update(func(tx *bbolt.Tx) error { return putRecords(tx, offset, restart) }); err != nil {
			_ = db.Close()
			return nil, errors.WithStack(err)
		}
	}
	l := &boltLog{db: db, machine: m, logger: logger, proposals: make(chan proposal), snapshotSize: make(chan int, 1)}
	l.snapshotSize <- len(snapshot)
	l.ctx, l.stop = context.WithCancelCause(context.Background())
	l.running.Go(l.run)
	return l, nil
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

// commit survives a failed write, such as on a full disk, as long as the file
// still ends where the machine does.
func (l *boltLog) commit(batch []proposal) {
	records := make([]controller.Record, len(batch))
	for i, p := range batch {
		records[i] = p.record
	}
	offset := l.machine.Offset()
	err := l.db.Update(func(tx *bbolt.Tx) error { return putRecords(tx, offset, records) })
	if err != nil {
		l.logger.Error("cannot write the controller's log", "error", err)
	}
	if errors.Is(err, errDiverged) {
		l.stop(err)
	}
	for _, p := range batch {
		var result controller.Result
		if err == nil {
			result, err = l.machine.Apply(p.record)
			if err != nil {
				l.stop(err)
			}
			l.replay += 64 + len(p.record) + 4*len(result.Changes.Partitions)
		}
		p.done <- outcome{result, errors.Wrap(err, "write the controller's log")}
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
		if err := l.db.Update(func(tx *bbolt.Tx) error { return putSnapshot(tx, snapshot.Offset(), data) }); err != nil {
			l.logger.Warn("cannot compact the controller's log", "error", err)
		}
		l.snapshotSize <- len(data)
	})
}
