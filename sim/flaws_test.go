package sim_test

import (
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/sim"
)

// Each system is this library with one of its defences taken out.
func TestSeedsCatchTheLibraryWithoutADefence(t *testing.T) {
	t.Parallel()
	for name, flawed := range map[string]struct {
		sim.System
		breaks sim.Guarantee
		// needs is in the text of every scenario that can show the flaw. The others are skipped.
		needs string
	}{
		"overlooks an unclean stop":   {mishearing(overlookUnclean), sim.G8, "unsynced"},
		"elects the shortest log":     {mishearing(invertReports), sim.G8, "unsynced"},
		"trusts the cache":            {atStart(func(p *sim.Process) { p.FS = keepsCache{p.FS} }), sim.G8, " sync\n"},
		"ignores the brokers' marks":  {mishearing(dropMarks), sim.G9, "store restore"},
		"keeps no journal":            {atStart(func(p *sim.Process) { p.FS = hidesJournal{p.FS} }), sim.G9, "store "},
		"hands over below a minimum":  {mishearing(dropIfSpare), sim.G10, "slow b"},
		"fails a disk for being slow": {sim.System{Broker: newImpatient}, sim.G10, "slow b"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(1000) {
				if s := sim.Generate(seed); strings.Contains(s.String(), flawed.needs) && broken(s.Run(flawed.System).Err) == flawed.breaks {
					t.Log("seed", seed)
					assert.NoError(t, s.Run(sim.System{}).Err, "the sound library fails there too")
					return
				}
			}
			t.Errorf("no seed broke %s", flawed.breaks)
		})
	}
}

// misheard is the library's controller, with each request edited first.
type misheard struct {
	sim.Controller
	edit func(*sim.Request)
}

func mishearing(edit func(*sim.Request)) sim.System {
	return sim.System{Controller: func(log *sim.MetadataLog) sim.Controller { return misheard{sim.NewController(log), edit} }}
}

func (m misheard) Serve(req sim.Request, reply func(sim.Response)) {
	// The sender may repeat the original.
	switch {
	case req.Register != nil:
		req.Register = new(*req.Register)
	case req.Heartbeat != nil:
		req.Heartbeat = new(*req.Heartbeat)
	case req.Assign != nil:
		req.Assign = new(*req.Assign)
		req.Assign.Assignments = slices.Clone(req.Assign.Assignments)
	}
	m.edit(&req)
	m.Controller.Serve(req, reply)
}

func overlookUnclean(req *sim.Request) {
	if req.Register != nil {
		req.Register.Unclean = false
	}
}

func dropMarks(req *sim.Request) {
	if req.Register != nil {
		req.Register.Since = heartbeat.Mark{}
	} else if req.Heartbeat != nil {
		req.Heartbeat.Since = heartbeat.Mark{}
	}
}

func invertReports(req *sim.Request) {
	for i := 0; req.Assign != nil && i < len(req.Assign.Assignments); i++ {
		end := &req.Assign.Assignments[i].Log.End
		end.Offset = 1<<30 - end.Offset
	}
}

func dropIfSpare(req *sim.Request) {
	for i := 0; req.Assign != nil && i < len(req.Assign.Assignments); i++ {
		req.Assign.Assignments[i].IfSpare = false
	}
}

// keepsCache hands out files on which disk.DropCache does nothing.
type keepsCache struct{ disk.FS }

func (k keepsCache) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	f, err := k.FS.OpenFile(name, flag, perm)
	return struct{ disk.File }{f}, err
}

// hidesJournal never lets a journal be read back.
type hidesJournal struct{ disk.FS }

func (h hidesJournal) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	if flag == 0 && strings.HasSuffix(name, "logdirs.metadata") {
		return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.ENOENT}
	}
	return h.FS.OpenFile(name, flag, perm)
}

// impatient takes a write that lasts half a second for an I/O error.
type impatient struct {
	sim.Broker
	p *sim.Process
}

func newImpatient(p *sim.Process) sim.Broker { return impatient{sim.NewBroker(p), p} }

func (b impatient) Begin(key assignment.Key) (string, func(error) error, error) {
	began := b.p.Now()
	folder, end, err := b.Broker.Begin(key)
	return folder, func(err error) error {
		if b.p.Now().Sub(began) > 500*time.Millisecond {
			err = syscall.EIO
		}
		return end(err)
	}, err
}

func TestStepsOnTheStoreNeedThisLibrary(t *testing.T) {
	sys := sim.System{Controller: func(*sim.MetadataLog) sim.Controller { return silent{} }}
	report := parse(t, "cluster brokers=1 dirs=1; store blank; recover").Run(sys)
	require.NoError(t, report.Err)
	assert.Len(t, report.Skipped, 2)
}

type silent struct{}

func (silent) Serve(sim.Request, func(sim.Response)) {}
func (silent) Step() time.Time                       { return time.Time{} }
