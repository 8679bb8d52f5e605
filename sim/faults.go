package sim

const (
	faultDead        = "dead disk"
	faultReadOnly    = "read-only disk"
	faultError       = "one I/O error"
	faultFull        = "full disk"
	faultHang        = "hung disk"
	faultSlow        = "slow disk"
	faultUnmount     = "unmounted disk"
	faultBlank       = "blank disk"
	faultSwap        = "swapped disks"
	faultClone       = "cloned disk"
	faultRepath      = "new path"
	faultUnlist      = "disk left out"
	faultRetire      = "retired disk"
	faultMoveByHand  = "folder moved by hand"
	faultErase       = "folder deleted by hand"
	faultUntrack     = "untracked directories"
	faultMove        = "move between disks"
	faultDiscard     = "discarded copy"
	faultCordon      = "cordon"
	faultKill        = "killed process"
	faultStop        = "controlled shutdown"
	faultCrashMidway = "crash in mid-operation"
	faultLostData    = "unsynced data lost"
	faultLost        = "lost request"
	faultLostKind    = "one kind of request lost"
	faultLostReply   = "lost reply"
	faultLate        = "late message"
	faultRepeated    = "repeated request"
	faultReordered   = "reordered requests"
	faultStale       = "stale metadata"
	faultFailover    = "controller change"
	faultPause       = "paused controller"
	faultOverload    = "overloaded controller"
	faultSlowCommit  = "slow commit"
	faultCreate      = "topic created"
	faultDelete      = "topic deleted"
	faultReassign    = "reassignment"
	faultLoss        = "loss accepted"

	faultDeadSyncs      = "disk that fails only syncs"
	faultUnsynced       = "failed sync of records"
	faultOvermount      = "another disk mounted"
	faultLocked         = "disk locked by another process"
	faultAdd            = "added disk"
	faultVanish         = "folder deleted while open"
	faultAmbiguous      = "ambiguous copies"
	faultSourceCheck    = "failed check of a move's source"
	faultPromotion      = "failed promotion of a move's target"
	faultOldWrite       = "write that outlasts a registration"
	faultSuperseded     = "superseded proposal"
	faultUnregister     = "unregistered broker"
	faultImpostor       = "replaced registration"
	faultForeignDir     = "another broker's disk refused"
	faultCancelReassign = "cancelled reassignment"
	faultLossRefused    = "accepting a loss refused"

	faultLostFetch     = "lost fetch"
	faultLateFetch     = "late fetch"
	faultRepeatedFetch = "repeated fetch"
	faultRebuiltFetch  = "late fetch from a copy since rebuilt"
	faultDiverged      = "truncated follower"
	faultLostCommitted = "committed records lost by one copy"
	faultOutlive       = "machine gone"

	faultStoreBlank    = "blank controller"
	faultStoreForeign  = "another cluster's controller"
	faultStoreRestored = "restored controller"
	faultWitness       = "restored controller contradicted"
	faultRecover       = "rebuilt controller"
	faultBusy          = "long operation of the host's"
	faultSuspected     = "disk slow enough to hand over"
)

// Faults returns the names under which [Cluster.Fired] counts.
func Faults() []string {
	return []string{
		faultDead, faultReadOnly, faultError, faultFull, faultHang, faultSlow, faultUnmount,
		faultBlank, faultSwap, faultClone, faultRepath, faultUnlist, faultRetire,
		faultMoveByHand, faultErase, faultUntrack, faultMove, faultDiscard, faultCordon,
		faultKill, faultStop, faultCrashMidway, faultLostData,
		faultLost, faultLostKind, faultLostReply, faultLate, faultRepeated, faultReordered, faultStale,
		faultFailover, faultPause, faultOverload, faultSlowCommit,
		faultCreate, faultDelete, faultReassign, faultLoss,
		faultDeadSyncs, faultUnsynced, faultOvermount, faultLocked, faultAdd,
		faultVanish, faultAmbiguous, faultSourceCheck, faultPromotion, faultOldWrite,
		faultSuperseded, faultUnregister, faultImpostor, faultForeignDir, faultCancelReassign, faultLossRefused,
		faultLostFetch, faultLateFetch, faultRepeatedFetch, faultRebuiltFetch, faultDiverged, faultLostCommitted, faultOutlive,
		faultStoreBlank, faultStoreForeign, faultStoreRestored, faultWitness, faultRecover, faultBusy, faultSuspected,
	}
}
