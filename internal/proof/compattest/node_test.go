//go:build kafka && linux

package compattest

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/metaprops"
)

// drive is a log directory on a disk that can die and hang.
type drive struct {
	*memdisk.Disk
	node *node
	path string
	id   dirid.ID
	dead atomic.Bool
	io   valve
}

// node is a machine with two drives, and the process that runs on it. It has
// the default settings.
type node struct {
	*logdirs.Node
	t       testing.TB
	cluster *cluster
	id      int32
	cfg     logdirs.Config
	fs      *memdisk.FS
	d       [2]*drive
	link    *link
}

func (c *cluster) newNode(t testing.TB) *node {
	n := &node{t: t, cluster: c, id: c.serial.Add(1), fs: memdisk.New()}
	n.cfg = logdirs.Config{NodeID: n.id, ClusterID: c.ID, FS: n.fs, Logger: slog.New(slog.NewTextHandler(t.Output(), nil))}
	for i := range n.d {
		n.cfg.LogDirs = append(n.cfg.LogDirs, n.insertBlank(i).path)
	}
	n.format()
	return n
}

func (c *cluster) startNode(t testing.TB) *node { return c.newNode(t).start() }

// insertBlank puts a new disk in the place of drive i.
func (n *node) insertBlank(i int) *drive {
	d := &drive{Disk: memdisk.NewDisk(), node: n, path: fmt.Sprint("/disk", i)}
	d.makeRoom()
	d.Hook = func(op memdisk.Op, path string) error {
		_ = d.io.pass(context.Background()) // only a context could make it fail
		if d.dead.Load() {
			return &fs.PathError{Op: op.String(), Path: path, Err: syscall.EIO}
		}
		return nil
	}
	n.t.Cleanup(d.io.open)
	n.insert(i, d)
	return d
}

func (n *node) insert(i int, d *drive) {
	n.fs.Unmount(d.path)
	n.fs.Mount(d.path, d.Disk)
	n.d[i] = d
}

// format formats the blank drives.
func (n *node) format() {
	dirs, err := metaprops.Format(n.fs, metaprops.FormatOptions{Paths: n.cfg.LogDirs, ClusterID: n.cfg.ClusterID, NodeID: n.id, IgnoreFormatted: true})
	require.NoError(n.t, err)
	for i, dir := range dirs {
		n.d[i].id = dir.Props.DirectoryID
	}
}

// replace swaps drive 0, which is offline, under the running node.
func (n *node) replace() {
	n.t.Helper()
	d := n.insertBlank(0)
	require.NoError(n.t, n.ReplaceDir(patiently(n.t), d.path))
	d.id = d.status().ID
}

// start starts a process, whose link is first shown to each of prepare.
func (n *node) start(prepare ...func(*link)) *node {
	n.t.Helper()
	n.link = &link{Controller: n.cluster.connect(n.t)}
	for _, f := range prepare {
		f(n.link)
	}
	cfg := n.cfg
	cfg.Controller = n.link
	process, err := logdirs.Open(patiently(n.t), cfg)
	require.NoError(n.t, err)
	n.t.Cleanup(func() { process.Close() })
	n.Node = process
	until(n.t, "Kafka shows the node unfenced", func() bool {
		b := n.cluster.broker(n.id)
		return !b.Fenced && b.Epoch == process.Status().Epoch
	})
	return n
}

func (n *node) stop() {
	n.t.Helper()
	require.NoError(n.t, n.Close())
	n.awaitFenced()
}

// crash cuts the power, and waits for Kafka to notice.
func (n *node) crash() {
	n.t.Helper()
	n.link.cut()
	var left [2]*memdisk.Disk
	for i, d := range n.d {
		left[i] = d.Clone()
		left[i].Crash(nil)
	}
	_ = n.Close() // nothing that it does from here on counts
	for i, d := range n.d {
		left[i].Hook, d.Disk = d.Hook, left[i]
		n.insert(i, d)
	}
	n.awaitFenced()
}

