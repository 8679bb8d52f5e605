package assignment_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

// partition has the replicas 1, whose view the tests take, and 2.
func partition(recorded dirid.ID, leader int32, isr ...int32) assignment.Partition {
	return assignment.Partition{Replicas: []int32{1, 2}, Dirs: []dirid.ID{recorded, {9}}, Leader: leader, ISR: isr}
}

func online(ids ...dirid.ID) assignment.Disks {
	d := assignment.Disks{Broker: 1, Registered: ids}
	for _, id := range ids {
		d.Usable = append(d.Usable, assignment.Dir{ID: id})
	}
	return d
}

func in(dir dirid.ID, homes ...dirid.ID) assignment.Copy {
	return assignment.Copy{Dir: dir, Homes: homes}
}

func holding(copies ...assignment.Copy) (r assignment.Replica) {
	for _, c := range copies {
		r.Found(c)
	}
	return r
}

func TestReconcile(t *testing.T) {
	type (
		plan   = assignment.Plan
		copies = []assignment.Copy
	)
	const none = assignment.NoLeader
	healthy, dropped, failed, full := online(d1, d2), online(d2), online(d2), online(d1, d2)
	failed.AnyOffline, full.Usable[0].Full = true, true
	unreported, retired := failed, failed
	unreported.Registered, retired.Retired = healthy.Registered, []dirid.ID{d1}
	shadow, native := assignment.Shadow(d1), copies{in(d1, d1)}
	create := plan{Create: true, Wait: assignment.Unrecorded}

	for name, tc := range map[string]struct {
		p      assignment.Partition
		disks  assignment.Disks
		copies copies
		want   plan
	}{
		"recorded where it lies":       {partition(d1, 1, 1, 2), healthy, native, plan{Serve: true, Write: true}},
		"unassigned":                   {partition(dirid.Unknown, 1, 1, 2), healthy, nil, create},
		"unassigned, with no disk":     {partition(dirid.Unknown, 1, 1, 2), online(), nil, plan{Wait: assignment.Unrecorded}},
		"made and not yet recorded":    {partition(dirid.Unknown, 1, 1), healthy, native, plan{Report: d1, Wait: assignment.Unrecorded}},
		"migrating":                    {partition(dirid.Migrating, 1, 1), healthy, copies{in(d2)}, plan{Report: d2, Wait: assignment.Unrecorded}},
		"migrating with two copies":    {partition(dirid.Migrating, 1, 1), healthy, copies{in(d1), in(d2)}, plan{Report: dirid.Lost, GiveUp: true, Wait: assignment.Ambiguous}},
		"leaderless and electable":     {partition(d1, none, 1), healthy, native, plan{Serve: true, Write: true, Report: d1}},
		"perhaps the last leader":      {partition(d1, none), healthy, native, plan{Serve: true, Write: true, Report: d1}},
		"leaderless and not electable": {partition(d1, none, 2), healthy, native, plan{Serve: true, Write: true}},
		"full with a peer":             {partition(d1, 1, 1, 2), full, native, plan{Serve: true, Write: true, Report: shadow, GiveUp: true}},
		"full and alone":               {partition(d1, 1, 1), full, native, plan{Serve: true, Write: true}},
		"space is back":                {partition(shadow, 2, 2), healthy, native, plan{Serve: true, Report: d1}},
		"failed, left to a heartbeat":  {partition(d1, 1, 1, 2), unreported, native, plan{Wait: assignment.DirOffline}},
		"failed and still leading":     {partition(d1, 1, 1, 2), failed, native, plan{Report: d1, GiveUp: true, Wait: assignment.DirOffline}},
		"deleted by hand":              {partition(d1, 1, 1, 2), healthy, nil, plan{Report: shadow, GiveUp: true, Wait: assignment.NoSource}},
		"given up while another leads": {partition(shadow, 2, 2), healthy, nil, create},
		"given up with an empty ISR":   {partition(shadow, none), healthy, nil, plan{Wait: assignment.NoSource}},
		"maybe on an offline disk":     {partition(d1, 2, 2), failed, nil, plan{Wait: assignment.MayBeThere}},
		"its disk was retired":         {partition(d1, 2, 2), retired, nil, create},
		"its disk was taken out":       {partition(d1, 2, 2), dropped, nil, create},
		"moved by hand":                {partition(d1, 1, 1), healthy, copies{in(d2, d1)}, plan{Report: d2, Wait: assignment.Unrecorded}},
		"moved by a tool, source dead": {partition(d1, none, 1), failed, copies{in(d2, d1, d2)}, plan{Report: d2, Wait: assignment.Unrecorded}},
		"leftover, recorded disk dead": {partition(d1, none, 1), failed, copies{in(d2, d2)}, plan{Wait: assignment.MayBeThere}},
		"leftover while another leads": {partition(d1, 2, 2), failed, copies{in(d2, d2)}, plan{Report: shadow, Wait: assignment.Unrecorded}},
	} {
		r := holding(tc.copies...)
		assert.Equal(t, tc.want, r.Reconcile(tc.p, &tc.disks), name)
	}
}

