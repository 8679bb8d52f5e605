package timeline

import (
	"maps"
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
)

// deleted is the lane of a partition's last term, if its topic was deleted.
const deleted = -1

// partition is one partition's history. The page derives from these what each
// lane leads, so that it can do so for any choice of partitions.
type partition struct {
	Name  string
	Terms []term
	// Writes counts acknowledged writes, as [second, count].
	Writes [][2]int64 `json:",omitempty"`
}

// term is what the controller records of a partition from At on.
type term struct {
	At time.Duration
	// Lane is the leader's disk, its broker while the disk is not known, or the
	// controller if there is no leader.
	Lane   int
	Leader int32
	ISR    []int32 `json:",omitempty"`
}

// leadership follows the partitions that one record changed.
func (r *Recorder) leadership(u *assignment.Update) {
	for _, key := range u.RemovedPartitions {
		if p := r.partitions[key]; p != nil {
			r.begin(p, term{Lane: deleted, Leader: assignment.NoLeader})
		}
	}
	for _, next := range u.Partitions {
		p := r.partitions[next.Key]
		if p == nil {
			p = &partition{Name: next.Name()}
			r.partitions[next.Key], r.chart.Partitions = p, append(r.chart.Partitions, p)
		}
		from := r.controller
		if dir, ok := next.Dir(next.Leader); ok {
			from = r.laneOf(next.Leader, dir)
		}
		r.begin(p, term{Lane: from.ID, Leader: next.Leader, ISR: slices.Sorted(slices.Values(next.ISR))})
	}
}

// rebuilt takes a state that replaces the controller's, so what it lacks is gone.
func (r *Recorder) rebuilt(state *assignment.Update) {
	lacking := maps.Clone(r.partitions)
	for _, p := range state.Partitions {
		delete(lacking, p.Key)
	}
	r.registrations(state.Brokers)
	r.leadership(&assignment.Update{Partitions: state.Partitions, RemovedPartitions: slices.Collect(maps.Keys(lacking))})
}

// begin starts a term, unless it is the same as the last.
func (r *Recorder) begin(p *partition, next term) {
	if n := len(p.Terms); n > 0 {
		if last := p.Terms[n-1]; last.Lane == next.Lane && last.Leader == next.Leader && slices.Equal(last.ISR, next.ISR) {
			return
		}
	}
	next.At = r.now
	p.Terms, r.items = append(p.Terms, next), r.items+1
}

func (r *Recorder) acknowledged(key assignment.Key) {
	p, second := r.partitions[key], int64(r.now/time.Second)
	if p == nil {
		return
	}
	if n := len(p.Writes); n == 0 || p.Writes[n-1][0] != second {
		p.Writes, r.items = append(p.Writes, [2]int64{second}), r.items+1
	}
	p.Writes[len(p.Writes)-1][1]++
}
