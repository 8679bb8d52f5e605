package heartbeat_test

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

var (
	d1, d2, d3  = dirid.ID{1}, dirid.ID{2}, dirid.ID{3}
	incarnation = dirid.ID{9}
)

const epoch = 7

// session is a lifecycle with a clock.
type session struct {
	*heartbeat.Lifecycle
	t   require.TestingT
	now time.Time
}

func newSession(t require.TestingT) *session {
	self := heartbeat.Registration{BrokerID: 1, Incarnation: incarnation, Dirs: []dirid.ID{d1, d2}}
	return &session{heartbeat.New(self, 0), t, time.Unix(1_000_000, 0)}
}

func fencedSession(t require.TestingT) *session {
	s := newSession(t)
	s.Registered(s.now, s.due(), epoch, nil)
	s.answer(s.due())
	return s
}

func runningSession(t require.TestingT) *session {
	s := fencedSession(t)
	s.see(true, d1, d2)
	s.answer(s.due())
	s.see(false, d1, d2)
	return s
}

func (s *session) see(fenced bool, dirs ...dirid.ID) {
	s.Observe(epoch, heartbeat.Recorded{Epoch: epoch, Incarnation: incarnation, Fenced: fenced, Dirs: dirs})
}

// due returns the call that must be due now.
func (s *session) due() heartbeat.Call {
	call, ok := s.Poll(s.now)
	require.True(s.t, ok, "nothing is due")
	return call
}

// next waits for the next call, and says for how long.
func (s *session) next() (heartbeat.Call, time.Duration) {
	if call, ok := s.Poll(s.now); ok {
		return call, 0
	}
	waited := s.Wake().Sub(s.now)
	s.now = s.Wake()
	return s.due(), waited
}

// answer grants a heartbeat's wish.
func (s *session) answer(call heartbeat.Call) {
	s.Answered(s.now, call, heartbeat.Response{CaughtUp: true, Fenced: call.Heartbeat.WantFence}, nil)
}

func TestBrokerRegistersCatchesUpAndIsUnfencedWithoutWaiting(t *testing.T) {
	s := newSession(t)
	assert.Equal(t, heartbeat.Registering, s.Phase())
	s.Registered(s.now, s.due(), epoch, nil)
	s.Observe(3, heartbeat.Recorded{Epoch: 2, Incarnation: dirid.ID{8}, Dirs: []dirid.ID{d1, d2}})
	assert.Equal(t, heartbeat.CatchingUp, s.Phase(), "that is an earlier process")
	call := s.due()
	assert.Equal(t, heartbeat.Request{BrokerID: 1, BrokerEpoch: epoch, MetadataOffset: 3, WantFence: true}, *call.Heartbeat)
	s.answer(call)

	s.see(true, d1, d2)
	assert.Equal(t, heartbeat.Fenced, s.Phase())
	call = s.due()
	assert.False(t, call.Heartbeat.WantFence)
	s.answer(call)
	s.see(false, d1, d2)
	assert.Equal(t, heartbeat.Running, s.Phase())
	_, waited := s.next()
	assert.Equal(t, 2*time.Second, waited)
}

func TestWhenABrokerAsksToBeFenced(t *testing.T) {
	for name, tc := range map[string]struct {
		start  func(require.TestingT) *session
		happen func(*session)
		want   bool
	}{
		"not ready":                      {fencedSession, func(s *session) { s.SetReady(false); s.see(true, d1, d2) }, true},
		"offline directory still listed": {fencedSession, func(s *session) { s.Offline(d2); s.see(true, d1, d2) }, true},
		"offline directory dropped":      {fencedSession, func(s *session) { s.Offline(d2); s.see(true, d1) }, false},
		"running and not ready":          {runningSession, func(s *session) { s.SetReady(false) }, false},
		"running with one directory":     {runningSession, func(s *session) { s.Offline(d2) }, false},
		"running with none":              {runningSession, func(s *session) { s.Offline(d1); s.Offline(d2) }, true},
		"fenced again and not ready":     {runningSession, func(s *session) { s.SetReady(false); s.see(true, d1, d2) }, true},
	} {
		s := tc.start(t)
		tc.happen(s)
		call, _ := s.next()
		assert.Equal(t, tc.want, call.Heartbeat.WantFence, name)
	}
}

