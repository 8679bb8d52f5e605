package nodetest

import (
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/metaprops"
	"github.com/logdirs/logdirs/sim"
)

// mountRoot is where the disks are mounted. No real file can lie below it, so a host that
// goes around the fake disk harms nothing, and gets an error that gives it away.
const mountRoot = "/dev/null/"

// machine is what outlasts a broker's processes.
type machine struct {
	cluster *cluster
	id      int32
	link    *Link
	// holding says that requests may be held on the link.
	holding bool
	// drives is replaced, and never changed, under the cluster's mu.
	drives  []*drive
	blanks  int
	process *process // the latest, which may be dead
}

// drive is a physical disk. Each process gets a clone of its contents, so that the
// goroutines of a dead one cannot touch them.
type drive struct {
	*Disk
	name, path string
	troubled   bool
	// delays says that the disk has hung or been slow, so that an operation may go on long after the gate admitted it.
	delays atomic.Bool
	// The cluster's mu guards these, and the embedded memdisk.Disk. failedAt is when the
	// process was first given a fatal error, or zero.
	id       dirid.ID
	failedAt time.Time
}

func newMachine(c *cluster, id int32) *machine {
	m := &machine{cluster: c, id: id, link: NewLink(c.controller)}
	for i := range c.shape.Dirs {
		name := fmt.Sprintf("b%d/d%d", id, i)
		m.drives = append(m.drives, &drive{Disk: NewDisk(), name: name, path: mountRoot + name})
	}
	return m
}

func (m *machine) config(fsys *memdisk.FS) logdirs.Config {
	shape := m.cluster.shape
	t := shape.Timeouts
	cfg := logdirs.Config{
		NodeID: m.id, ClusterID: clusterID, FS: fsys, Logger: slog.New(warnings{m.cluster}),
		BrokerSessionTimeout: t.BrokerSessionTimeout, BrokerHeartbeatInterval: t.BrokerHeartbeatInterval,
		InitialBrokerRegistrationTimeout: max(time.Minute, 2*t.BrokerSessionTimeout),
		LogDirFailureTimeout:             t.LogDirFailureTimeout, StallTimeout: t.StallTimeout, ReplicaLagTimeMax: cmp.Or(t.ReplicaLagTimeMax, 3*time.Second),
		Listeners: []heartbeat.Listener{{Name: "PLAINTEXT", Host: fmt.Sprintf("b%d", m.id), Port: 9092}},
	}
	if shape.Racks > 0 {
		cfg.Rack = fmt.Sprint("r", int(m.id-1)%shape.Racks+1)
	}
	for _, d := range m.drives {
		cfg.LogDirs = append(cfg.LogDirs, d.path)
	}
	return cfg
}

// format formats the disks if all are blank. No process may be running.
func (m *machine) format() {
	m.powerDown()
	if m.identify() > 0 {
		return
	}
	fsys := memdisk.New()
	for _, d := range m.drives {
		d.Hook = nil
		fsys.Mount(d.path, d.Disk.Disk)
	}
	if err := logdirs.FormatOnce(m.cluster.ctx, m.config(fsys)); err != nil {
		m.cluster.fail(err)
	}
	m.identify()
}

// identify tells the checker the disks' IDs, and returns how many have one.
func (m *machine) identify() (formatted int) {
	c := m.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range m.drives {
		data, err := disk.ReadFile(d.Root(), "/"+metaprops.FileName, 1<<20)
		if err != nil {
			continue
		}
		props, err := metaprops.Parse(data)
		if err != nil {
			continue
		}
		formatted++
		if props.DirectoryID != d.id {
			d.id = props.DirectoryID
			c.observe(sim.Event{Kind: sim.Identified, Broker: m.id, Disk: d.name, ID: d.id})
		}
	}
	return formatted
}

func (m *machine) running() bool { return m.process != nil && !m.process.dead() }

// broker returns the running broker, or nil if there is none or it is still starting.
func (m *machine) broker() Broker {
	if !m.running() {
		return nil
	}
	m.cluster.mu.Lock()
	defer m.cluster.mu.Unlock()
	return m.process.broker
}

