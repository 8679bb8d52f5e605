//go:build faults && linux

package faults_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
	"github.com/logdirs/logdirs/internal/proof/linelog"
	"github.com/logdirs/logdirs/replication"
)

// TestRealFaults puts nodes with default settings through real faults. Run it
// with -v to see how long each reaction took.
func TestRealFaults(t *testing.T) {
	// The cases mostly wait, and t.Parallel would run only one per core.
	var running sync.WaitGroup
	for _, c := range slices.Concat(fullDiskCases, deadDiskCases, repairCases, hungDiskCases, nfsCases) {
		running.Go(func() { t.Run(c.name, c.run) })
	}
	running.Wait()
}

type faultCase struct {
	name string
	run  func(*testing.T)
}

// The limits are several times what is promised, to pass on a busy machine.
const (
	reactionLimit = 10 * time.Second
	stallLimit    = 30 * time.Second
)

const (
	mountSize   = 16 << 20
	firstRecord = "written before the fault\n"
)

// trial is two nodes. Node 1 has a faulty directory and a healthy one, and leads
// three topics of one partition:
//
//	shared   on the faulty directory, and on node 2
//	sole     on the faulty directory only
//	spared   on the healthy directory, and on node 2
type trial struct {
	testing.TB
	controller           *local.Controller
	config               logdirs.Config // of node 1
	node, peer           *logdirs.Node
	hosts                linelog.Cluster
	faulty, healthy      string
	shared, sole, spared *logdirs.Replica // as node 1 first opened them

	step     string // what the test last did, at stepTime
	stepTime time.Time
}

// settingUp limits how many trials are set up at once. The syncs of them all would make a
// healthy disk slow, and it would hand over before its fault.
var settingUp = make(chan struct{}, 3)

func newTrial(t testing.TB, m *faulttest.Mount) *trial {
	settingUp <- struct{}{}
	setUp := sync.OnceFunc(func() { <-settingUp })
	defer setUp()
	root, quiet := t.TempDir(), slog.New(slog.DiscardHandler)
	c, err := local.Open(filepath.Join(root, "controller"), local.Config{ClusterID: "faults", Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })

	x := &trial{TB: t, controller: c, faulty: m.Dir, healthy: filepath.Join(root, "healthy")}
	x.config = logdirs.Config{ClusterID: "faults", NodeID: 2, LogDirs: []string{filepath.Join(root, "peer")}, Controller: c, Logger: quiet}
	x.peer = x.open()
	x.config.NodeID, x.config.LogDirs = 1, []string{x.faulty, x.healthy}
	x.node = x.open()
	// Open does not wait for a directory that is slow, as one may be on a busy machine.
	x.await("both directories are online", reactionLimit, func() bool {
		self, _ := x.node.Broker(1)
		return len(self.Dirs) == 2
	})

	x.shared = x.createIn(x.faulty, "shared", 1, 2)
	x.sole = x.createIn(x.faulty, "sole", 1)
	x.spared = x.createIn(x.healthy, "spared", 1, 2)
	x.await("the reserve is made", stallLimit, func() bool {
		info, err := os.Stat(filepath.Join(x.faulty, "logdirs.reserve"))
		return err == nil && info.Size() >= space.Watermarks{}.ReserveSize(x.dirStatus().Usage)
	})
	setUp()
	// The node needs a few probes to learn how fast the disk usually is.
	x.stays(failure.Online, 2*time.Second)
	return x
}

func (x *trial) open() *logdirs.Node {
	x.Helper()
	require.NoError(x, logdirs.FormatOnce(x.Context(), x.config))
	ctx, cancel := context.WithTimeout(x.Context(), stallLimit)
	defer cancel()
	x.config.OnEvent = x.hosts.OnEvent(x.config.NodeID)
	node, err := logdirs.Open(ctx, x.config)
	require.NoError(x, err)
	x.Cleanup(func() { require.NoError(x, node.Close()) })
	return node
}

