package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/examples/internal/demo"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/metaprops"
)

// broker starts on blank disks and never restarts. Node adds what a longer life
// needs: locks, scanning for replicas, probes, deleting, and disks that return.
type broker struct {
	id       int32
	out      io.Writer
	dirs     map[dirid.ID]*dir
	replicas map[assignment.Key]*replica

	session  *heartbeat.Lifecycle
	metadata assignment.View
	reports  assignment.Queue
	monitor  *failure.Monitor
}

type dir struct {
	path string
	gate failure.Gate
}

func (d *dir) String() string { return filepath.Base(d.path) }

type replica struct {
	assignment.Replica
	handle *failure.Handle // nil until its directory is recorded
}

func newBroker(id int32, paths []string, out io.Writer) (*broker, error) {
	formatted, err := metaprops.Format(disk.OS{}, metaprops.FormatOptions{Paths: paths, ClusterID: clusterID, NodeID: id})
	if err != nil {
		return nil, err
	}
	incarnation, err := dirid.New(rand.Reader)
	if err != nil {
		return nil, err
	}
	self := heartbeat.Registration{BrokerID: id, ClusterID: clusterID, Incarnation: incarnation}
	b := &broker{
		id: id, out: out, dirs: map[dirid.ID]*dir{}, replicas: map[assignment.Key]*replica{},
		session: heartbeat.New(self, heartbeat.DefaultInterval), monitor: failure.NewMonitor(id, paths),
	}
	b.monitor.Join(b.session)
	for _, meta := range formatted {
		d, dirID := &dir{path: meta.Path}, meta.Props.DirectoryID
		b.dirs[dirID] = d
		b.monitor.Serve(assignment.Dir{ID: dirID, Path: d.path}, &d.gate)
		b.say("%v has the ID %v", d, dirID)
	}
	return b, nil
}

// step does all that is due. An error means that the broker must stop.
func (b *broker) step(now time.Time, c *controller.Controller) error {
	b.checkDirs(now)

	b.metadata.Apply(c.Full(assignment.Scope{Broker: b.id}))
	b.monitor.Observe(&b.metadata)
	if b.session.Current() {
		for _, p := range b.metadata.Partitions() {
			if err := b.reconcile(now, p); err != nil {
				return err
			}
		}
	}

	b.send(now, c)
	return b.monitor.Watchdog.Check(now, b.leadsFrom)
}

// checkDirs rereads a directory's ID after a doubtful error. A failure is told to the
// gate alone, and the monitor passes it on.
func (b *broker) checkDirs(now time.Time) {
	for id, d := range b.dirs {
		if d.gate.Suspected() && metaprops.Load(disk.OS{}, d.path).Props.DirectoryID != id {
			d.gate.Degrade(failure.Failed, fmt.Errorf("%v no longer has its ID", d))
		}
	}
	for _, id := range b.monitor.Poll(now) {
		_, cause := b.dirs[id].gate.State()
		b.say("%v", cause)
	}
}

// reconcile carries out the plan for one replica.
func (b *broker) reconcile(now time.Time, p assignment.Partition) error {
	r := b.replicas[p.Key]
	if r == nil {
		r = &replica{Replica: assignment.NewReplica()}
		b.replicas[p.Key] = r
	}
	plan := r.Reconcile(p, b.monitor.Disks())
	if plan.Create {
		id := r.Place(p, b.monitor.Disks())
		if err := disk.MkdirAll(disk.OS{}, filepath.Join(b.dirs[id].path, p.Name())); err != nil {
			return err
		}
		r.Created(assignment.Copy{Dir: id})
		b.say("creates %s on %v", p.Name(), b.dirs[id])
		plan = r.Reconcile(p, b.monitor.Disks())
	}
	if plan.Report == (dirid.ID{}) {
		b.reports.Drop(p.Key)
	} else {
		b.reports.Set(now, assignment.Assignment{Key: p.Key, Dir: plan.Report, IfSpare: plan.IfSpare}, plan.GiveUp)
	}
	if plan.Write && r.handle == nil {
		r.handle = b.dirs[r.Dir()].gate.Open()
	}
	return nil
}

// send carries the requests that are due to the controller, and the answers back.
func (b *broker) send(now time.Time, c *controller.Controller) {
	for call, due := b.session.Poll(now); due; call, due = b.session.Poll(now) {
		if call.Registration != nil {
			result := c.Commit(c.Register(now, *call.Registration))
			b.session.Registered(now, call, result.Epoch, result.Err)
			continue
		}
		for _, id := range call.Heartbeat.OfflineDirs {
			b.say("sends a heartbeat with %v offline", id)
		}
		result := c.Commit(c.Heartbeat(now, *call.Heartbeat))
		b.session.Answered(now, call, result.Heartbeat, result.Err)
	}
	if req, due := b.reports.Poll(now, b.id, b.session.Epoch()); due {
		b.say("sends AssignReplicasToDirs for %d replicas", len(req.Assignments))
		result := c.Commit(c.AssignReplicasToDirs(req))
		b.reports.Answered(now, assignment.Response{Codes: result.Codes}, result.Err)
	}
}

// leadsFrom is the watchdog's question about an offline directory.
func (b *broker) leadsFrom(id dirid.ID) bool {
	return slices.ContainsFunc(b.metadata.Partitions(), func(p assignment.Partition) bool {
		recorded, _ := p.Dir(b.id)
		handedOver := recorded == id && b.session.Reported(id)
		return p.Leader == b.id && b.replicas[p.Key].Dir() == id && !handedOver
	})
}

// write appends a record behind the directory's gate, and prints the outcome.
func (b *broker) write(key assignment.Key) {
	p, _ := b.metadata.Partition(key)
	r, err := b.replicas[key], error(assignment.Unrecorded)
	if r != nil && r.handle != nil {
		err = r.handle.Do(failure.Write, func() error {
			return demo.Append(filepath.Join(b.dirs[r.Dir()].path, p.Name(), "records"), []byte("hello\n"))
		})
	}
	if err != nil {
		b.say("cannot write to %s: %v", p.Name(), err)
	} else {
		b.say("writes to %s", p.Name())
	}
}

func (b *broker) say(format string, args ...any) {
	fmt.Fprintf(b.out, "  broker %d:   %s\n", b.id, fmt.Sprintf(format, args...))
}
