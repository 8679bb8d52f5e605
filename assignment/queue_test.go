package assignment_test

import (
	"io"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	_ "github.com/logdirs/logdirs/internal/proof/rapidtest"
)

var (
	d1, d2, d3 = dirid.ID{1}, dirid.ID{2}, dirid.ID{3}
	start      = time.Unix(1_000_000, 0)
)

func to(index int32, dir dirid.ID) assignment.Assignment {
	return assignment.Assignment{Key: assignment.Key{TopicID: dirid.ID{7}, Index: index}, Dir: dir}
}

func batch(q *assignment.Queue, now time.Time) []assignment.Assignment {
	req, _ := q.Poll(now, 1, 1)
	return req.Assignments
}

func accept(n int) assignment.Response { return assignment.Response{Codes: make([]errcode.Code, n)} }

func TestQueueSendsExactlyWhatIsWanted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			q        assignment.Queue
			out      []assignment.Assignment
			sequence int64
		)
		now, wanted := start, map[assignment.Key]assignment.Assignment{}
		changed := map[assignment.Key]bool{} // since the request went out
		entry := func(t *rapid.T) assignment.Assignment {
			return to(rapid.Int32Range(0, 3).Draw(t, "index"), rapid.SampledFrom([]dirid.ID{d1, d2}).Draw(t, "dir"))
		}
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				a := entry(t)
				q.Set(now, a, a.Dir == d2)
				changed[a.Key], wanted[a.Key] = changed[a.Key] || wanted[a.Key] != a, a
			},
			"drop": func(t *rapid.T) {
				key := entry(t).Key
				q.Drop(key)
				delete(wanted, key)
				changed[key] = true
			},
			"wait": func(*rapid.T) { now = now.Add(300 * time.Millisecond) },
			"poll": func(t *rapid.T) {
				req, ok := q.Poll(now, 1, 1)
				if !ok {
					require.Equal(t, out == nil && len(wanted) > 0, q.Wake().After(now))
					return
				}
				require.Nil(t, out, "one request at a time")
				require.Greater(t, req.Sequence, sequence)
				out, sequence = req.Assignments, req.Sequence
				clear(changed)
				for _, a := range out {
					require.Equal(t, wanted[a.Key], a)
				}
			},
			"answer": func(t *rapid.T) {
				if out == nil {
					t.Skip()
				}
				err := rapid.SampledFrom([]error{nil, io.EOF}).Draw(t, "error")
				codes := rapid.SliceOfN(rapid.SampledFrom([]errcode.Code{errcode.None, errcode.UnknownTopicID}), len(out)-1, len(out)).Draw(t, "codes")
				var want []assignment.Assignment
				for i, code := range codes {
					if err == nil && code == errcode.None && !changed[out[i].Key] {
						want = append(want, out[i])
					}
				}
				require.Equal(t, want, q.Answered(now, assignment.Response{Codes: codes}, err))
				out = nil
			},
			"": func(t *rapid.T) {
				require.Equal(t, len(wanted), q.Len())
			},
		})
		q.Answered(now, assignment.Response{}, io.EOF)
		require.ElementsMatch(t, slices.Collect(maps.Values(wanted)), batch(&q, now.Add(10*time.Second)), "every entry goes again until it is dropped")
	})
}

func TestQueueBacksOffAfterFailuresAndRepeatsAfterReplies(t *testing.T) {
	for err, waits := range map[error][]time.Duration{
		io.EOF: {100, 200, 400, 800, 1600, 3200, 6400, 10000, 10000},
		nil:    {500, 1000, 2000, 4000, 8000, 10000, 10000},
	} {
		var q assignment.Queue
		now := start
		q.Set(now, to(0, d1), false)
		for _, ms := range waits {
			require.Len(t, batch(&q, now), 1)
			q.Answered(now, accept(1), err)
			assert.Equal(t, ms*time.Millisecond, q.Wake().Sub(now))
			now = q.Wake()
		}
		assert.Equal(t, start, q.Oldest())
	}
}

func TestUrgentEntryPassesABacklogAndABackOff(t *testing.T) {
	var q assignment.Queue
	for i := range int32(assignment.MaxBatch + 10) {
		q.Set(start, to(i, d1), false)
	}
	require.Len(t, batch(&q, start), assignment.MaxBatch)
	q.Set(start, to(-1, dirid.Lost), true)
	q.Answered(start, assignment.Response{}, io.EOF)
	assert.Equal(t, to(-1, dirid.Lost), batch(&q, start)[0], "set while a request was out")

	q.Answered(start, assignment.Response{}, io.EOF)
	require.Empty(t, batch(&q, start))
	q.Set(start, to(5, d1), true)
	assert.Contains(t, batch(&q, start)[:2], to(5, d1), "made urgent during a back-off")
}

func TestRefusedEntryDelaysNoOther(t *testing.T) {
	var q assignment.Queue
	q.Set(start, to(0, d1), false)
	batch(&q, start)
	q.Answered(start, assignment.Response{Codes: []errcode.Code{errcode.UnknownTopicID}}, nil)
	q.Set(start, to(1, d1), false)
	assert.Equal(t, []assignment.Assignment{to(1, d1)}, batch(&q, start))
}
