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
	p := c.current()
	if a.word != "disks" {
		p.printed = c.judge().Show(a.word)
		return
	}
	for _, m := range c.machines {
		for _, d := range m.bareDisks() {
			p.printed = append(p.printed, d.Show(func(f layout.Copy) string {
				var records int64
				if info, err := d.Mem.Root().Stat("/" + f.Name + "/" + recordsFile); err == nil {
					records = info.Size() / recordSize
				}
				return fmt.Sprint(":", records)
			})...)
		}
	}
}

func (j judge) Show(what string) (lines []string) {
	if what == "brokers" {
		for id := range int32(j.size) {
			lines = append(lines, j.showBroker(j.broker(id+1)))
		}
		return lines
	}
	for _, p := range slices.SortedFunc(slices.Values(j.live()), func(a, b *partitionTruth) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	}) {
		lines = append(lines, j.showPartition(p))
	}
	return lines
}

func (j judge) showPartition(p *partitionTruth) string {
	leader := "none"
	if p.Leader != assignment.NoLeader {
		leader = brokerList([]int32{p.Leader})
	}
	dirs := make([]string, len(p.Replicas))
	for i, id := range p.Replicas {
		dir, _ := p.Dir(id)
		dirs[i] = j.dirName(dir)
		switch {
		case dir.Reserved():
			dirs[i] = fmt.Sprintf("b%d/%s", id, dirs[i])
		case j.byID[dir] != nil && j.offline(p, id):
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
	return fmt.Sprintf("%s leader=%s %s acked=%d on %s", p.Name(), leader, lists, p.acked, strings.Join(dirs, " "))
}

func brokerList(ids []int32) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = fmt.Sprintf("b%d", id)
	}
	return strings.Join(names, ",")
}

func (b *brokerTruth) state() string {
	switch {
	case !b.running:
		return "stopped"
	case !b.joined || b.registration == nil:
		return "starting"
	case b.registration.Fenced:
		return "fenced"
	}
	return "running"
}

func (j judge) showBroker(b *brokerTruth) string {
	line := fmt.Sprintf("b%d %s", b.id, b.state())
	if b.joined && b.registration != nil {
		var dirs []string
		for _, id := range b.registration.Dirs {
			dirs = append(dirs, j.dirName(id))
		}
		slices.Sort(dirs)
		line += " with " + cmp.Or(strings.Join(dirs, " "), "no directory")
	}
	return line
}
