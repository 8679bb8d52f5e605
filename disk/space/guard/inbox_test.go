package guard_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/space/guard"
)

const (
	bearer = "Bearer s3cret"
	roomyA = `{"host": "a", "bytes": 1000, "free_bytes": 500}`
	roomyB = `{"host": "b", "bytes": 1000, "free_bytes": 500, "inodes": 100, "free_inodes": 50}`
)

func newInbox(t *testing.T) *guard.Inbox {
	t.Helper()
	in, err := guard.NewInbox("s3cret\r\n", "a", "b")
	require.NoError(t, err)
	return in
}

func post(h http.Handler, authorization, body string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	r.Header.Set("Authorization", authorization)
	h.ServeHTTP(w, r)
	return w
}

func TestEveryHostHasToKeepPosting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInbox(t)
		g := start(t, guard.Config{Sources: in.Sources()})
		shortAfter := func(body string) bool {
			require.Equal(t, 204, post(in, bearer, body).Code)
			pass(guard.DefaultInterval)
			return g.Short()
		}
		assert.True(t, shortAfter(roomyA), "b has never posted")
		assert.False(t, shortAfter(roomyB))
		for range 5 {
			assert.False(t, shortAfter(roomyA))
		}
		assert.True(t, shortAfter(roomyA), "b is stale")
		assert.False(t, shortAfter(roomyB))
		assert.True(t, shortAfter(strings.Replace(roomyB, `"free_inodes": 50`, `"free_inodes": 1`, 1)))
	})
}

func TestBadPostsChangeNothing(t *testing.T) {
	in := newInbox(t)
	require.Equal(t, 204, post(in, "bearer  s3cret", "\ufeff"+roomyA+"\r\n").Code)
	const full = `{"host": "a", "bytes": 1000, "free_bytes": 0}`
	for _, authorization := range []string{"", "s3cret", "Bearer", "Bearer s3cre", "Bearer s3cret2", "Basic s3cret"} {
		assert.Equal(t, 401, post(in, authorization, full).Code, authorization)
	}
	for _, c := range []struct {
		body   string
		status int
		cause  string
	}{
		{"", 400, "JSON"},
		{full + full, 400, "one JSON object"},
		{`{"host": "a", "bytes": 1000, "free_bytes": "12G"}`, 400, "free_bytes"},
		{`{"host": "a", "bytes": 1000, "free": 5}`, 400, "required"},
		{`{"host": "a", "bytes": 1000, "free_bytes": null}`, 400, "required"},
		{`{"host": "a", "bytes": 1000, "free_bytes": 1001}`, 400, "cannot be free"},
		{`{"host": "a", "bytes": 1000, "free_bytes": 1, "inodes": 5}`, 400, "go together"},
		{`{"host": "a", "bytes": 1000, "free_bytes": 1, "free_inodes": 5}`, 400, "go together"},
		{`{"host": "c", "bytes": 1000, "free_bytes": 1}`, 404, "does not expect"},
		{full + strings.Repeat(" ", 5000), 413, "at most"},
	} {
		w := post(in, bearer, c.body)
		assert.Equal(t, c.status, w.Code, c.body)
		assert.Contains(t, w.Body.String(), c.cause)
	}
	figure, err := in.Sources()["a"].Measure(t.Context())
	require.NoError(t, err)
	assert.Equal(t, disk.Usage{Bytes: 1000, FreeBytes: 500}, figure.Usage)

	_, err = guard.NewInbox(" \n", "a")
	assert.ErrorContains(t, err, "token is empty")
}
