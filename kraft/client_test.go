package kraft_test

import (
	"context"
	"math"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/metalog/logtest"
	"github.com/logdirs/logdirs/kraft"
)

func connectTo(t *testing.T, fakes ...fake) *kraft.Client {
	cfg := kraft.Config{ClusterID: "test"}
	for _, f := range fakes {
		cfg.Controllers = append(cfg.Controllers, f.start(t))
	}
	return connect(t, cfg)
}

func caughtUp(_ kmsg.Request, resp kmsg.Response) {
	resp.(*kmsg.BrokerHeartbeatResponse).IsCaughtUp = true
}

func requireBeat(t *testing.T, client *kraft.Client) {
	t.Helper()
	resp, err := client.Heartbeat(t.Context(), heartbeat.Request{})
	require.NoError(t, err)
	require.True(t, resp.CaughtUp)
}

func TestNewRefusesABadConfig(t *testing.T) {
	for want, cfg := range map[string]kraft.Config{
		"MinISR is -1":          {ClusterID: "c", Controllers: []string{"a:1"}, MinISR: -1},
		"no cluster ID":         {Controllers: []string{"a:1"}},
		"no controller address": {ClusterID: "c"},
		`"a" is not host:port`:  {ClusterID: "c", Controllers: []string{"a"}},
		`":1" is not host:port`: {ClusterID: "c", Controllers: []string{":1"}},
	} {
		_, err := kraft.New(cfg)
		require.ErrorContains(t, err, want)
	}
}

func TestAHungControllerDoesNotDelayTheSearch(t *testing.T) {
	hung := fake{epoch: func() int32 { <-t.Context().Done(); return 0 }}
	requireBeat(t, connectTo(t, hung, fake{epoch: leads(0)}, fake{epoch: leads(1), serve: caughtUp}))
}

func TestACallMovesOnWhenItsControllerIsReplaced(t *testing.T) {
	var successor atomic.Int32
	stuck := make(chan struct{})
	old := fake{epoch: func() int32 { return 1 - successor.Load()/2 }, serve: func(_ kmsg.Request, resp kmsg.Response) {
		if resp, ok := resp.(*kmsg.AlterPartitionResponse); ok {
			resp.ErrorCode = int16(errcode.NotController)
			return
		}
		close(stuck)
		<-t.Context().Done()
	}}
	client := connectTo(t, old, fake{epoch: successor.Load, serve: func(req kmsg.Request, resp kmsg.Response) {
		if req.Key() == kmsg.BrokerHeartbeat.Int16() {
			caughtUp(req, resp)
		}
	}})
	done := make(chan error)
	go func() { _, err := client.Heartbeat(t.Context(), heartbeat.Request{}); done <- err }()
	<-stuck
	successor.Store(2)

	_, err := client.AlterPartition(t.Context(), assignment.ISRRequest{})
	require.ErrorContains(t, err, "outcome unknown", "an ISR change is not repeated")
	require.NotErrorAs(t, err, new(errcode.Code))
	_, err = client.AlterPartition(t.Context(), assignment.ISRRequest{})
	require.NoError(t, err)
	require.NoError(t, <-done)
}

func TestALeaderOfAnEarlierEpochIsIgnored(t *testing.T) {
	var epoch atomic.Int32
	epoch.Store(5)
	client := connectTo(t, fake{epoch: epoch.Load, serve: func(_ kmsg.Request, resp kmsg.Response) {
		resp.(*kmsg.BrokerHeartbeatResponse).ErrorCode = int16(errcode.RequestTimedOut)
		epoch.Store(4)
	}})
	_, err := client.Heartbeat(t.Context(), heartbeat.Request{})
	require.ErrorContains(t, err, "outcome unknown")
	_, err = client.Heartbeat(t.Context(), heartbeat.Request{})
	require.ErrorIs(t, err, errcode.NotController)
	require.ErrorContains(t, err, "it leads epoch 4, and 5 has begun")
}

