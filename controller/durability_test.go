package controller

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

// trial plays the brokers of one partition, with real logs, and judges elections by
// what the winner holds. It knows the brokers' duties and none of the controller's rules.
type trial struct {
	*cluster
	random *rand.Rand
	key    assignment.Key
	story  []string

	logs      [trialBrokers][]int32 // the leader epoch of each record
	committed []int32
	// seen is each broker's metadata, which may be old.
	seen [trialBrokers]assignment.Partition
	// harmed has the brokers that lost data since the ISR last had its minimum size,
	// which was then promised.
	harmed   map[int32]bool
	promised int

	last     assignment.Partition
	excused  bool // records were lost, and too many brokers were harmed to blame anyone
	outcomes map[string]int
}

const trialBrokers = 5

func TestNoAutomaticElectionLosesACommittedRecord(t *testing.T) {
	outcomes := map[string]int{}
	for seed := range uint64(2000) {
		x := &trial{cluster: newCluster(t, trialBrokers, 1), random: rand.New(rand.NewPCG(seed, 13)), harmed: map[int32]bool{}, outcomes: outcomes}
		x.story = []string{"seed " + strconv.FormatUint(seed, 10)}
		x.key = x.placed(0, 1, 2)
		x.judge("create")
		steps := []func(int32){
			x.write, x.write, x.write, x.fetch, x.fetch, x.rejoin, x.rejoin, x.rejoin, x.read, x.read, x.report, x.report,
			x.unfence, x.unfence, x.unfence, x.fence, x.shrink, x.cutPower, x.rebuild, x.rarely,
		}
		for i := 0; i < 300 && !x.excused; i++ {
			steps[x.random.IntN(len(steps))](x.random.Int32N(trialBrokers))
		}
		x.heal()
	}
	t.Log(outcomes)
	for _, outcome := range []string{"eligible", "compared", "passed over a short log", "excused", "healed"} {
		assert.Greater(t, outcomes[outcome], 20, "too few trials reached: %s", outcome)
	}
}

func hasPrefix(log, prefix []int32) bool {
	return len(log) >= len(prefix) && slices.Equal(log[:len(prefix)], prefix)
}

// judge follows each record.
func (x *trial) judge(step string, brokers ...int32) {
	for _, id := range brokers {
		step += " " + strconv.Itoa(int(id))
	}
	x.story = append(x.story, step)
	p, before := x.state(x.key), x.last
	x.last = p
	lacks := func(id int32) bool { return !hasPrefix(x.logs[id], x.committed) }
	compared := p.Leader != before.Leader && slices.Contains(before.LastKnown, p.Leader)
	switch {
	case x.excused:
		return
	case compared && lacks(p.Leader) && len(x.harmed) >= x.promised:
		x.outcomes["excused"]++
		x.excused = true
		return
	case compared && slices.ContainsFunc(before.LastKnown, lacks):
		x.outcomes["passed over a short log"]++
	case compared:
		x.outcomes["compared"]++
	case slices.Contains(before.Eligible, p.Leader):
		x.outcomes["eligible"]++
	}
	if p.Leader != assignment.NoLeader && lacks(p.Leader) || slices.ContainsFunc(p.Eligible, lacks) {
		require.Failf(x.t, "a leader or eligible replica lacks a committed record", "%+v\nlogs %v\ncommitted %v\n%q", p, x.logs, x.committed, x.story)
	}
	if p.Leader != assignment.NoLeader && len(p.ISR) >= int(p.MinISR) {
		clear(x.harmed)
		x.promised = int(p.MinISR)
	}
	x.promised = min(x.promised, int(p.MinISR))
}

func (x *trial) read(id int32) { x.seen[id] = x.last }

// write has a broker that believes it leads append a record. It commits what its
// whole ISR holds, provided that none of them follows a later leader.
func (x *trial) write(id int32) {
	p := x.seen[id]
	if p.Replicas == nil || p.Leader != id {
		return
	}
	x.logs[id] = append(slices.Clip(x.logs[id]), p.LeaderEpoch)
	if len(p.ISR) < int(p.MinISR) || len(p.Eligible) > 0 || x.random.IntN(4) == 0 {
		return
	}
	for _, member := range p.ISR {
		if !x.follow(member, id) {
			return
		}
	}
	if len(x.logs[id]) > len(x.committed) {
		x.committed = x.logs[id]
	}
}

// follow copies a leader's log to a follower, if both see the same leader epoch.
func (x *trial) follow(id, leader int32) bool {
	mine, theirs := x.seen[id], x.seen[leader]
	if dir, member := mine.Dir(id); !member || dir == dirid.Lost || theirs.Replicas == nil || theirs.Leader != leader || mine.LeaderEpoch != theirs.LeaderEpoch {
		return false
	}
	x.logs[id] = x.logs[leader]
	return true
}

