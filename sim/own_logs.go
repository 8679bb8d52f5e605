package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/internal/core"
	"github.com/logdirs/logdirs/replication"
)

// ownLogs runs a [replication.Set] for a [Broker] that is not this library's, and so has
// none. It opens a log once the broker admits a write, and closes it when the broker refuses
// one or the replica's recorded directory changes.
//
// Such a broker cannot keep a rebuilt copy unrecorded until it has made good the old one's
// fetches. So its fetches carry the partition epoch, and count only within that.
type ownLogs struct {
	process *Process
	set     *replication.Set
	view    assignment.View
	// closed holds the partitions that may have no open log, with the time of the next try.
	closed map[assignment.Key]time.Duration
}

const reopenWait = 50 * time.Millisecond

var errReopen = errors.New("the replica's directory or the broker's registration has changed")

func newOwnLogs(p *Process) *ownLogs {
	return &ownLogs{
		process: p, closed: map[assignment.Key]time.Duration{},
		set: replication.NewSet(replication.Config{Broker: p.ID, LagTime: p.Timeouts().ReplicaLagTimeMax, Notify: p.Notify}),
	}
}

// partitionEpoch returns zero on a nil receiver, which is what the library's broker has.
func (o *ownLogs) partitionEpoch(key assignment.Key) int32 {
	if o == nil {
		return 0
	}
	p, _ := o.view.Partition(key)
	return p.PartitionEpoch
}

func (o *ownLogs) registered() bool {
	self, _ := o.view.Broker(o.process.ID)
	return self.Incarnation == o.process.Incarnation
}

func (o *ownLogs) metadata(u assignment.Update) {
	p := o.process
	self, _ := o.view.Broker(p.ID)
	before := map[assignment.Key]assignment.Partition{}
	for i := range u.Partitions {
		before[u.Partitions[i].Key], _ = o.view.Partition(u.Partitions[i].Key)
	}
	changed := o.view.Apply(u)
	if now, _ := o.view.Broker(p.ID); now.Epoch != self.Epoch {
		for _, key := range sortedKeys(p.replicas) {
			p.replicas[key].log.Close(errReopen)
			o.closed[key] = 0
		}
	}
	for _, key := range changed {
		if r := p.replicas[key]; r != nil {
			o.update(r, before[key])
		}
		o.closed[key] = 0
	}
	o.set.BrokersChanged()
}

func (o *ownLogs) update(r *replica, last assignment.Partition) {
	next, exists := o.view.Partition(r.key)
	was, _ := last.Dir(o.process.ID)
	if is, _ := next.Dir(o.process.ID); !exists || is != was {
		r.log.Close(errReopen)
		return
	}
	for _, id := range last.Replicas {
		if b, _ := o.view.Broker(id); next.PartitionEpoch != last.PartitionEpoch && !next.InSync(id) {
			// This takes back the follower's fetches. Only a leader takes it, and only one needs to.
			_, _ = r.log.ServeFetch(replication.Fetch{
				Partition: last.Key, Follower: id, BrokerEpoch: b.Epoch, LeaderEpoch: last.LeaderEpoch, From: replication.Position{Epoch: replication.NoEpoch},
			})
		}
	}
	r.log.Update(&next)
}

// ended notes that a log has been closed after a refusal or an error.
func (o *ownLogs) ended(key assignment.Key) {
	c := o.process.cluster
	o.closed[key] = c.now + reopenWait
	c.after(reopenWait, o.process.Notify)
}

// step follows each of the broker's steps, and returns the earlier of their wake-up times.
func (o *ownLogs) step(wake time.Time) time.Time {
	p := o.process
	if p.dead || !o.registered() {
		return wake
	}
	for _, key := range sortedKeys(o.closed) {
		if p.cluster.now >= o.closed[key] && o.open(key) {
			delete(o.closed, key)
		}
	}
	o.set.Changed()
	if req, due := o.set.Poll(p.Now(), &o.view, p.epoch); due {
		p.Call(Request{AlterPartition: &req}, func(resp Response) {
			o.set.Answered(p.Now(), assignment.ISRResponse{Codes: resp.Codes}, resp.Err)
		})
	}
	if own := o.set.Wake(); wake.IsZero() || !own.IsZero() && own.Before(wake) {
		return own
	}
	return wake
}

// open reports whether the partition has a log now, or needs none.
func (o *ownLogs) open(key assignment.Key) bool {
	p, old := o.process, o.process.replicas[key]
	partition, exists := o.view.Partition(key)
	if !exists {
		return true
	}
	var previous *replication.Log
	if old != nil {
		if state, _ := old.log.State(); state != replication.Closed {
			return true
		}
		previous = old.log
	}
	folder, end, err := p.broker.Begin(key)
	if err != nil {
		return false
	}
	if old != nil && old.busy > 0 && old.folder == folder {
		_ = end(nil) // An earlier write could land after the recovery.
		return false
	}
	r := p.attach(key, folder, o.set.Open(&partition, p.epoch, previous, replication.OtherCopy), nil)
	r.attached = true
	return r.start(&operation{use: core.Recover, end: end})
}

// withReports adds to a broker's assignments how far its logs reach, where there is no leader.
func (o *ownLogs) withReports(req assignment.Request) *assignment.Request {
	req.Assignments = slices.Clone(req.Assignments)
	for i, a := range req.Assignments {
		partition, _ := o.view.Partition(a.Key)
		recorded, _ := partition.Dir(o.process.ID)
		if r := o.process.replicas[a.Key]; r != nil && partition.Leader == assignment.NoLeader && a.Dir == recorded {
			req.Assignments[i].Log = r.log.Report(partition.LeaderEpoch)
		}
	}
	return &req
}

func sortedKeys[V any](m map[assignment.Key]V) []assignment.Key {
	return slices.SortedFunc(maps.Keys(m), assignment.Key.Compare)
}
