package logdirs

import (
	"context"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
)

// Redirection is the answer to a client whose write has failed.
type Redirection struct {
	Code errcode.Code
	// Leader and LeaderEpoch are the CurrentLeader of Kafka's Produce response (KIP-951). They are
	// -1 unless Code is NOT_LEADER_OR_FOLLOWER and the partition has a leader. That is this node
	// itself if it is not ready yet, which tells the client to try here again.
	Leader, LeaderEpoch int32
}

// Redirect says how to answer a write to a partition that has failed with cause. Once another
// broker leads, the code is NOT_LEADER_OR_FOLLOWER and that broker is named, whatever the disk's
// error was. Otherwise it is the [ErrorCode] of cause.
//
// While this node leads, cannot write, and has an in-sync replica to hand over to, Redirect waits
// for that. It takes one round trip to the controller, whereas a client that is refused sooner finds
// the old leader in the metadata, and may not look again for seconds. The wait ends with ctx, so
// give all the partitions of a request one deadline, of a second or so.
func (n *Node) Redirect(ctx context.Context, topic string, index int32, cause error) Redirection {
	answer := Redirection{ErrorCode(cause), assignment.NoLeader, -1}
	if answer.Code != errcode.NotLeaderOrFollower && answer.Code != errcode.KafkaStorageError {
		return answer
	}
	var p assignment.Partition
	var known bool
	_ = n.waitFor(ctx, "the next leader", func() error { // If it gives up, the present leader is the answer.
		p, known = n.core.View().Lookup(topic, index)
		if known && n.handingOver(&p, cause) {
			return cause
		}
		return nil
	})
	switch {
	case !known || p.Leader == assignment.NoLeader:
		return answer
	case p.Leader == n.cfg.NodeID && (answer.Code == errcode.KafkaStorageError || n.Err() != nil):
		return answer
	}
	return Redirection{errcode.NotLeaderOrFollower, p.Leader, p.LeaderEpoch}
}

// handingOver reports whether a write that has failed with cause can expect another leader soon.
// The caller holds mu.
func (n *Node) handingOver(p *assignment.Partition, cause error) bool {
	if p.Leader != n.cfg.NodeID || len(p.ISR) < 2 || n.unreachable.Load() {
		return false
	}
	held := n.replicas[p.Key]
	if held.replica == nil {
		return held.err != nil // Without an error, it has yet to be opened.
	}
	return held.replica.Err() != nil || errors.Is(cause, failure.ErrFull)
}
