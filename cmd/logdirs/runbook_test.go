package main

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/admin"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/internal/proof/runbook"
	"github.com/logdirs/logdirs/metaprops"
)

// typeIn runs a command line, demands an exit status, and returns all that it printed.
func typeIn(ctx context.Context, t *testing.T, status int, words ...string) string {
	t.Helper()
	require.Equal(t, "logdirs", words[0])
	var out bytes.Buffer
	require.Equal(t, status, run(ctx, words[1:], &out, &out), "%v\n%s", words, &out)
	return out.String()
}

// servedNode runs on three disks of 1 MiB in memory. The first holds the six partitions of orders.
type servedNode struct {
	*testing.T
	*logdirs.Node
	controller *local.Controller
	fs         *memdisk.FS
	socket     string
	book       runbook.Book
	// beforeCopy, if set, is called before each pass of a move.
	beforeCopy atomic.Pointer[func(ctx context.Context)]
}

func recordsOf(index int32) string { return strings.Repeat(fmt.Sprint(index), 100<<10) }

func serveNode(t *testing.T) *servedNode {
	n := &servedNode{T: t, fs: memdisk.New(), socket: filepath.Join(t.TempDir(), "admin.sock")}
	n.book = runbook.Read(t, "../..", "admin.sock", n.socket)
	quiet := slog.New(slog.DiscardHandler)
	controller, err := local.Open(t.TempDir(), local.Config{ClusterID: "test", Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(func() { controller.Close() })
	n.controller = controller
	cfg := logdirs.Config{
		NodeID: 1, ClusterID: "test", LogDirs: []string{"/data/1", "/data/2", "/data/3"}, FS: n.fs, Controller: controller, Logger: quiet,
		ProbeInterval: 10 * time.Millisecond, Placement: func(assignment.Partition, []assignment.Dir) int { return 0 },
	}
	for _, path := range cfg.LogDirs {
		n.plug(path)
	}
	require.NoError(t, logdirs.FormatOnce(t.Context(), cfg))
	n.Node, err = logdirs.Open(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { n.Close() })
	server, err := admin.Serve(n.socket, admin.Config{Node: n.Node, Copy: func(ctx context.Context, from, to *logdirs.Replica) error {
		if before := n.beforeCopy.Load(); before != nil {
			(*before)(ctx)
		}
		return logdirs.CopyFiles(ctx, from, to)
	}})
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })

	_, err = controller.CreateTopicOn(t.Context(), "orders", slices.Repeat([][]int32{{1}}, 6))
	require.NoError(t, err)
	for i := range int32(6) {
		r := n.leader(i)
		write := func() error { return disk.WriteFile(n.fs, filepath.Join(r.Path(), "records"), []byte(recordsOf(i))) }
		n.eventually(func() bool { return r.Write(write) == nil })
	}
	n.settle()
	return n
}

// plug mounts a blank disk in place of any other.
func (n *servedNode) plug(path string) {
	d := memdisk.NewDisk()
	d.SetCapacity(1<<20, 0)
	n.fs.Unmount(path)
	n.fs.Mount(path, d)
}

func (n *servedNode) eventually(done func() bool) {
	n.Helper()
	require.Eventually(n, done, 30*time.Second, 2*time.Millisecond)
}

// settle waits until the node has removed its old copies, and has seen the space that they freed.
func (n *servedNode) settle() {
	n.Helper()
	n.eventually(func() bool {
		return !slices.ContainsFunc(n.Summary().Dirs, func(d logdirs.DirStatus) bool {
			usage, _ := n.fs.Usage(d.Path)
			return d.Deleting > 0 || max(usage.FreeBytes-d.Usage.FreeBytes, d.Usage.FreeBytes-usage.FreeBytes) > 20<<10
		})
	})
}

func (n *servedNode) leader(index int32) *logdirs.Replica {
	r, err := n.WaitLeader(n.Context(), "orders", index)
	require.NoError(n, err)
	return r
}

// counts checks every record, and returns how many replicas each directory holds.
func (n *servedNode) counts() map[string]int {
	n.settle()
	counts := map[string]int{}
	for i := range int32(6) {
		r := n.leader(i)
		data, err := disk.ReadFile(n.fs, filepath.Join(r.Path(), "records"), 1<<20)
		require.NoError(n, err)
		require.True(n, string(data) == recordsOf(i), "the records of orders-%d", i)
		counts[r.Dir()]++
	}
	return counts
}

// section runs the commands in a section of the runbook, and returns what they printed.
func (n *servedNode) section(heading string, count int) (out string) {
	for _, words := range n.book.Commands(n, heading, runbook.Node, count) {
		out += typeIn(n.Context(), n.T, 0, words...)
		n.settle()
	}
	return out
}

