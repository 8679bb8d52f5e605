package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/examples/broker/store"
	"github.com/logdirs/logdirs/replication"
)

// handOverWait bounds how long the refusals in one answer wait to name the next leader.
const handOverWait = time.Second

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
// answers. That holds for acks=1 too, so every acknowledged record is kept. The batches point
// into frame, which it takes over.
func (b *Broker) produce(ctx context.Context, req *kmsg.ProduceRequest, frame *[]byte, respond func(kmsg.Response) error) func() error {
	ctx, cancel := within(ctx, req.TimeoutMillis)
	resp, acks := req.ResponseKind().(*kmsg.ProduceResponse), req.Acks
	var queued []*pendingAppend // for each partition of resp, or nil if it was refused
	var results []error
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
			queued, results = append(queued, pending), append(results, err)
		}
	}
	return func() error {
		defer cancel()
		next := 0
		for _, topic := range resp.Topics {
			for i := range topic.Partitions {
				if pending := queued[next]; pending != nil {
					results[next] = pending.acknowledge(ctx, &topic.Partitions[i])
				}
				next++
			}
		}
		failed := cmp.Or(results...) != nil
		if failed {
			b.refuse(ctx, resp, results)
		} else {
			defer buffers.Put(frame) // After a failure, an append that hangs may still read it.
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

// refuse puts the errors among results, which has one entry for each partition, into an answer. It
// names each one's leader, which spares the client a Metadata request and the wait before that.
func (b *Broker) refuse(ctx context.Context, resp *kmsg.ProduceResponse, results []error) {
	ctx, cancel := context.WithTimeout(ctx, handOverWait)
	defer cancel()
	for _, topic := range resp.Topics {
		if known, ok := b.node.TopicByID(topic.TopicID); ok {
			topic.Topic = known.Name
		}
		for i := range topic.Partitions {
			answer, err := &topic.Partitions[i], results[0]
			results = results[1:]
			if err == nil {
				continue
			}
			to := b.node.Redirect(ctx, topic.Topic, answer.Partition, err)
			answer.ErrorCode, answer.ErrorMessage = int16(to.Code), wireMessage(err)
			listener, known := b.listenerOf(to.Leader)
			if !known {
				continue
			}
			answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch = to.Leader, to.LeaderEpoch
			if !slices.ContainsFunc(resp.Brokers, func(named kmsg.ProduceResponseBroker) bool { return named.NodeID == to.Leader }) {
				resp.Brokers = append(resp.Brokers, kmsg.ProduceResponseBroker{NodeID: to.Leader, Host: listener.Host, Port: int32(listener.Port)})
			}
		}
	}
}
