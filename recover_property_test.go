package logdirs

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/controller/recovery"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/replication"
)

var rebuilds = flag.Int("rebuilds", 30, "how many seeds TestNothingCommittedIsLostInARebuild runs")

// story is a cluster of four brokers to which things happen at random. The topic t has two
// partitions of three replicas.
type story struct {
	*rig
	*rand.Rand
	hosts []*host
	up    map[*host]bool
	logs  map[*Replica]*records
	// committed is what the leaders have called committed.
	committed [2]string

	minimum    int
	durability replication.Durability
	lostDirs   []dirid.ID
	backups    []assignment.Update
}

func TestNothingCommittedIsLostInARebuild(t *testing.T) {
	outlooks := map[recovery.Outlook]int{}
	for seed := range *rebuilds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			inFakeTime(t, func(_ *testing.T, c *rig) {
				s := newStory(c, uint64(seed))
				for range 40 {
					s.step()
					s.replicate()
				}
				for _, p := range s.recover().Partitions {
					outlooks[p.Outlook]++
				}
			})
		})
	}
	t.Log(outlooks)
}

func newStory(c *rig, seed uint64) *story {
	s := &story{rig: c, Rand: rand.New(rand.NewPCG(seed, 14)), up: map[*host]bool{}, logs: map[*Replica]*records{}}
	s.minimum = 1 + s.IntN(2)
	if s.minimum == 2 && s.IntN(3) == 0 {
		s.durability = replication.Unsynced
	}
	for id := range int32(4) {
		h := c.host(id+1, 2)
		h.cfg.Durability = s.durability
		s.hosts, s.up[h] = append(s.hosts, h.start()), true
	}
	settings := controller.WithSettings(map[string]string{controller.MinInSyncReplicas: strconv.Itoa(s.minimum)})
	_, err := c.CreateTopicOn(c.t.Context(), "t", [][]int32{{1, 2, 3}, {2, 3, 4}}, settings)
	require.NoError(c.t, err)
	settle()
	return s
}

func (s *story) step() {
	h, index := s.hosts[s.IntN(len(s.hosts))], s.Int32N(2)
	switch n := s.IntN(20); {
	case n < 7:
		s.write(index)
		if n == 0 { // Nobody has fetched it.
			s.takeDown(s.leader(index), true)
		}
	case n < 14 && !s.up[h]:
		s.bringUp(h)
	case n < 12:
		s.takeDown(h, n < 10)
	case n == 14 && len(h.cfg.LogDirs) == 2 && s.up[h] && s.durability == replication.Synced && len(s.lostDirs) < 2:
		lost := h.cfg.LogDirs[index]
		s.t.Logf("broker %d loses %s", h.cfg.NodeID, lost)
		s.lostDirs = append(s.lostDirs, h.dir(lost).ID)
		s.takeDown(h, true)
		h.cfg.LogDirs = []string{h.cfg.LogDirs[1-index]}
	case n == 15 || n == 16:
		var target []int32
		for _, i := range s.Perm(4)[:3] {
			target = append(target, int32(i+1))
		}
		s.t.Logf("t-%d goes to %v", index, target)
		require.NoError(s.t, s.Reassign(s.t.Context(), s.partition(index).Key, target))
	case n == 17:
		s.t.Log("the controller restarts")
		s.switchTo(s.path, s.running()...)
	case n == 18:
		backup, err := local.ReadStore(s.backup(), testCluster)
		require.NoError(s.t, err)
		s.backups = append(s.backups, backup)
	}
	settle()
}

func (s *story) running() []*host {
	return slices.DeleteFunc(slices.Clone(s.hosts), func(h *host) bool { return !s.up[h] })
}

func (s *story) bringUp(h *host) {
	s.t.Logf("broker %d starts", h.cfg.NodeID)
	s.up[h.start()] = true
}

func (s *story) takeDown(h *host, abruptly bool) {
	switch {
	case !s.up[h]:
		return
	// With unsynced records, only fewer brokers than the minimum may lose them.
	case abruptly && (s.durability == replication.Synced || h == s.hosts[1]):
		s.t.Logf("broker %d crashes", h.cfg.NodeID)
		powerCut(h)
	default:
		s.t.Logf("broker %d stops", h.cfg.NodeID)
		h.stop()
	}
	s.up[h] = false
}

