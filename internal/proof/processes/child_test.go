//go:build faults && linux

package processes

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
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
	"github.com/logdirs/logdirs/examples/broker/cluster"
	"github.com/logdirs/logdirs/examples/broker/server"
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

// With childEnv in its environment, the test binary is a process of the proof.
const childEnv = "BROKER_TEST_CHILD"

func TestMain(m *testing.M) {
	var c child
	switch {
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
	cluster.Cluster
	Name, Proxy string
	ID          int
	Start       time.Duration
}

func (c child) runController() {
	trace := openTrace(c.Dir, c.Start)
	cfg := c.Member(c.ID)
	cfg.Dial, cfg.BrokerSessionTimeout, cfg.PreferredElectionInterval = dialThrough(c.Proxy, c.Name), sessionTimeout, 5*time.Second
	member := must(quorum.Open(c.MemberDir(c.ID), cfg))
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
	dial, clientConfig := dialThrough(c.Proxy, c.Name), c.Client()
	clientConfig.Dial, clientConfig.Timeout = dial, time.Second
	w := &witness{
		Client: must(quorum.NewClient(clientConfig)), trace: openTrace(c.Dir, c.Start), id: int32(c.ID),
		disks: map[dirid.ID]string{}, failures: map[string]int{},
	}
	cfg := c.Broker(c.ID, w)
	cfg.Dial, cfg.SegmentBytes = dial, 16<<10
	node := &cfg.Node
	node.BrokerSessionTimeout, node.BrokerHeartbeatInterval, node.LogDirFailureTimeout = sessionTimeout, sessionTimeout/10, failureTimeout
	node.StallTimeout, node.StallHold, node.ProbeInterval = stallTimeout, 100*time.Millisecond, 250*time.Millisecond
	node.ReplicaLagTimeMax, node.OnEvent, node.FS = 2*time.Second, w.onEvent, witnessedFS{witness: w}
	w.paths = node.LogDirs
	w.identify()

	ctx, stop := context.WithCancel(context.Background())
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGTERM)
	go func() {
		<-asked
		w.record(sim.Event{Kind: sim.Stopping})
		stop()
	}()
	b, err := server.Open(ctx, cfg)
	if err == nil {
		go takeOrders(must(net.Listen("tcp", operatorAddr(c.Cluster, c.ID))), b.Node())
		err = b.Wait(ctx)
	}
	w.record(sim.Event{Kind: sim.Exited, Text: fmt.Sprint(err)})
}

// witness records what passes between a broker and its controller and disks.
type witness struct {
	*quorum.Client
	trace *trace
	id    int32
	paths []string
	ops   atomic.Uint32
	// folders maps the path of each replica to an event with its Key and Disk.
	folders sync.Map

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

// onEvent takes the node's word for a failure, and for a return.
func (w *witness) onEvent(e logdirs.Event) {
	if e.Kind == logdirs.Created || e.Kind == logdirs.Opened {
		_, name := diskAt(e.Replica.Dir())
		w.folders.Store(e.Replica.Path(), sim.Event{Key: e.Partition.Key, Disk: name})
	}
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
// disk was recorded meanwhile, since nobody can tell then which came first. It
// reports whether it recorded the outcome.
func (w *witness) step(name string) func(outcome, instead sim.Event) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.failures[name]
	return func(outcome, instead sim.Event) bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.failures[name] != before {
			outcome = instead
		}
		w.record(outcome)
		return w.failures[name] == before
	}
}