func TestAnUnfitControllerIsFinalOnlyIfNoneIsSound(t *testing.T) {
	for want, unfit := range map[string]fake{
		"not a controller listener": {missing: kmsg.BrokerHeartbeat},
		"Kafka 3.7 or later":        {missing: kmsg.AssignReplicasToDirs},
	} {
		_, err := connectTo(t, unfit).Heartbeat(t.Context(), heartbeat.Request{})
		require.ErrorIs(t, err, errcode.UnsupportedVersion)
		require.ErrorContains(t, err, want)
		err = connectTo(t, unfit, fake{epoch: leads(0)}).Watch(t.Context(), assignment.Scope{}, nil)
		require.Equal(t, errcode.NotController, errcode.Of(err))
	}
}

func TestBadRequestsAndRepliesAreRefused(t *testing.T) {
	client := connectTo(t, fake{epoch: leads(1), serve: func(kmsg.Request, kmsg.Response) {}})
	ctx := t.Context()
	_, err := client.Register(ctx, heartbeat.Registration{Listeners: []heartbeat.Listener{{Protocol: 4}}})
	require.ErrorIs(t, err, errcode.InvalidRegistration)
	_, err = client.Register(ctx, heartbeat.Registration{})
	require.ErrorContains(t, err, "metadata.version yet")
	require.NotErrorIs(t, err, errcode.UnsupportedVersion)
	_, err = client.AlterPartition(ctx, assignment.ISRRequest{Changes: []assignment.ISRChange{{ISR: []int32{1, 2}, BrokerEpochs: []int64{1}}}})
	require.ErrorIs(t, err, errcode.InvalidRequest)
	_, err = client.AssignReplicasToDirs(ctx, assignment.Request{Assignments: make([]assignment.Assignment, 1)})
	require.ErrorContains(t, err, "does not list the request's partitions")

	require.NoError(t, client.Close())
	_, err = client.Heartbeat(ctx, heartbeat.Request{})
	require.ErrorIs(t, err, kraft.ErrClosed)
	require.ErrorIs(t, client.Watch(ctx, assignment.Scope{}, nil), kraft.ErrClosed)
}

// topicAdmin is what a host needs in order to create topics under any controller.
type topicAdmin interface {
	CreateTopic(ctx context.Context, name string, partitions, replicationFactor int, options ...controller.TopicOption) (dirid.ID, error)
	CreatePartitions(ctx context.Context, name string, total int, replicas ...[]int32) error
}

var _ topicAdmin = controller.Service(nil)

func TestTopicRequestsAreSentOnceAndWhole(t *testing.T) {
	var sent atomic.Int32
	var admin topicAdmin = connectTo(t, fake{epoch: leads(1), serve: func(_ kmsg.Request, resp kmsg.Response) {
		sent.Add(1)
		switch resp := resp.(type) {
		case *kmsg.CreateTopicsResponse:
			resp.Topics = []kmsg.CreateTopicsResponseTopic{{ErrorCode: int16(errcode.NotController)}}
		case *kmsg.CreatePartitionsResponse:
			resp.Topics = []kmsg.CreatePartitionsResponseTopic{{ErrorCode: kerr.TopicAuthorizationFailed.Code}}
		}
	}})
	ctx := t.Context()
	_, err := admin.CreateTopic(ctx, "orders", 1, 1)
	require.ErrorContains(t, err, "outcome unknown")
	require.NotErrorAs(t, err, new(errcode.Code))
	require.ErrorContains(t, admin.CreatePartitions(ctx, "orders", 2), "needs ALTER")

	// Cut to the size of its field on the wire, this count would be 1.
	_, err = admin.CreateTopic(ctx, "orders", 1, 1<<16+1)
	require.ErrorIs(t, err, errcode.InvalidReplicationFactor)
	_, err = admin.CreateTopic(ctx, "orders", -2, 1)
	require.ErrorIs(t, err, errcode.InvalidPartitions)
	require.ErrorIs(t, admin.CreatePartitions(ctx, "orders", -1), errcode.InvalidPartitions)
	require.EqualValues(t, 2, sent.Load())
}

func TestAnOlderControllerGetsNoNewerTag(t *testing.T) {
	dirs := []dirid.ID{{1}}
	client := connectTo(t, fake{epoch: leads(1), serve: func(req kmsg.Request, _ kmsg.Response) {
		beat := req.(*kmsg.BrokerHeartbeatRequest)
		assert.Len(t, beat.OfflineLogDirs, 1)
		assert.Nil(t, beat.CordonedLogDirs)
		assert.Zero(t, beat.UnknownTags.Len())
	}})
	_, err := client.Heartbeat(t.Context(), heartbeat.Request{OfflineDirs: dirs, CordonedDirs: dirs})
	require.NoError(t, err)
}

