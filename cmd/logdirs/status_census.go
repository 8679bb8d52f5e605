package main

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/dirid"
)

// census counts the metadata piece by piece, and keeps only the partitions in trouble.
type census struct {
	status     clusterStatus
	brokers    registry
	loads      map[recordedDir]*load
	leaderless []assignment.Partition
	// suspects may have a replica on a failed directory.
	suspects []assignment.Partition
}

// recordedDir is a directory ID as the metadata has it for a broker's replicas.
type recordedDir struct {
	broker int32
	dir    dirid.ID
}

type load struct{ replicas, leaders int }

func newCensus() *census {
	return &census{brokers: registry{}, loads: map[recordedDir]*load{}, status: clusterStatus{
		Controllers: []controllerStatus{}, TopicIDs: map[string]dirid.ID{}, TopicMinimums: map[string]int{},
		BelowMinimum: []partitionStatus{}, Leaderless: []partitionStatus{},
	}}
}

func (c *census) add(piece assignment.Update) {
	s := &c.status
	s.Offset, s.Partitions = piece.Offset, s.Partitions+len(piece.Partitions)
	maps.Copy(c.brokers, registryOf(piece))
	for _, t := range piece.Topics {
		if minimum, err := strconv.Atoi(t.Settings[controller.MinInSyncReplicas]); err == nil {
			s.TopicMinimums[t.Name] = minimum
		}
	}
	for _, p := range piece.Partitions {
		if s.TopicIDs[p.Topic] != p.TopicID {
			s.TopicIDs[p.Topic], s.TopicMinimums[p.Topic] = p.TopicID, max(s.TopicMinimums[p.Topic], 1)
		}
		if len(p.ISR) < len(p.Replicas)-len(p.Adding) {
			s.UnderReplicated++
		}
		switch {
		case p.Leader == assignment.NoLeader:
			c.leaderless = append(c.leaderless, p)
		case len(p.ISR) < int(p.MinISR):
			s.BelowMinimum = append(s.BelowMinimum, describePartition(p))
		}
		if c.brokers.suspect(p) {
			c.suspects = append(c.suspects, p)
		}
		for i, broker := range p.Replicas {
			c.countReplica(recordedDir{broker, p.Dirs[i]}, p.Leader == broker)
		}
	}
}

func (c *census) countReplica(at recordedDir, leads bool) {
	l := c.loads[at]
	if l == nil {
		l = &load{}
		c.loads[at] = l
	}
	l.replicas++
	if leads {
		l.leaders++
	}
}

// describe returns the status, once every piece has been added.
func (c *census) describe(members []quorum.MemberStatus) clusterStatus {
	s := c.status
	s.Brokers = c.describeBrokers()
	s.FailedDirs = c.brokers.failedDirs(c.suspects)
	for _, m := range members {
		described := controllerStatus{Address: m.Addr, Role: m.Role, Reachable: m.Reachable}
		if m.Reachable { // The metadata was read first, so later records count as no lag.
			described.Offset, described.Lag = &m.Offset, new(max(s.Offset-m.Offset, 0))
		}
		s.Controllers = append(s.Controllers, described)
	}
	for _, p := range c.leaderless {
		waiting := describePartition(p)
		waiting.Cause = c.brokers.cause(p)
		s.Leaderless = append(s.Leaderless, waiting)
	}
	for _, list := range [][]partitionStatus{s.BelowMinimum, s.Leaderless} {
		slices.SortFunc(list, func(a, b partitionStatus) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
		})
	}
	return s
}

// describeBrokers covers every broker and directory that is registered or has a replica.
func (c *census) describeBrokers() []brokerStatus {
	r := c.brokers
	dirs := map[int32]map[dirid.ID]*directoryStatus{}
	tally := func(broker int32, dir dirid.ID) *directoryStatus {
		if dirs[broker] == nil {
			dirs[broker] = map[dirid.ID]*directoryStatus{}
		}
		if dirs[broker][dir] == nil {
			dirs[broker][dir] = &directoryStatus{ID: dir, State: r.dirState(broker, dir)}
		}
		return dirs[broker][dir]
	}
	for id, b := range r {
		dirs[id] = nil
		for _, dir := range b.Dirs {
			tally(id, dir)
		}
	}
	for at, l := range c.loads {
		dir, givenUp := r.resolve(at.broker, at.dir)
		d := tally(at.broker, dir)
		d.Replicas += l.replicas
		if givenUp {
			d.GivenUp += l.replicas
		} else {
			d.Leaders += l.leaders
		}
	}
	brokers := []brokerStatus{}
	for _, id := range slices.Sorted(maps.Keys(dirs)) {
		b := brokerStatus{ID: id, State: r.brokerState(id), Rack: r[id].Rack, Addresses: []string{}, Directories: []directoryStatus{}}
		for _, e := range r[id].Listeners {
			b.Addresses = append(b.Addresses, net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))))
		}
		for _, dir := range slices.SortedFunc(maps.Keys(dirs[id]), dirid.ID.Compare) {
			b.Directories = append(b.Directories, *dirs[id][dir])
		}
		brokers = append(brokers, b)
	}
	return brokers
}
