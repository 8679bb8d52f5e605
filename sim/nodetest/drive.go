package nodetest

import (
	"hash/crc32"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
	"github.com/logdirs/logdirs/replication"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// bay is a machine's place for a disk.
type bay struct {
	label, path string
	view        view
	// listed says that it is in log.dirs, and retired that the node may have stored its retirement.
	listed, retired bool
}

// view is what a bay's path shows.
type view uint8

const (
	mounted view = iota
	unmounted
	covered // by a stranger's disk
)

// drive is a physical disk. Each process gets a clone of its contents, so that the
// goroutines of a dead one cannot touch them.
type drive struct {
	*Disk
	bay
	machine *machine
	name    string
	// faults names those that steps have set, as the timeline does.
	faults []string
	shown  sim.DiskStatus
	// delays says that the disk has hung or been slow, so that an operation may go on long after the gate admitted it.
	delays atomic.Bool
	// hangOne says that the host's next write to a replica's folder is to hang.
	hangOne atomic.Bool
	// The cluster's mu guards these, and the embedded memdisk.Disk. failedAt is when the
	// process was first given a fatal error, or zero.
	id       dirid.ID
	failedAt time.Time
}

func (m *machine) newDrive(name string, in bay) *drive {
	d := &drive{Disk: NewDisk(), bay: in, machine: m, name: name}
	d.emit(sim.Attached)
	return d
}

func (d *drive) emit(kind sim.EventKind) {
	d.machine.cluster.emit(sim.Event{Kind: kind, Broker: d.machine.id, Disk: d.name})
}

// bare returns the disk past its faults. It needs the cluster's mu, or every other goroutine at rest.
func (d *drive) bare() stage.Disk { return stage.Disk{Name: d.name, ID: d.id, Mem: d.Disk.Disk} }

func (d *drive) formatted() bool { return d.bare().Has(metaprops.FileName) }

// format is an operator's, while no process runs.
func (d *drive) format(withID bool) {
	c := d.machine.cluster
	d.emit(sim.Formatted)
	c.locked(func() {
		fresh := stage.Disk{Mem: d.Disk.Disk}
		if withID {
			fresh.ID = c.newID()
		}
		c.check(fresh.Format(clusterID, d.machine.id))
		d.identify()
	})
}

// identify needs the cluster's mu.
func (d *drive) identify() {
	if id := metaprops.Load(d.Root(), "/").Props.DirectoryID; id != d.id {
		d.id = id
		d.machine.cluster.observe(sim.Event{Kind: sim.Identified, Broker: d.machine.id, Disk: d.name, ID: id})
	}
}

// check ends the run if a step has failed to change a disk.
func (c *cluster) check(err error) {
	if err != nil {
		c.fail(err)
	}
}

// sound reports whether a broker has no reason to refuse the disk.
func (d *drive) sound() bool {
	return d.listed && d.view == mounted && !d.retired && len(d.faults) == 0 && !d.injecting() && d.formatted()
}

// reachable reports whether an operator could format the disk.
func (d *drive) reachable() bool {
	return d.view == mounted && !slices.ContainsFunc(d.faults, func(f string) bool { return strings.Contains(f, "hang") || f == "hung" })
}

func (d *drive) fault() string {
	if d.view != mounted {
		return "unmounted"
	}
	return strings.Join(d.faults, ", ")
}

// show needs the cluster's mu.
func (d *drive) show(status sim.DiskStatus) {
	if c := d.machine.cluster; c.err() == nil && status != d.shown {
		d.shown = status
		c.page.ObserveDisk(c.now(), d.name, status)
	}
}

// setView changes what the path shows, also to a running process.
func (d *drive) setView(v view) {
	if m := d.machine; m.running() && v != d.view {
		if d.view != unmounted {
			m.process.fs.Unmount(d.path)
		}
		if v == mounted {
			m.process.fs.Mount(d.path, d.Disk.Disk)
		}
	}
	d.view = v
}

// lose tells the checker that a fault has hit the disk's copy of a partition. It needs the cluster's mu.
func (d *drive) lose(kind sim.EventKind, key assignment.Key) {
	c := d.machine.cluster
	if l := c.ledgers[key]; l != nil {
		c.observe(l.lost(sim.Event{Kind: kind, Broker: d.machine.id, Disk: d.name, Key: key}))
	}
}

func keyOf(f layout.Copy) assignment.Key { return assignment.Key{TopicID: f.TopicID, Index: f.Index} }

// cutPower has the disk keep what keep says of all that was not synced. Only where records are
// committed without a sync is the checker told which copies changed, since elsewhere that is no excuse.
func (d *drive) cutPower(keep func(n int) int) {
	c := d.machine.cluster
	c.locked(func() {
		var folders []layout.Copy
		if c.shape.Durability == replication.Unsynced {
			folders = d.bare().Folders()
		}
		before := make([]uint32, len(folders))
		for i, f := range folders {
			before[i] = d.checksum(f.Name)
		}
		d.CrashTorn(keep)
		for i, f := range folders {
			if d.checksum(f.Name) != before[i] {
				d.lose(sim.Shortened, keyOf(f))
			}
		}
	})
}

// checksum stands for the host's files in a replica's folder, and is zero if that is gone.
func (d *drive) checksum(folder string) uint32 {
	sum := crc32.NewIEEE()
	_ = d.bare().Walk(folder, func(name string, data []byte) error {
		if !nodesOwn(name) {
			sum.Write([]byte(name))
			sum.Write(data)
		}
		return nil
	})
	return sum.Sum32()
}

// nodesOwn reports whether a file in a replica's folder is the node's, and not the host's.
func nodesOwn(name string) bool {
	return strings.Contains(name, "/logdirs.") || strings.Contains(name, "/partition.metadata")
}
