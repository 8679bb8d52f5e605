package controller

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/logdirs/logdirs/heartbeat"
)

func TestStatsCountPartitionsInTrouble(t *testing.T) {
	c := newCluster(t, 3, 1)
	c.placed(1)
	c.placed(2, 0)
	c.setMinimum(c.placed(1, 2), 2)
	c.must(c.DeleteTopic(c.placed(1).TopicID))
	c.beat(1, heartbeat.Request{WantFence: true})
	assert.Equal(t, Stats{Offset: c.Offset(), ActiveBrokers: 2, FencedBrokers: 1, Topics: 3, Partitions: 3, Leaderless: 1, UnderMinISR: 1}, c.Stats())
}