// restart closes node 1, calls meanwhile, and opens the node again.
func (x *trial) restart(meanwhile func()) {
	x.Helper()
	x.requireSpared()
	require.NoError(x, x.node.Close())
	meanwhile()
	x.did("starting")
	x.node = x.open()
	x.note("Open returned")
	x.spared = x.takeBack("spared")
}

// createIn creates a topic that node 1 leads from dir, and writes a record.
func (x *trial) createIn(dir, topic string, brokers ...int32) *logdirs.Replica {
	x.Helper()
	other := x.config.LogDirs[1-slices.Index(x.config.LogDirs, dir)]
	uncordon := x.cordon(other)
	r := x.create(topic, brokers...)
	uncordon()
	require.Equal(x, dir, r.Dir())
	return r
}

// cordon, and the function that undoes it, wait until the controller knows.
func (x *trial) cordon(dir string) (uncordon func()) {
	change := func(call func(string) error, cordoned int) {
		require.NoError(x, call(dir))
		x.await("the cordon is recorded", reactionLimit, func() bool {
			self, _ := x.node.Broker(1)
			return len(self.CordonedDirs) == cordoned
		})
	}
	change(x.node.CordonDir, 1)
	return func() { change(x.node.UncordonDir, 0) }
}

func (x *trial) create(topic string, brokers ...int32) *logdirs.Replica {
	x.Helper()
	_, err := x.controller.CreateTopicOn(x.Context(), topic, [][]int32{brokers})
	require.NoError(x, err)
	r := x.leader(x.node, topic)
	require.NoError(x, x.appendRecord(r, firstRecord))
	return r
}

func (x *trial) leader(node *logdirs.Node, topic string) *logdirs.Replica {
	x.Helper()
	ctx, cancel := context.WithTimeout(x.Context(), reactionLimit)
	defer cancel()
	r, err := node.WaitLeader(ctx, topic, 0)
	require.NoError(x, err)
	return r
}

func (x *trial) partition(topic string) assignment.Partition {
	p, _ := x.node.Partition(topic, 0)
	return p
}

func (x *trial) dirStatus() logdirs.DirStatus {
	x.Helper()
	dirs := x.node.Status().Dirs
	i := slices.IndexFunc(dirs, func(d logdirs.DirStatus) bool { return d.Path == x.faulty })
	require.NotEqual(x, -1, i, "the node has stopped: %v", x.node.Err())
	return dirs[i]
}

// did starts the clock by which note logs.
func (x *trial) did(step string) { x.step, x.stepTime = step, time.Now() }

func (x *trial) note(what string) {
	x.Helper()
	x.Logf("%s %v after %s", what, time.Since(x.stepTime).Round(time.Millisecond), x.step)
}

func (x *trial) await(what string, limit time.Duration, done func() bool) {
	x.Helper()
	for deadline := time.Now().Add(limit); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			x.Fatalf("waited %v until %s: %+v", limit, what, x.node.Status())
		}
	}
}

func (x *trial) becomes(state failure.State, limit time.Duration) {
	x.Helper()
	x.await("the directory is "+state.String(), limit, func() bool { return x.dirStatus().State == state })
	x.note(state.String())
}

func (x *trial) stays(state failure.State, d time.Duration) {
	x.Helper()
	for deadline := time.Now().Add(d); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		status := x.dirStatus()
		require.Equal(x, state, status.State, "cause: %v", status.Err)
	}
}

// handsOver waits for the faulty directory to reach a state other than online,
// and checks all that must follow from it.
func (x *trial) handsOver(state failure.State, limit time.Duration) {
	x.Helper()
	x.becomes(state, limit)
	successor := x.leader(x.peer, "shared")
	x.note("node 2 led")
	require.Equal(x, []int32{2}, successor.Partition().ISR)
	require.NoError(x, x.appendRecord(successor, "written after the fault\n"))

	refusal, soleLeader := failure.ErrFull, int32(1)
	if state.Offline() {
		refusal, soleLeader = failure.ErrOffline, assignment.NoLeader
	}
	err := x.sole.Write(func() error { return errors.New("the write was admitted") })
	require.ErrorIs(x, err, refusal)
	require.Equal(x, errcode.KafkaStorageError, logdirs.ErrorCode(err))
	x.await("the sole copy has the right leader", reactionLimit, func() bool { return x.partition("sole").Leader == soleLeader })
	require.Equal(x, x.healthy, x.create("later", 1).Dir())
	x.requireSpared()
}

