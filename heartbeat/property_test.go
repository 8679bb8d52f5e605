package heartbeat_test

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	_ "github.com/logdirs/logdirs/internal/proof/rapidtest"
)

// world is a session, the least that a controller does, and a network that
// loses, repeats and reorders.
type world struct {
	*session
	usable, offline []dirid.ID
	// heard holds the offline directories that an answered heartbeat has named
	// since they went offline, and wentOffline the number of calls made before.
	heard       map[dirid.ID]bool
	wentOffline map[dirid.ID]int

	calls      []heartbeat.Call
	unanswered []int

	record heartbeat.Recorded
	log    []heartbeat.Recorded
	seen   int
}

func without(ids []dirid.ID, drop ...dirid.ID) []dirid.ID {
	return slices.DeleteFunc(slices.Clone(ids), func(id dirid.ID) bool { return slices.Contains(drop, id) })
}

func (w *world) poll() {
	for call, ok := w.Poll(w.now); ok; call, ok = w.Poll(w.now) {
		if beat := call.Heartbeat; beat != nil {
			require.ElementsMatch(w.t, w.offline, beat.OfflineDirs)
			require.True(w.t, beat.WantFence || len(w.usable) > 0)
		} else {
			require.ElementsMatch(w.t, w.usable, call.Registration.Dirs)
			require.NotEmpty(w.t, w.usable)
		}
		w.unanswered, w.calls = append(w.unanswered, len(w.calls)), append(w.calls, call)
	}
	require.True(w.t, w.Wake().IsZero() || w.Wake().After(w.now), "the caller would spin")
	for _, id := range []dirid.ID{d1, d2, d3} {
		require.False(w.t, w.Reported(id) && !w.heard[id], "no reply has covered %s", id)
	}
}

// land has the controller act on a call.
func (w *world) land(call heartbeat.Call) error {
	switch {
	case call.Registration != nil && w.record.Epoch == 0:
		w.record = heartbeat.Recorded{Epoch: int64(len(w.log) + 1), Incarnation: incarnation, Fenced: true, Dirs: call.Registration.Dirs}
	case call.Registration != nil:
		w.record.Dirs = call.Registration.Dirs
	case call.Heartbeat.BrokerEpoch != w.record.Epoch:
		return errcode.StaleBrokerEpoch
	default:
		w.record.Dirs = without(w.record.Dirs, call.Heartbeat.OfflineDirs...)
		w.record.Fenced = call.Heartbeat.WantFence || len(w.record.Dirs) == 0
	}
	w.log = append(w.log, w.record)
	return nil
}

func (w *world) reply(i int, lost bool) {
	serial := w.unanswered[i]
	w.unanswered = slices.Delete(w.unanswered, i, i+1)
	call, err := w.calls[serial], io.EOF
	if !lost {
		err = w.land(call)
	}
	if call.Registration != nil {
		w.Registered(w.now, call, w.record.Epoch, err)
		return
	}
	for _, id := range w.offline {
		w.heard[id] = w.heard[id] || err == nil && serial >= w.wentOffline[id]
	}
	w.Answered(w.now, call, heartbeat.Response{CaughtUp: true, Fenced: w.record.Fenced}, err)
}

func (w *world) catchUp(to int) {
	w.seen = to
	if to > 0 {
		w.Observe(int64(to), w.log[to-1])
	}
}

func TestRegistrationConvergesOnTheUsableDirectories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{session: newSession(t), usable: []dirid.ID{d1, d2}, heard: map[dirid.ID]bool{}, wentOffline: map[dirid.ID]int{}}
		dir := rapid.SampledFrom([]dirid.ID{d1, d2, d3})
		index := func(t *rapid.T, n int) int {
			if n == 0 {
				t.Skip()
			}
			return rapid.IntRange(0, n-1).Draw(t, "index")
		}
		t.Repeat(map[string]func(*rapid.T){
			"": func(*rapid.T) { w.poll() },
			"offline": func(t *rapid.T) {
				id := dir.Draw(t, "dir")
				w.usable, w.offline = without(w.usable, id), append(without(w.offline, id), id)
				w.heard[id], w.wentOffline[id] = false, len(w.calls)
				w.Offline(id)
				w.poll()
				require.True(t, w.Epoch() < 0 || len(w.calls) > w.wentOffline[id], "a failure is reported at once")
			},
			"online": func(t *rapid.T) {
				id := dir.Draw(t, "dir")
				w.usable, w.offline, w.heard[id] = append(without(w.usable, id), id), without(w.offline, id), false
				w.Online(id, false)
			},
			"answer":    func(t *rapid.T) { w.reply(index(t, len(w.unanswered)), false) },
			"lose":      func(t *rapid.T) { w.reply(index(t, len(w.unanswered)), true) },
			"land late": func(t *rapid.T) { _ = w.land(w.calls[index(t, len(w.calls))]) }, // nobody waits for the answer
			"catch up":  func(t *rapid.T) { w.catchUp(w.seen + 1 + index(t, len(w.log)-w.seen)) },
			"wait":      func(*rapid.T) { w.now = w.now.Add(700 * time.Millisecond) },
			"unregister": func(*rapid.T) {
				w.record = heartbeat.Recorded{}
				w.log = append(w.log, w.record)
			},
		})

		for range 10 {
			for w.poll(); len(w.unanswered) > 0; w.poll() {
				w.reply(0, false)
				w.catchUp(len(w.log))
			}
			w.now = w.now.Add(time.Second)
		}
		if len(w.usable) == 0 {
			require.NotEqual(t, heartbeat.Running, w.Phase())
			return
		}
		require.Equal(t, heartbeat.Running, w.Phase())
		require.ElementsMatch(t, w.usable, w.record.Dirs)
		for _, id := range w.offline {
			require.True(t, w.Reported(id))
		}
	})
}