func (s *story) leader(index int32) *host {
	if id := s.partition(index).Leader; id != assignment.NoLeader {
		return s.hosts[id-1]
	}
	return nil
}

// log returns a host's open log, which it attaches if need be, or nil.
func (s *story) log(h *host, index int32) *records {
	if !s.up[h] || h.whyNot(index) != nil {
		return nil
	}
	r := h.replica(index)
	if s.logs[r] == nil {
		s.logs[r], _ = h.tryAttach(index) // If it fails, the replica ends.
		settle()
	}
	return s.logs[r]
}

func (s *story) write(index int32) {
	if l := s.log(s.leader(index), index); l != nil {
		letter := string(rune('a' + s.IntN(26)))
		_, err := l.add(letter)
		s.t.Logf("write %s to %+v: %v", letter, s.partition(index), err)
		settle()
	}
}

// replicate has every follower catch up, and checks each leader against what was committed.
func (s *story) replicate() {
	for index := range int32(2) {
		for range 3 {
			for _, h := range s.hosts {
				if follower, leader := s.log(h, index), s.log(s.leader(index), index); follower != nil && leader != nil && follower != leader {
					tryFetch(follower, leader)
				}
			}
		}
		if l := s.log(s.leader(index), index); l != nil {
			letters := l.letters()
			require.True(s.t, strings.HasPrefix(letters, s.committed[index]), "%q was committed, and the leader of %+v has %q", s.committed[index], s.partition(index), letters)
			s.committed[index] = letters[:max(int(l.Offsets().Committed), len(s.committed[index]))]
		}
	}
}

// tryFetch is a round trip that may be refused at any step.
func tryFetch(follower, leader *records) {
	fetch, _, err := follower.NextFetch()
	if err != nil {
		return
	}
	if answer, sent, err := leader.serve(fetch, diskSize); err == nil {
		_ = follower.Follow(fetch, answer, ends(sent, fetch.From.Offset), func() error { return follower.writeAt(fetch.From.Offset, sent) })
	}
	settle()
}

// recover loses the controller, rebuilds it, and brings the brokers back one by one.
func (s *story) recover() *recovery.Plan {
	for _, h := range s.hosts {
		if s.IntN(3) > 0 {
			s.takeDown(h, s.IntN(2) == 0)
		}
	}
	s.replicate()
	s.Shuffle(len(s.backups), func(i, j int) { s.backups[i], s.backups[j] = s.backups[j], s.backups[i] })
	opts := recovery.Options{Stores: s.backups[:min(len(s.backups), s.IntN(3))]}
	order := slices.Clone(s.hosts)
	s.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	surveyed := order[:4-max(0, s.IntN(5)-2)]
	// With a minimum of 2, any one broker or disk may be gone.
	switch spare := s.minimum == 2 && s.durability == replication.Synced; {
	case spare && len(s.lostDirs) == 1:
		opts.GoneDirs = s.lostDirs
	case spare && len(s.lostDirs) == 0 && len(surveyed) == 3:
		opts.GoneBrokers = []int32{order[3].cfg.NodeID}
	}
	plan, err := s.plan(opts, surveyed...)
	require.NoError(s.t, err)
	s.t.Logf("with %d stores: %+v", len(opts.Stores), *plan)
	for _, p := range plan.Partitions {
		require.Greater(s.t, p.LeaderEpoch, s.partition(p.Index).LeaderEpoch)
		require.Greater(s.t, p.PartitionEpoch, s.partition(p.Index).PartitionEpoch)
	}
	s.install(plan, s.running()...)
	for i, h := range order {
		s.replicate()
		if !s.up[h] {
			s.bringUp(h)
		}
		pass(3 * time.Second)
		s.replicate()
		for _, p := range plan.Partitions {
			if i+1 >= len(surveyed) && (p.Outlook == recovery.Ready || p.Outlook == recovery.AtRisk) {
				require.NotNil(s.t, s.leader(p.Index), "%+v", s.partition(p.Index))
			}
		}
	}
	if len(s.lostDirs) == 0 && len(surveyed) == 4 {
		require.Len(s.t, plan.Partitions, 2)
		for _, p := range plan.Partitions {
			require.Equal(s.t, recovery.Ready, p.Outlook, "every disk was read")
			before := len(s.committed[p.Index])
			s.write(p.Index)
			s.replicate()
			require.Greater(s.t, len(s.committed[p.Index]), before, "it commits again")
		}
	}
	return plan
}
