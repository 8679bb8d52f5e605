package sim

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/metaprops"
)

// machine is a broker's hardware and configuration, which outlast its processes.
type machine struct {
	cluster *Cluster
	id      int32
	fs      *memdisk.FS
	slots   []*slot
	made    []*drive // every disk that was made for it
	process *Process // nil while none runs
	job     *job     // the suspendable work that is running
	link    link
	blanks  int // disks thrown away
}

// slot is a place for a disk.
type slot struct {
	machine *machine
	name    string
	path    string
	disk    *drive
	mounted bool // the path leads to disk
	covered bool // the path leads to a stranger's disk
	listed  bool // it is in log.dirs
	retired bool // it was retired, and has not been added or listed since
	// restoring is the process that has yet to answer a restore, as while an operation is stuck.
	restoring *Process
	changes   int // counts its faults and repairs, so that a timer can tell it is outdated
}

func (c *Cluster) newMachine(id int32, shape Shape) *machine {
	m := &machine{cluster: c, id: id, fs: memdisk.New()}
	for i := range shape.Dirs {
		s := &slot{machine: m, name: fmt.Sprintf("b%d/d%d", id, i), path: fmt.Sprintf("/d%d", i), listed: true}
		m.slots = append(m.slots, s)
		s.insert(s.newDrive(s.name, memdisk.NewDisk()))
		s.disk.format(!shape.NoIDs)
	}
	return m
}

// insert puts a disk in a slot, in place of any other, and mounts it.
func (s *slot) insert(d *drive) {
	s.unmount()
	s.disk, d.slot = d, s
	s.mount()
	d.emit(Attached)
}

func (s *slot) mount() {
	if !s.mounted {
		s.unmount()
		s.mounted = true
		s.machine.fs.Mount(s.path, s.disk.mem)
	}
}

func (s *slot) unmount() {
	if s.mounted || s.covered {
		s.mounted, s.covered = false, false
		s.machine.fs.Unmount(s.path)
	}
}

// slotAt returns the slot that holds a path, or nil.
func (m *machine) slotAt(name string) *slot {
	name = filepath.ToSlash(name)
	for _, s := range m.slots {
		if rest, ok := strings.CutPrefix(name, s.path); ok && (rest == "" || rest[0] == '/') {
			return s
		}
	}
	return nil
}

func (m *machine) running() bool { return m.process != nil && !m.process.dead }

func (m *machine) start() {
	c := m.cluster
	c.run(0) // This cleans up after a process that has just ended.
	if m.process != nil {
		return
	}
	p := &Process{
		ID: m.id, ClusterID: clusterID, Incarnation: c.newID(), Rack: c.shape.rack(m.id), FS: m.fs, Random: randomBytes{c.rand},
		cluster: c, machine: m, replicas: map[assignment.Key]*replica{},
	}
	p.alarm.ring = p.Notify
	m.process = p
	c.emit(&Event{Kind: Started, Broker: m.id})
	m.identify()
	for _, s := range m.slots {
		if s.listed {
			p.LogDirs = append(p.LogDirs, s.path)
		}
		s.disk.renewOtherLock()
		s.disk.knownBad, s.disk.knownStuck = false, false
		if !s.listed || !s.sound() {
			s.disk.trouble()
		}
	}
	p.broker = c.sys.Broker(p)
	c.library = p.core != nil
	if !c.library {
		p.logs = newOwnLogs(p)
	}
	p.Notify()
	p.connect()
}

// sound reports whether a broker has no reason to refuse the slot's disk.
func (s *slot) sound() bool {
	d := s.disk
	return s.mounted && d.formatted && d.owner == s.machine && !d.clone && d.healthy()
}

// kill ends the process, if one runs.
func (m *machine) kill(powerLoss bool) {
	if m.running() {
		m.process.end(&Event{Kind: Killed, Broker: m.id}, powerLoss)
	}
	m.cluster.run(0)
}

// bury cleans up after a process that has ended: its files close, and after a power
// cut each disk keeps a random part of what was not synced.
func (m *machine) bury(p *Process, powerLoss bool) {
	m.releaseStuck()
	for _, s := range m.slots {
		s.disk.mem.Release()
		if s.covered {
			s.mount()
		}
	}
	for _, key := range sortedKeys(p.replicas) {
		for _, f := range p.replicas[key].parked {
			f.refuse()
		}
	}
	m.process, p.broker, p.replicas = nil, nil, nil
	m.link.update(m)
	m.showDisks()
	if powerLoss {
		m.cutPower()
	} else {
		m.identify()
	}
}

func (m *machine) cutPower() {
	for _, s := range m.slots {
		s.disk.cutPower()
	}
	m.identify()
	for _, s := range m.slots {
		if s.disk.owner != m {
			s.disk.owner.searchAll("after a power cut")
		}
	}
	m.searchAll("after a power cut")
}

// releaseStuck lets the stuck work of a dead process run into errors.
func (m *machine) releaseStuck() {
	for _, s := range m.slots {
		s.disk.resumeStuck()
	}
}

// identify tells the checker which IDs are on the machine's disks. It also looks
// under them, in case the broker has formatted a bare mount point.
func (m *machine) identify() {
	for _, s := range m.slots {
		d := s.disk
		if data, _ := disk.ReadFile(d.mem.Root(), "/"+metaprops.FileName, metaprops.MaxSize); !bytes.Equal(data, d.metaFile) {
			props, err := metaprops.Parse(data)
			d.metaFile, d.id, d.formatted = data, props.DirectoryID, err == nil
			m.cluster.emit(&Event{Kind: Identified, Broker: d.owner.id, Disk: d.name, ID: d.id})
		}
		if root := m.fs.DiskAt("/").Root(); exists(root, s.path+"/"+metaprops.FileName) {
			bare := metaprops.Load(root, s.path)
			m.cluster.emit(&Event{Kind: Identified, Broker: m.id, Disk: "the mount point of " + s.name, ID: bare.Props.DirectoryID})
		}
	}
}

// operator returns the running broker's operator calls, or nil. The broker is
// stepped afterwards, since any of those calls may give it work.
func (m *machine) operator() Operator {
	if !m.running() {
		return nil
	}
	m.process.Notify()
	op, _ := m.process.broker.(Operator)
	return op
}

// holder returns the slot that has a replica's real folder, or nil. That is where an
// operator moved it, or else where it was last recorded, or else anywhere.
func (m *machine) holder(p *partitionTruth) *slot {
	if p == nil {
		return nil
	}
	if i, why := m.cluster.judge().Holder(m.id, p.Key, m.bareDisks()); why == applied {
		return m.slots[i]
	}
	return nil
}

func exists(fsys disk.FS, name string) bool {
	_, err := fsys.Stat(name)
	return err == nil
}
