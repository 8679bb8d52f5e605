package nodetest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// requestTimeout is how long a client waits for a broker.
const requestTimeout = 5 * time.Second

func (c *cluster) setWriteGap(gap time.Duration) stage.Reason {
	c.nextWrite = time.Now().Add(gap)
	return stage.Set(&c.writeGap, gap)
}

func (c *cluster) writeAtRandom() {
	all := c.partitions()
	if len(all) == 0 {
		return
	}
	p := all[c.rand.IntN(len(all))]
	to := p.Leader
	// One client in ten has old metadata, and may find a deposed leader.
	if other := p.Replicas[c.rand.IntN(len(p.Replicas))]; c.rand.IntN(10) == 0 && c.viewOf(other, p).Leader == other {
		to = other
	}
	c.write(p, to)
}

// viewOf returns what a broker knows under a partition's name, which may be that of a deleted one.
func (c *cluster) viewOf(broker int32, p assignment.Partition) (view assignment.Partition) {
	if running := c.serving(broker); running != nil {
		view, _ = running.node.Partition(p.Topic, p.Index)
	}
	return view
}

// serving returns a broker's process, or nil unless it runs and has started.
func (c *cluster) serving(broker int32) *process {
	if broker == assignment.NoLeader {
		return nil
	}
	return c.machines[broker-1].serving()
}

// request runs a client's call to a broker. It calls done with the result, under mu, and then
// sends that to the channel.
func (c *cluster) request(broker int32, call func(context.Context, Broker) error, done func(error)) <-chan error {
	result := make(chan error, 1)
	p := c.serving(broker)
	go func() {
		err := stage.ErrNoLeader
		if p != nil {
			ctx, cancel := context.WithTimeout(p.alive, requestTimeout)
			defer cancel()
			c.guarded(p.alive, func() { err = call(ctx, p.broker) })
			if err != nil {
				c.suspect(err.Error())
			}
			if err != nil && ctx.Err() != nil {
				err = fmt.Errorf("%w: %w", err, ctx.Err())
			}
		}
		c.locked(func() {
			if broker != assignment.NoLeader && (p == nil || p.dead()) {
				err = stage.ErrBrokerDown
			}
			if c.err() == nil {
				done(err)
			}
		})
		result <- err
	}()
	return result
}

// turnedAway reports whether a write's error shows that no leader has admitted it.
func turnedAway(err error) bool {
	return slices.ContainsFunc([]error{stage.ErrNoLeader, stage.ErrBrokerDown, errcode.NotLeaderOrFollower, errcode.NotEnoughReplicas},
		func(refusal error) bool { return errors.Is(err, refusal) })
}

// wait lets time pass until a request has its result.
func (c *cluster) wait(result <-chan error) error {
	if !c.runUntil(2*requestTimeout, func() bool { return len(result) > 0 }) {
		return errors.New("the call has not returned, although its context has ended")
	}
	return <-result
}

func (c *cluster) write(p assignment.Partition, to int32) <-chan error {
	var l *ledger
	var record string
	var attempt int
	var losses uint32
	c.locked(func() {
		l, record = c.ledgers[p.Key], fmt.Sprint("record-", len(c.sent))
		c.sent[record], attempt, losses = p.Name(), len(l.history.Writes), l.losses
		l.history.Writes = append(l.history.Writes, stage.Write{Sent: c.now(), Stale: to != p.Leader})
		l.waiting++
	})
	view := c.viewOf(to, p)
	return c.request(to, func(ctx context.Context, b Broker) error {
		err := b.Write(ctx, p.Topic, p.Index, record)
		// The broker may have taken up the lead meanwhile.
		if now, _ := b.Node().Partition(p.Topic, p.Index); now.Leader == to && now.Key == view.Key && view.Leader != to {
			view = now
		}
		return err
	}, func(err error) {
		l.history.Writes[attempt].Answered, l.history.Writes[attempt].Err = c.now(), err
		l.waiting--
		if err != nil {
			return
		}
		e := sim.Event{Kind: sim.Acknowledged, Broker: to, Key: p.Key, LeaderEpoch: view.LeaderEpoch}
		// Nothing is owed for a topic that has been deleted, or from before a loss that was written off.
		if view.Key == p.Key && l.losses == losses {
			e.Offset, e.Log = int64(len(l.owed)), []uint64{l.sum(len(l.owed) + 1)}
		}
		c.observe(e)
		if e.Log != nil && c.judge.Owed(p.Key) > int64(len(l.owed)) {
			l.owed = append(l.owed, record)
		}
	})
}

// audit reads a partition from its leader, and checks G5 on what comes back. See [ledger.compare] for whole.
func (c *cluster) audit(p assignment.Partition, whole bool) <-chan error {
	var records, owed []string
	var losses uint32
	var replica *logdirs.Replica
	c.locked(func() { owed, losses = c.ledgers[p.Key].owed, c.ledgers[p.Key].losses })
	return c.request(p.Leader, func(ctx context.Context, b Broker) (err error) {
		replica, _ = b.Node().Replica(p.Topic, p.Index)
		records, err = b.Read(ctx, p.Topic, p.Index)
		return err
	}, func(err error) {
		l := c.ledgers[p.Key]
		if err != nil || l.losses != losses || l.history.Deleted > 0 {
			return
		}
		flaw := l.compare(records, owed, whole, func(record string) bool { return c.sent[record] == p.Name() })
		if flaw == "" && whole && replica != nil {
			flaw = l.compareEpochs(replica)
		}
		if flaw != "" {
			c.fail(c.violation(sim.G5, "b%d leads %s, and %s", p.Leader, p.Name(), flaw))
		}
	})
}
