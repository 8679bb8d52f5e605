package logdirs

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/core"
)

// closeGrace is how long Close waits for a disk or the host's callback.
const closeGrace = time.Second

// Node looks after one broker's log directories and its session with the
// controller. Its methods are safe for concurrent use, from Config.OnEvent too.
type Node struct {
	cfg Config
	log *slog.Logger

	// One goroutine owns the core and the five fields after it. Others reach them
	// by the inbox.
	core    *core.Core
	news    news
	logDirs map[dirid.ID]*LogDir
	budgets map[dirid.ID]*space.Budget
	replies []func()
	revise  bool // a directory has changed since reviseReasons last ran
	inbox   chan func()
	updates chan assignment.Update
	woken   chan struct{}

	hostMail, logMail mailbox
	// delivering is the replica of the event that OnEvent has now, unless that event ends it.
	delivering atomic.Pointer[Replica]

	// mu guards what lookups read: the core's view and the fields below.
	mu        sync.RWMutex
	replicas  map[assignment.Key]holding
	published int64         // metadata offset
	changed   chan struct{} // closed and replaced when replicas or metadata change

	session     context.Context // ends, with the cause, when the node stops
	stop        context.CancelCauseFunc
	unreachable atomic.Bool // the last call to the controller failed
	stream      stream
	running     chan struct{} // closed when Open may return
	exited      chan struct{} // closed when every directory is released
}

// Open checks and locks the directories, registers with the controller, and
// returns once the node is unfenced. ctx bounds only that wait. The node may lead
// before the host has recovered a log, unless Config.Ready is set.
//
// A data directory that is blank, damaged, unreadable, locked or hung starts
// offline. Open fails if that leaves none, if one belongs to another cluster or
// node, or if two have the same ID. It never formats.
func Open(ctx context.Context, cfg Config) (*Node, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	if cfg.Controller == nil {
		return nil, errors.New("logdirs.Config: Controller is not set: package controller/local has one to embed")
	}
	n := &Node{
		cfg:      cfg,
		log:      cfg.Logger.With("node", cfg.NodeID),
		budgets:  map[dirid.ID]*space.Budget{},
		inbox:    make(chan func()),
		updates:  make(chan assignment.Update),
		woken:    make(chan struct{}, 1),
		logDirs:  map[dirid.ID]*LogDir{},
		replicas: map[assignment.Key]holding{},
		changed:  make(chan struct{}),
		running:  make(chan struct{}),
		exited:   make(chan struct{}),
	}
	n.news.node = n
	settings, err := cfg.core(&n.news, func() { signal(n.woken) })
	if err != nil {
		return nil, err
	}
	n.core = core.New(settings, time.Now())
	n.session, n.stop = context.WithCancelCause(context.Background())
	go n.run()
	if cfg.Ready != nil {
		go n.awaitReady()
	}

	select {
	case <-n.running:
		return n, nil
	case <-n.session.Done():
		err = n.Err()
		if watchErr := n.stream.err.Load(); watchErr != nil && !errors.Is(err, *watchErr) && !errors.Is(*watchErr, context.Canceled) {
			err = fmt.Errorf("%w (%w)", err, *watchErr)
		}
	case <-ctx.Done():
		err = n.explain(ctx.Err())
	}
	_ = n.close(min(closeGrace, cfg.BrokerSessionTimeout)) // err says more
	return nil, errors.WithMessagef(err, "open node %d", cfg.NodeID)
}

// explain adds to the end of a wait what the node was waiting for.
func (n *Node) explain(err error) error {
	s := n.Status()
	if s.ControllerErr != nil {
		return errors.WithMessagef(err, "still %s (%v)", s.Phase, s.ControllerErr)
	}
	return errors.WithMessagef(err, "still %s", s.Phase)
}

