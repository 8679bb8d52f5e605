package harness

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	_ "github.com/logdirs/logdirs/internal/proof/rapidtest"
	"github.com/logdirs/logdirs/metaprops"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/simtest"
)

// budget is how many seeds may pass before a flaw counts as missed.
const budget = 1000

// nearSeed spares a plain go test the seeds that are known to miss a flaw. A hint that has gone out
// of date only makes the search longer.
var nearSeed = map[string]uint64{
	"reports a failure only once":              43,
	"writes to a replica that is unassigned":   51,
	"shares one timer, which any reply stops":  93,
	"has no watchdog":                          43,
	"stops for a directory that leads nothing": 172,
}

// This keeps a plain go test short. The command line overrides it.
func init() {
	if err := flag.Set("rapid.checks", "25"); err != nil {
		panic(err)
	}
}

type flaw struct {
	name   string
	breaks sim.Guarantee
	start  func(*sim.Process) sim.Broker
}

func flaws() []flaw {
	return []flaw{
		{"swallows a write error", sim.G2, swallowsErrors},
		{"keeps writing to a failed directory", sim.G2, keepsWriting},
		{"reports a failure only once", sim.G3, reportsOnce},
		{"reports a failure with the next heartbeat", sim.G3, reportsLate},
		{"writes to a replica that is unassigned", sim.G3, writesUnassigned},
		{"shares one timer, which any reply stops", sim.G3, trustsAnyReply},
		{"has no watchdog", sim.G3, hasNoWatchdog},
		{"stops at the first failure", sim.G4, stopsAtOnce},
		{"stops for a directory that leads nothing", sim.G4, stopsNeedlessly},
		{"recreates a lost sole copy empty", sim.G5, recreatesEmpty},
		{"never repeats an assignment", sim.G6, assignsOnce},
		{"formats a blank directory at every start", sim.G7, formatsAtStart},
		{"takes any formatted disk for its own", sim.G7, skipsVerifying},
	}
}

func TestBrokenBrokersAreCaught(t *testing.T) {
	t.Parallel()
	for _, f := range flaws() {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			// A flaw may break a second guarantee on the way, as a broker that never
			// gets its report through stays fenced too. The search must go on to its own.
			for seed, broken := 1+nearSeed[f.name], sim.Guarantee(""); broken != f.breaks; {
				err := simtest.Search(sim.System{Broker: f.start, NoProbes: true}, seed, budget)
				var failed *simtest.Failure
				var violation *sim.Violation
				require.ErrorAs(t, err, &failed)
				require.ErrorAs(t, err, &violation)
				t.Log(err)
				assert.NoError(t, failed.Scenario.Run(system()).Err, "the sound broker fails there too")
				seed, broken = failed.Scenario.Shape().Seed+1, violation.Guarantee
			}
		})
	}
}

// meddled is a broker with some of its methods replaced.
type meddled struct {
	*Broker
	step  func() time.Time
	begin func(assignment.Key) (string, func(error) error, error)
}

func meddle(p *sim.Process) *meddled {
	b := New(p)
	return &meddled{b, b.Step, b.Begin}
}

func (m *meddled) Step() time.Time { return m.step() }

func (m *meddled) Begin(key assignment.Key) (string, func(error) error, error) { return m.begin(key) }

// after has act run at the end of each step.
func (m *meddled) after(act func()) *meddled {
	m.step = func() time.Time {
		defer act()
		return m.Broker.Step()
	}
	return m
}

// inUse returns a replica's chosen copy, whether or not it may be written.
func (m *meddled) inUse(key assignment.Key) *folder {
	for _, d := range m.dirs {
		for _, f := range d.folders {
			if r := m.replicas[key]; r != nil && r.Dir() == d.ID && f.TopicID == key.TopicID && f.Index == key.Index {
				return f
			}
		}
	}
	return nil
}

func swallowsErrors(p *sim.Process) sim.Broker {
	m := meddle(p)
	m.begin = func(key assignment.Key) (string, func(error) error, error) {
		folder, end, err := m.Broker.Begin(key)
		return folder, func(error) error { return end(nil) }, err
	}
	return m
}

func keepsWriting(p *sim.Process) sim.Broker {
	m := meddle(p)
	m.begin = func(key assignment.Key) (string, func(error) error, error) {
		if f := m.inUse(key); f != nil && f.dir.offline {
			return f.path(), func(error) error { return failure.ErrOffline }, nil
		}
		return m.Broker.Begin(key)
	}
	return m
}

// reportsOnce names a directory in one heartbeat, which may be lost, and thinks
// the matter closed.
func reportsOnce(p *sim.Process) sim.Broker {
	b := New(p)
	var told []dirid.ID
	b.call = func(req sim.Request, reply func(sim.Response)) {
		if h := req.Heartbeat; h != nil {
			h.OfflineDirs = slices.DeleteFunc(h.OfflineDirs, func(id dirid.ID) bool { return slices.Contains(told, id) })
			told = append(told, h.OfflineDirs...)
			for _, id := range told {
				b.watchdog.Cancel(id)
			}
		}
		p.Call(req, reply)
	}
	return b
}