// requireSpared checks that the healthy directory has served without a break.
func (x *trial) requireSpared() {
	x.Helper()
	require.NoError(x, x.node.Err())
	require.NoError(x, x.appendRecord(x.spared, "still here\n"))
	require.EqualValues(x, 1, x.partition("spared").Leader)
}

// servesAgain checks that the faulty directory is back, with its records.
func (x *trial) servesAgain(limit time.Duration) {
	x.Helper()
	x.becomes(failure.Online, limit)
	for _, r := range []*logdirs.Replica{x.leader(x.node, "sole"), x.takeBack("shared")} {
		require.Equal(x, x.faulty, r.Dir())
		x.requireRecord(r)
		require.NoError(x, x.appendRecord(r, "written after the return\n"))
	}
	x.requireSpared()
}

// takeBack waits for node 1 to catch up and rejoin a topic's ISR, and elects it.
func (x *trial) takeBack(topic string) *logdirs.Replica {
	x.Helper()
	var p assignment.Partition
	x.await("node 1 is in sync for "+topic, reactionLimit, func() bool {
		p, _ = x.peer.Partition(topic, 0)
		return p.Leader == 2 && p.InSync(1)
	})
	require.NoError(x, x.controller.Elect(x.Context(), controller.Election{Key: p.Key}))
	return x.leader(x.node, topic)
}

func (x *trial) requireRecord(r *logdirs.Replica) {
	x.Helper()
	var data []byte
	require.NoError(x, r.Read(func() (err error) {
		data, err = os.ReadFile(recordFile(r))
		return err
	}))
	require.Regexp(x, `^(0 )?`+firstRecord, string(data)) // A replicated record has its epoch.
}

// keepWriting writes to a replica through one open file, and sends the
// first error.
func (x *trial) keepWriting(r *logdirs.Replica) <-chan error {
	x.Helper()
	f, err := os.OpenFile(indexFile(r), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	require.NoError(x, err)
	failed := make(chan error, 1)
	write := func() error { return r.Write(func() error { return writeAndSync(f, "busy\n") }) }
	require.NoError(x, write())
	go func() {
		var err error
		for ; err == nil; err = write() {
			time.Sleep(20 * time.Millisecond)
		}
		_ = f.Close() // err is the news
		failed <- err
	}()
	return failed
}

func (x *trial) outcome(of <-chan error) error {
	x.Helper()
	x.await("the call returns", reactionLimit, func() bool { return len(of) > 0 })
	return <-of
}

func recordFile(r *logdirs.Replica) string { return filepath.Join(r.Path(), linelog.FileName) }

// indexFile is one that a host writes beside a replicated log.
func indexFile(r *logdirs.Replica) string { return filepath.Join(r.Path(), "index") }

// appendRecord returns nil once a record may be acknowledged. A sole replica needs only Write.
func (x *trial) appendRecord(r *logdirs.Replica, record string) error {
	x.Helper()
	p := r.Partition()
	if len(p.Replicas) == 1 {
		return r.Write(func() error { return appendToFile(recordFile(r), record) })
	}
	x.await("the log is recovered", reactionLimit, func() bool { return r.Leads(replication.NoEpoch) == nil })
	end, err := r.Log().(*linelog.Log).Produce(strings.TrimSuffix(record, "\n"))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(x.Context(), stallLimit)
	defer cancel()
	return r.WaitCommitted(ctx, end)
}

func appendToFile(name, record string) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(writeAndSync(f, record), f.Close())
}

func writeAndSync(f *os.File, record string) error {
	if _, err := f.WriteString(record); err != nil {
		return err
	}
	return f.Sync()
}
