package recovery

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/journal"
)

var (
	orders  = assignment.Topic{ID: dirid.ID{'t'}, Name: "orders", Partitions: 1}
	history = assignment.History{Origin: dirid.ID{'o'}, Terms: []assignment.Term{{ID: dirid.ID{'o'}, Start: 1}}}
)

func dirOf(broker int32, n byte) dirid.ID { return dirid.ID{'d', byte(broker), n} }

// cluster is the surveys of brokers 1 to 3, which have two directories each.
type cluster struct {
	surveys []Survey
	Options
}

// newCluster has every partition on the first directory of each broker, and broker 3 out of sync.
func newCluster(partitions int32) *cluster {
	c := &cluster{Options: Options{Term: dirid.ID{'n'}}}
	topic := orders
	topic.Partitions = partitions
	for id := int32(1); id <= 3; id++ {
		s := Survey{ClusterID: "test", Broker: id}
		for n := range byte(2) {
			s.dirs = append(s.dirs, directory{Path: fmt.Sprint("/d", n), ID: dirOf(id, n), Journal: journal.Entry{
				Mark: history.Mark(100), Terms: history.Terms, Brokers: []int32{1, 2, 3}, Dirs: []dirid.ID{dirOf(id, 0), dirOf(id, 1)},
			}})
		}
		d := &s.dirs[0]
		d.Journal.Topics = []assignment.Topic{topic}
		for index := range partitions {
			key := assignment.Key{TopicID: orders.ID, Index: index}
			d.Folders = append(d.Folders, folder{Key: key, Topic: "orders", Name: fmt.Sprint("orders-", index), Homes: []dirid.ID{d.ID}})
			d.Journal.Partitions = append(d.Journal.Partitions, assignment.Partition{
				Key: key, Topic: "orders", Replicas: []int32{1, 2, 3}, Dirs: []dirid.ID{dirOf(1, 0), dirOf(2, 0), dirOf(3, 0)},
				ISR: []int32{1, 2}, Leader: 1, LeaderEpoch: 5, PartitionEpoch: 9, MinISR: 2,
			})
		}
		c.surveys = append(c.surveys, s)
	}
	return c
}

func (c *cluster) dir(broker, n int) *directory { return &c.surveys[broker-1].dirs[n] }

// newer returns a later state, which only broker 1 has stored.
func (c *cluster) newer() *assignment.Partition {
	p := &c.dir(1, 0).Journal.Partitions[0]
	p.PartitionEpoch++
	return p
}

// duplicate gives broker 2's second directory a copy too.
func (c *cluster) duplicate(homes ...dirid.ID) {
	f := c.dir(2, 0).Folders[0]
	f.Homes = homes
	c.dir(2, 1).Folders = []folder{f}
}

func (c *cluster) dropJournals() {
	for _, s := range c.surveys {
		s.dirs[0].Journal, s.dirs[1].Journal = journal.Entry{}, journal.Entry{}
	}
}

// store returns an old controller whose state is broker 1's.
func (c *cluster) store(h assignment.History, offset int64) *assignment.Update {
	j := c.dir(1, 0).Journal
	c.Stores = append(c.Stores, assignment.Update{ClusterID: "test", History: h, Offset: offset, Topics: slices.Clone(j.Topics), Partitions: slices.Clone(j.Partitions)})
	return &c.Stores[len(c.Stores)-1]
}