func TestAcceptedLossCoversOneCopyOnly(t *testing.T) {
	r, disks := holding(), online(d2)
	r.AcceptLoss()
	require.True(t, r.Reconcile(partition(d1, assignment.NoLeader, 1), &disks).Create)
	r.Created(in(d2, d2))
	assert.Equal(t, d2, r.Reconcile(partition(d1, assignment.NoLeader, 1), &disks).Report)
	assert.True(t, r.Reconcile(partition(d2, 1, 1), &disks).Write)
	r.Gone(d2)
	assert.Equal(t, assignment.NoSource, r.Reconcile(partition(d2, 1, 1), &disks).Wait)
}

func TestEligibleReplacementIsRecordedOnlyOnceItIsLevel(t *testing.T) {
	var r assignment.Replica
	disks, p := online(d2), partition(d1, 2, 2)
	p.Eligible = []int32{1}
	require.Equal(t, assignment.Plan{Report: dirid.Lost, GiveUp: true, Wait: assignment.Unrecorded}, r.Reconcile(p, &disks))
	p.Dirs[0], p.PartitionEpoch = dirid.Lost, 1 // Kafka keeps it eligible.
	require.True(t, r.Reconcile(p, &disks).Create)
	r.Created(in(d2, d2))
	assert.Equal(t, assignment.Plan{Serve: true, Write: true}, r.Reconcile(p, &disks))
	p.ISR, p.Eligible, p.PartitionEpoch = []int32{2, 1}, nil, 2
	assert.Equal(t, assignment.Plan{Serve: true, Report: d2}, r.Reconcile(p, &disks))
}

func TestReplicaThatIsAddedAgainWhileKafkaListsItAsEligibleIsRefilled(t *testing.T) {
	for _, recorded := range []dirid.ID{dirid.Unknown, d1} { // Kafka records a broker's only directory at once.
		r, disks, p := assignment.NewReplica(), online(d1), partition(recorded, 2, 2)
		p.Eligible, p.Adding = []int32{1}, []int32{1}
		p.Dirs[0] = r.Reconcile(p, &disks).Report
		require.Equal(t, dirid.Lost, p.Dirs[0])
		require.True(t, r.Reconcile(p, &disks).Create)
		r.Created(in(d1, d1))
		assert.Equal(t, assignment.Plan{Serve: true, Write: true}, r.Reconcile(p, &disks))
	}
}

func TestReplacementThatIsBehindIsNotRecorded(t *testing.T) {
	r, disks := holding(in(d2, d2)), online(d2)
	r.SetBehind(true)
	assert.Equal(t, assignment.Plan{Serve: true, Write: true}, r.Reconcile(partition(dirid.Lost, 2, 2), &disks))
	assert.True(t, r.Reconcile(partition(dirid.Lost, 2, 2, 1), &disks).GiveUp, "Kafka took a late fetch for its own")
	r.SetBehind(false)
	assert.Equal(t, d2, r.Reconcile(partition(dirid.Lost, 2, 2), &disks).Report)
}

func TestShortenedCopyIsReportedLostAndThenCountsAsOutdated(t *testing.T) {
	r, disks := holding(in(d1, d1)), online(d1)
	require.True(t, r.Reconcile(partition(d1, 1, 1), &disks).Write)
	r.Shortened()
	assert.Equal(t, assignment.Plan{Report: dirid.Lost, GiveUp: true, Wait: assignment.NoSource}, r.Reconcile(partition(d1, 1, 1), &disks))
	assert.Equal(t, assignment.Plan{Wait: assignment.NoSource}, r.Reconcile(partition(dirid.Lost, assignment.NoLeader, 1), &disks))
	assert.Equal(t, d1, r.Reconcile(partition(dirid.Lost, 2, 2), &disks).Report)
	assert.Equal(t, assignment.Replacement, r.State())
}

