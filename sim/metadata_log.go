package sim

import (
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
)

// MetadataLog is the world as one active [Controller] sees it: a replicated log, and
// the brokers that follow it. Once another is active, its calls do nothing.
type MetadataLog struct {
	ClusterID string
	// Records holds the records that were committed before it became active. They have
	// been published.
	Records [][]byte

	cluster    *Cluster
	controller Controller
	// state is set if the controller is this library's, or wraps it.
	state      *controller.Controller
	alarm      alarm
	pending    []appended
	committing bool
	// abort holds the unanswered ISR proposals, which fail if the controller changes.
	abort []*exchange
}

type appended struct {
	record    []byte
	committed func()
}

// controllers is the state that outlasts a change of the active one.
type controllers struct {
	active *MetadataLog
	store
	backup *backup
	wrong  *displacement
	// starting lasts from a change of store until the controller has published something.
	starting bool
	// restarted is when the store last changed. No connection of a process that has ended outlasts that.
	restarted time.Duration
	// history and topics are as last published.
	history    assignment.History
	topics     []assignment.Topic
	paused     bool
	overloaded bool
	slow       time.Duration // the time that a commit takes, if above zero
}

func (c *controllers) impaired() bool {
	return c.paused || c.overloaded || c.slow > 0 || c.wrong != nil || c.starting
}

// Now returns the fake time.
func (l *MetadataLog) Now() time.Time { return epoch.Add(l.cluster.now) }

func (l *MetadataLog) current() bool { return l.cluster.controllers.active == l }

// Append adds a record to the log, and calls committed once it is safe. Records
// commit in order. Those that have not are lost when the controller changes.
func (l *MetadataLog) Append(record []byte, committed func()) {
	l.pending = append(l.pending, appended{record, committed})
	l.commit()
}

func (l *MetadataLog) commit() {
	c := l.cluster
	if l.committing || len(l.pending) == 0 {
		return
	}
	l.committing = true
	latency, batch := c.between(time.Millisecond, 3*time.Millisecond), len(l.pending)
	if c.controllers.slow > 0 {
		latency = c.controllers.slow
		c.fired[faultSlowCommit]++
		c.emit(&Event{Kind: Interrupted})
	}
	c.after(latency, func() {
		if !l.current() {
			return
		}
		if c.controllers.paused {
			l.committing = false
			return
		}
		if latency > 3*time.Millisecond {
			c.emit(&Event{Kind: Interrupted})
		}
		for range batch {
			next := l.pending[0]
			l.pending[0], l.pending = appended{}, l.pending[1:]
			c.controllers.records = append(c.controllers.records, next.record)
			next.committed()
		}
		l.committing = false
		l.step()
	})
}

func (l *MetadataLog) step() {
	if c := l.cluster; l.current() && !c.controllers.paused {
		l.alarm.reset(&c.clock, l.controller.Step())
		l.commit()
	}
}

// Publish announces what a committed record changed, in all partitions. The
// simulator checks it and hands each broker its share.
func (l *MetadataLog) Publish(u assignment.Update) {
	c := l.cluster
	if !l.current() {
		return
	}
	if c.controllers.starting {
		c.controllers.starting = false
		defer c.relinkAll()
	}
	if c.controllers.wrong != nil {
		l.publishWrong()
		return
	}
	c.controllers.describe(&u)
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
	var audited []*assignment.Partition // as they were, if they have records to lose
	for i := range u.Partitions {
		next := &u.Partitions[i]
		last := c.checker.partitions[next.Key]
		if last == nil {
			c.topics[next.Topic] = next.TopicID
			continue
		}
		if last.acked > 0 {
			audited = append(audited, last.Partition)
		}
		each(last.Replicas, func(s *share, id int32) {
			if !slices.Contains(next.Replicas, id) {
				s.removed = append(s.removed, next.Key)
			}
		})
	}
	c.emit(&Event{Kind: Committed, Update: &u})
	for _, last := range audited {
		// This comes after the reply, which may say that a loss was accepted.
		c.after(0, func() { c.auditChange(last) })
	}
	for i := range u.Partitions {
		p := c.checker.partitions[u.Partitions[i].Key].Partition
		each(p.Replicas, func(s *share, _ int32) { s.partitions = append(s.partitions, p) })
	}
	common := u
	common.Partitions, common.RemovedPartitions = nil, nil
	for i, m := range c.machines {
		if m.running() {
			shares[i].common = &common
			m.process.push(shares[i])
		}
	}
}

// describe keeps what a full update needs, and the checker does not have.
func (c *controllers) describe(u *assignment.Update) {
	if len(u.History.Terms) > 0 {
		c.history = u.History
	}
	if len(u.Topics)+len(u.RemovedTopics) > 0 {
		c.topics = append(slices.DeleteFunc(c.topics, func(old assignment.Topic) bool {
			return slices.Contains(u.RemovedTopics, old.ID) || slices.ContainsFunc(u.Topics, func(t assignment.Topic) bool { return t.ID == old.ID })
		}), u.Topics...)
	}
}

// activateController makes another controller active, from the committed log.
func (c *Cluster) activateController() {
	old := c.controllers.active
	l := &MetadataLog{ClusterID: clusterID, Records: slices.Clip(c.controllers.records), cluster: c}
	l.alarm.ring = l.step
	c.controllers.active = l
	if old != nil {
		c.fired[faultFailover]++
		c.emit(&Event{Kind: Interrupted})
		for _, x := range old.abort {
			x.lost()
		}
	}
	l.controller = c.sys.Controller(l)
	l.step()
}

// serve hands a request to the active controller, unless that is paused.
func (c *Cluster) serve(req Request, reply func(Response)) {
	if l := c.controllers.active; !c.controllers.paused {
		l.controller.Serve(req, reply)
		l.step()
	}
}
