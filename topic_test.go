package logdirs

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
)

func TestAHostReadsAndWatchesTopics(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1)
		changes := make(chan assignment.Topic, 10)
		h.cfg.OnEvent = func(e Event) {
			if e.Kind == TopicChanged {
				changes <- *e.Topic
			}
		}
		h.start()
		id, err := c.CreateTopic(t.Context(), "t", 1, 1, controller.WithSettings(map[string]string{"retention.ms": "1000"}))
		require.NoError(t, err)
		topic, err := h.WaitTopic(t.Context(), "t", 1)
		require.NoError(t, err)
		assert.Equal(t, "1000", topic.Settings["retention.ms"])

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = h.WaitTopic(ctx, "t", 3)
		assert.ErrorContains(t, err, "t has 1 partitions")
		assert.Empty(t, changes)

		require.NoError(t, c.CreatePartitions(t.Context(), "t", 3))
		_, err = h.WaitTopic(t.Context(), "t", 3)
		require.NoError(t, err)
		assert.EqualValues(t, 3, (<-changes).Partitions)
		assert.Len(t, h.TopicPartitions(id), 3)

		require.NoError(t, c.AlterTopicSettings(t.Context(), "t", nil, "retention.ms"))
		topic = <-changes
		assert.NotContains(t, topic.Settings, "retention.ms")
		byName, _ := h.Topic("t")
		byID, _ := h.TopicByID(id)
		assert.Equal(t, []assignment.Topic{topic, topic, topic}, append(h.Topics(), byName, byID))
	})
}