func reportsLate(p *sim.Process) sim.Broker {
	b := New(p)
	named := 0
	b.call = func(req sim.Request, reply func(sim.Response)) {
		if h := req.Heartbeat; h != nil {
			h.OfflineDirs, named = h.OfflineDirs[:min(named, len(h.OfflineDirs))], len(h.OfflineDirs)
		}
		p.Call(req, reply)
	}
	return b
}

// writesUnassigned leads from a directory before that is recorded, as Kafka does.
// If the directory then fails, the heartbeat evicts nothing, and its reply still
// calls the watchdog off.
func writesUnassigned(p *sim.Process) sim.Broker {
	m := meddle(p)
	m.begin = func(key assignment.Key) (string, func(error) error, error) {
		partition, _ := m.view.Partition(key)
		recorded, _ := partition.Dir(p.ID)
		if f := m.inUse(key); f != nil && recorded == dirid.Unknown {
			op, err := f.handle.Begin(failure.Write)
			return f.path(), op.End, err
		}
		return m.Broker.Begin(key)
	}
	return m.after(func() {
		for _, d := range m.dirs {
			if m.life.Reported(d.ID) {
				m.watchdog.Cancel(d.ID)
			}
		}
	})
}

// trustsAnyReply calls the watchdog off for every directory that has failed by the
// time of a reply, as Kafka does, although the request may not have named it. As
// in Kafka too, a second failure restarts the one timer that all directories share.
func trustsAnyReply(p *sim.Process) sim.Broker {
	b := New(p)
	var failed []dirid.ID
	b.call = func(req sim.Request, reply func(sim.Response)) {
		if h := req.Heartbeat; h != nil && len(h.OfflineDirs) > len(failed) {
			b.watchdog, failed = failure.Watchdog{}, h.OfflineDirs
			for _, id := range failed {
				b.watchdog.Arm(id, p.Now())
			}
		}
		p.Call(req, func(resp sim.Response) {
			reply(resp)
			if req.Heartbeat != nil && resp.Err == nil {
				b.watchdog = failure.Watchdog{}
			}
		})
	}
	return b
}

func hasNoWatchdog(p *sim.Process) sim.Broker {
	b := New(p)
	b.watchdog.Timeout = 24 * time.Hour
	return b
}

func stopsAtOnce(p *sim.Process) sim.Broker {
	m := meddle(p)
	return m.after(func() {
		if slices.ContainsFunc(m.dirs, func(d *dir) bool { return d.offline }) {
			p.Exit(errors.New("a directory has failed"))
		}
	})
}

// stopsNeedlessly has Kafka's watchdog, which does not ask who leads.
func stopsNeedlessly(p *sim.Process) sim.Broker {
	m := meddle(p)
	return m.after(func() {
		if err := m.watchdog.Check(p.Now(), func(id dirid.ID) bool { return !m.life.Reported(id) }); err != nil {
			p.Exit(err)
		}
	})
}

// recreatesEmpty makes a new copy of whatever it cannot find while all its
// directories are online, as Kafka does.
func recreatesEmpty(p *sim.Process) sim.Broker {
	m := meddle(p)
	return m.after(func() {
		for _, r := range m.replicas {
			if len(r.Copies()) == 0 && !m.disks().AnyOffline {
				r.AcceptLoss()
			}
		}
	})
}

// assignsOnce says where a replica is just once. It does insist on giving one up.
func assignsOnce(p *sim.Process) sim.Broker {
	b := New(p)
	sent := map[assignment.Assignment]bool{}
	b.call = func(req sim.Request, reply func(sim.Response)) {
		if a := req.Assign; a != nil {
			fresh := *a
			fresh.Assignments = slices.DeleteFunc(slices.Clone(a.Assignments), func(each assignment.Assignment) bool {
				return sent[each] && slices.ContainsFunc(b.disks().Usable, func(d assignment.Dir) bool { return d.ID == each.Dir })
			})
			for _, each := range fresh.Assignments {
				sent[each] = true
			}
			req.Assign = &fresh
		}
		p.Call(req, reply)
	}
	return b
}

func formatsAtStart(p *sim.Process) sim.Broker {
	// New deals with the directories that this could not format.
	_, _ = metaprops.Format(p.FS, metaprops.FormatOptions{Paths: p.LogDirs, ClusterID: p.ClusterID, NodeID: p.ID, IgnoreFormatted: true, Random: p.Random})
	return New(p)
}

func skipsVerifying(p *sim.Process) sim.Broker {
	b := &Broker{p: p, call: p.Call}
	b.life = heartbeat.New(heartbeat.Registration{BrokerID: p.ID, ClusterID: p.ClusterID, Incarnation: p.Incarnation}, 0)
	for _, path := range p.LogDirs {
		if d, err := b.openDir(metaprops.Load(p.FS, path)); err == nil {
			b.dirs = append(b.dirs, d)
			b.life.Online(d.ID, false)
		}
	}
	return b
}
