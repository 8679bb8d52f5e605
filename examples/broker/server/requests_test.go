package server_test

import (
	"encoding/binary"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/errcode"
)

func TestTopicsAreCreatedExtendedAndDescribed(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		settings := []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("3")}}
		created := ask[*kmsg.CreateTopicsResponse](c, 2, &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{
			{Topic: "new", NumPartitions: 2, ReplicationFactor: -1, Configs: settings},
			{Topic: "orders", NumPartitions: 1, ReplicationFactor: 1},
			{Topic: "../up", NumPartitions: 1, ReplicationFactor: 1},
			{Topic: "huge", NumPartitions: 100_001, ReplicationFactor: 1},
		}}).Topics
		for i, want := range []errcode.Code{errcode.None, errcode.TopicAlreadyExists, errcode.InvalidTopic, errcode.InvalidPartitions} {
			assert.EqualValues(t, want, created[i].ErrorCode, created[i].Topic)
		}
		for _, validateOnly := range []bool{true, false} {
			extended := ask[*kmsg.CreatePartitionsResponse](c, 2, &kmsg.CreatePartitionsRequest{
				ValidateOnly: validateOnly, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "new", Count: 3}},
			})
			assert.Equal(t, validateOnly, extended.Topics[0].ErrorCode != 0)
		}
		added, _ := c.brokers[2].Node().Partition("new", 2)
		assert.EqualValues(t, 3, added.MinISR)

		c.produce("a")
		var found []kmsg.DescribeLogDirsResponseDirTopic
		for _, dir := range ask[*kmsg.DescribeLogDirsResponse](c, 2, &kmsg.DescribeLogDirsRequest{
			Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: "orders", Partitions: []int32{0}}},
		}).Dirs {
			found = append(found, dir.Topics...)
		}
		require.Len(t, found, 1)
		assert.Len(t, c.stored(2), int(found[0].Partitions[0].Size))
	})
}

func TestBadRequestsAreRefusedAndNothingIsStored(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		c.produce("a")
		batch := c.stored(1)
		damaged := slices.Clone(batch)
		damaged[len(damaged)-2]++
		torn := frame(produceRequest(-1, batch), 0)
		binary.BigEndian.PutUint32(torn, 30)
		for name, request := range map[string][]byte{
			"too long":           {0x7f, 0, 0, 0},
			"no header":          {0, 0, 0, 1, 0},
			"torn":               torn[:34],
			"not served":         frame(kmsg.NewPtrInitProducerIDRequest(), 0),
			"too old":            frame(&kmsg.FetchRequest{Version: 3}, 0),
			"a long query":       frame(&kmsg.MetadataRequest{Version: 4, Topics: make([]kmsg.MetadataRequestTopic, 3<<20)}, 0),
			"too many topics":    frame(&kmsg.ProduceRequest{Version: 9, Acks: 1, Topics: make([]kmsg.ProduceRequestTopic, 200_001)}, 0),
			"bad with no answer": frame(produceRequest(0, damaged), 0),
		} {
			conn := c.connect()
			c.send(conn, request)
			_, err := conn.Read(make([]byte, 1))
			assert.ErrorIs(t, err, io.EOF, name)
		}

		conn := c.connect()
		c.send(conn, frame(produceRequest(-1, damaged), 0))
		_, answer := c.produced(conn)
		assert.EqualValues(t, errcode.CorruptMessage, answer.ErrorCode)
		c.send(conn, frame(produceRequest(2, batch), 0))
		_, answer = c.produced(conn)
		assert.EqualValues(t, 21, answer.ErrorCode)
		c.send(conn, frame(&kmsg.ApiVersionsRequest{Version: 99}, 0))
		versions := &kmsg.ApiVersionsResponse{}
		c.receive(conn, versions)
		assert.EqualValues(t, errcode.UnsupportedVersion, versions.ErrorCode)
		assert.NotEmpty(t, versions.ApiKeys)

		assert.Equal(t, batch, c.stored(1))
		assert.EqualValues(t, 0, c.partition().LeaderEpoch)
	})
}