func TestReplacementWaitsUntilNoProposalForTheOldCopyCanLand(t *testing.T) {
	for name, tc := range map[string]struct {
		next assignment.Partition
		want assignment.Plan
	}{
		"the shadow voids it": {partition(assignment.Shadow(d1), 2, 2), assignment.Plan{Report: d2, Wait: assignment.Unrecorded}},
		"it lands first":      {partition(d1, 2, 2, 1), assignment.Plan{Report: d1, GiveUp: true, Wait: assignment.NoSource}},
	} {
		r, disks := holding(in(d2, d2)), online(d2)
		for range 2 {
			assert.Equal(t, assignment.Plan{Report: assignment.Shadow(d1), Wait: assignment.Unrecorded}, r.Reconcile(partition(d1, 2, 2), &disks))
		}
		tc.next.PartitionEpoch = 1
		assert.Equal(t, tc.want, r.Reconcile(tc.next, &disks), name)
	}
}

func TestNoElectionIsAskedForWhileOnlyAnotherBrokerIsEligible(t *testing.T) {
	r, disks, p := holding(in(d1, d1)), online(d1), partition(d1, assignment.NoLeader)
	p.Eligible = []int32{2}
	assert.Zero(t, r.Reconcile(p, &disks).Report)
}

// The replica's records are on d1 if they are anywhere. Whatever else the disks
// hold is outdated or empty.
func TestNoOtherCopyIsMadeOrReportedUnlessALeaderCanFillIt(t *testing.T) {
	dirs := []dirid.ID{d1, d2, d3}
	rapid.Check(t, func(t *rapid.T) {
		subset := func(label string) []dirid.ID {
			return slices.DeleteFunc(slices.Clone(dirs), func(dirid.ID) bool { return !rapid.Bool().Draw(t, label) })
		}
		var r assignment.Replica
		for _, id := range subset("has a copy") {
			r.Found(in(id, id))
		}
		for epoch := range int32(20) {
			disks := online(subset("usable")...)
			disks.Registered, disks.AnyOffline = subset("registered"), rapid.Bool().Draw(t, "any offline")
			recorded := rapid.SampledFrom([]dirid.ID{d1, assignment.Shadow(d1)}).Draw(t, "recorded")
			p := rapid.SampledFrom([]assignment.Partition{
				partition(recorded, 1, 1), partition(recorded, 1, 1, 2), partition(recorded, 2, 2, 1), partition(recorded, 2, 2),
				partition(recorded, -1, 1), partition(recorded, -1, 2), partition(recorded, -1),
			}).Draw(t, "partition")
			p.PartitionEpoch = epoch
			usable := func(id dirid.ID) bool {
				return slices.ContainsFunc(disks.Usable, func(d assignment.Dir) bool { return d.ID == id })
			}
			fillable := p.Leader == 2 && !p.InSync(1) && !slices.Contains(disks.Registered, recorded)

			plan := r.Reconcile(p, &disks)
			require.Equal(t, plan, r.Reconcile(p, &disks), "the same facts give the same plan")
			require.True(t, !plan.Serve || usable(r.Dir()))
			require.True(t, !plan.Write || plan.Serve && r.Dir() == recorded)
			require.True(t, plan.Serve || plan.Wait != "")
			require.True(t, !plan.GiveUp || !usable(plan.Report))
			require.True(t, !plan.Create || len(disks.Usable) > 0)
			require.Equal(t, r.State() >= assignment.Original, r.Dir() != dirid.ID{})
			require.True(t, !plan.Create || fillable && !disks.AnyOffline)
			require.True(t, !usable(plan.Report) || plan.Report == d1 || fillable)
			if plan.Create && usable(d3) && !slices.ContainsFunc(r.Copies(), func(c assignment.Copy) bool { return c.Dir == d3 }) {
				r.Created(in(d3, d3))
			}
		}
	})
}
