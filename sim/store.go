package sim

import (
	"path"
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/recovery"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
)

// store is what the controllers keep on their disks.
type store struct {
	// snapshot is the state that a recovery made, and records are those since.
	snapshot []byte
	records  [][]byte
}

// backup is a copy of the right store.
type backup struct {
	store
	state assignment.View
	full  assignment.Update
	// witnesses are the disks from which a leader has acknowledged a record under metadata that
	// the backup lacks, each with the last process that did.
	witnesses map[*drive]*Process
}

// displacement is a time in which the controllers run on a wrong store. The checker goes on
// judging by the right one.
type displacement struct {
	right store
	since time.Duration
	// restored is set if the wrong store is a backup. Until heard, it talks only to witnesses:
	// before one has reached it, no controller can know that it is outdated.
	restored *backup
	heard    bool
}

const (
	notLibrary reason = "the brokers or the controller are not this library's"
	displaced  reason = "the controller has the wrong store"
)

func (c *Cluster) changeStore(a *args) reason {
	s := &c.controllers
	switch {
	case !c.library || s.active.state == nil:
		return notLibrary
	case a.word == "return":
		return c.returnStore()
	case s.wrong != nil:
		return displaced
	case a.word == "backup":
		s.backup = &backup{store: store{s.snapshot, slices.Clip(s.records)}, full: s.active.state.Full(assignment.Scope{All: true}), witnesses: map[*drive]*Process{}}
		s.backup.state.Apply(s.backup.full)
	case a.word == "blank":
		c.displace(faultStoreBlank, store{}, nil)
	case a.word == "foreign":
		c.displace(faultStoreForeign, c.foreignStore(), nil)
	case s.backup == nil || len(s.backup.witnesses) == 0:
		return "no record has been acknowledged under metadata that a backup lacks"
	default:
		c.displace(faultStoreRestored, s.backup.store, s.backup)
	}
	return applied
}

// foreignStore returns that of another cluster with the same ID, which has come further.
func (c *Cluster) foreignStore() store {
	other := controller.New(controller.Config{ClusterID: clusterID}, epoch)
	other.Commit(other.BeginTerm(c.newID()))
	snapshot, err := controller.Rebuild(assignment.Update{ClusterID: clusterID, Offset: c.checker.offset + 100, History: other.History()})
	if err != nil {
		c.fail(err)
		return store{}
	}
	return store{snapshot: snapshot.Encode()}
}

func (c *Cluster) displace(fault string, with store, restored *backup) {
	c.fired[fault]++
	c.controllers.wrong = &displacement{right: c.controllers.store, since: c.now, restored: restored}
	c.emit(&Event{Kind: Displaced, Text: fault})
	c.restartControllers(with)
}

func (c *Cluster) returnStore() reason {
	wrong := c.controllers.wrong
	if wrong == nil {
		return alreadySo
	}
	c.controllers.wrong = nil
	c.emit(&Event{Kind: Reinstated})
	c.restartControllers(wrong.right)
	return applied
}

// restartControllers breaks every metadata stream, until the new controller has begun its term.
func (c *Cluster) restartControllers(with store) {
	c.controllers.store, c.controllers.starting, c.controllers.restarted = with, true, c.now
	for _, m := range c.machines {
		m.link.update(m)
		if m.running() {
			m.process.stream.open = false
			m.process.core.StreamBroken()
		}
	}
	c.activateController()
}

// noteWitness takes note of a leader that has just acknowledged a record.
func (r *replica) noteWitness() {
	p := r.process
	b := p.cluster.controllers.backup
	if b == nil {
		return
	}
	now, then := p.core.View().Shared(r.key), b.state.Shared(r.key)
	later := now != nil && p.core.View().Offset() > b.full.Offset && (then == nil || now.PartitionEpoch > then.PartitionEpoch)
	if s := p.machine.slotAt(r.folder); later && s != nil && p.cluster.controllers.wrong == nil {
		b.witnesses[s.disk] = p
	}
}

// knowsMore reports whether a process is a witness, or has had a witness's disk in good order.
func (b *backup) knowsMore(p *Process) bool {
	for d, witness := range b.witnesses {
		truth := p.cluster.checker.disk(d.name)
		if witness == p || d.owner == p.machine && d.slot.machine == p.machine && p == p.machine.process && !truth.troubled && !truth.removed {
			return true
		}
	}
	return false
}

// talksTo reports whether the active controller is within a process's reach.
func (s *controllers) talksTo(p *Process) bool {
	w := s.wrong
	return w == nil || w.restored == nil || w.heard || w.restored.knowsMore(p)
}

// testifies reports whether a request must show a restored controller that it is outdated.
func (s *controllers) testifies(x *exchange) bool {
	w := s.wrong
	return w != nil && w.restored != nil && !w.heard && x.sentAt > w.since && (x.req.Register != nil || x.req.Heartbeat != nil)
}

