package kraft

import (
	"context"
	"slices"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

const (
	metadataVersion = "metadata.version"
	// oldestMetadata is 3.7-IV2, the first level with directories.
	oldestMetadata = 17
	// newestMetadata is the last level of Kafka 4.4, whose records are known.
	newestMetadata = 33
)

// Register announces a broker and returns its epoch. It offers every feature
// level that the controller supports, since features govern what the host
// serves, and each metadata.version whose records this package can read.
//
// The broker stays among Kafka's eligible leader replicas if its last process
// registered through this package too, unless reg.Unclean is set.
func (c *Client) Register(ctx context.Context, reg heartbeat.Registration) (epoch int64, err error) {
	base := kmsg.NewBrokerRegistrationRequest()
	base.BrokerID, base.ClusterID, base.IncarnationID = reg.BrokerID, reg.ClusterID, reg.Incarnation
	base.LogDirs = wireIDs(reg.Dirs)
	if reg.Rack != "" {
		base.Rack = &reg.Rack
	}
	for _, l := range reg.Listeners {
		// The controller would answer UNKNOWN_SERVER_ERROR, which a node retries for ever.
		if l.Protocol < heartbeat.Plaintext || l.Protocol > heartbeat.SASLSSL {
			return 0, errors.Wrapf(errcode.InvalidRegistration, "listener %s has unknown security protocol %d", l.Name, l.Protocol)
		}
		base.Listeners = append(base.Listeners, kmsg.BrokerRegistrationRequestListener{
			Name: l.Name, Host: l.Host, Port: l.Port, SecurityProtocol: int16(l.Protocol),
		})
	}
	err = c.repeatable(ctx, func(ctx context.Context, l *leader) error {
		versions, err := c.versions(ctx, c.heartbeats, l.addr)
		if err != nil {
			return err
		}
		req := base
		req.Features, err = offer(versions)
		if err != nil {
			return err
		}
		if err := c.describeRestart(ctx, &req, reg.Unclean, versions); err != nil {
			return err
		}
		resp, err := send[*kmsg.BrokerRegistrationResponse](ctx, c.heartbeats, l.addr, &req)
		if err != nil {
			return err
		}
		epoch = resp.BrokerEpoch
		return c.outcome(kmsg.BrokerRegistration, resp.ErrorCode)
	})
	if err != nil {
		return 0, err
	}
	c.brokers.noteRegistered(reg, epoch)
	return epoch, nil
}

// offer returns the feature ranges to register with.
func offer(versions *kmsg.ApiVersionsResponse) ([]kmsg.BrokerRegistrationRequestFeature, error) {
	i := slices.IndexFunc(versions.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return f.Name == metadataVersion
	})
	// Until it has read its log, a controller reports a placeholder or nothing.
	if i < 0 || versions.FinalizedFeaturesEpoch < 0 {
		return nil, errors.New("the controller does not know the cluster's metadata.version yet")
	}
	level := versions.FinalizedFeatures[i].MaxVersionLevel
	if level < oldestMetadata {
		return nil, errors.Wrapf(errcode.UnsupportedVersion,
			"the cluster's metadata.version (level %d) does not track directories: raise it to 3.7-IV2 or later with kafka-features", level)
	}
	// The upper end makes Kafka refuse an upgrade to records that this package may
	// be unable to read. A cluster that is already past it is joined anyway: Watch
	// fails with a clear error if it meets such a record.
	features := []kmsg.BrokerRegistrationRequestFeature{
		{Name: metadataVersion, MinSupportedVersion: oldestMetadata, MaxSupportedVersion: max(newestMetadata, level)},
	}
	for _, f := range versions.SupportedFeatures {
		if f.Name != metadataVersion {
			features = append(features, kmsg.BrokerRegistrationRequestFeature{
				Name: f.Name, MinSupportedVersion: f.MinVersion, MaxSupportedVersion: f.MaxVersion,
			})
		}
	}
	return features, nil
}

// Heartbeat renews a broker's session. Kafka learns of cordoned directories
// from 4.3 on; an older controller is not told.
func (c *Client) Heartbeat(ctx context.Context, beat heartbeat.Request) (heartbeat.Response, error) {
	var reply heartbeat.Response
	beat, err := c.dropOfflineDirs(ctx, beat)
	if err != nil {
		return reply, err
	}
	err = c.repeatable(ctx, func(ctx context.Context, l *leader) error {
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
