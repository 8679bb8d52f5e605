package kraft

import (
	"context"
	"slices"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

// Register announces a broker and returns its epoch. It offers every feature
// level that the controller supports, since features govern what the host
// serves, and each metadata.version whose records this package can read.
//
// The broker stays among Kafka's eligible leader replicas if its last process
// registered through this package too, unless reg.Unclean is set.
//
// It refuses with errcode.HistoryMismatch, and sends nothing, if the log lacks reg.Since.
func (c *Client) Register(ctx context.Context, reg heartbeat.Registration) (epoch int64, err error) {
	for _, l := range reg.Listeners {
		// The controller would answer UNKNOWN_SERVER_ERROR, which a node retries for ever.
		if l.Protocol < heartbeat.Plaintext || l.Protocol > heartbeat.SASLSSL {
			return 0, errors.Wrapf(errcode.InvalidRegistration, "listener %s has unknown security protocol %d", l.Name, l.Protocol)
		}
	}
	c.sessionCalls.RLock()
	defer c.sessionCalls.RUnlock()
	err = c.repeatable(ctx, func(ctx context.Context, l *leader) (err error) {
		epoch, err = c.registerAt(ctx, l, reg)
		return err
	})
	return epoch, err
}

func (c *Client) registerAt(ctx context.Context, l *leader, reg heartbeat.Registration) (epoch int64, err error) {
	versions, err := c.versions(ctx, c.heartbeats, l.addr)
	if err != nil {
		return 0, err
	}
	if err := c.confirm(ctx, l, reg.Since); err != nil {
		return 0, err
	}
	features, err := offer(versions)
	if err != nil {
		return 0, err
	}
	req := wireRegistration(reg, features)
	if err := c.describeRestart(ctx, req, reg.Unclean, versions); err != nil {
		return 0, err
	}
	resp, err := send[*kmsg.BrokerRegistrationResponse](ctx, c.heartbeats, l.addr, req)
	if err != nil {
		return 0, err
	}
	if err := c.outcome(kmsg.BrokerRegistration, resp.ErrorCode); err != nil {
		return 0, err
	}
	c.brokers.noteRegistered(ownBroker{Registration: reg, epoch: resp.BrokerEpoch, acceptedBy: l, features: features, offeredTo: l})
	return resp.BrokerEpoch, nil
}

func wireRegistration(reg heartbeat.Registration, features []feature) *kmsg.BrokerRegistrationRequest {
	req := kmsg.NewPtrBrokerRegistrationRequest()
	req.BrokerID, req.ClusterID, req.IncarnationID = reg.BrokerID, reg.ClusterID, reg.Incarnation
	req.LogDirs, req.Features = wireIDs(reg.Dirs), slices.Clone(features)
	if reg.Rack != "" {
		req.Rack = &reg.Rack
	}
	for _, l := range reg.Listeners {
		req.Listeners = append(req.Listeners, kmsg.BrokerRegistrationRequestListener{
			Name: l.Name, Host: l.Host, Port: l.Port, SecurityProtocol: int16(l.Protocol),
		})
	}
	return req
}

// Heartbeat renews a broker's session. Kafka learns of cordoned directories
// from 4.3 on; an older controller is not told.
//
// It refuses with errcode.HistoryMismatch, and sends nothing, if the log lacks beat.Since.
// That controller then fences the broker when its session times out.
func (c *Client) Heartbeat(ctx context.Context, beat heartbeat.Request) (heartbeat.Response, error) {
	var reply heartbeat.Response
	c.brokers.noteHeartbeat(beat)
	c.renewFeatures(ctx, beat)
	c.sessionCalls.RLock()
	defer c.sessionCalls.RUnlock()
	beat, err := c.dropOfflineDirs(ctx, beat)
	if err != nil {
		return reply, err
	}
	err = c.repeatable(ctx, func(ctx context.Context, l *leader) error {
		if err := c.confirm(ctx, l, beat.Since); err != nil {
			return err
		}
		req := heartbeatRequest{&kmsg.BrokerHeartbeatRequest{
			BrokerID: beat.BrokerID, BrokerEpoch: beat.BrokerEpoch, CurrentMetadataOffset: beat.MetadataOffset,
			WantFence: beat.WantFence, WantShutdown: beat.WantShutDown,
			OfflineLogDirs: wireIDs(beat.OfflineDirs), CordonedLogDirs: wireIDs(beat.CordonedDirs),
		}}
		resp, err := send[*kmsg.BrokerHeartbeatResponse](ctx, c.heartbeats, l.addr, req)
		if err != nil {
			return err
		}
		if errcode.Code(resp.ErrorCode) == errcode.UnknownServerError && len(beat.OfflineDirs) > 0 {
			c.brokers.setFaulted(beat.BrokerID, beat.BrokerEpoch, true)
		}
		if resp.ErrorCode == 0 {
			l.noteHeartbeat(time.Now())
			reply = heartbeat.Response{CaughtUp: resp.IsCaughtUp, Fenced: resp.IsFenced, ShouldShutDown: resp.ShouldShutdown}
		}
		return c.outcome(kmsg.BrokerHeartbeat, resp.ErrorCode)
	})
	return reply, err
}

// heartbeatRequest leaves out a tag that the negotiated version lacks. kmsg
// would write it, and Kafka would hang up.
type heartbeatRequest struct{ *kmsg.BrokerHeartbeatRequest }

func (r heartbeatRequest) AppendTo(dst []byte) []byte {
	req := *r.BrokerHeartbeatRequest
	if req.Version < 2 {
		req.CordonedLogDirs = nil
	}
	return req.AppendTo(dst)
}

// wireIDs never returns nil, which on the wire means "unchanged".
func wireIDs(ids []dirid.ID) [][16]byte {
	wire := make([][16]byte, len(ids))
	for i, id := range ids {
		wire[i] = id
	}
	return wire
}
