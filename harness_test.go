package logdirs

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
)

const (
	testCluster = "test-cluster"
	diskSize    = 4 << 20
)

var quiet = slog.New(slog.DiscardHandler)

// inFakeTime runs a test on a new cluster. The test fails if it leaves a
// goroutine behind.
func inFakeTime(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
}

// pass lets fake time go by and all that is due by then happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// settle waits for whatever needs no probe or heartbeat interval.
func settle() { pass(20 * time.Millisecond) }

// rig is a cluster's controller.
type rig struct {
	*local.Controller
	// reached is the same one, for the nodes' goroutines.
	reached atomic.Pointer[local.Controller]
	t       testing.TB
	path    string
}

func newRig(t testing.TB) *rig {
	c := &rig{t: t, path: t.TempDir()}
	c.open()
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

func (c *rig) open() {
	var err error
	c.Controller, err = local.Open(c.path, local.Config{ClusterID: testCluster, Logger: quiet})
	require.NoError(c.t, err)
	c.reached.Store(c.Controller)
}

// restart starts the controller again, as a program's next run does.
func (c *rig) restart() {
	require.NoError(c.t, c.Close())
	c.open()
}

// create makes a topic whose partitions all have the same replicas.
func (c *rig) create(topic string, partitions int, replicas ...int32) {
	c.t.Helper()
	_, err := c.CreateTopicOn(c.t.Context(), topic, slices.Repeat([][]int32{replicas}, partitions))
	require.NoError(c.t, err)
	settle()
}

// deleteTopic deletes the topic t.
func (c *rig) deleteTopic() {
	c.t.Helper()
	require.NoError(c.t, c.DeleteTopic(c.t.Context(), "t"))
	settle()
}

func (c *rig) metadata() *assignment.View {
	update, err := c.Metadata(c.t.Context())
	require.NoError(c.t, err)
	var view assignment.View
	view.Apply(update)
	return &view
}

// partition returns what the controller records of a partition of the topic t.
func (c *rig) partition(index int32) assignment.Partition {
	c.t.Helper()
	p, ok := c.metadata().Lookup("t", index)
	require.True(c.t, ok)
	return p
}

// setISR changes the ISR of t-0 in its leader's name.
func (c *rig) setISR(isr ...int32) {
	c.t.Helper()
	p := c.partition(0)
	resp, err := c.AlterPartition(c.t.Context(), assignment.ISRRequest{
		BrokerID: p.Leader, BrokerEpoch: c.registration(p.Leader).Epoch,
		Changes: []assignment.ISRChange{{Key: p.Key, LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch, ISR: isr}},
	})
	require.NoError(c.t, err)
	require.NoError(c.t, resp.Codes[0].Err())
}

func (c *rig) registration(id int32) assignment.Broker {
	b, _ := c.metadata().Broker(id)
	return b
}

// pair starts brokers 1 and 2 on two disks each. Broker 1 leads t-0 from /d1 and
// t-1 from /d2, and each copy holds "old".
func (c *rig) pair() (one, two *host) {
	one, two = c.host(1, 2).start(), c.host(2, 2).start()
	c.create("t", 2, 1, 2)
	for _, h := range []*host{one, two} {
		h.put(0, "old")
		h.put(1, "old")
		h.news()
	}
	return one, two
}

// single is like pair with no second broker.
func (c *rig) single(disks int) *host {
	h := c.host(1, disks).start()
	c.create("t", 2, 1)
	h.put(0, "old")
	h.put(1, "old")
	h.news()
	return h
}

// host is a broker on a machine in memory. It keeps each replica of the topic t
// in one file, and places partition i on its disk i+1 if it can.
type host struct {
	*Node
	t      testing.TB
	rig    *rig
	cfg    Config
	fs     *memdisk.FS
	drives map[string]*drive
	link   *link

	mu     sync.Mutex
	events []Event
}

// host returns a formatted broker with the disks /d1, /d2 and so on.
func (c *rig) host(id int32, disks int) *host {
	h := &host{t: c.t, rig: c, fs: memdisk.New(), drives: map[string]*drive{}, link: newLink(c)}
	h.cfg = Config{NodeID: id, ClusterID: testCluster, FS: h.fs, Logger: quiet, OnEvent: h.note, Placement: byIndex}
	for i := range disks {
		h.cfg.LogDirs = append(h.cfg.LogDirs, diskPath(i))
		h.plug(diskPath(i), blankDisk())
	}
	require.NoError(c.t, FormatOnce(c.t.Context(), h.cfg))
	return h
}

func diskPath(i int) string { return filepath.FromSlash(fmt.Sprintf("/d%d", i+1)) }

var d1, d2, d3 = diskPath(0), diskPath(1), diskPath(2)

func byIndex(p assignment.Partition, dirs []assignment.Dir) int {
	return slices.IndexFunc(dirs, func(d assignment.Dir) bool { return d.Path == diskPath(int(p.Index)) })
}

func blankDisk() *memdisk.Disk {
	d := memdisk.NewDisk()
	d.SetCapacity(diskSize, 1000)
	return d
}

// plug mounts a disk in place of any other.
func (h *host) plug(path string, d *memdisk.Disk) {
	drive := &drive{Disk: d, t: h.t}
	d.Hook = drive.hook
	h.fs.Unmount(path)
	h.fs.Mount(path, d)
	h.drives[path] = drive
}

func (h *host) open(ctx context.Context) error {
	cfg := h.cfg
	if cfg.Controller == nil {
		cfg.Controller = h.link
	}
	n, err := Open(ctx, cfg)
	if err == nil {
		h.Node = n
		h.t.Cleanup(func() { _ = n.Close() }) // tests that care have looked at Err
	}
	return err
}

func (h *host) start() *host {
	h.t.Helper()
	require.NoError(h.t, h.open(h.t.Context()))
	settle()
	return h
}

func (h *host) stop() {
	h.t.Helper()
	require.NoError(h.t, h.Close())
	h.news()
}

// snapshot returns the disks as a power cut would leave them now.
func (h *host) snapshot(keep func(int) int) map[string]*memdisk.Disk {
	disks := map[string]*memdisk.Disk{}
	for path, d := range h.drives {
		disks[path] = d.Clone()
		disks[path].Crash(keep)
	}
	return disks
}

// reboot ends the node without a word to the controller, and gives the host a
// new machine with these disks.
func (h *host) reboot(disks map[string]*memdisk.Disk) {
	h.link.cut(everything)
	_ = h.Close() // it may have stopped by itself
	h.news()
	h.fs, h.link = memdisk.New(), newLink(h.rig)
	h.cfg.FS = h.fs
	for path, d := range disks {
		h.plug(path, d)
	}
}

func (h *host) crash() { h.reboot(h.snapshot(nil)) }

func (h *host) note(e Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, e)
}

