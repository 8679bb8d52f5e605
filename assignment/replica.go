package assignment

import (
	"slices"

	"github.com/logdirs/logdirs/dirid"
)

// Copy is a partition's folder on one of the broker's disks. A replica has at most
// one in each directory.
type Copy struct {
	Dir dirid.ID
	// Name is the folder's name. It is kept for the caller, and may be empty.
	Name string
	// Homes lists the directories under which the controller may know the copy,
	// if the layout keeps track: where it was made or last served, and both ends
	// of any move that a tool has made since.
	Homes []dirid.ID
}

// Native reports whether the copy is known to belong where it lies.
func (c Copy) Native() bool { return len(c.Homes) == 1 && c.Homes[0] == c.Dir }

// State says which copy a [Replica] uses, or why it has none. These are all the
// transitions:
//
//	from               to           when
//	Missing, Discarded New          the metadata has no directory for the replica
//	New                Missing      Kafka lists it as eligible from an earlier spell as a replica
//	no copy in use     Original     the copy that the metadata means is found
//	New                Original     any copy is found or made
//	Missing, Discarded Replacement  a copy is found or made, and another broker can
//	                                fill it or the operator has accepted the loss
//	Replacement        Refilling    it must catch up before it is recorded
//	either of those    Original     the metadata names its directory
//	a copy in use      Missing      that copy is gone, or can no longer be used
//	a copy in use      Discarded    the broker calls Discard
//	Original           Shortened    the broker calls Shortened
//	Shortened          Missing      the metadata shows the replica as lost
//	any                Original     the broker calls Moved
type State uint8

const (
	// Missing means that no copy is in use, although the replica may have held records.
	Missing State = iota
	// New means that no copy is in use, and that the replica has never held a record.
	// Any empty copy will do.
	New
	// Discarded is like Missing, except that the broker knows where the copy went. It
	// need not wait for an offline directory that might hold it.
	Discarded
	// Original means that the copy in use is the one that the metadata vouches for.
	// Its directory may be offline.
	Original
	// Shortened means that the original has lost records, and that the controller has yet
	// to hear of it.
	Shortened
	// Replacement means that the copy in use is empty or outdated. It must not be
	// recorded while the controller could take it for the original.
	Replacement
	// Refilling means that a replacement copy follows its leader before it is recorded.
	Refilling
)

// String returns the state's name in lower case.
func (s State) String() string {
	return [...]string{"missing", "new", "discarded", "original", "shortened", "replacement", "refilling"}[min(s, Refilling)]
}

// Replacing reports whether the state is [Replacement] or [Refilling].
func (s State) Replacing() bool { return s >= Replacement }

// Replica is what a broker's process knows of its replica of one partition, beyond
// the metadata. Keep one for as long as the broker is a replica, tell it what happens
// to the copies, and ask [Replica.Reconcile] what to do.
//
// The zero value is [Missing], which is right for a replica that the broker had when
// the process started.
type Replica struct {
	// copies lists those in usable directories, and those last seen in offline ones.
	copies []Copy
	// dir is the directory of the copy in use. After each Reconcile it is one of copies
	// from the state Original on, and zero in the states before.
	dir dirid.ID
	// barrier is the first partition epoch in which no proposal for the ISR can rest on
	// the copy that is being replaced. It is zero until a replacement has needed it.
	barrier int32
	history history
	state   State
}

// history is a set of facts about a replica's past that outlast its states.
type history uint16

const (
	// wasAssigned means that the last metadata named a directory for the replica. If the
	// next names none, an operator has reset it.
	wasAssigned history = 1 << iota
	// hadHome means that the replica has had a copy with a home. One without is then a
	// leftover of Kafka's, and not the original moved by hand.
	hadHome
	// createFailed lasts from a failed attempt to make a copy until one succeeds.
	createFailed
	// lossAccepted lasts from the operator's decision until a copy is recorded.
	lossAccepted
	// behind is set and cleared by [Replica.SetBehind].
	behind
	// stuck is set and cleared by [Replica.SetStuck].
	stuck
	// unreadable is set and cleared by [Replica.SetUnreadable].
	unreadable
	// offered lasts from the report of a refilled copy until the metadata shows it. If the copy is
	// lost or shortened first, withdrawn takes over. overLost means that the replica was recorded
	// as lost when it was offered.
	offered
	withdrawn
	overLost
)

func (r *Replica) has(fact history) bool { return r.history&fact != 0 }

// NewReplica returns a replica that is [New]. Use it if the broker became a replica
// after this process had seen its own registration in the metadata.
func NewReplica() Replica { return Replica{state: New} }

