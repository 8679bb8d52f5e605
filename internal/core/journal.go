package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/backoff"
	"github.com/logdirs/logdirs/internal/journal"
)

const (
	// minJournalGrowth is how much is appended to a journal, at least, before it is rewritten.
	minJournalGrowth  = 64 << 10
	firstJournalRetry = 20 * time.Millisecond
)

// dirJournal is the state of a directory's journal, which has the metadata of the replicas in
// it. A replica acknowledges nothing under metadata that its own directory does not have yet.
// Nothing else waits for the journal, so leadership moves without touching a disk.
type dirJournal struct {
	// mark is the last one that is durable.
	mark heartbeat.Mark
	// due lists the replicas whose metadata has changed since the last write began.
	due []*Replica
	// wanted asks for a write even if no replica is due: for a topic's settings, or so that a
	// mark outlives the disk that had it first.
	wanted bool
	topics []dirid.ID
	// room is how many more bytes may be appended. At zero or below the next write starts the
	// file afresh, as the first one and any after a failure must.
	room int
	// outdated asks for a fresh start too, so that a folder which outlasts its replica is not listed.
	outdated bool
	writing  bool
	retry    backoff.Timer
	// err is set while the last write has failed, as all have from failingSince on.
	err          error
	failingSince time.Time
}

// journalled is how much of a replica's metadata its directory has.
type journalled struct {
	// gate tells which directory that is, and its present mount from earlier ones.
	gate *failure.Gate
	// queued and durable are partition epochs, plus one so that zero means none.
	queued, durable int32
}

func (j journalled) behind() bool { return j.durable != j.queued }

// journalling reports whether the controller keeps a history, without which a journal proves nothing.
func (c *Core) journalling() bool { return len(c.view.History().Terms) > 0 }

// journalReplica queues a replica's metadata for the directory of its copy in use.
func (c *Core) journalReplica(r *Replica) {
	d := c.servingDir(r.copies.Dir())
	if d == nil || !c.journalling() {
		return
	}
	if r.journalled.gate != d.gate {
		r.journalled = journalled{gate: d.gate}
	}
	if want := r.partition.PartitionEpoch + 1; r.journalled.queued != want {
		r.journalled.queued, d.journal.due = want, append(d.journal.due, r)
	}
	if len(d.journal.due) > 2*len(c.all) { // No write has started for a long time.
		d.journal.due = slices.DeleteFunc(d.journal.due, duplicateOrRemoved())
	}
}

// journalTopic has the directories store a topic's new settings.
func (c *Core) journalTopic(id dirid.ID) {
	c.act()
	for _, d := range c.dirs {
		if d.phase == serving && c.journalling() && !slices.Contains(d.journal.topics, id) {
			d.journal.wanted, d.journal.topics = true, append(d.journal.topics, id)
		}
	}
}

// spreadMarks has each directory catch up with the latest mark in any other.
func (c *Core) spreadMarks() {
	if !c.bound() {
		return
	}
	latest := c.latestMark()
	for _, d := range c.dirs {
		d.journal.wanted = d.journal.wanted || d.journal.mark.Offset < latest.Offset || d.journal.mark == heartbeat.Mark{}
	}
}

