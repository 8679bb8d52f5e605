//go:build kafka

package differential

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

const (
	brokerCount = 5
	// dirsEach is the number of directories that a broker may ever have.
	dirsEach   = 4
	topicCount = 3
)

// A step is one request, in terms that mean the same to both controllers. It is
// one of the types below.
type step interface{ isStep() }

// ref names a partition, since each controller has topic IDs of its own.
type ref struct {
	topic string
	index int32
}

// sender is the broker behind a request, under its epoch or an earlier one.
type sender struct {
	broker int32
	stale  bool
}

type (
	register struct {
		broker       int32
		incarnation  dirid.ID
		dirs         []dirid.ID
		wrongCluster bool
		// unclean is Registration.Unclean, and timedOut says that the session of the
		// fenced broker ends first.
		unclean, timedOut bool
	}
	unregister struct{ broker int32 }
	beat       struct {
		sender
		behind, fence, shutDown bool
		offline, cordoned       []dirid.ID
	}
	assign struct {
		sender
		refs []ref
		dirs []dirid.ID
		log  assignment.LogReport
	}
	alter struct {
		sender
		proposals []proposal
	}
	create struct {
		topic    string
		replicas [][]int32
		// minimum is the topic's min.insync.replicas, or 0 for none.
		minimum int
	}
	// setMinimum deletes the setting if minimum is 0.
	setMinimum struct {
		topic   string
		minimum int
	}
	grow struct {
		topic    string
		total    int
		replicas [][]int32
	}
	remove struct{ topic string }
	// reassign cancels if it has no replicas.
	reassign struct {
		ref
		replicas []int32
	}
	elect struct {
		ref
		unclean bool
	}
)

type proposal struct {
	ref
	leaderEpoch, partitionEpoch int32
	isr                         []sender
	withEpochs                  bool
}

func (register) isStep()   {}
func (unregister) isStep() {}
func (beat) isStep()       {}
func (assign) isStep()     {}
func (alter) isStep()      {}
func (create) isStep()     {}
func (setMinimum) isStep() {}
func (grow) isStep()       {}
func (remove) isStep()     {}
func (reassign) isStep()   {}
func (elect) isStep()      {}

// generator draws steps that mostly make sense in the current state.
type generator struct {
	*rand.Rand
	state
	refs []ref
}

func newGenerator(random *rand.Rand, s state) generator {
	return generator{random, s, slices.SortedFunc(maps.Keys(s.Partitions), func(a, b ref) int {
		return s.Partitions[a].Compare(s.Partitions[b].Key)
	})}
}

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func dirOf(broker int32, n int) dirid.ID { return dirid.ID{0: 0x10, 14: byte(broker), 15: byte(n)} }

func (g generator) broker() int32 { return g.Int32N(brokerCount) }

func (g generator) sender(broker int32) sender { return sender{broker, g.oneIn(40)} }

func (g generator) topic() string { return fmt.Sprint("topic", g.IntN(topicCount)) }

func (g generator) ref() ref {
	if len(g.refs) == 0 || g.oneIn(25) {
		return ref{g.topic(), g.Int32N(5)}
	}
	return g.refs[g.IntN(len(g.refs))]
}

// dir is mostly one of the broker's own, online or not.
func (g generator) dir(broker int32) dirid.ID {
	if g.oneIn(12) {
		return []dirid.ID{dirid.Lost, dirid.Unknown, dirid.Migrating, dirOf(g.broker(), g.IntN(dirsEach))}[g.IntN(4)]
	}
	return dirOf(broker, g.IntN(dirsEach))
}

func (g generator) dirs(broker int32, n int) (dirs []dirid.ID) {
	for _, i := range g.Perm(dirsEach)[:n] {
		dirs = append(dirs, dirOf(broker, i))
	}
	return dirs
}

func (g generator) replicas(n int) (replicas []int32) {
	for _, id := range g.Perm(brokerCount)[:n] {
		replicas = append(replicas, int32(id))
	}
	if g.oneIn(30) {
		replicas = append(replicas, g.broker())
	}
	return replicas
}

func (g generator) step() step {
	id := g.broker()
	if _, registered := g.Brokers[id]; !registered && !g.oneIn(5) {
		return g.register(id)
	}
	switch n := g.IntN(100); {
	case g.Brokers[id].ShuttingDown && g.oneIn(4):
		return unregister{id}
	case n < 9 || g.Brokers[id].Fenced && n < 20:
		return g.register(id)
	case n < 10 && g.oneIn(2):
		return unregister{id}
	case n < 32 || !g.active(id) && n < 50:
		return g.beat(id)
	case n < 40 || len(g.refs) == 0:
		s, factor := create{topic: g.topic(), minimum: g.minimum()}, 3-g.IntN(2)*g.IntN(3)
		for range 1 + g.IntN(4) {
			s.replicas = append(s.replicas, g.replicas(factor))
		}
		return s
	case n < 56:
		return g.assign()
	case n < 59:
		return setMinimum{g.ref().topic, g.minimum()}
	case n < 62:
		return g.grow()
	case n < 84:
		return g.alter()
	case n < 85 && g.oneIn(2):
		return remove{g.topic()}
	case n < 91:
		return reassign{g.ref(), g.replicas(1 + g.IntN(3))}
	case n < 93:
		return reassign{ref: g.ref()}
	case n < 97:
		return elect{g.refWhere(func(p assignment.Partition) bool { return p.Leader == assignment.NoLeader }), true}
	default:
		return elect{ref: g.ref()}
	}
}

