package kraft

import (
	"context"
	"slices"
	"strings"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kmsg"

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

type feature = kmsg.BrokerRegistrationRequestFeature

// renewFeatures registers a broker again if a new active controller supports other feature
// levels than the broker has offered. Kafka would otherwise refuse to raise a feature after its
// controllers were upgraded, for as long as the node runs.
//
// A registration also replaces the directories, evicts nothing, and makes Kafka forget a cordon
// and a controlled shutdown. So it is sent only while the directories are settled, and just
// before a heartbeat that has no failure to report. That heartbeat goes out whatever happens here.
func (c *Client) renewFeatures(ctx context.Context, beat heartbeat.Request) {
	l, trusted := c.lastLeader()
	own, settled := c.brokers.settled(beat.BrokerID, beat.BrokerEpoch)
	if !trusted || !settled || own.offeredTo == l || beat.WantFence || beat.WantShutDown {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	err := c.atLeader(ctx, func(ctx context.Context, l *leader) error {
		versions, err := c.versions(ctx, c.probes, l.addr)
		if err != nil {
			return err
		}
		features, err := offer(versions)
		if err != nil {
			return err
		}
		if slices.EqualFunc(features, own.features, sameRange) {
			c.brokers.noteOffered(beat.BrokerID, beat.BrokerEpoch, l)
			return nil
		}
		return c.registerAgain(ctx, l, beat)
	})
	// Any other failure is tried again, and the heartbeat reports it if it lasts.
	if code := errcode.Of(err); code.Permanent() && code != errcode.HistoryMismatch {
		c.cfg.Logger.Warn("the controller refused the node's new feature levels, so the node may block an upgrade until it restarts", "error", err)
		c.brokers.noteOffered(beat.BrokerID, beat.BrokerEpoch, l)
	}
}

// registerAgain repeats a registration, unless that could undo another request.
func (c *Client) registerAgain(ctx context.Context, l *leader, beat heartbeat.Request) error {
	if !c.sessionCalls.TryLock() {
		return nil
	}
	defer c.sessionCalls.Unlock()
	own, settled := c.brokers.settled(beat.BrokerID, beat.BrokerEpoch)
	if !settled {
		return nil
	}
	own.Since = beat.Since
	_, err := c.registerAt(ctx, l, own.Registration)
	return err
}

func sameRange(a, b feature) bool {
	return a.Name == b.Name && a.MinSupportedVersion == b.MinSupportedVersion && a.MaxSupportedVersion == b.MaxSupportedVersion
}

// offer returns the feature ranges to register with, ordered by name.
func offer(versions *kmsg.ApiVersionsResponse) ([]feature, error) {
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
	features := []feature{
		{Name: metadataVersion, MinSupportedVersion: oldestMetadata, MaxSupportedVersion: max(newestMetadata, level)},
	}
	for _, f := range versions.SupportedFeatures {
		if f.Name != metadataVersion {
			features = append(features, feature{
				Name: f.Name, MinSupportedVersion: f.MinVersion, MaxSupportedVersion: f.MaxVersion,
			})
		}
	}
	slices.SortFunc(features, func(a, b feature) int { return strings.Compare(a.Name, b.Name) })
	return features, nil
}