// run is the goroutine that owns the core.
func (n *Node) run() {
	defer close(n.exited)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for running := false; ; {
		effects := n.core.Step(time.Now())
		for _, call := range effects.Calls {
			go n.call(call)
		}
		for _, task := range effects.Tasks {
			go func() {
				task.Run()
				n.send(func() { n.core.Finish(task) })
			}()
		}
		n.publish()
		n.tendStream()
		if !n.core.Busy() {
			n.reviseReasons()
			for _, reply := range n.replies {
				reply()
			}
			n.replies = nil
		}
		if !running && n.core.Phase() == heartbeat.Running && !n.core.Busy() {
			running = true
			close(n.running)
		} else if !running && n.cfg.Ready != nil && n.core.Loaded() {
			running = true
			n.hostMail.post(func() { close(n.running) })
		}
		if effects.Wake.IsZero() {
			return
		}
		timer.Reset(time.Until(effects.Wake))
		updates := n.updates
		if n.core.Busy() {
			updates = nil
		}
		select {
		case f := <-n.inbox:
			f()
		case u := <-updates:
			n.mu.Lock()
			n.core.Metadata(u)
			n.mu.Unlock()
		case <-n.woken:
		case <-timer.C:
		}
	}
}

func (n *Node) awaitReady() {
	select {
	case <-n.cfg.Ready:
		n.send(n.core.Ready)
	case <-n.session.Done():
	}
}

// send has f run by the core's goroutine, unless that has ended.
func (n *Node) send(f func()) bool {
	select {
	case n.inbox <- f:
		return true
	case <-n.exited:
		return false
	}
}

// reply has f run once the replicas and lookups show all that has happened so
// far, so that a caller sees the effect of its call when that returns.
func (n *Node) reply(f func()) { n.replies = append(n.replies, f) }

// await starts an operation in the core and waits for it to call done.
func (n *Node) await(ctx context.Context, start func(done func(error))) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	result := make(chan error, 1)
	done := func(err error) { n.reply(func() { result <- err }) }
	if !n.send(func() { start(done) }) {
		return n.Err()
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// do runs f on the core's goroutine and returns its error, unless the node has
// stopped.
func (n *Node) do(f func() error) error {
	return n.await(context.Background(), func(done func(error)) {
		err := n.core.Err()
		if err == nil {
			err = f()
		}
		done(err)
	})
}

// Done is closed when the node has stopped: it was closed, its watchdog fired,
// or its metadata directory failed. It admits no I/O from then on.
func (n *Node) Done() <-chan struct{} { return n.session.Done() }

// Err returns nil until the node has stopped, and then why: [ErrClosed], a
// *failure.TimeoutError from the watchdog, or the metadata directory's error.
func (n *Node) Err() error { return context.Cause(n.session) }

// Close hands the node's leadership to other brokers, ends its replicas, syncs their files
// and unlocks its directories. It returns the reason if the node had stopped by itself, and
// otherwise nil.
//
// It waits Config.BrokerSessionTimeout at most for the controller, and as long again for the
// sync. It waits a few seconds for a disk that hangs or, if that has unsynced records, until
// it stalls. It waits a second for the host's callback. A directory stays locked for as long as
// an operation is stuck in it.
func (n *Node) Close() error { return n.close(n.cfg.BrokerSessionTimeout) }

func (n *Node) close(patience time.Duration) error {
	for _, step := range []func(){func() { n.core.ShutDown(ErrClosed) }, n.core.SkipHandover, func() { n.core.Stop(ErrClosed) }} {
		n.send(step)
		select {
		case <-n.session.Done():
		case <-time.After(patience):
		}
	}
	grace, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	told, logged := make(chan struct{}), make(chan struct{})
	n.send(func() {}) // The step that has stopped the node has then posted its events.
	n.hostMail.post(func() { close(told) })
	n.logMail.post(func() { close(logged) })
	for _, done := range []chan struct{}{n.exited, told, logged} {
		select {
		case <-done:
		case <-grace.Done():
		}
	}
	if err := n.Err(); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}
