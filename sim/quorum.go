package sim

import (
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
)

// Quorum is the world as one active [Controller] sees it: a replicated log, and
// the brokers that follow it. Once another is active, its calls do nothing.
type Quorum struct {
	ClusterID string
	// Log holds the records that were committed before it became active. They have
	// been published.
	Log [][]byte

	cluster    *Cluster
	controller Controller
	alarm      alarm
	pending    []appended
	committing bool
	// abort fails the requests that have not been answered.
	abort []*exchange
}

type appended struct {
	record    []byte
	committed func()
}

// quorum is the state of the controllers that outlasts a change of the active one.
type quorum struct {
	active     *Quorum
	log        [][]byte
	paused     bool
	overloaded bool
	slow       time.Duration // the time that a commit takes, if above zero
}

func (q *quorum) impaired() bool { return q.paused || q.overloaded || q.slow > 0 }

// Now returns the fake time.
func (q *Quorum) Now() time.Time { return epoch.Add(q.cluster.now) }

func (q *Quorum) current() bool { return q.cluster.quorum.active == q }

// Append adds a record to the log, and calls committed once it is safe. Records
// commit in order. Those that have not are lost when the controller changes.
func (q *Quorum) Append(record []byte, committed func()) {
	q.pending = append(q.pending, appended{record, committed})
	q.commit()
}

func (q *Quorum) commit() {
	c := q.cluster
	if q.committing || len(q.pending) == 0 {
		return
	}
	q.committing = true
	latency, batch := c.between(time.Millisecond, 3*time.Millisecond), len(q.pending)
	if c.quorum.slow > 0 {
		latency = c.quorum.slow
		c.fired[faultSlowCommit]++
		c.emit(&Event{Kind: Interrupted})
	}
	c.after(latency, func() {
		if !q.current() {
			return
		}
		if c.quorum.paused {
			q.committing = false
			return
		}
		if latency > 3*time.Millisecond {
			c.emit(&Event{Kind: Interrupted})
		}
		for range batch {
			next := q.pending[0]
			q.pending[0], q.pending = appended{}, q.pending[1:]
			c.quorum.log = append(c.quorum.log, next.record)
			next.committed()
		}
		q.committing = false
		q.step()
	})
}

func (q *Quorum) step() {
	if c := q.cluster; q.current() && !c.quorum.paused {
		q.alarm.reset(&c.clock, q.controller.Step())
		q.commit()
	}
}

// Publish announces what a committed record changed, in all partitions. The
// simulator checks it and hands each broker its share.
func (q *Quorum) Publish(u assignment.Update) {
	c := q.cluster
	if !q.current() {
		return
	}
	shares := make([]share, len(c.machines))
	each := func(replicas []int32, add func(*share, int32)) {
		for _, id := range replicas {
			if c.machine(id) != nil {
				add(&shares[id-1], id)
			}
		}
	}
	for _, key := range u.RemovedPartitions {
		if last := c.checker.partitions[key]; last != nil {
			each(last.Replicas, func(s *share, _ int32) { s.removed = append(s.removed, key) })
			if c.topics[last.Topic] == key.TopicID {
				delete(c.topics, last.Topic)
			}
		}
	}
	for i := range u.Partitions {
		next := &u.Partitions[i]
		last := c.checker.partitions[next.Key]
		if last == nil {
			c.topics[next.Topic] = next.TopicID
			continue
		}
		each(last.Replicas, func(s *share, id int32) {
			if !slices.Contains(next.Replicas, id) {
				s.removed = append(s.removed, next.Key)
			}
		})
	}
	c.emit(&Event{Kind: Committed, Update: &u})
	for i := range u.Partitions {
		p := c.checker.partitions[u.Partitions[i].Key].Partition
		each(p.Replicas, func(s *share, _ int32) { s.partitions = append(s.partitions, p) })
	}
	for i, m := range c.machines {
		if m.running() {
			shares[i].offset, shares[i].brokers, shares[i].removedBrokers = u.Offset, u.Brokers, u.RemovedBrokers
			m.process.push(shares[i])
		}
	}
}

// activateController makes another controller active, from the committed log.
func (c *Cluster) activateController() {
	old := c.quorum.active
	q := &Quorum{ClusterID: clusterID, Log: slices.Clip(c.quorum.log), cluster: c}
	q.alarm.ring = q.step
	c.quorum.active = q
	if old != nil {
		c.fired[faultFailover]++
		c.emit(&Event{Kind: Interrupted})
		for _, x := range old.abort {
			x.lost()
		}
	}
	q.controller = c.sys.Controller(q)
	q.step()
}

// administer sends an operator's request straight to the controller.
func (c *Cluster) administer(req Request, reply func(Response)) {
	if q := c.quorum.active; !c.quorum.paused {
		q.controller.Serve(req, reply)
		q.step()
	}
}
