// Package live moves replicas between the log directories of a broker that is
// running: a node behind its admin socket, or Apache Kafka.
//
// The broker does the copying, and keeps each replica whole wherever this program
// stops. A plan is made from what the broker reports and is not stored, so after
// an interruption the same call plans what is left.
package live

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
)

// Broker is a [Node] or a [KafkaBroker].
type Broker interface {
	// Describe lists the directories with their replicas.
	Describe(ctx context.Context) (Description, error)

	// cordon keeps new replicas out of directories that are to be drained, and reports
	// whether it can.
	cordon(ctx context.Context, paths []string) (bool, error)
	// begin starts moves, and does not wait for them. Some brokers abandon them when ctx ends.
	begin(ctx context.Context, flights []*flight) error
	// look updates the moves under way, even if one has failed. It returns the directories, perhaps without their replicas.
	look(ctx context.Context, flights []*flight) ([]Dir, error)
}

// Description is a broker's account of its directories.
type Description struct {
	ClusterID string
	BrokerID  int32
	Dirs      []Dir

	// noMoves says why the broker would refuse every move, if it would.
	noMoves error
	// local says that the broker is on this machine, so that a path may be relative to the shell's folder.
	local bool
}

// Dir is a log directory.
type Dir struct {
	Path string
	// ID is zero for Kafka, which does not tell its clients.
	ID dirid.ID
	// State is the broker's word for it, and Err the cause of any but "online".
	State             string
	Err               error
	Offline, Cordoned bool
	// Usage is zero if the broker does not know it.
	Usage disk.Usage
	// Replicas is ordered by name.
	Replicas []Replica
	// Strays and Deleting count folders, which only a node reports.
	Strays, Deleting int
}

// UnknownSize is the size of a replica that the broker could not measure.
const UnknownSize = -1

// Replica is a partition's current copy.
type Replica struct {
	Partition layout.TopicPartition
	Bytes     int64
	// MovingTo is the target of a move under way, or empty. Copied bytes are there.
	MovingTo string
	Copied   int64
}

// Find returns the index of the directory that the broker knows by a path.
func (d Description) Find(name string) (int, error) {
	var known []string
	for _, dir := range d.Dirs {
		known = append(known, dir.Path)
	}
	if d.local {
		name = NodePath(known, name)
	}
	if i := slices.IndexFunc(known, func(dir string) bool { return path.Clean(dir) == path.Clean(name) }); i >= 0 {
		return i, nil
	}
	return 0, errors.Errorf("%s is not among the log directories of broker %d, which are %s", name, d.BrokerID, strings.Join(known, ", "))
}

func (d Dir) find(tp layout.TopicPartition) (int, bool) {
	return slices.BinarySearchFunc(d.Replicas, tp, func(r Replica, tp layout.TopicPartition) int { return r.Partition.Compare(tp) })
}

// locate returns a partition's replica, and the path of the directory that holds it.
func locate(dirs []Dir, tp layout.TopicPartition) (r Replica, holder string, found bool) {
	for _, d := range dirs {
		if i, ok := d.find(tp); ok {
			return d.Replicas[i], d.Path, true
		}
	}
	return Replica{}, "", false
}
