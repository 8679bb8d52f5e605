package main

import (
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/replication"
)

// The kit never damages a record that is whole, so this tests the checksum.
func TestADamagedRecordIsCutOnlyAfterACrash(t *testing.T) {
	dir := t.TempDir()
	open := func(clean bool) (*fileLog, replication.Contents, error) {
		log := &fileLog{fs: disk.OS{}, dir: dir}
		t.Cleanup(log.close)
		contents, err := log.Recover(clean)
		return log, contents, err
	}
	log, _, err := open(true)
	require.NoError(t, err)
	require.NoError(t, log.append(record{0, []byte("a")}, record{2, []byte("b")}, record{2, []byte("c")}))
	_, err = log.file.WriteAt([]byte("x"), log.index[3]-1)
	require.NoError(t, err)

	_, err = log.read(0, 3)
	require.ErrorIs(t, err, errcode.CorruptMessage)
	_, _, err = open(true)
	require.ErrorIs(t, err, errcode.CorruptMessage)
	_, contents, err := open(false)
	require.NoError(t, err)
	assert.Equal(t, []replication.Position{{Epoch: 0, Offset: 1}, {Epoch: 2, Offset: 2}}, contents.Ends)
	data, err := os.ReadFile(filepath.Join(dir, "records"))
	require.NoError(t, err)
	assert.Len(t, data, 2*(headerSize+1))
}

func TestTruncatedRecordsDoNotComeBack(t *testing.T) {
	log := &fileLog{fs: disk.OS{}, dir: t.TempDir()}
	defer log.close()
	_, err := log.Recover(true)
	require.NoError(t, err)
	require.NoError(t, log.append(record{0, []byte("a")}, record{0, []byte("b")}, record{0, []byte("c")}))
	require.NoError(t, log.Truncate(1))
	_, err = log.read(0, 3)
	require.ErrorIs(t, err, io.EOF, "a read that began before the truncation")

	log.close()
	contents, err := log.Recover(false)
	require.NoError(t, err)
	assert.Equal(t, []replication.Position{{Epoch: 0, Offset: 1}}, contents.Ends)
}

func TestWhatClientsAreTold(t *testing.T) {
	controller := local.InMemory(local.Config{ClusterID: "test"})
	defer controller.Close()
	cfg := logdirs.Config{
		ClusterID: "test", NodeID: 1, Controller: controller, FS: memdisk.New(), LogDirs: []string{"/data"},
		Listeners: []heartbeat.Listener{{Name: "HTTP", Host: "127.0.0.1"}},
	}
	require.NoError(t, logdirs.FormatOnce(t.Context(), cfg))
	b, err := Open(t.Context(), cfg, net.Listen, nil)
	require.NoError(t, err)
	defer b.Close()
	_, err = controller.CreateTopic(t.Context(), "orders", 1, 1)
	require.NoError(t, err)
	r, err := b.Node().WaitLeader(t.Context(), "orders", 0)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return r.Leads(replication.NoEpoch) == nil }, time.Minute, time.Millisecond)

	for _, c := range []struct {
		method, path, body string
		status             int
		answer             string
	}{
		{"POST", "/orders/0", "tea", 200, `"committed"`},
		{"POST", "/orders/0", strings.Repeat("x", 64<<10+1), 400, "too large"},
		{"GET", "/orders/0", "", 200, `["tea"]`},
		{"GET", "/orders/0?offset=1", "", 200, `[]`},
		{"GET", "/orders/0?offset=2", "", 400, "OFFSET_OUT_OF_RANGE"},
		{"GET", "/orders/0?offset=-1", "", 400, "OFFSET_OUT_OF_RANGE"},
		{"GET", "/orders/0?offset=x", "", 400, "invalid syntax"},
		{"GET", "/orders/x", "", 400, "invalid syntax"},
		{"GET", "/orders/1", "", 503, "NOT_LEADER_OR_FOLLOWER"},
		{"POST", "/orders/0/fetch", "{", 400, "unexpected EOF"},
	} {
		w := httptest.NewRecorder()
		b.server.Handler.ServeHTTP(w, httptest.NewRequest(c.method, c.path, strings.NewReader(c.body)))
		assert.Equal(t, c.status, w.Code, "%s %s", c.method, c.path)
		assert.Contains(t, w.Body.String(), c.answer, "%s %s", c.method, c.path)
	}
}
