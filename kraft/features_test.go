package kraft_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/metalog/logtest"
)

func TestFeaturesAreRenewedOnlyWhenThatIsSafe(t *testing.T) {
	q, dirs := startQuorum(t, backup), []dirid.ID{{1}, {2}}
	client := q.connect()
	_, err := client.Register(t.Context(), heartbeat.Registration{Dirs: dirs, Incarnation: dirid.ID{7}})
	require.NoError(t, err)
	q.takeWrites()
	// beat sends some heartbeats, and returns the registrations that went with them.
	beat := func(req heartbeat.Request) (sent []*kmsg.BrokerRegistrationRequest) {
		t.Helper()
		for range 3 {
			_, err := client.Heartbeat(t.Context(), req)
			require.NoError(t, err)
			writes := q.takeWrites()
			require.IsType(t, new(kmsg.BrokerHeartbeatRequest), writes[len(writes)-1], "a heartbeat comes last, to restore a cordon")
			for _, write := range writes[:len(writes)-1] {
				sent = append(sent, write.(*kmsg.BrokerRegistrationRequest))
			}
		}
		return sent
	}
	q.restart(original)
	q.reconnect(client)
	require.Empty(t, beat(heartbeat.Request{}), "the new controller supports the same")

	log := original.then(1, 3, 'a')
	q.do(func() { q.share = 1 })
	q.restart(log)
	q.reconnect(client)
	require.Empty(t, beat(heartbeat.Request{WantShutDown: true}))
	require.Empty(t, beat(heartbeat.Request{WantFence: true}))
	failed := heartbeat.Request{OfflineDirs: dirs[:1]}
	require.Empty(t, beat(failed), "it would bring the directory back, or drop it without evicting its replicas")
	require.Empty(t, beat(heartbeat.Request{}), "nor may an earlier heartbeat that was overtaken")

	log = log.then(1, 3, 'a')
	log.entries[21].record = logtest.Register(assignment.Broker{Dirs: dirs[1:]})
	q.grow(log)
	follow(t, client, assignment.Scope{}).next()
	sent := beat(failed)
	require.Len(t, sent, 1)
	require.Equal(t, [][16]byte{dirs[1]}, sent[0].LogDirs)
	require.Equal(t, [16]byte{7}, sent[0].IncarnationID)
	require.Contains(t, sent[0].Features, kmsg.BrokerRegistrationRequestFeature{Name: "share.version", MaxSupportedVersion: 1})
}
