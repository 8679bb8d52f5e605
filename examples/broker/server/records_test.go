package server_test

import (
	"encoding/binary"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
)

func frame(req kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, req, correlationID)
}

func produceRequest(acks int16, batch []byte) kmsg.Request {
	return &kmsg.ProduceRequest{Version: 7, Acks: acks, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}
}

func (c *rig) connect() net.Conn {
	conn, err := c.dial(c.Context(), "tcp", "fake:1")
	require.NoError(c, err)
	return conn
}

func (c *rig) send(conn net.Conn, data []byte) {
	_, err := conn.Write(data)
	require.NoError(c, err)
}

// receive decodes an answer of a version that has no tags, and returns its correlation ID.
func (c *rig) receive(conn net.Conn, resp kmsg.Response) int32 {
	var header struct{ Size, CorrelationID int32 }
	require.NoError(c, binary.Read(conn, binary.BigEndian, &header))
	body := make([]byte, header.Size-4)
	_, err := io.ReadFull(conn, body)
	require.NoError(c, err)
	require.NoError(c, resp.ReadFrom(body))
	return header.CorrelationID
}

func (c *rig) produced(conn net.Conn) (int32, kmsg.ProduceResponseTopicPartition) {
	resp := &kmsg.ProduceResponse{Version: 7}
	return c.receive(conn, resp), resp.Topics[0].Partitions[0]
}

func (c *rig) fetch(broker int, offset int64, wait time.Duration) kmsg.FetchResponseTopicPartition {
	req, asked := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	asked.FetchOffset, asked.PartitionMaxBytes = offset, 1<<20
	req.MinBytes, req.MaxWaitMillis = 1, int32(wait.Milliseconds())
	req.Topics = []kmsg.FetchRequestTopic{{Topic: "orders", TopicID: c.partition().TopicID, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	return ask[*kmsg.FetchResponse](c, broker, req).Topics[0].Partitions[0]
}

func TestADefaultClientCreatesATopicOnFirstUse(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		client := c.client(kgo.AllowAutoTopicCreation(), kgo.DefaultProduceTopic("new"))
		defer client.Close()
		long := strings.Repeat("compressed ", 100)
		require.NoError(t, client.ProduceSync(c.patiently(), kgo.StringRecord("a"), kgo.StringRecord(long)).FirstErr())
		assert.Equal(t, []string{"a", long}, c.consume("new", 2))
	})
}

func TestPipelinedRequestsShareACommitAndAreAnsweredInOrder(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		c.produce("a")
		batch, conn, start := c.stored(1), c.connect(), time.Now()
		var syncs atomic.Int32
		c.onDisks(func(broker int32, op memdisk.Op, path string) error {
			if op == memdisk.OpSync && strings.HasSuffix(path, ".log") {
				syncs.Add(1)
				time.Sleep(time.Duration(broker) * 10 * time.Millisecond)
			}
			return nil
		})
		for i := range int32(50) {
			c.send(conn, frame(produceRequest(1, batch), i))
		}
		c.send(conn, frame(&kmsg.ApiVersionsRequest{}, 50))
		for i := range int32(50) {
			correlationID, answer := c.produced(conn)
			require.Equal(t, i, correlationID)
			require.EqualValues(t, i+1, answer.BaseOffset)
			require.GreaterOrEqual(t, time.Since(start), 40*time.Millisecond, "the leader syncs, and then the slowest follower")
		}
		assert.EqualValues(t, 50, c.receive(conn, &kmsg.ApiVersionsResponse{}))
		assert.LessOrEqual(t, syncs.Load(), int32(2*3))
		assert.Equal(t, c.stored(1), c.stored(3))
	})
}

func TestAConsumerWaitsForTheCommit(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		c.produce("a")
		batch, start := c.stored(1), time.Now()
		c.onDisks(func(broker int32, op memdisk.Op, path string) error {
			if broker == 3 && op == memdisk.OpSync && strings.HasSuffix(path, ".log") {
				time.Sleep(50 * time.Millisecond)
			}
			return nil
		})
		c.send(c.connect(), frame(produceRequest(0, batch), 0))
		assert.Empty(t, c.fetch(1, 1, 20*time.Millisecond).RecordBatches)
		assert.Len(t, c.fetch(1, 1, 5*time.Second).RecordBatches, len(batch))
		assert.Equal(t, 50*time.Millisecond, time.Since(start))

		assert.EqualValues(t, errcode.OffsetOutOfRange, c.fetch(1, 3, 0).ErrorCode)
		assert.EqualValues(t, errcode.NotLeaderOrFollower, c.fetch(2, 0, 0).ErrorCode)
	})
}

