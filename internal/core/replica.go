package core

import (
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/replication"
)

// Replica is the broker's replica of one partition. Its copies say what is on the disks;
// the rest says what the host and the controller have been told.
type Replica struct {
	copies    assignment.Replica
	partition *assignment.Partition // The view's.

	// open is set exactly while service is open.
	open *Copy
	// doubtful is the copy that was open last, if an error ended it and its folder may be gone.
	doubtful *Copy
	// wait is why the replica is not open, if that is known. While it is open, it may
	// hold the error of a failed change to a folder.
	wait error
	// empty is the directory of a copy that this process has made and not opened yet.
	empty *Dir
	// move is the move under way, if any.
	move *Move
	// handover is set while the metadata has the replica leading from an offline directory.
	handover   *handover
	journalled journalled

	// log is the open copy's, or else that of the last one that was open. It is nil until
	// one has been.
	log *replication.Log
	// logKnows is the metadata that log has. It is zero if log is paused or may have news.
	logKnows logVersion
	// toldEpoch is the partition epoch that the host last heard of for open, or -1.
	toldEpoch int32

	// index is the replica's place in replicaSet.all, and touched says whether it is in
	// replicaSet.touched.
	index   int32
	touched bool

	service service
	work    work
	record  record
	// nextOrigin says how the next copy to open relates to that of log.
	nextOrigin replication.Origin
	// failures counts the copies that a failed change has ended, until calmTicks runs out.
	failures, calmTicks uint8
}

// service is what the host has been told of a replica:
//
//	from           to       when
//	unannounced    open     a copy may serve
//	unannounced    offline  no copy may, for a reason that outlasts a round trip
//	open           offline  the copy has ended, or may no longer serve
//	offline        open     a copy may serve again, or another may
//	any            removed  the broker is no longer a replica, or its registration is gone
type service uint8

const (
	unannounced service = iota
	open
	offline
	// removed is final. Tasks that were started for the replica may still finish.
	removed
)

// work is the state of the changes to folders that a replica waits for:
//
//	idle → changing     a folder is to be made, claimed or promoted
//	changing → idle     that has worked, or the directory has gone down
//	changing → resting  it has failed in a directory that still serves
//	resting → idle      the next probe is due
type work uint8

const (
	idle work = iota
	changing
	resting
)

// record says whether the directory in the metadata can be trusted to stay.
type record uint8

const (
	// settled means that no report of another directory can land any more.
	settled record = iota
	// unsettled lasts from a change of the copy in use until the controller accepts a
	// report of the new one. Until then a late report of the old one could be applied.
	unsettled
)

// inDoubt reports whether writes must wait for the answer to a report. A replacement
// copy may write meanwhile: the controller holds it offline and cannot elect it.
func (r *Replica) inDoubt() bool { return r.record == unsettled && !r.copies.State().Replacing() }

func (r *Replica) name() folderName { return folderName{r.partition.Topic, r.partition.Index} }

// folder returns one of the replica's copies as the layout knows it.
func (r *Replica) folder(c assignment.Copy) layout.Copy {
	p := r.partition
	return layout.Copy{Topic: p.Topic, Index: p.Index, TopicID: p.TopicID, Name: c.Name, Homes: c.Homes}
}

// copyOf is the reverse of [Replica.folder].
func copyOf(d *Dir, f layout.Copy) assignment.Copy {
	return assignment.Copy{Dir: d.id, Name: f.Name, Homes: f.Homes}
}

func (r *Replica) hasCopy(dir dirid.ID) bool {
	_, found := r.copies.Copy(dir)
	return found
}

// placed is a folder and its directory.
type placed struct {
	layout.Copy
	dir *Dir
}

// takeCopies has a replica forget its copies in the directories that match, and returns
// their folders.
func (c *Core) takeCopies(r *Replica, match func(*Dir) bool) (taken []placed) {
	for i := len(r.copies.Copies()) - 1; i >= 0; i-- {
		each := r.copies.Copies()[i]
		d := c.dirOf(each.Dir)
		if !match(d) {
			continue
		}
		taken = append(taken, placed{r.folder(each), d})
		r.copies.Gone(d.id)
		if r.empty == d {
			r.empty = nil
		}
	}
	return taken
}

func anyDir(*Dir) bool { return true }

func only(d *Dir) func(*Dir) bool { return func(other *Dir) bool { return other == d } }

// recorded returns the directory that the metadata has for a replica.
func (c *Core) recorded(r *Replica) dirid.ID {
	id, _ := r.partition.Dir(c.cfg.Self.BrokerID)
	return id
}
