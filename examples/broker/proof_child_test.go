//go:build faults && linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/metaprops"
	"github.com/logdirs/logdirs/sim"
)

// The timeouts are shortened, so that a fault of a few seconds can outlast them.
const (
	sessionTimeout = 4 * time.Second
	failureTimeout = 3 * time.Second
	stallTimeout   = 2 * time.Second
)

// With one of these in its environment, the test binary is the command itself, or
// a process of the proof.
const (
	commandEnv = "BROKER_TEST_COMMAND"
	childEnv   = "BROKER_TEST_CHILD"
)

func TestMain(m *testing.M) {
	var c child
	switch {
	case os.Getenv(commandEnv) != "":
		main()
	case json.Unmarshal([]byte(os.Getenv(childEnv)), &c) != nil:
		m.Run()
	case c.Name == controllerName(c.ID):
		c.runController()
	default:
		c.runBroker()
	}
}

func brokerName(id int) string     { return fmt.Sprint("b", id) }
func controllerName(id int) string { return fmt.Sprint("c", id) }

// child is what a process of the proof is told.
type child struct {
	Name, Dir, Proxy string
	ID, Port         int
	Start            time.Duration
}

func (c child) runController() {
	where, trace := cluster{c.Dir, c.Port}, openTrace(c.Dir, c.Start)
	cfg := where.memberConfig(c.ID)
	cfg.Dial, cfg.BrokerSessionTimeout, cfg.PreferredElectionInterval = dialThrough(c.Proxy, c.Name), sessionTimeout, 5*time.Second
	member := must(quorum.Open(where.memberDir(c.ID), cfg))
	for active := false; ; {
		select {
		case <-member.Done():
			panic(member.Close())
		case <-time.After(20 * time.Millisecond):
		}
		if active != member.Active() {
			active = !active
			trace.record(sim.Event{Kind: sim.Interrupted, Text: fmt.Sprintf("%s active=%t", c.Name, active)})
		}
	}
}

func (c child) runBroker() {
	where, dial := cluster{c.Dir, c.Port}, dialThrough(c.Proxy, c.Name)
	clientConfig, cfg := where.clientConfig(), where.nodeConfig(c.ID)
	clientConfig.Dial, clientConfig.Timeout = dial, time.Second
	cfg.BrokerSessionTimeout, cfg.BrokerHeartbeatInterval, cfg.LogDirFailureTimeout = sessionTimeout, sessionTimeout/10, failureTimeout
	cfg.StallTimeout, cfg.StallHold, cfg.ProbeInterval = stallTimeout, 100*time.Millisecond, 250*time.Millisecond
	w := &witness{
		Client: must(quorum.NewClient(clientConfig)), trace: openTrace(c.Dir, c.Start), id: cfg.NodeID, paths: cfg.LogDirs,
		disks: map[dirid.ID]string{}, failures: map[string]int{},
	}
	w.identify()
	b := newBroker(cfg, w)
	b.maxLag, b.openLog, b.peers.Transport.(*http.Transport).DialContext = 2*time.Second, w.openLog, dial
	b.config.OnEvent = func(e logdirs.Event) {
		w.onEvent(e)
		b.onEvent(e)
	}

	ctx, stop := context.WithCancel(context.Background())
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGTERM)
	go func() {
		<-asked
		w.record(sim.Event{Kind: sim.Stopping})
		stop()
	}()
	w.record(sim.Event{Kind: sim.Exited, Text: fmt.Sprint(b.run(ctx))})
}

// witness records what passes between a broker and its controller and disks.
type witness struct {
	*quorum.Client
	trace *trace
	id    int32
	paths []string
	ops   atomic.Uint32

	mu       sync.Mutex
	disks    map[dirid.ID]string
	failures map[string]int
}

func (w *witness) record(e sim.Event) {
	e.Broker = w.id
	w.trace.record(e)
}

