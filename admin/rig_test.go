package admin_test

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/admin"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
)

var quiet = slog.New(slog.DiscardHandler)

// rig is a node on the disks /d1, /d2 and /d3 in memory, behind a real socket. New replicas go to
// the first directory that takes them.
type rig struct {
	t          testing.TB
	fs         *memdisk.FS
	controller *local.Controller
	node       *logdirs.Node
	socket     string
	client     *admin.Client
	// fault, if set, is called before each operation on a disk.
	fault atomic.Pointer[func(path string) error]
}

func newRig(t testing.TB, level logdirs.CopyFunc) *rig {
	r := &rig{t: t, fs: memdisk.New(), socket: filepath.Join(t.TempDir(), "admin.sock")}
	var err error
	r.controller, err = local.Open(t.TempDir(), local.Config{ClusterID: "test", Logger: quiet})
	require.NoError(t, err)
	t.Cleanup(func() { r.controller.Close() })
	cfg := logdirs.Config{
		NodeID: 1, ClusterID: "test", LogDirs: []string{"/d1", "/d2", "/d3"}, FS: r.fs, Controller: r.controller, Logger: quiet,
		ProbeInterval: 50 * time.Millisecond, Placement: func(assignment.Partition, []assignment.Dir) int { return 0 },
	}
	for _, path := range cfg.LogDirs {
		r.plug(path)
	}
	require.NoError(t, logdirs.FormatOnce(t.Context(), cfg))
	r.node, err = logdirs.Open(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { r.node.Close() })
	server, err := admin.Serve(r.socket, admin.Config{Node: r.node, Copy: level})
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	r.client = admin.NewClient(r.socket)
	t.Cleanup(r.client.Close)
	return r
}

// plug mounts a blank disk in place of any other.
func (r *rig) plug(path string) {
	d := memdisk.NewDisk()
	d.SetCapacity(1<<30, 1<<20)
	d.Hook = func(_ memdisk.Op, path string) error {
		if fault := r.fault.Load(); fault != nil {
			return (*fault)(path)
		}
		return nil
	}
	r.fs.Unmount(path)
	r.fs.Mount(path, d)
}

// inject has fault decide each operation on a path that contains part.
func (r *rig) inject(part string, fault func() error) {
	r.fault.Store(new(func(path string) error {
		if strings.Contains(path, part) {
			return fault()
		}
		return nil
	}))
}

// hang blocks the operations on such paths until the test ends, and counts them.
func (r *rig) hang(part string) *atomic.Int32 {
	stuck := new(atomic.Int32)
	r.inject(part, func() error {
		stuck.Add(1)
		<-r.t.Context().Done()
		return nil
	})
	return stuck
}

// create makes the topic t, with one partition for each content of the file "records".
func (r *rig) create(contents ...string) {
	_, err := r.controller.CreateTopicOn(r.t.Context(), "t", slices.Repeat([][]int32{{1}}, len(contents)))
	require.NoError(r.t, err)
	for i, content := range contents {
		replica := r.replica(int32(i))
		r.eventually(func() bool {
			return replica.Write(func() error { return disk.WriteFile(r.fs, filepath.Join(replica.Path(), "records"), []byte(content)) }) == nil
		})
	}
}

func (r *rig) replica(index int32) *logdirs.Replica {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	replica, err := r.node.WaitLeader(ctx, "t", index)
	require.NoError(r.t, err)
	return replica
}

func (r *rig) records(index int32) string {
	data, err := disk.ReadFile(r.fs, filepath.Join(r.replica(index).Path(), "records"), 1<<20)
	require.NoError(r.t, err)
	return string(data)
}

func (r *rig) eventually(condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, time.Minute, 2*time.Millisecond)
}

// fail makes /d1 fail, and waits until the node has seen that.
func (r *rig) fail(cause error) {
	r.inject("/d1", func() error { return cause })
	r.eventually(func() bool { return r.node.Summary().Dirs[0].State.Offline() })
	r.fault.Store(nil)
}

// raw returns a plain HTTP client of the socket.
func (r *rig) raw() *http.Client {
	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", r.socket) }
	return &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}

func names(t *testing.T, folder string) (found []string) {
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return found
}
