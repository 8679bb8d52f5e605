package sim

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/replication"
)

// Bytes leave a disk in three ways: a step destroys them, the broker's process
// removes them, or the power fails before they are synced. This file tells the
// checker of each. It reads the disks themselves, past their faults, and asks
// neither the broker nor the host.

// logOf returns the log in a partition's current folder, and whether there is such a folder.
func (d *drive) logOf(p *partitionTruth) (logEnd, bool) { return logOn(d.mem, p) }

func logOn(mem *memdisk.Disk, p *partitionTruth) (logEnd, bool) {
	records, _, err := readLog(mem.Root(), "/"+p.Name())
	return logEnd{records: appendSums(nil, records)}, err == nil
}

// destroying tells the checker that a step is about to destroy the disk's copy of
// a partition. Records that are not acknowledged yet may still be, so it lists them.
func (d *drive) destroying(p *partitionTruth) {
	if log, found := d.logOf(p); found {
		d.owner.cluster.emit(&Event{Kind: Destroyed, Broker: d.owner.id, Disk: d.name, Key: p.Key, Log: log.records})
	}
}

// cutPower has the disk keep a random part of what was not synced. Only where records are
// committed without a sync is the checker told what went, since elsewhere that is no excuse.
func (d *drive) cutPower() {
	c := d.owner.cluster
	var held []*partitionTruth
	if c.commitsUnsynced() {
		held = c.checker.broker(d.owner.id).held()
	}
	before := make([]logEnd, len(held))
	for i, p := range held {
		before[i] = d.longestLog(p)
	}
	d.mem.Crash(func(n int) int {
		kept := c.rand.IntN(n + 1)
		if kept < n {
			c.fired[faultLostData]++
		}
		return kept
	})
	for i, p := range held {
		d.shortened(p, before[i], d.mem)
	}
}

// longestLog returns the log in a partition's current folder or, if there is none, in one that
// was set aside. A power cut may undo that.
func (d *drive) longestLog(p *partitionTruth) logEnd {
	log, found := d.logOf(p)
	if found {
		return log
	}
	for _, f := range d.folders() {
		if f.TopicID != p.TopicID || f.Index != p.Index {
			continue
		}
		if records, _, _ := readLog(d.mem.Root(), "/"+f.Name); len(records) > len(log.records) {
			log.records = appendSums(nil, records)
		}
	}
	return log
}

func (c *Cluster) commitsUnsynced() bool {
	return c.library && c.shape.Durability == replication.Unsynced
}

// shortened tells the checker if a copy that held a log has less of it on after.
func (d *drive) shortened(p *partitionTruth, before logEnd, after *memdisk.Disk) {
	c := d.owner.cluster
	if left, found := logOn(after, p); found && left.length() < before.length() {
		if left.length() < p.acked && p.complete(before) {
			c.fired[faultLostCommitted]++
		}
		c.emit(&Event{Kind: Shortened, Broker: d.owner.id, Disk: d.name, Key: p.Key, Log: before.records, Kept: left.length()})
	}
}

// drives returns the disks that were made for the machine, wherever they are now.
func (m *machine) drives() []*drive {
	return slices.DeleteFunc(slices.Clone(m.made), func(d *drive) bool { return m.cluster.checker.disk(d.name).removed })
}

// search tells the checker of the machine's best copy of a partition. The occasion
// is a phrase such as "after a power cut".
func (m *machine) search(p *partitionTruth, occasion string) {
	if p.acked == 0 || p.deleted || !p.vouchesFor(m.id) {
		return
	}
	var best logEnd
	for _, d := range m.drives() {
		if log, _ := d.logOf(p); !p.complete(best) && (p.complete(log) || log.length() >= best.length()) {
			best = log
		}
	}
	m.cluster.emit(&Event{Kind: Searched, Broker: m.id, Key: p.Key, Log: best.records, Text: occasion})
}

func (m *machine) searchAll(occasion string) {
	for _, p := range m.cluster.checker.broker(m.id).held() {
		m.search(p, occasion)
	}
}

// driveWith returns the machine's disk that has an ID, or nil.
func (m *machine) driveWith(id dirid.ID) *drive {
	for _, d := range m.drives() {
		if d.id == id && !id.Reserved() {
			return d
		}
	}
	return nil
}

// inspect tells the checker what the disk's copy of a partition holds.
func (d *drive) inspect(p *partitionTruth) {
	log, _ := d.logOf(p)
	d.owner.cluster.emit(&Event{Kind: Inspected, Broker: d.owner.id, Disk: d.name, Key: p.Key, Log: log.records})
}

// auditReport looks at the copies that a broker reports. It skips a folder that is not
// there: a step may just have deleted it, which the broker cannot know yet.
func (m *machine) auditReport(req *assignment.Request) {
	for _, a := range req.Assignments {
		p := m.cluster.checker.partitions[a.Key]
		if p == nil || p.acked == 0 {
			continue
		}
		if d := m.driveWith(a.Dir); d != nil && exists(d.mem.Root(), "/"+p.Name()) {
			d.inspect(p)
		}
	}
}

// auditChange looks at the copies for which a committed change newly vouches.
func (c *Cluster) auditChange(last *assignment.Partition) {
	p := c.checker.partitions[last.Key]
	if p == nil {
		return
	}
	for _, id := range p.ISR {
		m := c.machine(id)
		if m == nil {
			continue
		}
		was, _ := last.Dir(id)
		is, _ := p.Dir(id)
		if d := m.driveWith(is); d != nil && (is != was || !last.InSync(id)) {
			d.inspect(p)
		}
		if p.Leader == id && last.Leader != id {
			m.search(p, "on being elected")
		}
	}
}

// partitionAt returns the partition whose current folder, or the log in it, has a name.
func (c *Cluster) partitionAt(name string) *partitionTruth {
	folder, ok := layout.ParseName(path.Base(strings.TrimSuffix(filepath.ToSlash(name), "/"+recordsFile)))
	if !ok || folder.State != layout.Current {
		return nil
	}
	return c.partition(partitionName{folder.Topic, folder.Index})
}

// watchRemoval has a partition searched for after an operation of the process
// that may take records out of its current folder.
func (d *drive) watchRemoval(op memdisk.Op, name string) {
	if op != memdisk.OpRename && op != memdisk.OpRemove && op != memdisk.OpTruncate {
		return
	}
	c := d.owner.cluster
	if p := c.partitionAt(name); p != nil {
		c.after(0, func() { d.owner.search(p, "after its "+op.String()+" of "+filepath.ToSlash(name)) })
	}
}

// syncFailing tells the checker which committed records a failed sync is about to drop.
func (d *drive) syncFailing(name string) {
	c := d.owner.cluster
	if p := c.partitionAt(name); p != nil && c.commitsUnsynced() {
		cached, _ := d.logOf(p)
		durable := d.mem.Clone()
		durable.Crash(nil)
		d.shortened(p, cached, durable)
	}
}
