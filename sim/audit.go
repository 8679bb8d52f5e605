package sim

import (
	"encoding/binary"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
)

// Bytes leave a disk in three ways: a step destroys them, the broker's process
// removes them, or the power fails before they are synced. This file tells the
// checker of each. It reads the disks themselves, past their faults, and asks
// neither the broker nor the host.

// logFrom returns the records of a partition's current folder from an offset on,
// and at most limit of them. A shorter log gives just its length.
func (d *drive) logFrom(p *partitionTruth, offset, limit int64) logEnd {
	f, err := d.mem.Root().OpenFile("/"+p.Name()+"/"+recordsFile, os.O_RDONLY, 0)
	if err != nil {
		return logEnd{}
	}
	defer f.Close()
	c := d.owner.cluster
	info, err := f.Stat()
	if err != nil {
		c.fail(err)
		return logEnd{}
	}
	length := info.Size() / recordSize
	log := logEnd{offset: min(offset, length)}
	data := make([]byte, min(length-log.offset, limit)*recordSize)
	_, err = f.ReadAt(data, log.offset*recordSize)
	c.fail(err)
	for record := range slices.Chunk(data, recordSize) {
		log.records = append(log.records, binary.BigEndian.Uint64(record))
	}
	return log
}

// lastAcknowledged reads as much of a copy as shows whether it is complete.
func (d *drive) lastAcknowledged(p *partitionTruth) logEnd { return d.logFrom(p, max(p.acked-1, 0), 1) }

// destroying tells the checker that a step is about to destroy the disk's copy of
// a partition. Records that are not acknowledged yet may still be, so it lists them.
func (d *drive) destroying(p *partitionTruth) {
	if log := d.logFrom(p, max(p.acked-1, 0), maxNumber); log.length() > 0 {
		d.owner.cluster.emit(&Event{Kind: Destroyed, Broker: d.owner.id, Disk: d.name, Key: p.Key, Offset: log.offset, Log: log.records})
	}
}

// drives returns the disks that were made for the machine, wherever they are now.
func (m *machine) drives() []*drive {
	return slices.DeleteFunc(slices.Clone(m.made), func(d *drive) bool { return m.cluster.checker.disk(d.name).removed })
}

// search tells the checker of the machine's best copy of a partition. The occasion
// is a phrase such as "after a power cut".
func (m *machine) search(p *partitionTruth, occasion string) {
	if p.acked == 0 || p.deleted || !p.InSync(m.id) {
		return
	}
	var best logEnd
	for _, d := range m.drives() {
		if log := d.lastAcknowledged(p); !p.complete(best) && log.length() >= best.length() {
			best = log
		}
	}
	m.cluster.emit(&Event{Kind: Searched, Broker: m.id, Key: p.Key, Offset: best.offset, Log: best.records, Text: occasion})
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
	log := d.lastAcknowledged(p)
	d.owner.cluster.emit(&Event{Kind: Inspected, Broker: d.owner.id, Disk: d.name, Key: p.Key, Offset: log.offset, Log: log.records})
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

// watchRemoval has a partition searched for after an operation of the process
// that may take records out of its current folder.
func (d *drive) watchRemoval(op memdisk.Op, name string) {
	if op != memdisk.OpRename && op != memdisk.OpRemove && op != memdisk.OpTruncate {
		return
	}
	name = filepath.ToSlash(name)
	folder, ok := layout.ParseName(path.Base(strings.TrimSuffix(name, "/"+recordsFile)))
	if !ok || folder.State != layout.Current {
		return
	}
	c := d.owner.cluster
	if p := c.partition(partitionName{folder.Topic, folder.Index}); p != nil {
		c.after(0, func() { d.owner.search(p, "after its "+op.String()+" of "+name) })
	}
}