// heardWitness follows the answer to such a request.
func (c *Cluster) heardWitness() {
	c.fired[faultWitness]++
	c.controllers.wrong.heard = true
	c.controllers.active.publishWrong()
	c.relinkAll()
}

// publishWrong gives the brokers what a wrong store has.
func (l *MetadataLog) publishWrong() {
	c := l.cluster
	if c.controllers.wrong.heard {
		c.emit(&Event{Kind: Contradicted, Update: new(l.state.Full(assignment.Scope{All: true}))})
	}
	for _, m := range c.machines {
		if m.running() && m.process.stream.open {
			m.process.push(l.wrongShare(m.id))
		}
	}
}

func (l *MetadataLog) wrongShare(broker int32) share {
	u := l.state.Full(assignment.Scope{Broker: broker})
	s := share{common: &u, wrong: true}
	for i := range u.Partitions {
		s.partitions = append(s.partitions, &u.Partitions[i])
	}
	return s
}

// recoverStore throws the controllers' store away, and makes another from the brokers' disks.
func (c *Cluster) recoverStore(a *args) reason {
	s := &c.controllers
	if !c.library || s.active.state == nil {
		return notLibrary
	}
	opts := recovery.Options{Term: c.newID()}
	if a.word != "" && s.backup != nil {
		opts.Stores = []assignment.Update{s.backup.full}
	}
	var surveys []recovery.Survey
	for _, m := range c.machines {
		survey, err := m.survey(&opts)
		if err != nil {
			return because("b%d has no disk to survey", m.id)
		}
		surveys = append(surveys, survey)
	}
	plan, err := recovery.NewPlan(surveys, opts)
	switch {
	case err != nil && slices.ContainsFunc(c.machines, (*machine).hasNamesake):
		return refusal("recovery", err)
	case err != nil:
		c.checker.violate(G9, "the metadata cannot be rebuilt: %s", portable(err))
		return applied
	}
	for _, p := range plan.Partitions {
		if p.Outlook == recovery.Held && slices.ContainsFunc(c.machines, func(m *machine) bool { return m.currentCopies(p.Key) > 1 }) {
			return because("the plan asks to set a copy of %s aside first", p.Name())
		}
	}
	for _, p := range plan.Partitions {
		if p.Outlook != recovery.Ready {
			c.print("%s is %s", p.Name(), p.Outlook)
		}
	}
	c.fired[faultRecover]++
	full := plan.Snapshot.Full()
	if full.Offset <= c.checker.offset || full.History.Origin != s.history.Origin {
		// No journal tells of the present history yet, so a node that runs could refuse the new one.
		for _, m := range c.machines {
			m.kill(false)
		}
		c.print("the brokers are stopped, since no journal tells of their history")
	}
	s.wrong, s.backup, s.history, s.topics = nil, nil, full.History, slices.Clone(full.Topics)
	clear(c.topics)
	for _, t := range full.Topics {
		c.topics[t.Name] = t.ID
	}
	c.emit(&Event{Kind: Rebuilt, Update: &full})
	c.restartControllers(store{snapshot: plan.Snapshot.Encode()})
	return applied
}

// currentCopies counts a partition's current folders on the machine's disks.
func (m *machine) currentCopies(key assignment.Key) (count int) {
	for _, d := range m.drives() {
		if slices.ContainsFunc(d.folders(), func(f layout.Copy) bool {
			return f.State == layout.Current && f.TopicID == key.TopicID && f.Index == key.Index
		}) {
			count++
		}
	}
	return count
}

// hasNamesake reports whether the machine has a folder of a deleted topic, under whose name
// nothing has been acknowledged since. No journal need say yet which topic is the later.
func (m *machine) hasNamesake() bool {
	c := m.cluster
	return slices.ContainsFunc(m.drives(), func(d *drive) bool {
		return slices.ContainsFunc(d.folders(), func(f layout.Copy) bool {
			written := func(p *partitionTruth) bool { return p.Topic == f.Topic && p.acked > 0 }
			return f.State == layout.Current && f.TopicID != c.topics[f.Topic] && !slices.ContainsFunc(c.checker.live(), written)
		})
	})
}

// survey reads all the disks that a machine still has, past their faults, and lists the
// others as gone.
func (m *machine) survey(opts *recovery.Options) (recovery.Survey, error) {
	m.identify()
	fsys := memdisk.New()
	var paths []string
	for _, d := range m.made {
		switch removed := m.cluster.checker.disk(d.name).removed; {
		case d.clone:
		case removed && !d.id.Reserved():
			opts.GoneDirs = append(opts.GoneDirs, d.id)
		case !removed && d.formatted:
			at, twin := "/"+path.Base(d.name), d.mem.Clone()
			fsys.Mount(at, twin)
			paths = append(paths, at)
			if m.running() {
				_, _ = twin.Root().Lock("/" + disk.LockFile) // A disk with no room for the file was never locked.
			}
		}
	}
	return recovery.Read(fsys, nil, paths...)
}