func TestRecordsOutliveTheLeadersDisk(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		c.produce("two coffees")
		client := c.client()
		defer client.Close()
		require.NoError(t, client.ProduceSync(c.patiently(), &kgo.Record{Topic: "orders", Value: []byte("a bun")}).FirstErr())
		dead := c.segment(1)[:2]
		c.onDisks(func(broker int32, _ memdisk.Op, path string) error {
			if broker == 1 && strings.HasPrefix(path, dead) {
				return syscall.EIO
			}
			return nil
		})
		died := time.Now()
		require.NoError(t, client.ProduceSync(c.patiently(), &kgo.Record{Topic: "orders", Value: []byte("one tea")}).FirstErr())
		assert.Less(t, time.Since(died), time.Second, "the client is told who leads, and need not wait for metadata")
		assert.Equal(t, []string{"two coffees", "a bun", "one tea"}, c.consume("orders", 3))
		for _, dir := range ask[*kmsg.DescribeLogDirsResponse](c, 1, kmsg.NewPtrDescribeLogDirsRequest()).Dirs {
			assert.Equal(t, dir.Dir == dead, dir.ErrorCode == int16(errcode.KafkaStorageError))
		}
		assert.Equal(t, []int32{1}, ask[*kmsg.MetadataResponse](c, 2, kmsg.NewPtrMetadataRequest()).Topics[0].Partitions[0].OfflineReplicas)
	})
}

func TestAWriteThatHangsIsAnsweredOnceLeadershipHasMoved(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		c.produce("a")
		batch, conn, hung, thaw := c.stored(1), c.connect(), c.segment(1)[:2], make(chan struct{})
		defer close(thaw)
		c.onDisks(func(broker int32, _ memdisk.Op, path string) error {
			if broker == 1 && strings.HasPrefix(path, hung) {
				<-thaw
			}
			return nil
		})
		c.send(conn, frame(produceRequest(-1, batch), 0))
		_, answer := c.produced(conn)
		assert.Equal(t, errcode.NotLeaderOrFollower, errcode.Code(answer.ErrorCode))
		c.produce("b")
		assert.Equal(t, []string{"a", "b"}, c.consume("orders", 2))
	})
}

func TestADamagedCopyIsRefilledAndItsDiskServesOn(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		c.produce("a", "b", "c")
		f, err := c.machines[1].OpenFile(c.segment(1), os.O_WRONLY, 0)
		require.NoError(t, err)
		_, err = f.WriteAt([]byte("?"), 30)
		require.NoError(t, err)
		require.NoError(t, f.Close())

		assert.Equal(t, []string{"a", "b", "c"}, c.consume("orders", 3))
		time.Sleep(5 * time.Second)
		assert.EqualValues(t, 2, c.partition().Leader)
		assert.Len(t, c.partition().ISR, 3)
		assert.Equal(t, c.stored(2), c.stored(1))
		for _, dir := range c.brokers[1].Node().Status().Dirs {
			assert.Equal(t, failure.Online, dir.State)
		}
	})
}

func TestALogThatTakesLongToRecoverDoesNotStallItsDisk(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		c.produce(strings.Split(strings.Repeat("x", 400), "")...)
		require.NoError(t, c.brokers[3].Close())
		c.onDisks(func(broker int32, op memdisk.Op, path string) error {
			if broker == 3 && op == memdisk.OpRead && strings.HasSuffix(path, ".log") {
				time.Sleep(50 * time.Millisecond)
			}
			return nil
		})
		c.start(3)
		time.Sleep(15 * time.Second)
		require.Len(t, c.partition().ISR, 2, "it is still reading")
		time.Sleep(10 * time.Second)
		assert.Len(t, c.partition().ISR, 3)
	})
}

func TestOffsetsAreFoundByTimeAndByEpoch(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		client := c.client(kgo.DefaultProduceTopic("orders"))
		defer client.Close()
		at := func(millis int64) *kgo.Record { return &kgo.Record{Timestamp: time.UnixMilli(millis)} }
		require.NoError(t, client.ProduceSync(c.patiently(), at(100), at(300), at(200)).FirstErr())
		require.NoError(t, client.ProduceSync(c.patiently(), at(250)).FirstErr())
		for timestamp, want := range map[int64]int64{-1: 4, -2: 0, -3: 1, 100: 0, 101: 1, 301: -1} {
			resp := ask[*kmsg.ListOffsetsResponse](c, 1, &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
				{Topic: "orders", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: timestamp}}},
			}})
			assert.Equal(t, want, resp.Topics[0].Partitions[0].Offset, "timestamp %d", timestamp)
		}

		require.NoError(t, c.brokers[1].Close())
		require.NoError(t, client.ProduceSync(c.patiently(), at(400)).FirstErr())
		for epoch, want := range map[int32]int64{0: 4, 1: 5, 2: -1} {
			resp, err := client.Broker(2).Request(c.patiently(), &kmsg.OffsetForLeaderEpochRequest{Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
				{Topic: "orders", Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: 1, LeaderEpoch: epoch}}},
			}})
			require.NoError(t, err)
			assert.Equal(t, want, resp.(*kmsg.OffsetForLeaderEpochResponse).Topics[0].Partitions[0].EndOffset, "epoch %d", epoch)
		}
	})
}
