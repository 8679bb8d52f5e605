package server

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/examples/broker/store"
	"github.com/logdirs/logdirs/replication"
)

// pendingAppend is a produced batch on its way into a log.
type pendingAppend struct {
	partition *partition
	// The rest is set once done is closed.
	done       chan struct{}
	baseOffset int64
	end        replication.Position
	err        error
}

// produce queues a request's batches. The function that it returns waits for their commit and
// answers. That holds for acks=1 too, so every acknowledged record is kept.
func (b *Broker) produce(ctx context.Context, req *kmsg.ProduceRequest, respond func(kmsg.Response) error) func() error {
	ctx, cancel := within(ctx, req.TimeoutMillis)
	resp, acks := req.ResponseKind().(*kmsg.ProduceResponse), req.Acks
	var queued []*pendingAppend // for each partition of resp, or nil if it was refused
	for _, topic := range req.Topics {
		answers := add(&resp.Topics)
		answers.Topic, answers.TopicID = topic.Topic, topic.TopicID
		for _, asked := range topic.Partitions {
			var pending *pendingAppend
			p, err := b.lookup(topic.Topic, topic.TopicID, asked.Partition)
			if acks < -1 || acks > 1 {
				err = fmt.Errorf("acks is %d, and must be -1, 0 or 1: %w", acks, errcode.InvalidRequiredAcks)
			}
			if err == nil {
				pending, err = p.queue(ctx, asked.Records)
			}
			answer := add(&answers.Partitions)
			answer.Partition, answer.BaseOffset = asked.Partition, -1
			b.refuse(resp, answer, p, err)
			queued = append(queued, pending)
		}
	}
	return func() error {
		defer cancel()
		failed := false
		for _, topic := range resp.Topics {
			for i := range topic.Partitions {
				answer, pending := &topic.Partitions[i], queued[0]
				queued = queued[1:]
				if pending != nil {
					b.refuse(resp, answer, pending.partition, pending.acknowledge(ctx, answer))
				}
				failed = failed || answer.ErrorCode != 0
			}
		}
		switch {
		case acks != 0:
			return respond(resp)
		case failed:
			return errors.New("a client that wants no answer learns of an error by losing its connection")
		}
		return nil
	}
}

// queue appends a batch after those that were queued before. It does so on a goroutine of its
// own, so that a hung disk holds up neither the connection nor the answer.
func (p *partition) queue(ctx context.Context, data []byte) (*pendingAppend, error) {
	if err := p.Leads(replication.NoEpoch); err != nil {
		return nil, err
	}
	// The directory's budget bounds the memory that waits for a slow disk.
	grant, err := p.Acquire(ctx, int64(min(len(data), store.MaxBatchBytes)))
	if err != nil {
		return nil, err
	}
	a := &pendingAppend{partition: p, done: make(chan struct{})}
	previous := p.lastAppend.Swap(a)
	go func() {
		defer close(a.done)
		defer grant.Release()
		batch, err := store.Validate(data)
		if previous != nil {
			<-previous.done
		}
		if err != nil {
			a.err = err
			return
		}
		a.end, a.err = p.Append(func(at replication.Position) (int64, error) {
			batch.Stamp(at)
			a.baseOffset = at.Offset
			return batch.Offsets(), p.log.Append(batch)
		})
	}()
	return a, nil
}

// acknowledge waits until the batch is committed, and gives the answer its offsets.
func (a *pendingAppend) acknowledge(ctx context.Context, answer *kmsg.ProduceResponseTopicPartition) error {
	if err := a.appended(ctx); err != nil {
		return err
	}
	if err := a.partition.WaitCommitted(ctx, a.end); err != nil {
		return err
	}
	answer.BaseOffset, answer.LogStartOffset = a.baseOffset, a.partition.Offsets().Start
	return nil
}

// appended waits for the append, but no longer than the broker leads.
func (a *pendingAppend) appended(ctx context.Context) error {
	changed := make(chan struct{}, 1)
	defer a.partition.Notify(changed)()
	for {
		select {
		case <-a.done:
			return a.err
		default:
		}
		if err := a.partition.Leads(replication.NoEpoch); err != nil {
			return err
		}
		select {
		case <-a.done:
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// refuse puts an error, if there is one, into an answer. If another broker leads, it names
// that one, which spares the client a Metadata request.
func (b *Broker) refuse(resp *kmsg.ProduceResponse, answer *kmsg.ProduceResponseTopicPartition, p *partition, err error) {
	answer.ErrorCode, answer.ErrorMessage = wireCode(err), wireMessage(err)
	if p == nil || answer.ErrorCode != int16(errcode.NotLeaderOrFollower) {
		return
	}
	now := p.Partition()
	listener, known := b.listenerOf(now.Leader)
	if !known || now.Leader == b.id {
		return
	}
	answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch = now.Leader, now.LeaderEpoch
	if !slices.ContainsFunc(resp.Brokers, func(named kmsg.ProduceResponseBroker) bool { return named.NodeID == now.Leader }) {
		resp.Brokers = append(resp.Brokers, kmsg.ProduceResponseBroker{NodeID: now.Leader, Host: listener.Host, Port: int32(listener.Port)})
	}
}