func TestPlans(t *testing.T) {
	for _, tc := range []struct {
		name    string
		prepare func(*cluster)
		// want is the outlook, the replicas and those that are compared.
		want, note string
		// dir is what broker 2 is recorded under, unless it is its first directory.
		dir dirid.ID
	}{
		{name: "all is known", prepare: func(*cluster) {}, want: "ready [1 2 3] [1 2]"},
		{name: "a newer state", prepare: func(c *cluster) { p := c.newer(); p.ISR, p.Eligible = []int32{1}, []int32{3} }, want: "ready [1 2 3] [1 3]"},
		{name: "a running node", prepare: func(c *cluster) { c.dir(3, 0).InUse = true }, want: "ready [1 2 3] [1 2 3]"},
		{name: "unsynced", prepare: func(c *cluster) { c.dir(1, 0).Unsynced = true }, want: "ready [1 2 3] [1 2 3]", note: "power cut"},
		{name: "a torn journal", prepare: func(c *cluster) { c.dir(3, 0).JournalFlaw = "torn" }, want: "ready [1 2 3] [1 2 3]", note: "may lack entries"},
		{name: "an outdated broker is missing", prepare: func(c *cluster) { c.surveys = c.surveys[:2] }, want: "waiting [1 2 3] [1 2 3]", note: "Broker 3 was not surveyed"},
		{name: "an unreadable disk", prepare: func(c *cluster) { d := c.dir(2, 0); d.Unreadable, d.Folders = "EIO", nil }, want: "waiting [1 2 3] [1 2 3]", note: "EIO"},
		{name: "a disk is gone", want: "at risk [1 2 3] [1 3]", note: "Another has every committed record", prepare: func(c *cluster) {
			c.surveys[1].dirs, c.GoneDirs = c.surveys[1].dirs[1:], []dirid.ID{dirOf(2, 0)}
		}},
		{name: "the whole ISR is gone", want: "at risk [1 2 3] [3]", note: "only it held are lost", prepare: func(c *cluster) {
			c.surveys, c.GoneBrokers = c.surveys[2:], []int32{1, 2}
		}},
		{name: "the last in-sync copy was lost, and an old one is there", want: "held [1 2 3] [1 2 3]", dir: dirid.Lost, note: "known to be complete", prepare: func(c *cluster) {
			p := c.newer()
			p.ISR, p.Dirs[1] = []int32{2}, dirid.Lost
		}},
		{name: "a follower was lost", want: "ready [1 2 3] [1 3]", dir: dirid.Lost, prepare: func(c *cluster) {
			p := c.newer()
			p.ISR, p.LastKnown, p.Dirs[1], c.dir(2, 0).Folders = []int32{1}, []int32{2}, dirid.Lost, nil
		}},
		{name: "an unknown disk is gone", prepare: func(c *cluster) { c.GoneDirs = []dirid.ID{dirOf(9, 9)} }, want: "ready [1 2 3] [1 2]", note: "Check the ID"},
		{name: "a full disk", prepare: func(c *cluster) { c.newer().Dirs[1] = assignment.Shadow(dirOf(2, 0)) }, want: "ready [1 2 3] [1 2]"},
		{name: "a copy has vanished", prepare: func(c *cluster) { c.dir(2, 0).Folders = nil }, want: "held [1 2 3] [1 2 3]", note: "may have been deleted"},
		{name: "only a stray", prepare: func(c *cluster) { c.dir(2, 0).Folders[0].State = layout.Stray }, want: "held [1 2 3] [1 2 3]", note: "set aside earlier"},
		{name: "no topic ID", prepare: func(c *cluster) { c.dir(2, 0).Folders[0].TopicID = dirid.ID{} }, want: "held [1 2 3] [1 2 3]", note: "repair topic-id"},
		{name: "a move under way", want: "ready [1 2 3] [1 2]", note: "unfinished moves", prepare: func(c *cluster) {
			c.duplicate(dirOf(2, 1))
			c.dir(2, 1).Folders[0].State = layout.Future
		}},
		{name: "a move that was not reported", prepare: func(c *cluster) { c.duplicate(dirOf(2, 1)) }, want: "ready [1 2 3] [1 2]"},
		{name: "moved by the tool from a disk that went", want: "ready [1 2 3] [1 2]", dir: dirOf(2, 1), prepare: func(c *cluster) {
			c.duplicate(dirOf(2, 0), dirOf(2, 1))
			c.surveys[1].dirs = c.surveys[1].dirs[1:]
		}},
		{name: "a leftover is not the original", want: "held [1 2 3] [1 2 3]", dir: dirOf(2, 1), prepare: func(c *cluster) { c.newer().Dirs[1] = dirOf(2, 1) }},
		{name: "reassigned while down", want: "ready [1 2] [1 2]", note: "Broker 3 is no longer a replica", prepare: func(c *cluster) {
			p := c.newer()
			p.Replicas, p.Dirs = p.Replicas[:2], p.Dirs[:2]
		}},
		{name: "being reassigned", want: "ready [1 2 3] [1 2]", note: "carries on", prepare: func(c *cluster) { p := c.newer(); p.Adding, p.Removing = []int32{3}, []int32{1} }},
		{name: "no journals", prepare: (*cluster).dropJournals, want: "ready [1 2 3] [1 2 3]", note: "which other brokers"},
		{name: "no journals and an unreadable disk", want: "waiting [1 2 3] [1 2 3]", prepare: func(c *cluster) {
			c.dropJournals()
			*c.dir(3, 0) = directory{Path: "/d0", Unreadable: "EIO"}
		}},
		{name: "no journals and two copies", want: "held [1 2 3] [1 2 3]", dir: dirid.Lost, note: "several copies", prepare: func(c *cluster) {
			c.dropJournals()
			c.duplicate(dirOf(2, 1))
		}},
		{name: "no journals and a later copy", want: "ready [1 2 3] [1 2 3]", dir: dirOf(2, 1), prepare: func(c *cluster) {
			c.dropJournals()
			c.duplicate(dirOf(2, 1))
			c.dir(2, 1).Folders[0].LastEpoch = 1 << 28
		}},
		{name: "a newer store", want: "waiting [1 2 4] [1 2 4]", prepare: func(c *cluster) {
			p := &c.store(history, 200).Partitions[0]
			p.PartitionEpoch, p.Replicas = 20, []int32{1, 2, 4}
		}},
		{name: "a halted store", want: "ready [1 2 3] [1 2]", note: "lacks some", prepare: func(c *cluster) {
			restored := assignment.History{Origin: history.Origin, Terms: append(slices.Clone(history.Terms), assignment.Term{ID: dirid.ID{'x'}, Start: 50})}
			p := &c.store(restored, 200).Partitions[0]
			p.PartitionEpoch, p.Replicas = 20, []int32{3}
		}},
		{name: "another origin", want: "at risk [1 2] [1 2]", note: "remove logdirs.metadata", prepare: func(c *cluster) {
			j := &c.dir(3, 0).Journal
			j.Mark.Origin, j.Mark.Offset, c.Prefer = dirid.ID{'x'}, 900, new(int32(1))
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := newCluster(1)
			tc.prepare(c)
			plan, err := NewPlan(c.surveys, c.Options)
			require.NoError(t, err)
			require.Len(t, plan.Partitions, 1)
			p := plan.Partitions[0]
			assert.Equal(t, tc.want, fmt.Sprint(p.Outlook, " ", p.Replicas, p.LastKnown))
			assert.Contains(t, strings.Join(slices.Concat(plan.Notes, p.Notes), "\n"), tc.note)
			if tc.dir == (dirid.ID{}) {
				tc.dir = dirOf(2, 0)
			}
			assert.Equal(t, tc.dir, p.Dirs[1])

			restored, err := controller.Restore(controller.Config{ClusterID: "test"}, plan.Snapshot.Encode(), time.Time{})
			require.NoError(t, err)
			state := restored.Snapshot().Full()
			assert.Equal(t, fmt.Sprint(p.LastKnown, p.Adding, p.Removing), fmt.Sprint(state.Partitions[0].LastKnown, state.Partitions[0].Adding, state.Partitions[0].Removing))

			slices.Reverse(c.surveys)
			again, err := NewPlan(c.surveys, c.Options)
			require.NoError(t, err)
			assert.Equal(t, plan, again)
		})
	}
}