// restartAsKafka does to a stopped node what a Kafka broker's start after a crash
// would: it is no longer an eligible leader replica of anything.
func (n *node) restartAsKafka() { n.registerAsKafka(-1) }

func (n *node) registerAsKafka(previousEpoch int64) {
	n.t.Helper()
	ctx := patiently(n.t)
	ask := kmsg.NewPtrApiVersionsRequest()
	ask.ClientSoftwareName, ask.ClientSoftwareVersion = "test", "1"
	versions, err := ask.RequestWith(ctx, n.cluster)
	require.NoError(n.t, err)
	require.Zero(n.t, versions.ErrorCode)
	req := kmsg.BrokerRegistrationRequest{
		BrokerID: n.id, ClusterID: n.cfg.ClusterID, IncarnationID: uuid.New(), PreviousBrokerEpoch: previousEpoch,
		LogDirs: [][16]byte{n.d[0].id, n.d[1].id},
	}
	for _, f := range versions.SupportedFeatures {
		req.Features = append(req.Features, kmsg.BrokerRegistrationRequestFeature{
			Name: f.Name, MinSupportedVersion: f.MinVersion, MaxSupportedVersion: f.MaxVersion,
		})
	}
	until(n.t, "the old session has expired", func() bool {
		time.Sleep(200 * time.Millisecond)
		resp, err := req.RequestWith(ctx, n.cluster)
		require.NoError(n.t, err)
		code := errcode.Code(resp.ErrorCode)
		require.Contains(n.t, []errcode.Code{errcode.None, errcode.DuplicateBrokerRegistration}, code)
		return code == errcode.None
	})
	until(n.t, "the registration shows", func() bool { return n.cluster.broker(n.id).Incarnation == req.IncarnationID })
}

func (n *node) awaitFenced() {
	n.t.Helper()
	until(n.t, "Kafka fences the node", func() bool { return n.cluster.broker(n.id).Fenced })
}

// place sends new replicas to drive i.
func (n *node) place(i int) *node {
	require.NoError(n.t, n.UncordonDir(n.d[i].path))
	require.NoError(n.t, n.CordonDir(n.d[1-i].path))
	return n
}

// assign sends a request in the node's name, past its link.
func (n *node) assign(key assignment.Key, dir dirid.ID) {
	resp, err := n.link.Controller.AssignReplicasToDirs(patiently(n.t), assignment.Request{
		BrokerID: n.id, BrokerEpoch: n.Status().Epoch, Assignments: []assignment.Assignment{{Key: key, Dir: dir}},
	})
	require.NoError(n.t, err)
	require.NoError(n.t, resp.Codes[0].Err())
}

func (d *drive) status() (status logdirs.DirStatus) {
	for _, dir := range d.node.Status().Dirs {
		if dir.Path == d.path {
			status = dir
		}
	}
	return status
}

func (d *drive) await(state failure.State) {
	d.node.t.Helper()
	until(d.node.t, d.path+" is "+state.String(), func() bool { return d.status().Path != "" && d.status().State == state })
}

func (d *drive) fail() {
	d.node.t.Helper()
	d.dead.Store(true)
	d.await(failure.Failed)
}

func (d *drive) restore() {
	d.node.t.Helper()
	d.dead.Store(false)
	require.NoError(d.node.t, d.node.RestoreDir(patiently(d.node.t), d.path))
}

func (d *drive) registered() bool {
	return slices.Contains(d.node.cluster.broker(d.node.id).Dirs, d.id)
}

func (d *drive) awaitRegistered(want bool) {
	d.node.t.Helper()
	until(d.node.t, fmt.Sprint(d.path, " is registered: ", want), func() bool { return d.registered() == want })
}

func (d *drive) fill() { d.SetCapacity(1, 0) }

// makeRoom keeps the disk small, and so its reserve. Filling a hundred large ones in memory
// holds up their first probes, and the disks then hand over for being slow.
func (d *drive) makeRoom() { d.SetCapacity(16<<20, 0) }
