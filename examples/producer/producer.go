package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

// produce offers a numbered record every millisecond until ctx ends. It keeps
// nothing but a count: a new leader gets everything from the first record that
// was not acknowledged, so a record may be stored twice.
func (c *cluster) produce(ctx context.Context) {
	pace := time.NewTicker(time.Millisecond)
	defer pace.Stop()
	for ; ctx.Err() == nil; pause(ctx) {
		leader := c.leader()
		if leader == nil {
			continue
		}
		for number := c.acked.Load(); ctx.Err() == nil; number++ {
			<-pace.C
			if leader.produce(ctx, number, func() { raise(&c.acked, number+1) }) != nil {
				break
			}
		}
	}
}

// verify checks that a log holds the first acked records, whole and in order.
func verify(log io.Reader, acked int64) error {
	record := make([]byte, recordSize)
	for next := int64(0); next < acked; {
		if _, err := io.ReadFull(log, record); err != nil {
			return fmt.Errorf("record %d is lost: %w", next, err)
		}
		switch epoch, number := parseRecord(record); {
		case !bytes.Equal(record, newRecord(epoch, number)):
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
