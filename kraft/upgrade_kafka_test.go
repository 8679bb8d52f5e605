//go:build kafka

package kraft_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/replication"
)

func TestARunningNodeLetsFeaturesRiseAfterAnUpgrade(t *testing.T) {
	t.Setenv("KAFKA_VERSION", "4.0.1")
	c := startKafka(t, kafkatest.Options{})
	s := newShared(t, c)
	n := s.startNode(t, 1, replication.Synced)
	key := createTopic(t, c, "orders", nil, []int32{1})[0]
	before := s.all.partition(t, key, 1) // The node has recorded its directory.
	registered := s.all.broker(t, 1, func(assignment.Broker) bool { return true })

	t.Setenv("KAFKA_VERSION", "4.4.0")
	upgraded, err := kafkatest.Install(t.Context())
	require.NoError(t, err)
	c.Controllers[0].Kill()
	c.Kafka = upgraded
	require.NoError(t, c.Controllers[0].Start(t.Context()))

	// Kafka 4.0 does not know this feature.
	req := kmsg.NewPtrUpdateFeaturesRequest()
	req.FeatureUpdates = []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "streams.version", MaxVersionLevel: 1, UpgradeType: 1}}
	require.EventuallyWithT(t, func(try *assert.CollectT) {
		resp, err := req.RequestWith(t.Context(), c)
		require.NoError(try, err)
		require.NoError(try, kafkatest.Refusal(resp.ErrorCode, resp.ErrorMessage))
	}, patience, 200*time.Millisecond)

	after := watch(t, s.client, assignment.Scope{All: true})
	require.Equal(t, before, after.partition(t, key, 0))
	require.Equal(t, registered, after.broker(t, 1, func(assignment.Broker) bool { return true }))
	require.NoError(t, n.Err())
}