func TestWatchThroughSnapshotsAndDivergence(t *testing.T) {
	register := func(id int32) []byte { return logtest.Register(assignment.Broker{ID: id}) }
	snapshot := logtest.Batch(0, 1, register(1))
	type reply = kmsg.FetchResponseTopicPartition
	script := []struct {
		offset int64
		// brief says that the fetch may not be held for long.
		brief bool
		fill  func(*reply)
	}{
		{0, true, func(r *reply) { r.SnapshotID.EndOffset = 5 }}, // gone when asked for
		{0, true, func(r *reply) { r.HighWatermark, r.SnapshotID.EndOffset, r.SnapshotID.Epoch = 10, 10, 1 }},
		{10, true, func(r *reply) { r.HighWatermark, r.RecordBatches = 11, logtest.ControlBatch(10, 1) }},
		{11, false, func(r *reply) { r.HighWatermark, r.RecordBatches = 11, logtest.Batch(11, 1, register(2)) }},
		{12, true, func(r *reply) { r.HighWatermark, r.DivergingEpoch.EndOffset = 12, 11 }},
		{11, true, func(r *reply) { r.HighWatermark, r.RecordBatches = 12, logtest.Batch(11, 2, register(3)) }},
		{12, false, func(r *reply) { r.HighWatermark, r.RecordBatches = 13, logtest.Batch(12, 2, logtest.Record(0, 9)) }},
	}
	var step atomic.Int32
	client := connectTo(t, fake{epoch: leads(2), serve: func(req kmsg.Request, resp kmsg.Response) {
		switch resp := resp.(type) {
		case *kmsg.FetchResponse:
			if isLookup(req) {
				resp.Topics[0].Partitions[0].SnapshotID = kmsg.FetchResponseTopicPartitionSnapshotID{EndOffset: 20, Epoch: 2}
				return
			}
			next := script[step.Add(1)-1]
			assert.Equal(t, next.offset, fetched(req).FetchOffset)
			assert.EqualValues(t, int64(math.MaxInt64), fetched(req).HighWatermark, "version 17 has no such tag")
			assert.Equal(t, next.brief, req.(*kmsg.FetchRequest).MaxWaitMillis <= 1)
			next.fill(&resp.Topics[0].Partitions[0])
		case *kmsg.FetchSnapshotResponse:
			asked := req.(*kmsg.FetchSnapshotRequest).Topics[0].Partitions[0]
			rest := snapshot[asked.Position:]
			part := kmsg.FetchSnapshotResponseTopicPartition{Size: int64(len(snapshot)), Position: asked.Position, Bytes: rest[:min(50, len(rest))]}
			if asked.SnapshotID.EndOffset == 5 {
				part.ErrorCode = 98
			}
			resp.Topics = []kmsg.FetchSnapshotResponseTopic{{Partitions: []kmsg.FetchSnapshotResponseTopicPartition{part}}}
		}
	}})
	var updates []assignment.Update
	err := client.Watch(context.Background(), assignment.Scope{}, func(u assignment.Update) {
		u.History = assignment.History{}
		updates = append(updates, u)
	})
	require.ErrorIs(t, err, errcode.UnsupportedVersion)
	require.Equal(t, []assignment.Update{
		{Offset: 9, Full: true, ClusterID: "test", Brokers: []assignment.Broker{{ID: 1}}},
		{Offset: 10},
		{Offset: 11, Brokers: []assignment.Broker{{ID: 3}}},
	}, updates)
}

func TestRefusalsSayWhatToDo(t *testing.T) {
	for code, want := range map[errcode.Code]string{
		errcode.InconsistentClusterID:       "kafka-cluster.sh cluster-id",
		errcode.DuplicateBrokerRegistration: "another broker has this node.id",
	} {
		client := connectTo(t, fake{epoch: leads(1), serve: func(_ kmsg.Request, resp kmsg.Response) {
			if beat, ok := resp.(*kmsg.BrokerHeartbeatResponse); ok {
				beat.ErrorCode = int16(code)
			}
		}})
		_, err := client.Heartbeat(t.Context(), heartbeat.Request{})
		require.ErrorIs(t, err, code)
		require.ErrorContains(t, err, want)
	}
}