func TestEpochsAndOffsetsStartFarAboveAnyThatWasSeen(t *testing.T) {
	c := newCluster(1)
	c.dir(3, 0).Folders[0].LastEpoch = 1 << 28
	c.surveys = c.surveys[1:] // Broker 1 may have seen anything.
	plan, err := NewPlan(c.surveys, c.Options)
	require.NoError(t, err)
	state := plan.Snapshot.Full()
	assert.Greater(t, state.Partitions[0].LeaderEpoch, int32(1<<28+1_000_000))
	assert.Greater(t, state.Partitions[0].PartitionEpoch, int32(1_000_000))
	unseen := history.Mark(1_000_000_000)
	unseen.Term = dirid.ID{'u'}
	assert.True(t, state.History.Contains(unseen, state.Offset))
}

func TestRefusals(t *testing.T) {
	for want, prepare := range map[string]func(*cluster){
		"no broker":           func(c *cluster) { c.surveys = nil },
		"Term":                func(c *cluster) { c.Term = dirid.ID{} },
		`cluster "other"`:     func(c *cluster) { c.surveys[2].ClusterID = "other" },
		"a store belongs":     func(c *cluster) { c.store(history, 1).ClusterID = "other" },
		"both have directory": func(c *cluster) { c.dir(2, 1).ID = dirOf(1, 1) },
		"said to be gone":     func(c *cluster) { c.GoneDirs = []dirid.ID{dirOf(1, 1)} },
		"no source knows":     func(c *cluster) { c.GoneBrokers = []int32{9} },
		"leaves no room":      func(c *cluster) { c.newer().LeaderEpoch = math.MaxInt32 },
		"would exceed":        func(c *cluster) { c.dir(1, 0).Folders[0].Index = math.MaxInt32 },
		"different histories": func(c *cluster) { c.dir(1, 0).Journal.Mark.Origin = dirid.ID{'x'} },
		"invalid or repeated": func(c *cluster) { c.newer().Replicas = []int32{1, 1, 2} },
		"which is the later":  func(c *cluster) { c.dropJournals(); c.dir(3, 0).Folders[0].TopicID = dirid.ID{'x'} },
	} {
		c := newCluster(1)
		prepare(c)
		_, err := NewPlan(c.surveys, c.Options)
		assert.ErrorContains(t, err, want)
	}
}