func (x *trial) fetch(id int32) {
	if leader := x.seen[id].Leader; leader != assignment.NoLeader {
		x.follow(id, leader)
	}
}

// propose has the leader change its ISR. It commits nothing until it sees the outcome.
func (x *trial) propose(step string, id int32, isr []int32) {
	leader := x.last.Leader
	_ = x.proposeISR(x.key, isr...) // A fenced follower is refused.
	x.judge(step, id)
	x.read(leader)
}

func (x *trial) rejoin(id int32) {
	if p := x.last; p.Leader != assignment.NoLeader {
		x.read(id)
		x.read(p.Leader)
		if x.follow(id, p.Leader) && !p.InSync(id) {
			x.propose("rejoin", id, append(slices.Clone(p.ISR), id))
		}
	}
}

func (x *trial) shrink(id int32) {
	if p := x.last; p.InSync(id) && p.Leader != assignment.NoLeader && p.Leader != id {
		x.propose("shrink", id, without(p.ISR, []int32{id}))
	}
}

func (x *trial) report(id int32) {
	x.read(id)
	dir, member := x.last.Dir(id)
	if !member || dir == dirid.Lost || x.last.Leader != assignment.NoLeader {
		return
	}
	end := assignment.Position{Epoch: -1, Offset: int64(len(x.logs[id]))}
	if end.Offset > 0 {
		end.Epoch = x.logs[id][end.Offset-1]
	}
	x.reportLog(id, x.key, assignment.LogAvailable, end.Epoch, end.Offset)
	x.judge("report", id)
}

func (x *trial) fence(id int32) {
	x.beat(id, heartbeat.Request{WantFence: true})
	x.judge("fence", id)
}

func (x *trial) unfence(id int32) {
	x.beat(id, heartbeat.Request{})
	x.judge("unfence", id)
}

// keep cuts a broker's log to n records.
func (x *trial) keep(id int32, n int) {
	if n < len(x.logs[id]) {
		x.logs[id], x.harmed[id] = x.logs[id][:n], true
	}
}

// cutPower restarts a broker, which may have lost the end of its log.
func (x *trial) cutPower(id int32) {
	if x.random.IntN(3) == 0 {
		x.keep(id, x.random.IntN(len(x.logs[id])+1))
	}
	x.restart(id, true)
	x.judge("cut power", id)
	x.read(id)
}

// rebuild replaces a lost copy with an empty one, unless it is the last in sync.
func (x *trial) rebuild(id int32) {
	if dir, _ := x.last.Dir(id); dir == dirid.Lost && !x.last.InSync(id) {
		x.put(id, x.key, dirOf(id, 0))
		x.judge("rebuild", id)
		x.read(id)
	}
}

func (x *trial) rarely(id int32) {
	switch x.random.IntN(7) {
	case 0:
		if slices.Contains(x.last.Replicas, id) {
			x.keep(id, 0)
			x.put(id, x.key, dirid.Lost)
			x.judge("lose the copy", id)
			x.read(id)
		}
	case 1:
		minimum := 1 + x.random.IntN(3)
		x.setMinimum(x.key, minimum)
		x.judge("set the minimum to", int32(minimum))
	case 2:
		var target []int32
		for _, n := range x.random.Perm(trialBrokers)[:2+x.random.IntN(3)] {
			target = append(target, int32(n))
		}
		x.must(x.Reassign(x.key, target))
		x.judge("reassign to", target...)
	case 3:
		x.Commit(x.CancelReassignment(x.key))
		x.judge("cancel")
	case 4:
		x.must(x.FenceAll())
		x.judge("fence all")
	case 5:
		x.restart(id, false)
		x.judge("restart", id)
		x.read(id)
	case 6:
		restored, err := Restore(testConfig, x.Snapshot().Encode(), epoch0)
		require.NoError(x.t, err)
		x.Controller = restored
	}
}

// heal brings every broker back. The partition must then commit again by itself,
// unless its last in-sync copy is lost and no other is known to be complete.
func (x *trial) heal() {
	for _, step := range []func(int32){x.unfence, x.rebuild, x.report, x.rebuild, x.rejoin, x.rejoin} {
		for id := range int32(trialBrokers) {
			step(id)
		}
	}
	p := x.last
	if len(p.ISR) == 1 && len(p.Eligible) == 0 {
		if dir, _ := p.Dir(p.ISR[0]); dir == dirid.Lost {
			return
		}
	}
	x.outcomes["healed"]++
	if p.Leader == assignment.NoLeader || len(p.ISR) < int(p.MinISR) || len(p.Eligible)+len(p.Adding)+len(p.Removing) > 0 {
		require.Failf(x.t, "a healthy partition is blocked", "%+v\n%q", p, x.story)
	}
	require.Equal(x.t, errcode.None, x.proposeISR(x.key, p.ISR...))
}
