package harness

import (
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
)

type replica struct {
	assignment.Replica
	open *folder // the copy that takes writes, or nil
}

// reconcile compares every partition with the disks. A large broker would look
// only at those that changed.
func (b *Broker) reconcile(now time.Time) {
	known := b.replicas
	b.replicas = nil
	b.life.SetReady(b.life.Current())
	if b.life.Current() {
		b.replicas = map[assignment.Key]*replica{}
		for _, d := range b.dirs {
			b.tidy(d, known)
		}
		disks := b.disks()
		for _, p := range b.view.Partitions() {
			r := known[p.Key]
			if r == nil {
				r = &replica{}
				if known != nil {
					r.Replica = assignment.NewReplica()
				}
			}
			b.replicas[p.Key] = r
			b.follow(now, p, r, disks)
		}
	}
	for key := range known {
		if b.replicas[key] == nil {
			b.queue.Drop(key)
		}
	}
}

func (b *Broker) disks() *assignment.Disks {
	self, _ := b.view.Broker(b.p.ID)
	disks := &assignment.Disks{Broker: b.p.ID, Registered: self.Dirs, Fenced: self.Fenced}
	for _, d := range b.dirs {
		if !d.offline {
			disks.Usable = append(disks.Usable, assignment.Dir{ID: d.ID, Path: d.Path, Replicas: len(d.folders)})
		}
	}
	disks.AnyOffline = len(disks.Usable) < len(b.p.LogDirs)
	return disks
}

// tidy sets aside the folders that the metadata lacks, and those that lost to
// another copy.
func (b *Broker) tidy(d *dir, replicas map[assignment.Key]*replica) {
	d.folders = slices.DeleteFunc(d.folders, func(f *folder) bool {
		key := assignment.Key{TopicID: f.TopicID, Index: f.Index}
		_, wanted := b.view.Partition(key)
		if r := replicas[key]; wanted && !f.unwanted() && (r == nil || r.open == nil || r.open == f) {
			return false
		}
		f.handle.Close(errUnwanted)
		return f.handle.Idle() && d.change(func() error {
			_, err := layout.Kafka{}.Mark(d.Dir, f.Copy, layout.Stray)
			return err
		})
	})
}

// follow carries out the plan for one replica.
func (b *Broker) follow(now time.Time, p assignment.Partition, r *replica, disks *assignment.Disks) {
	copies := map[dirid.ID]*folder{}
	for _, d := range b.dirs {
		for _, f := range d.folders {
			if f.TopicID == p.TopicID && f.Index == p.Index && !f.unwanted() {
				copies[d.ID] = f
				r.Found(assignment.Copy{Dir: d.ID, Homes: f.Homes})
			}
		}
		if copies[d.ID] == nil {
			r.Gone(d.ID)
		}
	}
	plan := r.Reconcile(p, disks)
	if plan.Create {
		if f := b.create(p, r.Place(p, disks)); f != nil {
			copies[f.dir.ID] = f
			r.Created(assignment.Copy{Dir: f.dir.ID, Homes: f.Homes})
			plan = r.Reconcile(p, disks)
		}
	}
	r.open = nil
	if plan.Write && copies[r.Dir()].claim() {
		r.open = copies[r.Dir()]
	}
	if plan.Report == (dirid.ID{}) {
		b.queue.Drop(p.Key)
	} else {
		b.queue.Set(now, assignment.Assignment{Key: p.Key, Dir: plan.Report}, plan.GiveUp)
	}
	if plan.GiveUp {
		b.life.SetReady(false)
	}
}

// create makes an empty copy, or returns nil if that has to wait.
func (b *Broker) create(p assignment.Partition, id dirid.ID) (made *folder) {
	for _, d := range b.dirs {
		// A deleted topic's folder keeps the name until its last write has ended.
		if d.ID != id || slices.ContainsFunc(d.folders, func(f *folder) bool { return f.Name == p.Name() }) {
			continue
		}
		d.change(func() error {
			r, err := layout.Kafka{}.Create(d.Dir, layout.Copy{Topic: p.Topic, Index: p.Index, TopicID: p.TopicID})
			if err == nil {
				made = d.add(r)
			}
			return err
		})
	}
	return made
}

// claim notes that a copy which was moved by hand now belongs where it lies. It
// reports whether the copy may be written.
func (f *folder) claim() bool {
	if len(f.Homes) == 0 || (assignment.Copy{Dir: f.dir.ID, Homes: f.Homes}).Native() {
		return true
	}
	return f.dir.change(func() error {
		_, err := layout.Kafka{}.Mark(f.dir.Dir, f.Copy, layout.Current)
		if err == nil {
			f.Homes = []dirid.ID{f.dir.ID}
		}
		return err
	})
}
