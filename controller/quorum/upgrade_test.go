package quorum

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

// startFrom restarts member 0 on the directory in an archive.
func (q *testQuorum) startFrom(archive string) {
	stored, err := zip.OpenReader(archive)
	require.NoError(q, err)
	defer stored.Close()
	q.stop(0)
	q.dirs[0], q.configs[0].Bootstrap = q.TempDir(), nil
	require.NoError(q, os.CopyFS(q.dirs[0], stored))
	q.start(0)
}

// callOld calls as a broker that knows only format 1 does.
func (q *testQuorum) callOld(call controller.Request) *httptest.ResponseRecorder {
	body, err := json.Marshal(call)
	require.NoError(q, err)
	req, reply := httptest.NewRequestWithContext(q.Context(), http.MethodPost, pathCall, bytes.NewReader(body)), httptest.NewRecorder()
	req.Header.Set("Content-Type", jsonType)
	q.members[q.leader()].mount.ServeHTTP(reply, req)
	return reply
}

func TestTheUpgradeWaitsForEveryMemberAndBroker(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		q.startFrom("testdata/v1.zip")
		c, ctx := q.client(), t.Context()
		for range 2 {
			i := q.prepare()
			q.start(i)
			require.NoError(t, c.AddMember(ctx, q.configs[i].Self))
		}
		waits := func(why string) {
			time.Sleep(5 * upgradeInterval)
			require.ErrorIs(t, c.CreatePartitions(ctx, "in-log", 2), errcode.UnsupportedVersion, why)
		}
		waits("the stored broker has not called")
		require.Equal(t, http.StatusOK, q.callOld(controller.Request{Register: new(registration(1))}).Code)
		beat := heartbeat.Request{BrokerID: 1, BrokerEpoch: q.metadata(c).Brokers[0].Epoch, MetadataOffset: 1 << 40}
		require.Equal(t, http.StatusOK, q.callOld(controller.Request{Heartbeat: &beat}).Code)
		second := registration(1)
		second.Incarnation[0]++
		_, err := c.Register(ctx, second)
		require.ErrorIs(t, err, errcode.DuplicateBrokerRegistration)
		waits("the old process is still the broker")
		q.stop(2)
		q.join(c, 1)
		waits("a member does not answer")
		q.start(2)
		q.await("the upgrade", func() bool { return q.members[2].machine.machine.Format() == controller.LatestFormat })

		q.join(c, 1)
		require.NoError(t, c.CreatePartitions(ctx, "in-log", 2))
		assert.Len(t, q.metadata(c).History.Terms, 1, "the leader begins a term as soon as the format has them")
		assert.Contains(t, q.callOld(controller.Request{Heartbeat: &beat}).Body.String(), "broker 1 runs a version of logdirs from before this cluster's format 2")
	})
}

func TestAHostUpgradesItsMountOnceTheBrokersAre(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		q.startFrom("testdata/v1.zip")
		m := q.members[q.leader()]
		require.ErrorContains(t, m.mount.Upgrade(t.Context()), "brokers [1] are not known to be upgraded")
		q.join(q.client(), 1)
		require.Equal(t, 1, m.machine.machine.Format())
		require.NoError(t, m.mount.Upgrade(t.Context()))
		assert.Equal(t, controller.LatestFormat, m.machine.machine.Format())
	})
}

func TestReportsAndSettingsOutliveTheLeader(t *testing.T) {
	withQuorum(t, 3, func(t *testing.T, q *testQuorum) {
		c, ctx := q.client(), t.Context()
		q.join(c, 1)
		q.join(c, 2)
		settings := map[string]string{controller.MinInSyncReplicas: "2", "retention.ms": "5"}
		id, err := c.CreateTopicOn(ctx, "orders", [][]int32{{1, 2}}, controller.WithSettings(settings))
		require.NoError(t, err)
		q.await("both brokers fenced", func() bool { return q.metadata(c).Partitions[0].Leader == assignment.NoLeader })
		for _, broker := range []int32{2, 1} {
			req := registration(broker)
			req.Incarnation[0], req.Unclean = 2, true
			epoch, err := c.Register(ctx, req)
			require.NoError(t, err)
			log := assignment.LogReport{State: assignment.LogAvailable, LeaderEpoch: q.metadata(c).Partitions[0].LeaderEpoch, End: assignment.Position{Offset: int64(broker)}}
			_, err = c.AssignReplicasToDirs(ctx, assignment.Request{BrokerID: broker, BrokerEpoch: epoch, Assignments: []assignment.Assignment{
				{Key: assignment.Key{TopicID: id}, Dir: dirOf(broker, 0)},
				{Key: assignment.Key{TopicID: id}, Dir: dirOf(broker, 0), Log: log},
			}})
			require.NoError(t, err)
		}
		q.stop(q.leader())
		for _, b := range q.metadata(c).Brokers {
			_, err := c.Heartbeat(ctx, heartbeat.Request{BrokerID: b.ID, BrokerEpoch: b.Epoch, MetadataOffset: b.Epoch})
			require.NoError(t, err)
		}
		update := q.metadata(c)
		assert.Equal(t, []assignment.Topic{{ID: id, Name: "orders", Partitions: 1, Settings: settings}}, update.Topics)
		assert.EqualValues(t, 2, update.Partitions[0].Leader)
		assert.Equal(t, []int32{1}, update.Partitions[0].LastKnown)
	})
}