// tendJournal starts a write to a serving directory's journal, if one is due.
func (c *Core) tendJournal(d *Dir) {
	j := &d.journal
	if j.err != nil && !c.bound() {
		j.err = nil // Nothing is tried for now, so nothing says that it would still fail.
	}
	if j.writing || len(j.due) == 0 && !j.wanted || !d.is(holdsReplicas) || !c.tracking() || !c.bound() {
		return
	}
	if !j.retry.Due(c.now) {
		c.polling = c.polling || j.retry.Wait < c.cfg.ProbeInterval
		return
	}
	due, listed, write := j.due, j.due, journal.Append
	if j.outdated {
		j.room, j.outdated = 0, false
	}
	if j.room <= 0 {
		listed, write = slices.DeleteFunc(slices.Clone(c.all), func(r *Replica) bool { return !r.hasCopy(d.id) }), journal.Rewrite
	}
	c.act()
	entry := c.journalEntry(listed, j.topics)
	if j.room <= 0 || j.mark.Term != entry.Mark.Term {
		entry.Terms = c.view.History().Terms
	}
	epochs := make([]int32, len(due))
	for i, r := range due {
		epochs[i] = r.partition.PartitionEpoch + 1
	}
	j.due, j.topics, j.wanted, j.writing = nil, nil, false, true
	var size int
	c.runEach(d, 1, func(gated layout.Dir, _ int) (err error) {
		size, err = write(gated.FS, gated.Path, entry)
		return err
	}, func(errs []error) {
		j.writing = false
		if errs[0] != nil {
			j.due, j.wanted, j.room = append(due, j.due...), true, 0
			j.retry.Failed(c.now, firstJournalRetry, c.cfg.ProbeInterval)
			c.journalFailed(d, errs[0])
			return
		}
		first := j.mark == heartbeat.Mark{}
		j.mark, j.retry, j.err = entry.Mark, backoff.Timer{}, nil
		if first {
			c.spreadMarks() // A node with no mark at all would believe even a blank controller.
		}
		if j.room > 0 {
			j.room -= size
		} else {
			j.room = max(size, minJournalGrowth)
		}
		for i, r := range due {
			if r.journalled.gate == d.gate {
				r.journalled.durable = epochs[i]
				if r.service != open || r.partition.Leader == c.cfg.Self.BrokerID {
					c.touch(r)
				}
			}
		}
	})
}

// journalFailed has the appends that wait for a directory's journal fail instead.
func (c *Core) journalFailed(d *Dir, cause error) {
	j := &d.journal
	if j.err != nil || d.phase != serving {
		return
	}
	j.err, j.failingSince = marked{errors.WithMessage(cause, "the metadata cannot be stored"), errcode.KafkaStorageError}, c.now
	if state, _ := d.gate.State(); state == failure.Online {
		c.cfg.Host.Warn(fmt.Sprintf("log directory %s takes no appends under new metadata", d.path), j.err)
	}
	for _, r := range j.due {
		if r.service == open {
			c.touch(r)
		}
	}
}

// awaitsJournal reports whether a stop should wait for a journal, which it does only for as long
// as the directory keeps up.
func (c *Core) awaitsJournal() bool {
	return c.tracking() && c.bound() && slices.ContainsFunc(c.dirs, func(d *Dir) bool {
		j := &d.journal
		return d.phase == serving && d.oldest == 0 && j.retry.Wait == 0 && (j.writing || len(j.due) > 0)
	})
}

// duplicateOrRemoved keeps the list of due replicas from growing.
func duplicateOrRemoved() func(*Replica) bool {
	seen := map[*Replica]bool{}
	return func(r *Replica) bool {
		again := seen[r]
		seen[r] = true
		return again || r.service == removed
	}
}

// journalEntry returns the present metadata of some replicas and their topics, and of more topics.
func (c *Core) journalEntry(replicas []*Replica, topics []dirid.ID) journal.Entry {
	entry := journal.Entry{Mark: c.view.Mark(), Partitions: make([]assignment.Partition, 0, len(replicas))}
	for _, b := range c.view.Brokers() {
		entry.Brokers = append(entry.Brokers, b.ID)
		if b.ID == c.cfg.Self.BrokerID {
			entry.Dirs = b.Dirs
		}
	}
	for _, r := range replicas {
		if r.service != removed {
			entry.Partitions = append(entry.Partitions, *r.partition)
			if len(topics) == 0 || topics[len(topics)-1] != r.partition.TopicID {
				topics = append(topics, r.partition.TopicID)
			}
		}
	}
	slices.SortFunc(topics, dirid.ID.Compare)
	for _, id := range slices.Compact(topics) {
		if t, known := c.view.TopicByID(id); known {
			entry.Topics = append(entry.Topics, t)
		}
	}
	return entry
}