func TestAFolderThatNoTopicCouldHaveIsLeftOut(t *testing.T) {
	c := newCluster(1)
	c.dir(1, 1).Folders = []folder{{Key: assignment.Key{TopicID: dirid.ID{'x'}}, Topic: "old data", Name: "old data-0"}}
	plan, err := NewPlan(c.surveys, c.Options)
	require.NoError(t, err)
	assert.Equal(t, []assignment.Topic{orders}, plan.Topics)
	assert.Contains(t, plan.Notes[0], "old data")
}

func BenchmarkPlanOf100000Replicas(b *testing.B) {
	c := newCluster(33_334)
	for b.Loop() {
		_, err := NewPlan(c.surveys, c.Options)
		require.NoError(b, err)
	}
}

func TestAMarkPastEverySurveyOfAStoppedClusterIsRefused(t *testing.T) {
	for name, tc := range map[string]struct {
		prepare  func(*cluster)
		believed bool
	}{
		"all were stopped":     {func(*cluster) {}, false},
		"one was running":      {func(c *cluster) { c.dir(3, 0).InUse = true }, true},
		"one was not surveyed": {func(c *cluster) { c.surveys = c.surveys[:2] }, true},
		"a journal was torn":   {func(c *cluster) { c.dir(3, 0).JournalFlaw = "torn" }, true},
	} {
		c := newCluster(1)
		tc.prepare(c)
		plan, err := NewPlan(c.surveys, c.Options)
		require.NoError(t, err, name)
		rebuilt, err := controller.Restore(controller.Config{ClusterID: "test"}, plan.Snapshot.Encode(), time.Time{})
		require.NoError(t, err, name)
		assert.True(t, rebuilt.History().Contains(history.Mark(100), rebuilt.Offset()), name)
		assert.Equal(t, tc.believed, rebuilt.History().Contains(history.Mark(101), rebuilt.Offset()), name)
	}
}
