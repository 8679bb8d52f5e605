package admin_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/admin"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
)

func TestStatusIsReadBackWithItsErrors(t *testing.T) {
	r := newRig(t, nil)
	r.create("abc")
	r.fail(syscall.EIO)
	got, err := r.client.Status(t.Context())
	require.NoError(t, err)
	want := r.node.Status()

	assert.Equal(t, want.Phase, got.Phase)
	assert.Equal(t, want.Dirs[0].ID, got.Dirs[0].ID)
	assert.Equal(t, failure.Failed, got.Dirs[0].State)
	require.EqualError(t, got.Dirs[0].Err, want.Dirs[0].Err.Error())
	assert.ErrorIs(t, got.Dirs[0].Err, failure.ErrOffline)
	assert.ErrorIs(t, got.Dirs[0].Err, syscall.EIO)
	assert.NotErrorIs(t, got.Dirs[0].Err, failure.ErrFull)
	assert.NoError(t, got.Dirs[1].Err)
	assert.Equal(t, want.Replicas[0].Partition.Key, got.Replicas[0].Partition.Key)
	assert.Equal(t, errcode.KafkaStorageError, errcode.Of(got.Replicas[0].Err))
	assert.Equal(t, 1, got.Counts.Offline)

	require.NoError(t, r.client.Live(t.Context()))
	require.NoError(t, r.client.Ready(t.Context()))
	require.NoError(t, r.node.Close())
	got, err = r.client.Summary(t.Context())
	require.NoError(t, err)
	assert.ErrorIs(t, got.Err, logdirs.ErrClosed)
	assert.EqualError(t, r.client.Live(t.Context()), "the node has stopped")
	assert.EqualError(t, r.client.Ready(t.Context()), "the node is stopped")
}

func TestDrainOfTwoDirectoriesMovesEachReplicaOnce(t *testing.T) {
	r := newRig(t, logdirs.CopyFiles)
	r.create("abc", "defgh")
	require.NoError(t, r.client.Move(t.Context(), "t", 1, "/d2", nil))
	dirs, err := r.client.LogDirs(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []admin.ReplicaInfo{{Topic: "t", Index: 1, TopicID: r.replica(1).Partition().TopicID, Size: 5}}, dirs[1].Replicas)

	require.ErrorIs(t, r.client.Drain(t.Context(), []string{"/d1", "/typo"}, nil), errcode.LogDirNotFound)
	require.False(t, r.node.Summary().Dirs[0].Cordoned)
	var seen []admin.Progress
	require.NoError(t, r.client.Drain(t.Context(), []string{"/d1", "/d2"}, func(p admin.Progress) { seen = append(seen, p) }))
	assert.Equal(t, []admin.Progress{
		{Partition: "t-0", From: "/d1", To: "/d3", Size: 3, Started: 1, Total: 2},
		{Partition: "t-0", From: "/d1", To: "/d3", Size: 3, Copied: 3, Started: 1, Total: 2},
		{Partition: "t-1", From: "/d2", To: "/d3", Size: 5, Started: 2, Total: 2},
		{Partition: "t-1", From: "/d2", To: "/d3", Size: 5, Copied: 5, Started: 2, Total: 2},
	}, slices.Compact(seen))
	assert.Equal(t, []string{"abc", "defgh"}, []string{r.records(0), r.records(1)})
}

func TestCancellingLeavesTheReplicaWhereItWas(t *testing.T) {
	r := newRig(t, func(ctx context.Context, _, _ *logdirs.Replica) error { <-ctx.Done(); return ctx.Err() })
	r.create("abc")
	ctx, cancel := context.WithCancel(t.Context())
	require.ErrorIs(t, r.client.Move(ctx, "t", 0, "/d2", func(admin.Progress) { cancel() }), context.Canceled)
	r.eventually(func() bool { return r.node.Summary().Counts.Moving == 0 })
	assert.Equal(t, "/d1", r.replica(0).Dir())
	assert.Equal(t, "abc", r.records(0))
}