// diskAt returns the mount that a log directory links to, and its name in the trace.
func diskAt(path string) (mount, name string) {
	mount = must(os.Readlink(path))
	return mount, filepath.Base(filepath.Dir(mount))
}

// identify reads the IDs from the disks themselves.
func (w *witness) identify() {
	for _, path := range w.paths {
		mount, name := diskAt(path)
		if d := metaprops.Load(disk.OS{}, mount); d.State == metaprops.Formatted {
			w.mu.Lock()
			w.disks[d.Props.DirectoryID] = name
			w.mu.Unlock()
			w.record(sim.Event{Kind: sim.Identified, Disk: name, ID: d.Props.DirectoryID})
		}
	}
}

func (w *witness) Register(ctx context.Context, req heartbeat.Registration) (int64, error) {
	w.identify()
	w.record(sim.Event{Kind: sim.Sent, Registration: &req})
	return w.Client.Register(ctx, req)
}

func (w *witness) AssignReplicasToDirs(ctx context.Context, req assignment.Request) (assignment.Response, error) {
	w.record(sim.Event{Kind: sim.Sent, Assign: &req})
	return w.Client.AssignReplicasToDirs(ctx, req)
}

func (w *witness) Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error {
	return w.Client.Watch(ctx, scope, func(u assignment.Update) {
		w.record(sim.Event{Kind: sim.Delivered, Update: &u})
		apply(u)
	})
}

// onEvent takes the node's word for a failure that no write has met, and for a return.
func (w *witness) onEvent(e logdirs.Event) {
	if e.Kind != logdirs.DirChanged {
		return
	}
	w.mu.Lock()
	name := w.disks[e.Dir.ID]
	w.mu.Unlock()
	switch {
	case name == "":
	case e.Dir.State.Offline():
		w.failed(name, e.Dir.Err)
	default:
		w.record(sim.Event{Kind: sim.Returned, Disk: name})
	}
}

func (w *witness) failed(name string, cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failures[name]++
	w.record(sim.Event{Kind: sim.Failed, Disk: name, Text: fmt.Sprint(cause)})
}

// step marks the start of a decision by the node, which shows only afterwards. The
// function that it returns records the outcome, or instead if a failure of the
// disk was recorded meanwhile, since nobody can tell then which came first.
func (w *witness) step(name string) func(outcome, instead sim.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.failures[name]
	return func(outcome, instead sim.Event) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.failures[name] != before {
			outcome = instead
		}
		w.record(outcome)
	}
}

func (w *witness) openLog(r *logdirs.Replica) (*log, error) {
	_, name := diskAt(r.Dir())
	l, err := openLog(r)
	if err != nil {
		return nil, err
	}
	unordered := sim.Event{Kind: sim.Scripted, Text: "a write met a failure halfway"}
	l.guard = func(io func() error) error {
		op, key := uint64(os.Getpid())<<32|uint64(w.ops.Add(1)), r.Partition().Key
		end := sim.Event{Kind: sim.Counted, Op: op, Key: key, Offset: int64(max(l.end()-4, 0))}
		for _, kept := range l.index[end.Offset:] {
			end.Log = append(end.Log, uint64(kept.sum))
		}
		var ioErr error
		admit := w.step(name)
		var vouch func(outcome, instead sim.Event)
		err := r.Write(func() error {
			admit(sim.Event{Kind: sim.Admitted, Op: op, Key: key, Disk: name}, unordered)
			ioErr = io()
			vouch = w.step(name)
			return ioErr
		})
		switch {
		case vouch == nil:
		case err != nil:
			w.record(sim.Event{Kind: sim.Refused, Op: op})
		default:
			if ioErr != nil {
				end.Text = ioErr.Error()
			}
			vouch(end, unordered)
		}
		if errors.Is(ioErr, syscall.EIO) || errors.Is(ioErr, syscall.EROFS) {
			w.failed(name, ioErr)
		}
		return err
	}
	return l, nil
}
