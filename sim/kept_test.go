package sim_test

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/sim"
)

// atStart returns a system whose brokers do something before they start.
func atStart(prepare func(*sim.Process)) sim.System {
	return sim.System{Broker: func(p *sim.Process) sim.Broker {
		prepare(p)
		return sim.NewBroker(p)
	}}
}

// onEachFolder returns a system whose brokers first do something to their folders.
// They ignore errors, as the disk may be faulty.
func onEachFolder(act func(p *sim.Process, folder string) error) sim.System {
	return atStart(func(p *sim.Process) {
		for _, dir := range p.LogDirs {
			entries, _ := p.FS.ReadDir(dir)
			for _, entry := range entries {
				if entry.IsDir() {
					_ = act(p, path.Join(dir, entry.Name()))
				}
			}
		}
	})
}

// unsyncedDirs never makes the names in a log directory durable.
type unsyncedDirs struct {
	disk.FS
	logDirs []string
}

func (u unsyncedDirs) SyncDir(name string) error {
	if slices.Contains(u.logDirs, strings.ReplaceAll(name, `\`, "/")) {
		return nil
	}
	return u.FS.SyncDir(name)
}

func omitsDirectorySync() sim.System {
	return atStart(func(p *sim.Process) { p.FS = unsyncedDirs{p.FS, p.LogDirs} })
}

func parse(t *testing.T, steps string) *sim.Scenario {
	t.Helper()
	s, err := sim.Parse(strings.ReplaceAll(steps, "; ", "\n"))
	require.NoError(t, err)
	return s
}

func broken(err error) sim.Guarantee {
	var v *sim.Violation
	if errors.As(err, &v) {
		return v.Guarantee
	}
	return ""
}

func TestSeedsCatchBrokersThatLoseRecords(t *testing.T) {
	t.Parallel()
	for name, sys := range map[string]sim.System{
		"erases every replica at start": onEachFolder(func(p *sim.Process, folder string) error { return disk.RemoveAll(p.FS, folder) }),
		"deletes one needed copy": onEachFolder(func(p *sim.Process, folder string) error {
			if p.ID != 1 || path.Base(folder) != "a-0" {
				return nil
			}
			return disk.RemoveAll(p.FS, folder)
		}),
		"sets a needed copy aside": onEachFolder(func(p *sim.Process, folder string) error {
			return p.FS.Rename(folder, folder+".0-stray")
		}),
		"omits the directory sync": omitsDirectorySync(),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(100) {
				if s := sim.Generate(seed); broken(s.Run(sys).Err) == sim.G8 {
					assert.NoError(t, s.Run(sim.System{}).Err, "the sound broker fails there too")
					return
				}
			}
			t.Error("no seed broke G8")
		})
	}
}

func TestAPowerCutIsNoExcuseForLosingSyncedRecords(t *testing.T) {
	s := parse(t, "cluster brokers=3 dirs=2; create a; writes 20; run 2s; crash all; start all; heal")
	require.NoError(t, s.Run(sim.System{}).Err)
	err := s.Run(omitsDirectorySync()).Err
	assert.Equal(t, sim.G8, broken(err))
	assert.ErrorContains(t, err, "after a power cut it has no copy")
}

func TestOnlyTheLossOfACompleteCopyIsAnExcuse(t *testing.T) {
	erases := onEachFolder(func(p *sim.Process, folder string) error { return disk.RemoveAll(p.FS, folder) })
	const rebuilt = "cluster brokers=2 dirs=1; create a b1,b2; writes 5; run 1s; rm b1/a-0; heal; run 1s"
	require.NoError(t, parse(t, rebuilt).Run(erases).Err)
	assert.Equal(t, sim.G8, broken(parse(t, rebuilt+"; kill b1; start b1; run 1s").Run(erases).Err))
}

func TestRecordsNeedALeaderOnceHealed(t *testing.T) {
	key := assignment.Key{Index: 1}
	judge := func(destroyed ...sim.Event) error {
		var c sim.Checker
		leaderless := assignment.Partition{Key: key, Leader: assignment.NoLeader, Replicas: []int32{1, 2}, ISR: []int32{1}}
		for _, e := range slices.Concat([]sim.Event{
			{Kind: sim.Committed, Update: &assignment.Update{Partitions: []assignment.Partition{leaderless}}},
			{Kind: sim.Acknowledged, Key: key, Log: []uint64{7, 8}},
		}, destroyed) {
			require.NoError(t, c.Observe(e))
		}
		return c.Observe(sim.Event{Kind: sim.Healed})
	}
	assert.Equal(t, sim.G8, broken(judge()))
	assert.Equal(t, sim.G8, broken(judge(sim.Event{Kind: sim.Destroyed, Broker: 2, Key: key, Log: []uint64{7, 8}})), "b2 was not in sync")
	assert.Equal(t, sim.G8, broken(judge(sim.Event{Kind: sim.Destroyed, Broker: 1, Key: key, Log: []uint64{7}})), "that copy was outdated")
	assert.NoError(t, judge(sim.Event{Kind: sim.Destroyed, Broker: 1, Key: key, Log: []uint64{7, 8}}))
	assert.NoError(t, judge(sim.Event{Kind: sim.LossAccepted, Key: key}))
}

// keepsFutures pretends to rename the target of a move when it is told to delete it.
type keepsFutures struct{ disk.FS }

func (k keepsFutures) Rename(from, to string) error {
	if strings.HasSuffix(from, "-future") && strings.HasSuffix(to, "-delete") {
		return nil
	}
	return k.FS.Rename(from, to)
}

func TestALeftoverTargetOfAMoveIsNoConvergence(t *testing.T) {
	s := parse(t, "cluster brokers=1 dirs=2; create a; run 1s; move b1/a-0 d1; cancel b1/a-0; heal")
	require.NoError(t, s.Run(sim.System{}).Err)
	err := s.Run(atStart(func(p *sim.Process) { p.FS = keepsFutures{p.FS} })).Err
	assert.Equal(t, sim.G6, broken(err))
	assert.ErrorContains(t, err, "unfinished target")
}

// acceptsAnyLoss never refuses an operator's AcceptLoss.
type acceptsAnyLoss struct{ releasedOperator }

func (acceptsAnyLoss) AcceptLoss(assignment.Key) error { return nil }

func TestALossIsNotAcceptedWhileAnotherBrokerIsInSync(t *testing.T) {
	s := parse(t, "cluster brokers=2 dirs=1; create a; run 1s; write a-0; accept-loss b1/a-0")
	require.NoError(t, s.Run(sim.System{}).Err)
	assert.Equal(t, sim.G8, broken(s.Run(sim.System{Broker: func(p *sim.Process) sim.Broker {
		b := sim.NewBroker(p)
		return acceptsAnyLoss{releasedOperator{b, b.(sim.Operator)}}
	}}).Err))
}
