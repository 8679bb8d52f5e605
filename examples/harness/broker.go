// Package harness is a small broker that is checked by the simulator. It does
// not use logdirs.Node or any internal package: it joins the public parts by
// itself, as a broker with a runtime of its own would.
//
// It is simple where it can be. It does its own I/O in line, runs no probes,
// takes a full directory for a failed one, and needs a restart to get a directory
// back. broker_test.go holds it to every guarantee, and broken_test.go breaks it
// in many ways to show what the simulator then says.
package harness

import (
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/sim"
)

// Broker is one process of the broker. It implements [sim.Broker].
type Broker struct {
	p    *sim.Process
	call func(sim.Request, func(sim.Response))

	life     *heartbeat.Lifecycle
	view     assignment.View
	queue    assignment.Queue
	watchdog failure.Watchdog

	dirs []*dir
	// replicas is nil until the metadata shows this process's registration.
	replicas map[assignment.Key]*replica
}

// New opens the directories of a process. If they will not do, it exits.
func New(p *sim.Process) *Broker {
	b := &Broker{p: p, call: p.Call}
	b.life = heartbeat.New(heartbeat.Registration{BrokerID: p.ID, ClusterID: p.ClusterID, Incarnation: p.Incarnation}, 0)
	if err := b.openDirs(); err != nil {
		p.Exit(err)
	}
	return b
}

// Metadata takes an update from the controller.
func (b *Broker) Metadata(u assignment.Update) {
	b.view.Apply(u)
	self, _ := b.view.Broker(b.p.ID)
	b.life.Observe(b.view.Offset(), heartbeat.Recorded{Epoch: self.Epoch, Incarnation: self.Incarnation, Fenced: self.Fenced, Dirs: self.Dirs})
}

// Begin admits a write to a replica.
func (b *Broker) Begin(key assignment.Key) (string, func(error) error, error) {
	r := b.replicas[key]
	if r == nil || r.open == nil {
		return "", nil, assignment.Unrecorded
	}
	op, err := r.open.handle.Begin(failure.Write)
	return r.open.path(), op.End, err
}

// Step brings everything up to date, and sends what is due.
func (b *Broker) Step() time.Time {
	now := b.p.Now()
	b.noteFailures(now)
	for {
		b.reconcile(now)
		if !b.noteFailures(now) {
			break
		}
	}
	if err := b.watchdog.Check(now, b.leadsFrom); err != nil {
		b.p.Exit(err)
	}
	b.talk(now)
	wakes := []time.Time{b.life.Wake(), b.watchdog.Wake(now)}
	if b.replicas != nil {
		wakes = append(wakes, b.queue.Wake())
	}
	wakes = slices.DeleteFunc(wakes, time.Time.IsZero)
	if len(wakes) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(wakes, time.Time.Compare)
}

func (b *Broker) leadsFrom(id dirid.ID) bool {
	return slices.ContainsFunc(b.view.Partitions(), func(p assignment.Partition) bool {
		r := b.replicas[p.Key]
		return p.Leader == b.p.ID && r != nil && r.Dir() == id
	})
}

func (b *Broker) talk(now time.Time) {
	for call, due := b.life.Poll(now); due; call, due = b.life.Poll(now) {
		sent := call
		b.call(sim.Request{Register: sent.Registration, Heartbeat: sent.Heartbeat}, func(resp sim.Response) {
			if sent.Registration != nil {
				b.life.Registered(b.p.Now(), sent, resp.Epoch, resp.Err)
			} else {
				b.life.Answered(b.p.Now(), sent, resp.Heartbeat, resp.Err)
			}
		})
	}
	if b.replicas == nil {
		return
	}
	if req, due := b.queue.Poll(now, b.p.ID, b.life.Epoch()); due {
		b.call(sim.Request{Assign: &req}, func(resp sim.Response) {
			b.queue.Answered(b.p.Now(), assignment.Response{Codes: resp.Codes}, resp.Err)
		})
	}
}
