package server

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/examples/broker/store"
)

// recoveriesPerDir is how many logs are recovered at once on one disk.
const recoveriesPerDir = 8

// partition is an open replica and its records.
type partition struct {
	*logdirs.Replica
	log *store.Log
	// lastAppend is the produced batch that was queued last.
	lastAppend atomic.Pointer[pendingAppend]
	// fetcher is the one that copies its records, or nil. Only onEvent uses it.
	fetcher *fetcher
}

// onEvent does no I/O itself, so that a hung disk never holds up later events.
func (b *Broker) onEvent(e logdirs.Event) {
	if observe := b.cfg.Node.OnEvent; observe != nil {
		observe(e)
	}
	p := b.partitionOf(e.Replica)
	switch e.Kind {
	case logdirs.Created, logdirs.Opened:
		b.attach(e.Replica)
	case logdirs.Leader:
		b.stopFollowing(p)
	case logdirs.Follower:
		b.follow(p, e.Partition)
	case logdirs.Offline, logdirs.Removed:
		if p != nil {
			b.detach(p)
		}
	case logdirs.DirChanged:
		// Recoveries that are stuck on a disk must not hold up those on its replacement.
		delete(b.recovering, e.Dir.Path)
	case logdirs.Stopped:
		for _, p := range b.partitions {
			b.detach(p)
		}
	case logdirs.TopicChanged:
	}
}

func (b *Broker) attach(r *logdirs.Replica) {
	p := &partition{Replica: r, log: store.New(b.cfg.Node.FS, r.Path(), b.cfg.SegmentBytes)}
	b.mu.Lock()
	b.partitions[r] = p
	b.mu.Unlock()
	turns := b.recovering[r.Dir()]
	if turns == nil {
		turns = make(chan struct{}, recoveriesPerDir)
		b.recovering[r.Dir()] = turns
	}
	go func() {
		turns <- struct{}{}
		defer func() { <-turns }()
		if err := r.Attach(p.log); err != nil {
			b.logger.Warn("a log could not be opened", "cause", err)
		}
	}()
}

func (b *Broker) detach(p *partition) {
	b.stopFollowing(p)
	b.mu.Lock()
	delete(b.partitions, p.Replica)
	b.mu.Unlock()
	go p.log.Close()
}

func (b *Broker) partitionOf(r *logdirs.Replica) *partition {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.partitions[r]
}

// lookup finds the partition that a request names: by its topic's name or, without one, by ID.
func (b *Broker) lookup(topic string, id [16]byte, index int32) (*partition, error) {
	if topic == "" {
		known, ok := b.node.TopicByID(id)
		if !ok {
			return nil, errcode.UnknownTopicID
		}
		topic = known.Name
	}
	r, err := b.node.Replica(topic, index)
	if err != nil {
		return nil, err
	}
	if p := b.partitionOf(r); p != nil {
		return p, nil
	}
	return nil, errcode.NotLeaderOrFollower // Its event is still on the way.
}

// leading finds a partition that this broker leads, in the epoch that the client expects.
func (b *Broker) leading(topic string, index, leaderEpoch int32) (*partition, error) {
	p, err := b.lookup(topic, [16]byte{}, index)
	if err != nil {
		return nil, err
	}
	return p, p.Leads(leaderEpoch)
}

// afterRead discards the copy if a read found it damaged, and returns the error for the
// client. Another broker then leads, and this one copies the records back.
func (p *partition) afterRead(ctx context.Context, err error) error {
	if !errors.Is(err, errcode.CorruptMessage) {
		return err
	}
	_ = p.Discard(ctx, err) // If this fails, the node keeps at it.
	return fmt.Errorf("%s: %w", err.Error(), errcode.KafkaStorageError)
}

// wireCode returns the error code for an answer.
func wireCode(err error) int16 {
	if err == nil {
		return 0
	}
	return int16(logdirs.ErrorCode(err))
}

// wireMessage returns the error message for an answer.
func wireMessage(err error) *string {
	if err == nil {
		return nil
	}
	return new(fmt.Sprintf("%.1000s", err))
}
