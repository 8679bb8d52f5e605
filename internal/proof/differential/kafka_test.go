//go:build kafka

package differential

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/kraft"
)

// theirs is Kafka's controller, read through the kraft package.
type theirs struct {
	side
	t       *testing.T
	cluster *kafkatest.Cluster
	client  *kraft.Client

	// commands leads to testdata/Controller.java.
	commands net.Conn

	updates chan assignment.Update
	view    assignment.View
}

func newTheirs(t *testing.T) *theirs {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	defer listener.Close()
	c := kafkatest.New(t, kafkatest.Options{
		FormatArgs:     []string{"--feature", "eligible.leader.replicas.version=1"},
		ControllerMain: []string{"testdata/Controller.java", socket},
		LogLevel:       "off",
		// Time plays no part, as on our side.
		Settings: map[string]string{
			"broker.session.timeout.ms": "36000000", "broker.heartbeat.interval.ms": "600000", "auto.leader.rebalance.enable": "false",
			"controller.quorum.append.linger.ms": "0",
		},
	})
	commands, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { commands.Close() })
	client, err := kraft.New(kraft.Config{ClusterID: c.ID, Controllers: c.Addrs(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	k := &theirs{
		side: side{clusterID: c.ID}, t: t, cluster: c, client: client, commands: commands, updates: make(chan assignment.Update),
	}
	ctx := t.Context()
	var watching sync.WaitGroup
	watching.Go(func() {
		defer close(k.updates)
		// The scope names no broker, so the client does not end any leader's recovery.
		err := client.Watch(ctx, assignment.Scope{Broker: -1, All: true}, func(u assignment.Update) {
			select {
			case k.updates <- u:
			case <-ctx.Done():
			}
		})
		if ctx.Err() == nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		watching.Wait()
		require.NoError(t, client.Close())
	})
	return k
}

func (k *theirs) do(st step) (reply, state) {
	ctx := k.t.Context()
	var r reply
	var err error
	switch st := st.(type) {
	case register:
		if st.timedOut {
			k.command(st.broker)
		}
		r = k.registered(k.client.Register(ctx, k.registration(st)))
		err = r.Code.Err()
	case unregister:
		err = k.cluster.Unregister(ctx, st.broker)
	case beat:
		r.Heartbeat, err = k.client.Heartbeat(ctx, k.heartbeat(st))
	case assign:
		var resp assignment.Response
		resp, err = k.client.AssignReplicasToDirs(ctx, k.assignments(st))
		r.Codes = resp.Codes
	case alter:
		var resp assignment.ISRResponse
		resp, err = k.client.AlterPartition(ctx, k.changes(st))
		r.Codes = resp.Codes
	case create:
		_, err = k.cluster.CreateTopic(ctx, st.topic, st.replicas, settings(st.minimum))
	case setMinimum:
		var value *string
		if st.minimum != 0 {
			value = new(strconv.Itoa(st.minimum))
		}
		err = k.cluster.SetTopic(ctx, st.topic, controller.MinInSyncReplicas, value)
	case grow:
		err = k.client.CreatePartitions(ctx, st.topic, st.total, st.replicas...)
	case remove:
		err = k.deleteTopic(ctx, k.key(ref{topic: st.topic}).TopicID)
	case reassign:
		err = k.cluster.Reassign(ctx, st.topic, st.index, st.replicas)
	case elect:
		err = k.cluster.Elect(ctx, st.topic, st.index, st.unclean)
	}
	r.Code = errcode.Of(err)
	if r.Code == errcode.UnknownServerError {
		// A controller resigns after a fault of its own, and is then elected again.
		k.t.Logf("%+v: %v", st, err)
		_, err = k.cluster.Active(ctx)
		require.NoError(k.t, err)
	}
	return r, k.observe(k.catchUp(ctx))
}

// forgetDeletedTopics is a command of testdata/Controller.java. The others are broker
// IDs, and end a session.
const forgetDeletedTopics = -1

func (k *theirs) command(command int32) {
	message := []byte{byte(command)}
	require.NoError(k.t, k.commands.SetDeadline(time.Now().Add(time.Minute)))
	_, err := k.commands.Write(message)
	require.NoError(k.t, err)
	_, err = k.commands.Read(message)
	require.NoError(k.t, err)
}

func (k *theirs) deleteTopic(ctx context.Context, id dirid.ID) error {
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.Topics = []kmsg.DeleteTopicsRequestTopic{{TopicID: id}}
	resp, err := req.RequestWith(ctx, k.cluster)
	require.NoError(k.t, err)
	return kafkatest.Refusal(resp.Topics[0].ErrorCode, resp.Topics[0].ErrorMessage)
}

// catchUp returns the metadata as of the quorum's high watermark.
func (k *theirs) catchUp(ctx context.Context) assignment.Update {
	req := kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)},
	}}
	resp, err := req.RequestWith(ctx, k.cluster)
	require.NoError(k.t, err)
	for k.view.Offset()+1 < resp.Topics[0].Partitions[0].HighWatermark {
		u, ok := <-k.updates
		require.True(k.t, ok, "the watch has ended")
		k.view.Apply(u)
	}
	return assignment.Update{Offset: k.view.Offset(), Brokers: k.view.Brokers(), Topics: k.view.Topics(), Partitions: k.view.Partitions()}
}

// reset empties the cluster for the next sequence.
func (k *theirs) reset() {
	for topic := range k.topics {
		k.do(remove{topic})
	}
	k.command(forgetDeletedTopics)
	for id := range k.epochs {
		k.do(unregister{id})
	}
	require.Empty(k.t, k.epochs)
	require.Empty(k.t, k.topics)
	k.given = nil
}
