package kraft

import (
	"context"
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
)

// recovery ends the leader recovery of one broker's partitions.
//
// Kafka marks a leader as recovering when it elects one that may lack committed
// records: in an unclean election, or as the last known leader. The mark stays until
// that leader sends an AlterPartition. A node has nothing to recover, and may have no
// ISR change to propose, so the client proposes the ISR as it is.
type recovery struct {
	client *Client
	// pending holds the newest request that has not been sent.
	pending chan assignment.ISRRequest
}

func (c *Client) newRecovery() *recovery {
	return &recovery{client: c, pending: make(chan assignment.ISRRequest, 1)}
}

// request replaces the pending request, and never blocks. Only one goroutine calls it.
func (r *recovery) request(req assignment.ISRRequest) {
	select {
	case <-r.pending:
	default:
	}
	r.pending <- req
}

// run sends requests until ctx ends. Each change names its partition epoch, so Kafka
// refuses one that is repeated, or that the node's own proposal has overtaken.
func (r *recovery) run(ctx context.Context) {
	var req assignment.ISRRequest
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case req = <-r.pending:
		case <-retry:
		}
		retry = nil
		if err := r.send(ctx, req); err != nil {
			r.client.cfg.Logger.Debug("ending leader recovery failed", "error", err)
			retry = time.After(idleWait)
		}
	}
}

func (r *recovery) send(ctx context.Context, req assignment.ISRRequest) error {
	for changes := range slices.Chunk(req.Changes, assignment.MaxBatch) {
		req.Changes = changes
		if _, err := r.client.AlterPartition(ctx, req); err != nil {
			return err
		}
	}
	return nil
}