// news describes the events since the last call.
func (h *host) news() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var lines []string
	for _, e := range h.events {
		switch e.Kind {
		case DirChanged:
			lines = append(lines, e.Dir.Path+" "+e.Dir.State.String())
		case Stopped:
			lines = append(lines, "stopped")
		default:
			lines = append(lines, e.Partition.Name()+" "+e.Kind.String())
		}
	}
	h.events = nil
	return lines
}

func (h *host) replica(index int32) *Replica {
	h.t.Helper()
	r, err := h.Replica("t", index)
	require.NoError(h.t, err)
	return r
}

// whyNot returns why a replica is not open.
func (h *host) whyNot(index int32) error {
	_, err := h.Replica("t", index)
	return err
}

func (h *host) dir(path string) DirStatus {
	h.t.Helper()
	dirs := h.Status().Dirs
	i := slices.IndexFunc(dirs, func(d DirStatus) bool { return d.Path == path })
	require.GreaterOrEqual(h.t, i, 0, "no directory %s", path)
	return dirs[i]
}

// recorded returns the directory that the controller has for the host's t-0.
func (h *host) recorded() dirid.ID {
	id, _ := h.rig.partition(0).Dir(h.cfg.NodeID)
	return id
}

func logOf(r *Replica) string { return filepath.Join(r.Path(), "log") }

// write appends to a replica durably.
func (h *host) write(r *Replica, text string) error {
	fsys := h.cfg.FS
	return r.Write(func() error {
		f, err := fsys.OpenFile(logOf(r), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		if err != nil {
			return err
		}
		defer f.Close()
		if _, err = f.Write([]byte(text)); err != nil {
			return err
		}
		if err = f.Sync(); err != nil {
			return err
		}
		return fsys.SyncDir(r.Path())
	})
}

func (h *host) read(r *Replica) (string, error) {
	var data []byte
	err := r.Read(func() (err error) {
		data, err = disk.ReadFile(h.cfg.FS, logOf(r), diskSize)
		return err
	})
	return string(data), err
}

func (h *host) put(index int32, text string) {
	h.t.Helper()
	require.NoError(h.t, h.write(h.replica(index), text))
}

func (h *host) content(index int32) string {
	h.t.Helper()
	text, err := h.read(h.replica(index))
	require.NoError(h.t, err)
	return text
}

// folders lists the folders of a directory, whatever its faults.
func (h *host) folders(path string) []string {
	entries, err := h.drives[path].Root().ReadDir("/")
	require.NoError(h.t, err)
	var names []string
	for _, e := range entries {
		if e.IsDir() {
			names = append(names, e.Name())
		}
	}
	return names
}

func (h *host) locked(path string) bool {
	lock, err := h.drives[path].Root().Lock("/" + disk.LockFile)
	if err != nil {
		require.ErrorIs(h.t, err, disk.ErrLocked)
		return true
	}
	require.NoError(h.t, lock.Close())
	return false
}

// drive is a disk whose faults can change while it is in use.
type drive struct {
	*memdisk.Disk
	t     testing.TB
	fault atomic.Pointer[func(memdisk.Op, string) error]
}

func (d *drive) hook(op memdisk.Op, path string) error {
	if fault := d.fault.Load(); fault != nil {
		return (*fault)(op, path)
	}
	return nil
}

func (d *drive) on(fault func(memdisk.Op, string) error) { d.fault.Store(&fault) }

func (d *drive) heal() { d.fault.Store(nil) }

func among(op memdisk.Op, ops []memdisk.Op) bool { return ops == nil || slices.Contains(ops, op) }

// fail makes some kinds of operation fail, or all.
func (d *drive) fail(err error, ops ...memdisk.Op) {
	d.on(func(op memdisk.Op, _ string) error {
		if among(op, ops) {
			return err
		}
		return nil
	})
}

// hang blocks some kinds of operation, or all, until thaw or the test's end.
func (d *drive) hang(ops ...memdisk.Op) (thaw func()) {
	frozen, thaw := context.WithCancel(d.t.Context())
	d.on(func(op memdisk.Op, _ string) error {
		if among(op, ops) {
			<-frozen.Done()
		}
		return nil
	})
	return thaw
}
