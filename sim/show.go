package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk/layout"
)

func (c *Cluster) show(a *args) {
	switch a.word {
	case "brokers":
		for _, m := range c.machines {
			c.showBroker(m)
		}
	case "disks":
		for _, m := range c.machines {
			for _, s := range m.slots {
				c.showDisk(s.disk)
			}
		}
	default:
		for _, p := range slices.SortedFunc(slices.Values(c.checker.live()), func(a, b *partitionTruth) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
		}) {
			c.showPartition(p)
		}
	}
}

func (c *Cluster) showPartition(p *partitionTruth) {
	leader := "none"
	if p.Leader != assignment.NoLeader {
		leader = brokerList([]int32{p.Leader})
	}
	dirs := make([]string, len(p.Replicas))
	for i, id := range p.Replicas {
		dir, _ := p.Dir(id)
		dirs[i] = c.checker.dirName(dir)
		switch {
		case dir.Reserved():
			dirs[i] = fmt.Sprintf("b%d/%s", id, dirs[i])
		case c.checker.byID[dir] != nil && c.checker.offline(p, id):
			dirs[i] += "(offline)"
		}
	}
	sorted := func(ids []int32) string { return brokerList(slices.Sorted(slices.Values(ids))) }
	lists := "isr=" + cmp.Or(sorted(p.ISR), "none")
	if len(p.Eligible) > 0 {
		lists += " eligible=" + sorted(p.Eligible)
	}
	if len(p.LastKnown) > 0 {
		lists += " last-known=" + sorted(p.LastKnown)
	}
	c.print("%s leader=%s %s acked=%d on %s", p.Name(), leader, lists, p.acked, strings.Join(dirs, " "))
}

func brokerList(ids []int32) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = fmt.Sprintf("b%d", id)
	}
	return strings.Join(names, ",")
}

func (c *Cluster) brokerState(m *machine) string {
	switch b := c.checker.broker(m.id); {
	case !m.running():
		return "stopped"
	case !b.joined || b.registration == nil:
		return "starting"
	case b.registration.Fenced:
		return "fenced"
	}
	return "running"
}

func (c *Cluster) showBroker(m *machine) {
	line := fmt.Sprintf("b%d %s", m.id, c.brokerState(m))
	if b := c.checker.broker(m.id); b.joined && b.registration != nil {
		var dirs []string
		for _, id := range b.registration.Dirs {
			dirs = append(dirs, c.checker.dirName(id))
		}
		slices.Sort(dirs)
		line += " with " + cmp.Or(strings.Join(dirs, " "), "no directory")
	}
	c.print("%s", line)
}

// showDisk lists a disk's replica folders, if it has any.
func (c *Cluster) showDisk(d *drive) {
	var names []string
	for _, f := range d.folders() {
		name := fmt.Sprintf("%s-%d", f.Topic, f.Index)
		if f.State != layout.Current {
			name += "(" + f.State.String() + ")"
		}
		var records int64
		if info, err := d.mem.Root().Stat("/" + f.Name + "/" + recordsFile); err == nil {
			records = info.Size() / recordSize
		}
		names = append(names, fmt.Sprintf("%s:%d", name, records))
	}
	if names != nil {
		c.print("%s holds %s", d.name, strings.Join(names, " "))
	}
}
