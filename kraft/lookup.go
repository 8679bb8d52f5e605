package kraft

import (
	"context"
	"crypto/sha256"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/metalog"
)

// lookupBytes is what a lookup asks for, since it reads only one batch's header.
const lookupBytes = 1 << 10

// originOf returns the origin of every mark in a Kafka cluster's log. Nodes store it, so the
// way that it is derived must not change.
func originOf(clusterID string) dirid.ID {
	sum := sha256.Sum256([]byte("kraft " + clusterID))
	return dirid.ID(sum[:len(dirid.ID{})])
}

// confirm returns nil if the leader's log passes through a mark, or has been compacted so far
// that nothing speaks against it. It wraps errcode.HistoryMismatch if the log lacks the mark.
//
// A verdict holds until the client makes a new connection, because that may lead to
// another process with the same address and epoch.
func (c *Client) confirm(ctx context.Context, l *leader, mark heartbeat.Mark) error {
	if mark == (heartbeat.Mark{}) {
		return nil
	}
	key, connections := mark, c.connections.Load()
	if metalog.TermOf(mark.Term).Epoch == l.epoch {
		key.Offset = 0 // A leader has all of its own term, so a mark that moves on costs nothing.
	}
	if known, verdict := l.verdict(key, connections); known {
		return verdict
	}
	err := c.lookUp(ctx, l, mark)
	if err == nil || errors.Is(err, errcode.HistoryMismatch) {
		l.noteVerdict(key, connections, err)
	}
	return err
}

// lacks is confirm for a caller to which a mismatch is no failure.
func (c *Client) lacks(ctx context.Context, l *leader, mark heartbeat.Mark) (bool, error) {
	err := c.confirm(ctx, l, mark)
	if errors.Is(err, errcode.HistoryMismatch) {
		return true, nil
	}
	return false, err
}

// lookUp checks that the mark's offset was written in its term's epoch, and that the epoch is
// the same one and not a reuse of its number. Any leader of that epoch or a later one has
// every record that was committed in it, so a healthy quorum never fails this.
func (c *Client) lookUp(ctx context.Context, l *leader, mark heartbeat.Mark) error {
	term := metalog.TermOf(mark.Term)
	switch {
	case mark.Origin != c.origin:
		return mismatch(mark, "the node's directories were last used under a controller that is not this Kafka cluster's")
	case l.epoch < term.Epoch && time.Since(l.found) < c.resignsWithin:
		return errors.Errorf("it leads epoch %d and the node has seen %d, so it has been deposed or has lost metadata", l.epoch, term.Epoch)
	case l.epoch < term.Epoch:
		return mismatch(mark, "the quorum is in an earlier epoch")
	}
	at, err := c.readAt(ctx, l, mark.Offset)
	switch {
	case err != nil:
		return err
	case at.state == unwritten:
		return mismatch(mark, "the log ends before that")
	case at.state == compacted && at.snapshot.Offset > mark.Offset && at.snapshot.Epoch < term.Epoch:
		return mismatch(mark, "a snapshot of an earlier epoch covers that offset")
	case at.state == present && at.batch.Epoch != term.Epoch:
		return mismatch(mark, "the log has another epoch at that offset")
	case at.state == compacted || term.Anchor == 0:
		return nil
	}
	at, err = c.readAt(ctx, l, term.Anchor)
	if err == nil && at.state != compacted && at.batch != term {
		return mismatch(mark, "the log has other records under the same epoch")
	}
	return err
}

func mismatch(mark heartbeat.Mark, why string) error {
	return errors.Wrapf(errcode.HistoryMismatch, "this node has acted on %s, which Kafka's metadata log lacks: %s. "+
		"The quorum was formatted again, restored from a backup or is another one, so the node ignores it. "+
		"Bring the right metadata log back. If that is lost, copy the node's data and then see \"A quorum that forgot\" in docs/kafka.md", mark, why)
}

// offsetState says whether a log can show an offset.
type offsetState uint8

const (
	unwritten offsetState = iota
	present
	compacted
)

// reading is what a log has at one offset.
type reading struct {
	state offsetState
	// batch is anchored at the batch that holds a present offset.
	batch metalog.Term
	// snapshot is the end of the latest snapshot, for a compacted offset.
	snapshot metalog.Position
}

func (c *Client) readAt(ctx context.Context, l *leader, offset int64) (reading, error) {
	// Kafka accepts its own epoch as the last fetched one at any offset that it still has. For
	// the true epoch it might offer a snapshot instead.
	req := c.newFetch(l.epoch, metalog.Position{Offset: offset, Epoch: l.epoch})
	req.MaxBytes, req.log().PartitionMaxBytes = lookupBytes, lookupBytes
	_, reply, err := c.fetch(ctx, c.probes, l.addr, req)
	switch {
	case err != nil:
		return reading{}, err
	case reply.ErrorCode != 0:
		return reading{}, errors.Wrap(kerr.ErrorForCode(reply.ErrorCode), "Fetch")
	case reply.SnapshotID.EndOffset >= 0:
		return reading{state: compacted, snapshot: metalog.Position{Offset: reply.SnapshotID.EndOffset, Epoch: reply.SnapshotID.Epoch}}, nil
	case len(reply.RecordBatches) == 0 && reply.HighWatermark > offset:
		return reading{}, errWithheld
	case len(reply.RecordBatches) == 0:
		return reading{state: unwritten}, nil
	}
	batch, err := metalog.AnchoredAt(reply.RecordBatches)
	return reading{state: present, batch: batch}, err
}
