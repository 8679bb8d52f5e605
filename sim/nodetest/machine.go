package nodetest

import (
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

// mountRoot is where the disks are mounted. No real file can lie below it, so a host that
// goes around the fake disk harms nothing, and gets an error that gives it away.
const mountRoot = "/dev/null/"

// machine is what outlasts a broker's processes.
type machine struct {
	cluster *cluster
	id      int32
	link    *Link
	// impaired is what the checker was last told of the link.
	impaired bool
	// drives is replaced, and never changed, under the cluster's mu.
	drives []*drive
	// warnings has the last that its processes have logged. The cluster's mu guards it.
	warnings []string
	// blanks counts the disks that were thrown away, and cuts the power cuts.
	blanks, cuts int
	process      *process // nil once it has ended and is buried
}

func newMachine(c *cluster, id int32) *machine {
	m := &machine{cluster: c, id: id, link: NewLink(c.quorum)}
	m.link.rand = rand.New(rand.NewPCG(c.shape.Seed, uint64(id)))
	for i := range c.shape.Dirs {
		name := fmt.Sprintf("b%d/d%d", id, i)
		d := m.newDrive(name, bay{label: name, path: mountRoot + name, listed: true})
		m.drives = append(m.drives, d)
		d.format(!c.shape.NoIDs)
	}
	return m
}

func (m *machine) config(p *process) logdirs.Config {
	shape := m.cluster.shape
	t := shape.Timeouts
	cfg := logdirs.Config{
		NodeID: m.id, ClusterID: clusterID, FS: p.fs, Controller: p, Logger: slog.New(warnings{process: p}), Durability: shape.Durability,
		BrokerSessionTimeout: t.BrokerSessionTimeout, BrokerHeartbeatInterval: t.BrokerHeartbeatInterval,
		InitialBrokerRegistrationTimeout: max(time.Minute, 2*t.BrokerSessionTimeout),
		LogDirFailureTimeout:             t.LogDirFailureTimeout, StallTimeout: t.StallTimeout, ReplicaLagTimeMax: cmp.Or(t.ReplicaLagTimeMax, 3*time.Second),
		// A real reserve would be megabytes of memory for each fake disk, and most of a run's work.
		Watermarks: space.Watermarks{ReserveBytes: 4096},
		Listeners:  []heartbeat.Listener{{Name: "PLAINTEXT", Host: fmt.Sprintf("b%d", m.id), Port: 9092}},
	}
	if shape.Racks > 0 {
		cfg.Rack = fmt.Sprint("r", int(m.id-1)%shape.Racks+1)
	}
	for _, d := range m.drives {
		if d.listed {
			cfg.LogDirs = append(cfg.LogDirs, d.path)
		}
	}
	return cfg
}

// identify tells the checker the disks' IDs.
func (m *machine) identify() {
	m.cluster.locked(func() {
		for _, d := range m.drives {
			d.identify()
		}
	})
}

// disks needs the cluster's mu.
func (m *machine) disks() []stage.Disk {
	disks := make([]stage.Disk, len(m.drives))
	for i, d := range m.drives {
		disks[i] = d.bare()
	}
	return disks
}

func (m *machine) running() bool { return m.process != nil && !m.process.dead() }

// serving returns the running process, or nil if there is none or it is still starting.
func (m *machine) serving() (p *process) {
	m.cluster.locked(func() {
		if m.running() && m.process.node != nil {
			p = m.process
		}
	})
	return p
}

// bury takes the disks away from a process that has ended, and applies its power cut if it had one.
func (m *machine) bury() {
	p := m.process
	if p == nil {
		return
	}
	m.process = nil
	m.cluster.locked(func() {
		for _, d := range m.drives {
			d.Disk.Disk, d.failedAt = d.Clone(), time.Time{}
			if d.view == covered {
				d.view = mounted
			}
		}
	})
	if p.powerCut.Load() {
		m.cutPower()
	}
	m.identify()
}

// cutPower loses all that was not synced, or a random part. The choice has a source of its
// own, so that the number of unsynced changes does not affect the rest of the run.
func (m *machine) cutPower() {
	c := m.cluster
	m.cuts++
	random := rand.New(rand.NewPCG(c.shape.Seed, uint64(m.id)<<32|uint64(m.cuts)))
	keep := func(n int) int { return random.IntN(n + 1) }
	if c.shape.Seed%2 == 0 {
		keep = nil
	}
	for _, d := range m.drives {
		d.cutPower(keep)
	}
	m.identify()
}

func (m *machine) kill() stage.Reason {
	running := m.running()
	if running {
		m.process.end(sim.Event{Kind: sim.Killed})
	}
	m.bury()
	return stage.Unless(running, stage.NotRunning)
}

// crash cuts the power now, or in place of a later change to the disks.
func (m *machine) crash(after int) stage.Reason {
	switch {
	case after == 0:
		m.kill()
		m.cutPower()
	case m.running():
		m.process.crashIn.Store(int64(after))
	default:
		return stage.NotRunning
	}
	return stage.Applied
}

func (m *machine) stop() stage.Reason {
	c, running := m.cluster, m.running()
	if p := m.serving(); p != nil {
		c.emit(sim.Event{Kind: sim.Stopping, Broker: m.id})
		p.stopping.Store(true)
		go func() {
			p.close()
			p.end(sim.Event{Kind: sim.Exited, Text: "it was asked to stop"})
		}()
		c.runUntil(c.checker.BrokerSessionTimeout, p.dead)
	}
	m.kill()
	return stage.Unless(running, stage.NotRunning)
}

// relink tells the checker whether the broker can count on reaching the controller.
func (m *machine) relink() {
	c := m.cluster
	c.locked(func() {
		was := m.impaired
		m.impaired = m.link.state().impaired() || c.quorum.pace != prompt
		switch {
		case m.impaired && !was:
			c.observe(sim.Event{Kind: sim.Impaired, Broker: m.id})
		case was && !m.impaired:
			c.observe(sim.Event{Kind: sim.Connected, Broker: m.id})
		}
	})
}

// showDisks tells the timeline of each disk's fault, and what the node makes of the disk.
func (m *machine) showDisks() {
	var dirs []logdirs.DirStatus
	if p := m.serving(); p != nil {
		dirs = p.node.Summary().Dirs
	}
	m.cluster.locked(func() {
		for _, d := range m.drives {
			status := sim.DiskStatus{Fault: d.fault()}
			if i := slices.IndexFunc(dirs, func(dir logdirs.DirStatus) bool { return mountedAt(dir.Path, d.path) }); i >= 0 {
				status.Offline = dirs[i].State.Offline()
				if !dirs[i].Deadline.IsZero() {
					status.Deadline = dirs[i].Deadline.Sub(m.cluster.began)
				}
			}
			d.show(status)
		}
	})
}