func TestRunbookOnANode(t *testing.T) {
	n := serveNode(t)
	assert.Regexp(t, `(?s)^/data/1\n  state +online\n  directory .* 100.0 KiB orders-5\n\n/data/2`, n.section("First look", 1))

	full := n.book.Commands(t, "A disk is full", runbook.Node, 3)
	assert.Contains(t, typeIn(t.Context(), t, 0, full[0]...), "would move 4 replicas")
	assert.Equal(t, map[string]int{"/data/1": 6}, n.counts())
	assert.Contains(t, typeIn(t.Context(), t, 0, full[2]...), "moved orders-0 (100.0 KiB) from /data/1 to /data/2")
	n.settle()
	typeIn(t.Context(), t, 0, full[1]...)
	assert.Equal(t, map[string]int{"/data/1": 2, "/data/2": 2, "/data/3": 2}, n.counts())

	n.plug("/data/4")
	n.section("A disk is added", 2)
	assert.Equal(t, 1, n.counts()["/data/4"])
	assert.Contains(t, n.section("A disk is taken out", 2), "/data/2 stays cordoned")
	assert.Equal(t, map[string]int{"/data/1": 2, "/data/3": 2, "/data/4": 2}, n.counts())
}

func TestRunbookForANodesDeadDisk(t *testing.T) {
	n := serveNode(t)
	typeIn(t.Context(), t, 0, "logdirs", "move", "--node", n.socket, "--from", "/data/1", "--to", "/data/2", "orders-0")
	fail := func() {
		r := n.leader(0)
		require.Equal(t, "/data/2", r.Dir())
		require.Error(t, r.Write(func() error { return syscall.EIO }))
		n.eventually(func() bool { p, _ := n.Partition("orders", 0); return p.Leader == assignment.NoLeader })
	}
	dead := n.book.Commands(t, "A disk is dead", runbook.Node, 3)
	fail()
	assert.Contains(t, typeIn(t.Context(), t, 1, "logdirs", "drain", "--node", n.socket, "/data/2"), "/data/2 is offline")
	typeIn(t.Context(), t, 0, dead[0]...)
	assert.Equal(t, 1, n.counts()["/data/2"])

	fail()
	old := n.Summary().Dirs[1].ID
	n.plug("/data/2")
	typeIn(t.Context(), t, 0, dead[1]...)
	assert.NotEqual(t, old, metaprops.Load(n.fs, "/data/2").Props.DirectoryID)

	n.fs.Unmount("/data/2")
	n.eventually(func() bool {
		return slices.ContainsFunc(n.Summary().Dirs, func(d logdirs.DirStatus) bool { return d.State.Offline() })
	})
	typeIn(t.Context(), t, 0, dead[2]...)
	assert.Len(t, n.Summary().Dirs, 2)
}

func TestAnInterruptedDrainOfANodeCarriesOn(t *testing.T) {
	n := serveNode(t)
	ctx, interrupt := context.WithCancel(t.Context())
	n.beforeCopy.Store(new(func(move context.Context) { interrupt(); <-move.Done() }))
	drain := []string{"logdirs", "drain", "--node", n.socket, "/data/1", "/data/2", "--parallel", "1"}
	assert.Contains(t, typeIn(ctx, t, 1, append(drain, "--min-free", "50")...), "not enough space")
	assert.False(t, n.Summary().Dirs[0].Cordoned, "a refusal changes nothing")

	assert.Contains(t, typeIn(ctx, t, 1, drain...), "interrupted")
	n.eventually(func() bool { return n.Summary().Counts.Moving == 0 })
	assert.Equal(t, map[string]int{"/data/1": 6}, n.counts())

	n.beforeCopy.Store(nil)
	assert.Contains(t, typeIn(t.Context(), t, 0, drain...), "moved 6 replicas")
	assert.Equal(t, map[string]int{"/data/3": 6}, n.counts())
	assert.True(t, n.Summary().Dirs[0].Cordoned && n.Summary().Dirs[1].Cordoned)
}

func TestRunbookOnAStoppedBroker(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	root := t.TempDir()
	config, second := filepath.Join(root, "server.properties"), filepath.Join(root, "2")
	section := func(heading string, count int, oldID string) (out string) {
		book := runbook.Read(t, "../..", "server.properties", config, "/data", root, "CLUSTER_ID", "9rVbuijaG37wmwSzjdeu5A", "OLD_ID", oldID)
		for _, words := range book.Commands(t, heading, runbook.Stopped, count) {
			out += typeIn(t.Context(), t, 0, words...)
		}
		return out
	}
	for _, dirs := range []string{root + "/1", root + "/1," + second} {
		require.NoError(t, os.WriteFile(config, []byte("node.id=1\nlog.dirs="+filepath.ToSlash(dirs)), 0o600))
		section("A disk is added", 1, "")
	}
	formatted := metaprops.Load(disk.OS{}, second)
	require.Equal(t, metaprops.Formatted, formatted.State)
	assert.Regexp(t, "(?s)nothing to move.*0 problems", section("A disk is full", 2, ""))

	require.NoError(t, os.WriteFile(filepath.Join(second, metaprops.FileName), []byte{0, 0, 0}, 0o600))
	section("An identity is lost", 1, formatted.Props.DirectoryID.String())
	assert.Equal(t, formatted.Props, metaprops.Load(disk.OS{}, second).Props)
}
