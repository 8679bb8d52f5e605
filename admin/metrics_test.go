package admin_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/admin"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/quorum"
)

var _ admin.Member = (*quorum.Member)(nil)

func (r *rig) scrape() string {
	resp, err := r.raw().Get("http://node/metrics")
	require.NoError(r.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(r.t, err)
	return string(body)
}

func requireLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		require.Contains(t, text, "\n"+line+"\n")
	}
}

func TestMetricsFollowAFailure(t *testing.T) {
	r := newRig(t, nil)
	r.create("a", "b")
	require.NoError(t, r.client.Cordon(t.Context(), "/d3"))
	requireLines(t, r.scrape(),
		`kafka_log_logmanager_offlinelogdirectorycount 0`,
		`kafka_log_logmanager_logdirectorycordoned{logdirectory="/d3"} 1`,
		`kafka_server_replicamanager_leadercount 2`,
		`kafka_server_replicamanager_atminisrpartitioncount 2`,
		`kafka_server_replicamanager_underminisrpartitioncount 0`,
		`logdirs_dir_replicas{logdirectory="/d1"} 2`,
		`logdirs_dir_size_bytes{logdirectory="/d1"} 1.073741824e+09`,
		`logdirs_dir_watchdog_deadline_timestamp_seconds{logdirectory="/d1"} 0`)

	require.Error(t, r.replica(0).Write(func() error { return syscall.EIO }))
	r.eventually(func() bool { return r.node.Summary().Counts.Leaderless == 2 })
	stuck := r.hang("/d2")
	r.eventually(func() bool { return stuck.Load() > 0 })
	requireLines(t, r.scrape(),
		`kafka_log_logmanager_offlinelogdirectorycount 1`,
		`kafka_log_logmanager_logdirectoryoffline{logdirectory="/d1"} 1`,
		`kafka_server_replicamanager_offlinereplicacount 2`,
		`kafka_server_replicamanager_leadercount 0`,
		`logdirs_dir_state{logdirectory="/d1",state="failed"} 1`,
		`logdirs_dir_errors_total{logdirectory="/d1"} 1`)
	assert.False(t, r.node.Summary().ControllerAnswered.IsZero())
}

type fixedMember struct{ done chan struct{} }

func (fixedMember) Active() bool            { return true }
func (fixedMember) Stats() controller.Stats { return controller.Stats{Leaderless: 4} }
func (m fixedMember) Done() <-chan struct{} { return m.done }

func (m fixedMember) scrape() string {
	w := httptest.NewRecorder()
	admin.MetricsHandler(admin.NewMemberCollector(m)).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w.Body.String()
}

func TestStoppedMemberIsNotActive(t *testing.T) {
	m := fixedMember{make(chan struct{})}
	requireLines(t, m.scrape(), "kafka_controller_kafkacontroller_activecontrollercount 1", "kafka_controller_kafkacontroller_offlinepartitionscount 4")
	close(m.done)
	requireLines(t, m.scrape(), "kafka_controller_kafkacontroller_activecontrollercount 0", "logdirs_controller_up 0")
}

func TestAlertsNameOnlyMetricsThatExist(t *testing.T) {
	served := newRig(t, nil).scrape() + fixedMember{}.scrape()
	rules, err := os.ReadFile("alerts.yml")
	require.NoError(t, err)
	used := regexp.MustCompile(`\b(kafka|logdirs)_\w+`).FindAllString(string(rules), -1)
	require.NotEmpty(t, used)
	for _, name := range used {
		assert.Contains(t, served, "# TYPE "+name+" ")
	}
}

// BenchmarkLargeNode reads a node with 100,000 replicas through its socket.
func BenchmarkLargeNode(b *testing.B) {
	const replicas = 100_000
	r := newRig(b, nil)
	_, err := r.controller.CreateTopicOn(b.Context(), "t", slices.Repeat([][]int32{{1}}, replicas))
	require.NoError(b, err)
	for index := range int32(replicas) {
		r.replica(index)
	}
	r.eventually(func() bool { return r.node.Summary().QueuedAssignments == 0 })
	b.Run("Status", func(b *testing.B) {
		for b.Loop() {
			s, err := r.client.Status(b.Context())
			require.NoError(b, err)
			require.Len(b, s.Replicas, replicas)
		}
	})
	b.Run("LogDirs", func(b *testing.B) {
		for b.Loop() {
			dirs, err := r.client.LogDirs(b.Context())
			require.NoError(b, err)
			require.Zero(b, dirs[0].Replicas[replicas-1].Size)
		}
	})
	b.Run("Scrape", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			r.scrape()
		}
	})
}
