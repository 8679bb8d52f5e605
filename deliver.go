package logdirs

import (
	"context"
	"log/slog"
	"sync"

	"github.com/logdirs/logdirs/failure"
)

// mailbox runs functions in order on a goroutine of its own, so that whoever posts never waits.
type mailbox struct {
	mu      sync.Mutex
	waiting []func()
	running bool
}

func (m *mailbox) post(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiting = append(m.waiting, f)
	if !m.running {
		m.running = true
		go m.run()
	}
}

func (m *mailbox) run() {
	for {
		m.mu.Lock()
		batch := m.waiting
		m.waiting, m.running = nil, batch != nil
		m.mu.Unlock()
		if batch == nil {
			return
		}
		for i, f := range batch {
			batch[i] = nil
			f()
		}
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// deliver hands events to the host and to the log. Each has its own goroutine: a log can hang with
// its disk, and a host that is blocked must not hide the line that says why.
func (n *Node) deliver(events []Event) {
	n.logMail.post(func() {
		for i := range events {
			n.logEvent(&events[i])
		}
	})
	if n.cfg.OnEvent == nil {
		return
	}
	n.hostMail.post(func() {
		for _, e := range events {
			ends := e.Kind == Offline || e.Kind == Removed
			if !ends {
				n.delivering.Store(e.Replica)
			}
			n.cfg.OnEvent(e)
			n.delivering.Store(nil)
			if e.Replica != nil && ends {
				e.Replica.told()
			}
		}
	})
}

// say logs a line without waiting for the log.
func (n *Node) say(level slog.Level, what string, cause error) {
	n.logMail.post(func() {
		if cause == nil {
			n.log.Log(context.Background(), level, what)
		} else {
			n.log.Log(context.Background(), level, what, "cause", cause.Error())
		}
	})
}

func (n *Node) logEvent(e *Event) {
	switch {
	case e.Kind == DirChanged && e.Dir.State != failure.Online && !e.Dir.Retired:
		n.log.Warn("log directory is "+e.Dir.State.String(), "path", e.Dir.Path, "id", e.Dir.ID, "cause", e.Err.Error())
	case e.Kind == DirChanged:
		n.log.Debug("log directory changed", "path", e.Dir.Path, "id", e.Dir.ID, "cordoned", e.Dir.Cordoned, "retired", e.Dir.Retired)
	case e.Kind == Stopped && e.Err != ErrClosed: //nolint:errorlint // the bare value
		n.log.Error("node stopped", "cause", e.Err.Error())
	case e.Kind == Offline && e.Replica == nil:
		n.log.Warn("replica is offline", "partition", e.Partition.Name(), "cause", e.Err.Error())
	case e.Kind < DirChanged && n.log.Enabled(context.Background(), slog.LevelDebug):
		n.log.Debug("replica changed", "event", e.Kind, "partition", e.Partition.Name(), "leader", e.Partition.Leader)
	}
}
