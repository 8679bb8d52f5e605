package logdirs

import (
	"log/slog"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/internal/core"
)

// news turns what the core tells its host into events, and keeps them until the step's
// calls to the controller have gone out. It runs on the core's goroutine.
type news struct {
	node   *Node
	events []Event
}

func (s *news) Opened(p *assignment.Partition, open *core.Copy, empty bool) {
	kind := Opened
	if empty {
		kind = Created
	}
	r := s.node.newReplica(open, *p)
	r.awaited.Store(s.node.cfg.OnEvent != nil && open.Hold())
	s.events = append(s.events, Event{Kind: kind, Partition: *p, Clean: open.Clean, Replica: r})
}

func (s *news) Changed(p *assignment.Partition) {
	kind := Follower
	if p.Leader == s.node.cfg.NodeID {
		kind = Leader
	}
	s.events = append(s.events, Event{Kind: kind, Partition: *p})
}

func (s *news) Offline(p *assignment.Partition, cause error) {
	s.events = append(s.events, Event{Kind: Offline, Partition: *p, Err: cause})
}

func (s *news) Removed(p *assignment.Partition) {
	s.events = append(s.events, Event{Kind: Removed, Partition: *p})
}

func (s *news) DirChanged(d *core.Dir) {
	status := s.node.dirStatus(d)
	dirs := s.node.logDirs
	switch whole := d.Whole(); {
	case whole == nil:
		delete(dirs, d.ID())
	case dirs[d.ID()] == nil || dirs[d.ID()].copy != whole:
		dirs[d.ID()] = &LogDir{gated{whole}}
	}
	s.events = append(s.events, Event{Kind: DirChanged, Dir: &status, LogDir: dirs[d.ID()], Err: status.Err})
}

func (s *news) TopicChanged(t assignment.Topic) {
	s.events = append(s.events, Event{Kind: TopicChanged, Topic: &t})
}

func (s *news) Warn(what string, cause error) { s.node.say(slog.LevelWarn, what, cause) }

func (s *news) Stopped(cause error) { s.events = append(s.events, Event{Kind: Stopped, Err: cause}) }

// publish shows the events so far to lookups, and then to the host.
func (n *Node) publish() {
	events := n.news.events
	if len(events) == 0 && n.published == n.core.View().Offset() {
		return
	}
	n.news.events = nil
	n.mu.Lock()
	for i := range events {
		n.record(&events[i])
	}
	n.published = n.core.View().Offset()
	close(n.changed)
	n.changed = make(chan struct{})
	n.mu.Unlock()
	if len(events) > 0 {
		n.deliver(events)
	}
}

// record applies an event to what lookups read, and gives it the replica that it is about.
func (n *Node) record(e *Event) {
	key := e.Partition.Key
	e.Node = n
	if e.Replica == nil {
		e.Replica = n.replicas[key].replica
	}
	switch e.Kind {
	case Created, Opened:
		n.replicas[key] = holding{replica: e.Replica}
	case Leader, Follower:
		p := e.Partition
		e.Replica.partition.Store(&p)
	case Offline:
		n.replicas[key] = holding{err: e.Err}
	case Removed:
		delete(n.replicas, key)
	case DirChanged:
		n.revise = true
		if e.Dir.State.Offline() {
			n.budget(e.Dir.ID).Shut(e.Err)
		} else {
			n.budget(e.Dir.ID).Reopen()
		}
		if e.Dir.Retired {
			delete(n.budgets, e.Dir.ID)
		}
	case TopicChanged:
	case Stopped:
		for _, budget := range n.budgets {
			budget.Shut(e.Err)
		}
		n.stop(e.Err)
	}
}

// reviseReasons updates why replicas are offline, which no event tells: once a
// directory is retired, say, restoring it is no longer the remedy.
func (n *Node) reviseReasons() {
	if !n.revise {
		return
	}
	n.revise = false
	n.mu.Lock()
	defer n.mu.Unlock()
	for key, held := range n.replicas {
		if held.replica != nil {
			continue
		}
		// For an offline directory, the event had the disk's own error.
		if err := n.core.Unavailable(key); !errors.Is(err, assignment.DirOffline) {
			n.replicas[key] = holding{err: err}
		}
	}
}

func (n *Node) newReplica(open *core.Copy, p assignment.Partition) *Replica {
	r := &Replica{node: n, gated: gated{open}, dir: n.logDirs[open.DirID], budget: n.budget(open.DirID)}
	r.partition.Store(&p)
	return r
}

func (n *Node) budget(dir dirid.ID) *space.Budget {
	if n.budgets[dir] == nil {
		n.budgets[dir] = space.NewBudget(n.cfg.BufferMemory, n.cfg.MaxBlock)
	}
	return n.budgets[dir]
}
