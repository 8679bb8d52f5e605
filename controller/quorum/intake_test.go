package quorum

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// post hands a request to member 0, and returns its refusal if it makes one.
func (q *testQuorum) post(t *testing.T, path, body string) (status int, p problem) {
	r, w := httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Content-Type", jsonType)
	q.members[0].mount.ServeHTTP(w, r)
	if w.Code != http.StatusOK {
		require.NoError(t, json.Unmarshal(w.Body.Bytes(), &p))
	}
	return w.Code, p
}

func TestOnlyListsAndMapsCountAsItems(t *testing.T) {
	list := func(n int) string { return "[" + strings.Repeat("0,", n-1) + "0]" }
	for text, want := range map[string]errcode.Code{
		"[" + list(maxItems) + "," + list(maxItems) + "]": errcode.None,
		`["\"` + list(maxItems+1) + `"]`:                  errcode.None,
		`["\\",` + list(maxItems+1) + `]`:                 errcode.MessageTooLarge,
		"[" + strings.Repeat("[],", maxItems) + "[]]":     errcode.MessageTooLarge,
		"{" + strings.Repeat(`"a":0,`, maxItems) + "}":    errcode.MessageTooLarge,
		"]]" + strings.Repeat("[", maxDepth+1):            errcode.InvalidRequest,
	} {
		assert.Equal(t, want, errcode.Of(checkItems([]byte(text))), text[:12])
	}
}

func TestCostlyRequestsAreRefusedOrWait(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		alter := func(n int) string { return `{"Alter":{"Changes":[` + strings.Repeat("{},", n-1) + `{}]}}` }
		_, p := q.post(t, pathCall, alter(maxItems+1))
		assert.Equal(t, errcode.MessageTooLarge, p.Code)

		require.True(t, q.members[0].mount.buffered.TryAcquire(maxBuffered))
		_, p = q.post(t, pathCall, alter(bulkySize))
		assert.Equal(t, errBusy.Error(), p.Message)
		q.join(q.client(), 1)
	})
}

func TestAScanSeesEveryPartitionInSmallPieces(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		c := q.client()
		q.join(c, 1)
		_, err := c.CreateTopic(t.Context(), "orders", 2*framePartitions+1, 1)
		require.NoError(t, err)
		want := q.members[0].machine.machine.Snapshot().Full()
		var got []assignment.Partition
		var offset int64
		require.NoError(t, c.ScanMetadata(t.Context(), func(piece assignment.Update) {
			assert.LessOrEqual(t, len(piece.Partitions), framePartitions)
			got, offset = append(got, piece.Partitions...), piece.Offset
		}))
		assert.Equal(t, want.Offset, offset)
		assert.Equal(t, want.Partitions, got)
	})
}

// FuzzRequests checks that any request gets an answer or a refusal with a code, and
// leaves a state that can be stored. Requests build on each other, so an input cannot
// be minimised: run it with -fuzzminimizetime 0.
func FuzzRequests(f *testing.F) {
	key := assignment.Key{TopicID: dirid.ID{'o'}}
	q := &testQuorum{TB: f}
	q.prepare()
	q.configs[0].ElectionTimeout, q.configs[0].BrokerSessionTimeout = 50*time.Millisecond, time.Hour
	q.found()
	beat := q.join(q.client(), 1)
	for _, req := range []controller.Request{
		{},
		{Register: new(registration(2))},
		{Heartbeat: &beat},
		{CreateTopic: &controller.Topic{ID: key.TopicID, Name: "orders", Replicas: [][]int32{{1}}}},
		{Assign: &assignment.Request{BrokerID: 1, BrokerEpoch: beat.BrokerEpoch, Assignments: []assignment.Assignment{{Key: key, Dir: dirOf(1, 0)}}}},
		{AlterPartition: &assignment.ISRRequest{BrokerID: 1, BrokerEpoch: beat.BrokerEpoch, Changes: []assignment.ISRChange{{Key: key, ISR: []int32{1}}}}},
		{CreatePartitions: &controller.Growth{Topic: "orders", Total: 2}},
		{AlterTopicSettings: &controller.SettingsChange{Topic: "orders", Set: map[string]string{"a": "b"}}},
		{Reassign: &controller.Reassignment{Key: key, Replicas: []int32{2, 1}}},
		{CancelReassignment: &key},
		{Preview: &controller.Election{Key: key}},
		{Elect: &controller.Election{Key: key, Kind: controller.Unclean}},
		{Unregister: new(int32(2))},
		{DeleteTopicNamed: new("other")},
	} {
		body, err := json.Marshal(req)
		require.NoError(f, err)
		f.Add(string(body))
	}
	f.Fuzz(func(t *testing.T, body string) {
		_ = checkItems([]byte(body))
		if status, p := q.post(t, pathCall, body); status != http.StatusOK {
			require.NotEqual(t, errcode.None, p.Code, p.Message)
		}
		require.NoError(t, q.members[0].machine.Err())
		_, err := controller.Restore(controller.Config{ClusterID: "test"}, q.state(0), time.Now())
		require.NoError(t, err)
	})
}