func TestReplyCoversOnlyTheDirectoriesInItsOwnRequest(t *testing.T) {
	s := runningSession(t)
	s.Offline(d1)
	first := s.due()
	s.Offline(d2)
	second := s.due()
	assert.Equal(t, []dirid.ID{d1, d2}, second.Heartbeat.OfflineDirs)
	s.answer(first)
	s.Answered(s.now, second, heartbeat.Response{}, io.EOF)
	assert.True(t, s.Reported(d1))
	assert.False(t, s.Reported(d2))
}

func TestDirectoryThatReturnsIsRegisteredOnceFailedOnesAreReported(t *testing.T) {
	s := runningSession(t)
	s.Offline(d1)
	s.Online(d3, true)
	call := s.due()
	require.NotNil(t, call.Heartbeat, "a registration would drop d1 without evicting its replicas")
	assert.Equal(t, []dirid.ID{d3}, call.Heartbeat.CordonedDirs)
	s.answer(call)
	assert.Equal(t, heartbeat.Registration{BrokerID: 1, Incarnation: incarnation, Dirs: []dirid.ID{d2, d3}}, *s.due().Registration)
}

func TestFailedCallsBackOffUpToTheInterval(t *testing.T) {
	for _, s := range []*session{newSession(t), runningSession(t)} {
		call, _ := s.next()
		for _, ms := range []time.Duration{50, 100, 200, 400, 800, 1600, 2000, 2000} {
			if call.Registration != nil {
				s.Registered(s.now, call, 0, errcode.DuplicateBrokerRegistration)
			} else {
				s.Answered(s.now, call, heartbeat.Response{}, io.EOF)
			}
			var waited time.Duration
			call, waited = s.next()
			assert.Equal(t, ms*time.Millisecond, waited)
		}
	}
}

func TestStaleEpochLeadsToANewRegistration(t *testing.T) {
	s := runningSession(t)
	call, _ := s.next()
	s.Answered(s.now, call, heartbeat.Response{}, errcode.StaleBrokerEpoch)
	assert.Equal(t, heartbeat.Registering, s.Phase())
	call, _ = s.next()
	assert.NotNil(t, call.Registration)
}

func TestControlledShutdownEndsWhenTheControllerSaysSo(t *testing.T) {
	s := runningSession(t)
	s.ShutDown()
	s.answer(s.due())
	assert.Equal(t, heartbeat.ShuttingDown, s.Phase())
	call, waited := s.next()
	assert.True(t, call.Heartbeat.WantShutDown)
	assert.Equal(t, 50*time.Millisecond, waited)
	s.Answered(s.now, call, heartbeat.Response{ShouldShutDown: true}, nil)

	unregistered, silenced := newSession(t), runningSession(t)
	unregistered.ShutDown()
	silenced.Stop()
	for _, s := range []*session{s, unregistered, silenced} {
		s.Offline(d1)
		_, due := s.Poll(s.now.Add(time.Hour))
		assert.False(t, due)
		assert.Equal(t, heartbeat.Stopped, s.Phase())
		assert.Zero(t, s.Wake())
	}
}

// Kafka would unfence first, and elect the broker on the directory that it reports.
func TestAFencedBrokerReportsAFailureBeforeItAsksToBeUnfenced(t *testing.T) {
	s := runningSession(t)
	s.see(true, d1, d2)
	lost := s.due()
	require.False(t, lost.Heartbeat.WantFence)
	s.Answered(s.now, lost, heartbeat.Response{}, io.EOF)

	s.Offline(d1)
	report := s.due()
	assert.Equal(t, []dirid.ID{d1}, report.Heartbeat.OfflineDirs)
	assert.True(t, report.Heartbeat.WantFence)

	s.answer(report)
	s.see(true, d2)
	assert.False(t, s.due().Heartbeat.WantFence)
}
