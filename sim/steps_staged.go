package sim

import (
	"maps"
	"slices"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// RunBy is [Scenario.Run] for package nodetest, which alone can call it. play gives the steps
// their effects on real nodes, and tells checker what happens.
func (s *Scenario) RunBy(checker *Checker, play func([]*stage.Step, stage.Judge) stage.Result) Report {
	timeouts := s.shape.Timeouts
	checker.LogDirFailureTimeout, checker.BrokerSessionTimeout = timeouts.LogDirFailureTimeout, timeouts.BrokerSessionTimeout
	checker.init()
	steps := make([]*stage.Step, len(s.steps))
	for i := range s.steps {
		steps[i] = s.steps[i].staged(s.shape)
	}
	result := play(steps, judge{checker, s.shape.Brokers})
	var all []*played
	for i, each := range steps[:result.Played] {
		all = append(all, &played{step: s.steps[i], printed: each.Printed, why: each.Why, waiting: each.Waiting})
	}
	report := s.report(all, result.Err)
	report.Elapsed, report.Clients = result.Elapsed, observedClients(result, checker.Prompt)
	return report
}

func (s *step) staged(shape Shape) *stage.Step {
	partition, disk := s.partition, 0
	if s.disks != nil {
		partition, disk = s.disks[0].holding, s.disks[0].index
	}
	return &stage.Step{
		Line: s.line, Text: s.text, Verb: s.verb.name(),
		Broker: s.broker, Disk: disk, Topic: partition.topic, Index: partition.index, Dir: s.target,
		Name: s.name, Choice: s.word, Number: s.number, Duration: s.duration, Errno: s.errno,
		Traffic: uint8(s.traffic), Options: maps.Clone(s.options),
		Request: func(key assignment.Key) Request { return s.request(shape, key) },
	}
}

// judge is a [stage.Judge]. The simulator asks it too.
type judge struct {
	*Checker
	size int // the number of brokers
}

func (c *Cluster) judge() judge { return judge{&c.checker, c.shape.Brokers} }

func (j judge) Owed(key assignment.Key) int64 {
	if p := j.partitions[key]; p != nil {
		return p.acked
	}
	return 0
}

// Holder looks where an operator moved the folder, or else where it was last recorded, or else anywhere.
func (j judge) Holder(broker int32, key assignment.Key, disks []stage.Disk) (int, reason) {
	p, seat := j.partitions[key], j.seat(broker, key)
	switch {
	case p == nil:
		return 0, noPartition
	case seat == nil:
		return 0, because("b%d is no replica of %s", broker, p.Name())
	}
	i := slices.IndexFunc(disks, func(d stage.Disk) bool {
		truth := j.disk(d.Name)
		return d.Has(p.Name()) && (seat.movedTo == truth || seat.movedTo == nil && (seat.home == truth || seat.home == nil))
	})
	if i < 0 {
		return 0, because("no disk of b%d holds %s now", broker, p.Name())
	}
	return i, applied
}

// Indispensable leaves out of the fault model one thing that no broker can detect: taking away
// a disk onto which a folder was just moved by hand, and bringing that folder back later.
func (j judge) Indispensable(broker int32, d stage.Disk, listed int) reason {
	movedThere := func(p *partitionTruth) bool { return p.seat(broker).movedTo == j.disk(d.Name) }
	switch {
	case listed == 1:
		return "it is the last disk in log.dirs"
	case slices.ContainsFunc(j.broker(broker).held(), movedThere), d.Unclaimed():
		return stage.JustMoved
	}
	return applied
}

// bare returns the disk as a step handles it.
func (d *drive) bare() stage.Disk { return stage.Disk{Name: d.name, ID: d.id, Mem: d.mem} }

func (m *machine) bareDisks() []stage.Disk {
	disks := make([]stage.Disk, len(m.slots))
	for i, s := range m.slots {
		disks[i] = s.disk.bare()
	}
	return disks
}