// powerDown takes the disks away from a process that has ended, and applies its power cut if it had one.
func (m *machine) powerDown() {
	c, p := m.cluster, m.process
	if p == nil {
		return
	}
	m.process = nil
	c.mu.Lock()
	for _, d := range m.drives {
		d.Disk.Disk, d.failedAt = d.Clone(), time.Time{}
	}
	c.mu.Unlock()
	if p.powerCut.Load() {
		m.cutPower()
	}
}

// cutPower loses all that was not synced, or a random part. The choice has a source of its
// own, so that the number of unsynced changes does not affect the rest of the run.
func (m *machine) cutPower() {
	c := m.cluster
	random := rand.New(rand.NewPCG(c.shape.Seed, uint64(m.id)))
	for _, d := range m.drives {
		if c.shape.Seed%2 == 0 {
			d.Crash(nil)
		} else {
			d.Crash(func(n int) int { return random.IntN(n + 1) })
		}
	}
}

func (m *machine) kill() {
	if m.process != nil {
		m.process.end(sim.Event{Kind: sim.Killed})
	}
	m.powerDown()
}

func (m *machine) crash(after int) {
	if after == 0 {
		m.kill()
		m.cutPower()
	} else if m.running() {
		m.process.crashIn.Store(int64(after))
	}
}

func (m *machine) stop() {
	c, p := m.cluster, m.process
	if b := m.broker(); b != nil {
		c.emit(sim.Event{Kind: sim.Stopping, Broker: m.id})
		p.stopping.Store(true)
		go func() {
			_ = p.close() // The checker judges how it went.
			p.end(sim.Event{Kind: sim.Exited})
		}()
		c.runUntil(cmp.Or(c.shape.Timeouts.BrokerSessionTimeout, heartbeat.DefaultSessionTimeout), p.dead)
	}
	m.kill()
}

func (m *machine) trouble(d *drive) {
	d.troubled = true
	m.cluster.emit(sim.Event{Kind: sim.Troubled, Broker: m.id, Disk: d.name})
}

func (m *machine) mend(d *drive) {
	d.troubled = false
	d.SetCapacity(1<<40, 0)
	d.Mend()
}

// blank throws a disk away, and puts an empty one in its place.
func (m *machine) blank(old *drive) {
	c := m.cluster
	m.blanks++
	m.trouble(old)
	old.Mend()
	old.Fail(syscall.EIO)
	d := &drive{Disk: NewDisk(), name: fmt.Sprintf("%s.%d", old.path[len(mountRoot):], m.blanks), path: old.path}
	c.mu.Lock()
	for _, f := range old.folders() {
		if p, ok := c.view.Lookup(f.Topic, f.Index); ok {
			c.observe(c.ledger(p.Key).event(sim.Event{Kind: sim.Destroyed, Broker: m.id, Disk: old.name, Key: p.Key}))
		}
	}
	c.observe(sim.Event{Kind: sim.Removed, Broker: m.id, Disk: old.name})
	m.drives = slices.Clone(m.drives)
	m.drives[slices.Index(m.drives, old)] = d
	c.mu.Unlock()
	m.trouble(d)
	if m.running() {
		m.process.mount(d)
	}
}

// operate makes an operator's call to the running broker, and does not wait for it.
func (m *machine) operate(call func(*process, *logdirs.Node)) {
	if b := m.broker(); b != nil {
		go call(m.process, b.Node())
	}
}

// bringBack restores or replaces a directory. A refusal leaves it offline, which heal reports.
func (m *machine) bringBack(d *drive, replace bool) {
	m.operate(func(p *process, n *logdirs.Node) {
		c := m.cluster
		c.mu.Lock()
		d.failedAt = time.Time{}
		c.observe(sim.Event{Kind: sim.Returned, Broker: m.id, Disk: d.name})
		c.mu.Unlock()
		if replace {
			_ = n.ReplaceDir(p.alive, d.path)
		} else {
			_ = n.RestoreDir(p.alive, d.path)
		}
	})
}

// folders lists the disk's replica folders, whatever its faults.
func (d *drive) folders() (folders []layout.Copy) {
	entries, _ := d.Root().ReadDir("/") // The root is always there.
	for _, e := range entries {
		if f, ok := layout.ParseName(e.Name()); ok && e.IsDir() {
			folders = append(folders, f)
		}
	}
	return folders
}
