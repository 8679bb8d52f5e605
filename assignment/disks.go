package assignment

import "github.com/logdirs/logdirs/dirid"

// Disks is the state of a broker's data directories. A failure.Monitor keeps one
// current, or a caller can fill in its own.
type Disks struct {
	Broker int32
	// Usable lists the directories that are neither stalled nor failed.
	Usable []Dir
	// AnyOffline means that some configured directory is not among them. It may
	// hold any replica.
	AnyOffline bool
	// Retired lists the directories that the operator has taken out for good.
	Retired []dirid.ID
	// Registered and Fenced are what the metadata says of the broker.
	Registered []dirid.ID
	Fenced     bool
	// Placement is nil for [Balanced].
	Placement Placement
}

func (d *Disks) usable(id dirid.ID) *Dir {
	for i := range d.Usable {
		if d.Usable[i].ID == id {
			return &d.Usable[i]
		}
	}
	return nil
}

// Vacant is the ID under which a broker gives up a replica that it has not been able to make. It is
// one of those that Kafka reserves, so it is never online. Unlike [dirid.Lost], it tells a later
// process that the replica never held a record, and that an empty copy will do.
var Vacant = dirid.ID{15: 99}

// Shadow returns the ID under which a broker gives up a replica whose directory
// is online: that directory's ID with the last bit flipped. No broker registers
// it, so the controller takes the replica for offline, yet it still tells where
// the replica was. The shadow of a shadow is the directory.
func Shadow(dir dirid.ID) dirid.ID {
	dir[len(dir)-1] ^= 1
	return dir
}
