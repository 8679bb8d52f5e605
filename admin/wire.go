package admin

import (
	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/internal/errjson"
)

// LogDirDescription is a directory with the replicas that it holds.
type LogDirDescription struct {
	Status logdirs.DirStatus
	// Replicas is ordered by name.
	Replicas []ReplicaInfo
}

// UnknownSize is the size of a replica that is offline, or whose disk did not answer in time.
const UnknownSize int64 = -1

// ReplicaInfo is a replica in a [LogDirDescription].
type ReplicaInfo struct {
	Topic   string
	Index   int32
	TopicID dirid.ID
	// Size is that of the host's files in bytes, or [UnknownSize].
	Size int64
	// MovingTo is the target of a move under way, or empty.
	MovingTo string `json:",omitzero"`
}

// Progress is how far a move or a drain has come. A reader that is slow misses some reports.
type Progress struct {
	// Partition, such as "orders-3", is being moved between the directories From and To.
	Partition, From, To string
	// Copied bytes of its Size are in the target.
	Copied, Size int64
	// Started counts the moves that the call has begun, this one included, of about Total.
	Started, Total int
}

// call is the last element of the path of an operator's call.
type call string

const (
	callMove       call = "move"
	callDrain      call = "drain"
	callRestore    call = "restore"
	callReplace    call = "replace"
	callRetire     call = "retire"
	callAdd        call = "add"
	callCordon     call = "cordon"
	callUncordon   call = "uncordon"
	callAcceptLoss call = "accept-loss"
)

// arguments is the body of a call. Index is a pointer so that leaving it out does not mean 0.
type arguments struct {
	Dir   string   `json:",omitzero"`
	Dirs  []string `json:",omitzero"`
	Topic string   `json:",omitzero"`
	Index *int32   `json:",omitzero"`
}

// report is a line of a call's answer, or the whole of a refusal. The last one has Done set.
type report struct {
	Progress *Progress    `json:",omitzero"`
	Done     bool         `json:",omitzero"`
	Err      string       `json:",omitzero"`
	ErrKind  errjson.Kind `json:",omitzero"`
}

func outcome(err error) report {
	r := report{Done: true}
	r.Err, r.ErrKind = errjson.Split(err)
	return r
}

func (r report) err() error { return errjson.Join(r.Err, r.ErrKind) }