// State returns the replica's state.
func (r *Replica) State() State { return r.state }

// Dir returns the directory of the copy in use, or zero. Reconcile picks it.
func (r *Replica) Dir() dirid.ID { return r.dir }

// Copies returns every known copy. The slice is valid until the next change.
func (r *Replica) Copies() []Copy { return r.copies }

// Copy returns the copy in a directory, if there is one.
func (r *Replica) Copy(dir dirid.ID) (Copy, bool) {
	if i := r.indexOf(dir); i >= 0 {
		return r.copies[i], true
	}
	return Copy{}, false
}

func (r *Replica) indexOf(dir dirid.ID) int {
	return slices.IndexFunc(r.copies, func(c Copy) bool { return c.Dir == dir })
}

// Found tells of a copy that is on disk, in place of any known in that directory.
func (r *Replica) Found(c Copy) {
	if i := r.indexOf(c.Dir); i >= 0 {
		r.copies[i] = c
	} else {
		r.copies = append(r.copies, c)
	}
}

// FoundStray tells of a copy with a home that was set aside earlier. It shows that a
// copy without a home is older still.
func (r *Replica) FoundStray() { r.history |= hadHome }

// Gone tells that a directory no longer has its copy. Do not call it for a directory
// that has merely gone offline.
func (r *Replica) Gone(dir dirid.ID) {
	r.copies = slices.DeleteFunc(r.copies, func(c Copy) bool { return c.Dir == dir })
}

// Created tells of an empty copy that was made as a [Plan] asked.
func (r *Replica) Created(c Copy) {
	r.Found(c)
	r.history &^= createFailed
	if r.dir == (dirid.ID{}) {
		r.adopt(c.Dir)
	}
}

// CreateFailed tells that a copy could not be made. The replica then leaves the ISR
// if another can lead, and is placed afresh.
func (r *Replica) CreateFailed() { r.history |= createFailed }

// Moved makes another copy the one in use. It must be level with the one in use now.
func (r *Replica) Moved(to dirid.ID) { r.use(to, Original) }

// Discard tells that the broker has set the copy in use aside, as corrupt.
func (r *Replica) Discard() {
	r.Gone(r.dir)
	r.state = Discarded
}

// Shortened tells that the copy in use has come back with fewer records than it held, as
// after a disk lost writes that were never synced. It is then no better than an outdated one.
func (r *Replica) Shortened() {
	if r.state == Original {
		r.state = Shortened
	}
	r.withdraw()
}

// SetBehind says whether the replica's fetches have promised its leader records that the
// replacement copy is not known to hold. It is not recorded until it does.
func (r *Replica) SetBehind(is bool) { r.set(behind, is) }

// SetStuck says whether an operation on the copy is taking too long. The replica is then treated
// as if its directory were slow.
func (r *Replica) SetStuck(is bool) { r.set(stuck, is) }

// SetUnreadable says whether a folder that cannot be read has the replica's name. That may be
// the original, so a [Missing] replica then waits, unless the recorded directory has a copy.
func (r *Replica) SetUnreadable(is bool) { r.set(unreadable, is) }

// mayBeUnreadable reports whether the replica waits for that reason.
func (r *Replica) mayBeUnreadable() bool { return r.state == Missing && r.has(unreadable) }

// Stuck returns what SetStuck was last told.
func (r *Replica) Stuck() bool { return r.has(stuck) }

func (r *Replica) set(fact history, is bool) {
	r.history &^= fact
	if is {
		r.history |= fact
	}
}

// AcceptLoss is the operator's decision to go on with an outdated or empty copy, even
// if no in-sync one survives elsewhere. It covers one copy.
func (r *Replica) AcceptLoss() { r.history |= lossAccepted }

// adopt puts a copy to use that the metadata does not vouch for.
func (r *Replica) adopt(dir dirid.ID) {
	if r.state == New {
		r.use(dir, Original)
	} else {
		r.use(dir, Replacement)
	}
}

func (r *Replica) use(dir dirid.ID, state State) { r.dir, r.state, r.barrier = dir, state, 0 }

// withdraw notes that a report which may yet land no longer has its copy behind it.
func (r *Replica) withdraw() {
	if r.has(offered) {
		r.history = r.history&^offered | withdrawn
	}
}

// release leaves the replica without a copy in use.
func (r *Replica) release() {
	r.withdraw()
	if r.state >= Original {
		r.state = Missing
	}
	r.use(dirid.ID{}, r.state)
}
