package kraft

import (
	"context"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// dropOfflineDirs works around a fault of Kafka 4.4.0. Once a partition has been
// deleted while its ISR was empty, the controller fails each heartbeat that reports one
// of that partition's directories as offline, and resigns. Repeating the heartbeat would
// keep the whole cluster changing controllers, and never take the directory offline.
//
// The controller ignores a directory that is not registered. So after such a failure
// the client registers again without the offline ones. That evicts no replica, but a
// node gives up each of its own that it finds leading or in sync on such a directory.
//
// It returns the heartbeat to send next.
func (c *Client) dropOfflineDirs(ctx context.Context, beat heartbeat.Request) (heartbeat.Request, error) {
	reg, ok := c.brokers.faultedRegistration(beat.BrokerID, beat.BrokerEpoch)
	if !ok {
		return beat, nil
	}
	online := slices.DeleteFunc(slices.Clone(reg.Dirs), func(dir dirid.ID) bool { return slices.Contains(beat.OfflineDirs, dir) })
	switch {
	case len(online) == len(reg.Dirs):
		c.brokers.setFaulted(beat.BrokerID, beat.BrokerEpoch, false) // The fault had another cause.
	case len(online) == 0 && beat.WantFence:
		// A registration cannot be empty, and fencing evicts every replica anyway.
		beat.OfflineDirs = nil
	case len(online) > 0:
		c.cfg.Logger.Warn("the controller failed on a report of offline directories, so the node registers without them")
		reg.Dirs, reg.Since = online, beat.Since
		if _, err := c.Register(ctx, reg); err != nil {
			return beat, errors.WithMessage(err, "register without the offline directories")
		}
	}
	return beat, nil
}