func TestMoveAnswersAlthoughItsCopyIsStuck(t *testing.T) {
	r := newRig(t, func(context.Context, *logdirs.Replica, *logdirs.Replica) error { <-t.Context().Done(); return nil })
	r.create("abc")
	err := r.client.Move(t.Context(), "t", 0, "/d2", func(admin.Progress) { r.inject("/d2", func() error { return syscall.EIO }) })
	assert.ErrorIs(t, err, failure.ErrOffline)
}

func TestEachCallReachesTheNode(t *testing.T) {
	r, ctx := newRig(t, nil), t.Context()
	r.create("abc")
	require.NoError(t, r.client.Cordon(ctx, "/d2"))
	assert.True(t, r.node.Summary().Dirs[1].Cordoned)
	require.NoError(t, r.client.Uncordon(ctx, "/d2"))
	assert.False(t, r.node.Summary().Dirs[1].Cordoned)
	r.plug("/d4")
	require.NoError(t, r.client.Add(ctx, "/d4"))
	require.NoError(t, r.client.Retire(ctx, "/d3"))
	assert.Equal(t, "/d4", r.node.Summary().Dirs[2].Path)

	r.fail(syscall.EIO)
	require.NoError(t, r.client.Restore(ctx, "/d1"))
	assert.Equal(t, "abc", r.records(0))
	r.fail(syscall.EIO)
	r.plug("/d1")
	require.NoError(t, r.client.Replace(ctx, "/d1"))
	require.NoError(t, r.client.AcceptLoss(ctx, "t", 0))
	size, err := r.replica(0).Size()
	require.NoError(t, err)
	assert.Zero(t, size)

	assert.ErrorIs(t, r.client.Cordon(ctx, "/typo"), errcode.LogDirNotFound)
	assert.ErrorContains(t, r.client.Move(ctx, "t", 0, "/d2", nil), "has no Copy")
}

func TestBadCallsAreRefused(t *testing.T) {
	r := newRig(t, logdirs.CopyFiles)
	for _, c := range [][3]string{
		{"cordon", ``, "EOF"},
		{"cordon", `{}`, "cordon needs Dir"},
		{"cordon", `{"Path": "/d1"}`, "unknown field"},
		{"cordon", fmt.Sprintf(`{"Dir": "%s"}`, strings.Repeat("a", 1<<20)), "too large"},
		{"accept-loss", `{"Topic": "t"}`, "needs Topic and Index"},
		{"move", `{"Topic": "t", "Index": 0}`, "move needs Dir"},
		{"drain", `{"Dir": "/d1"}`, "drain needs Dirs"},
		{"add", `{"Dir": "d4"}`, "absolute path"},
		{"format", `{}`, "there is no call"},
	} {
		resp, err := r.raw().Post("http://node/v1/"+c[0], "application/json", strings.NewReader(c[1]))
		require.NoError(t, err)
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		assert.Equal(t, http.StatusBadRequest, resp.StatusCode, c[2])
		assert.Contains(t, string(body), c[2])
	}
}

func TestHungDiskHangsNoReader(t *testing.T) {
	r := newRig(t, logdirs.CopyFiles)
	r.create("abc", "de")
	require.NoError(t, r.client.Move(t.Context(), "t", 1, "/d2", nil))
	stuck := r.hang("/d1/t-0")
	for range 2 {
		dirs, err := r.client.LogDirs(t.Context())
		require.NoError(t, err)
		assert.Equal(t, admin.UnknownSize, dirs[0].Replicas[0].Size)
		assert.EqualValues(t, 2, dirs[1].Replicas[0].Size)
	}
	assert.EqualValues(t, 1, stuck.Load(), "a second listing must not tie up a second thread")

	stuck = r.hang("/d1")
	r.eventually(func() bool { return stuck.Load() > 0 })
	_, err := r.client.Status(t.Context())
	assert.NoError(t, err)
	assert.NoError(t, r.client.Live(t.Context()))
	assert.NoError(t, r.client.Ready(t.Context()))
}
