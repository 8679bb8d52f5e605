package core

import (
	"cmp"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/replication"
)

// logVersion identifies all that a log takes from a partition's metadata. None is zero.
type logVersion struct{ leaderEpoch, partitionEpoch, minISR int32 }

func versionOf(p *assignment.Partition) logVersion {
	return logVersion{p.LeaderEpoch, p.PartitionEpoch, max(p.MinISR, 1)}
}

// logIsCurrent reports whether the open copy's log has nothing to hear or to say. A change to
// one directory has every replica reconciled, and must not cost a visit to every log.
func (r *Replica) logIsCurrent() bool {
	return r.service == open && r.logKnows == versionOf(r.partition) && r.open.Err() == nil
}

// openLog gives a copy that is being opened its log, which takes over from the last one.
func (c *Core) openLog(r *Replica) *replication.Log {
	if r.copies.State().Replacing() {
		r.nextOrigin = replication.OtherCopy
	}
	r.log = c.logs.Open(r.partition, c.session.Epoch(), r.log, r.nextOrigin)
	r.nextOrigin, r.logKnows = replication.SameCopy, logVersion{}
	return r.log
}

// hearLog tells a replica's copies what its log has found out, before they are reconciled.
func (c *Core) hearLog(r *Replica) {
	if r.log == nil || r.logIsCurrent() {
		return
	}
	if state, err := r.log.State(); state == replication.Short {
		r.copies.Shortened()
		c.closeCopy(r, err)
	}
	r.copies.SetBehind(r.log.Behind(r.partition.LeaderEpoch))
}

// tellLog gives the open copy's log the metadata. Without one, it notes whether the next
// copy to open can be held to what the last one had.
func (c *Core) tellLog(r *Replica) {
	state := r.copies.State()
	switch {
	case r.service == open:
		paused := r.partition.Leader == c.cfg.Self.BrokerID && r.journalled.behind()
		if !paused && r.logIsCurrent() {
			return
		}
		r.logKnows = logVersion{}
		if paused {
			// Appends wait for the journal, unless it has failed or the directory is full.
			_, refusal := r.open.signs.gate.State()
			r.log.Pause(cmp.Or(refusal, c.dirOf(r.open.DirID).journal.err))
		}
		r.log.Update(r.partition)
		if !paused {
			r.log.Resume()
			r.logKnows = versionOf(r.partition)
		} else if r.log.HoldsUp() {
			c.act()
		}
	case state != assignment.Original && state != assignment.Missing, c.recorded(r) == dirid.Unknown:
		r.nextOrigin = replication.OtherCopy
	}
}

// logReport returns what the controller should know of a replica's log to choose among the
// copies of a partition that has no leader.
func (c *Core) logReport(r *Replica) assignment.LogReport {
	p := r.partition
	if p.Leader != assignment.NoLeader || r.log == nil {
		return assignment.LogReport{}
	}
	report := r.log.Report(p.LeaderEpoch)
	if report.State == assignment.LogAvailable && r.copies.State() != assignment.Original {
		return assignment.LogReport{}
	}
	return report
}

// touchChangedLogs has the replicas reconciled whose logs have news.
func (c *Core) touchChangedLogs() {
	for _, key := range c.logs.Changed() {
		if r := c.replicas[key]; r != nil {
			r.logKnows = logVersion{}
			c.touch(r)
		}
	}
}