func (g generator) minimum() int { return []int{0, 1, 2, 2, 2, 2, 3, 3, 4}[g.IntN(9)] }

func (g generator) grow() step {
	s := grow{topic: g.ref().topic}
	factor := max(1, g.replicationFactor(s.topic))
	if g.oneIn(15) {
		factor = 1 + g.IntN(3)
	}
	for range 1 + g.IntN(2) {
		s.replicas = append(s.replicas, g.replicas(factor))
	}
	s.total = int(g.Topics[s.topic].Partitions) + len(s.replicas)
	if g.oneIn(8) {
		s.total += g.IntN(4) - 2
	}
	return s
}

func (g generator) register(id int32) step {
	s := register{broker: id, incarnation: dirid.ID{0: 0x20, 1: byte(g.Uint32()), 2: byte(g.Uint32())}, wrongCluster: g.oneIn(40)}
	if b, ok := g.Brokers[id]; ok && (g.active(id) || g.oneIn(3)) && !g.oneIn(8) {
		s.incarnation = b.Incarnation
	}
	s.unclean, s.timedOut = g.oneIn(2), g.Brokers[id].Fenced && !g.oneIn(8)
	s.dirs = g.dirs(id, dirsEach-g.IntN(2)*g.IntN(dirsEach))
	switch {
	case g.oneIn(40):
		s.dirs = nil
	case g.oneIn(15):
		s.dirs = append(s.dirs, g.dir(id))
	}
	return s
}

func (g generator) beat(id int32) step {
	s := beat{sender: g.sender(id), behind: g.oneIn(10), fence: g.oneIn(5), shutDown: g.oneIn(20), cordoned: g.Brokers[id].CordonedDirs}
	if g.oneIn(4) {
		s.offline = append(g.dirs(id, g.IntN(2)), g.dir(id))
	}
	if g.oneIn(8) {
		s.cordoned = g.dirs(id, g.IntN(2)*g.IntN(dirsEach+1))
	}
	return s
}

// refWhere returns a partition that passes a test, if it soon finds one.
func (g generator) refWhere(test func(assignment.Partition) bool) ref {
	for range 8 {
		if r := g.ref(); g.Partitions[r].Topic != "" && test(g.Partitions[r]) {
			return r
		}
	}
	return g.ref()
}

func (g generator) assign() step {
	id := g.broker()
	if replicas := g.Partitions[g.ref()].Replicas; len(replicas) > 0 {
		id = replicas[g.IntN(len(replicas))]
	}
	s := assign{sender: g.sender(id)}
	for range 1 + g.IntN(3) {
		r := g.refWhere(func(p assignment.Partition) bool { return slices.Contains(p.Replicas, id) || g.oneIn(15) })
		dir := g.dir(id)
		if online := g.Brokers[id].Dirs; len(online) > 0 && g.oneIn(2) {
			dir = online[g.IntN(len(online))]
		}
		s.refs, s.dirs = append(s.refs, r), append(s.dirs, dir)
	}
	return s
}

func (g generator) alter() step {
	first := g.refWhere(func(p assignment.Partition) bool { return p.Leader != assignment.NoLeader })
	s := alter{sender: g.sender(g.Partitions[first].Leader), proposals: []proposal{g.proposal(first)}}
	if s.broker < 0 || g.oneIn(20) {
		s.broker = g.broker()
	}
	for range 3 {
		if r := g.ref(); g.Partitions[r].Leader == s.broker {
			s.proposals = append(s.proposals, g.proposal(r))
		}
	}
	return s
}

func (g generator) proposal(r ref) proposal {
	p := g.Partitions[r]
	jitter := func(epoch int32) int32 {
		if g.oneIn(20) {
			return epoch + 2*g.Int32N(2) - 1
		}
		return epoch
	}
	s := proposal{ref: r, leaderEpoch: jitter(p.LeaderEpoch), partitionEpoch: jitter(p.PartitionEpoch), withEpochs: !g.oneIn(4)}
	for _, i := range g.Perm(len(p.Replicas)) {
		id := p.Replicas[i]
		if id == p.Leader && !g.oneIn(30) || g.active(id) && !g.oneIn(5) || g.oneIn(15) {
			s.isr = append(s.isr, g.sender(id))
		}
	}
	if g.oneIn(30) {
		s.isr = append(s.isr, g.sender(g.broker()))
	}
	return s
}
