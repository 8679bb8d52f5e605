package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/examples/internal/demo"
)

// pending is a record in a leader's buffer.
type pending struct {
	number int64
	grant  space.Grant
}

// newRecord returns a record that has its number over and over.
func newRecord(number int64) [demo.RecordSize]byte {
	return [demo.RecordSize]byte(bytes.Repeat(binary.BigEndian.AppendUint64(nil, uint64(number)), demo.RecordSize/8))
}

// produce offers a numbered record every millisecond until ctx ends. It keeps
// nothing but a count: a new leader gets everything from the first record that
// was not acknowledged, so a record may be stored twice.
func (c *cluster) produce(ctx context.Context) {
	pace := time.NewTicker(time.Millisecond)
	defer pace.Stop()
	for ; ctx.Err() == nil; <-pace.C {
		if log := c.Leader(topic, 0); log != nil {
			c.sendTo(ctx, log, pace.C)
		}
	}
}

// sendTo buffers records for a leader until it fails.
func (c *cluster) sendTo(ctx context.Context, log *demo.Log, pace <-chan time.Time) {
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	var size atomic.Int64
	buffer := make(chan pending, 1<<12) // far more than the budget allows
	defer close(buffer)
	c.producing.Go(func() {
		for first := range buffer {
			batch := []pending{first}
			for len(buffer) > 0 {
				batch = append(batch, <-buffer)
			}
			// After one batch has failed, the next must not be stored ahead of it.
			if ctx.Err() != nil || c.commit(ctx, log, batch) != nil {
				fail()
			}
			for i := range batch {
				size.Add(-demo.RecordSize)
				c.buffered.Add(-demo.RecordSize)
				batch[i].grant.Release()
			}
		}
	})
	for number := c.acked.Load(); ctx.Err() == nil; number++ {
		<-pace
		// This is what bounds memory: it waits while the directory's budget is spent.
		grant, err := log.Acquire(ctx, demo.RecordSize)
		if err != nil {
			return
		}
		raise(&c.peak, size.Add(demo.RecordSize))
		c.buffered.Add(demo.RecordSize)
		buffer <- pending{number, grant}
	}
}

// commit appends a batch, and acknowledges it once it is on every in-sync replica.
func (c *cluster) commit(ctx context.Context, log *demo.Log, batch []pending) error {
	records := make([][demo.RecordSize]byte, len(batch))
	for i := range batch {
		records[i] = newRecord(batch[i].number)
	}
	err := log.Produce(ctx, records...)
	if err == nil {
		raise(&c.acked, batch[len(batch)-1].number+1)
	}
	return err
}

// verify checks that a log holds the first acked records, whole and in order.
func verify(log io.Reader, acked int64) error {
	var record [demo.RecordSize]byte
	for next := int64(0); next < acked; {
		if _, err := io.ReadFull(log, record[:]); err != nil {
			return fmt.Errorf("record %d is lost: %w", next, err)
		}
		switch number := int64(binary.BigEndian.Uint64(record[:])); {
		case record != newRecord(number):
			return fmt.Errorf("record %d is damaged", number)
		case number > next:
			return fmt.Errorf("record %d is lost", next)
		case number == next:
			next++
		}
	}
	return nil
}

// raise makes v at least to.
func raise(v *atomic.Int64, to int64) {
	for old := v.Load(); old < to && !v.CompareAndSwap(old, to); {
		old = v.Load()
	}
}
