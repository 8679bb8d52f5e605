package failure_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
)

func TestMonitorPassesEachChangeOnOnce(t *testing.T) {
	now := time.Now()
	a, b := assignment.Dir{ID: dirid.ID{1}, Path: "a"}, assignment.Dir{ID: dirid.ID{2}, Path: "b"}
	m, session := failure.NewMonitor(1, []string{"a", "b"}), heartbeat.New(heartbeat.Registration{BrokerID: 1}, 0)
	disks := m.Disks()
	var gateA, gateB failure.Gate
	m.Serve(a, &gateA)
	assert.True(t, disks.AnyOffline, "b has not been served")
	m.Join(session)
	m.Serve(b, &gateB)
	assert.False(t, disks.AnyOffline)
	call, _ := session.Poll(now)
	require.Equal(t, []dirid.ID{a.ID, b.ID}, call.Registration.Dirs)
	session.Registered(now, call, 1, nil)

	disks.Usable[1].Replicas, b.Replicas = 3, 3
	gateA.Report(syscall.EIO)
	gateB.Report(syscall.ENOSPC)
	assert.Equal(t, []dirid.ID{a.ID, b.ID}, m.Poll(now))
	assert.Empty(t, m.Poll(now))
	b.Full = true
	assert.Equal(t, []assignment.Dir{b}, disks.Usable)
	assert.True(t, disks.AnyOffline)
	assert.Equal(t, now.Add(failure.DefaultTimeout), m.Watchdog.Deadline(a.ID))
	assert.Zero(t, m.Watchdog.Deadline(b.ID))
	call, _ = session.Poll(now)
	assert.Equal(t, []dirid.ID{a.ID}, call.Heartbeat.OfflineDirs)

	gateB.Resume()
	assert.Equal(t, []dirid.ID{b.ID}, m.Poll(now))
	assert.False(t, disks.Usable[0].Full)

	m.Retire(now, a)
	assert.False(t, disks.AnyOffline)
	assert.Equal(t, []dirid.ID{a.ID}, disks.Retired)
	m.Serve(a, &failure.Gate{})
	assert.Empty(t, disks.Retired)
	assert.Zero(t, m.Watchdog.Deadline(a.ID))
}

func TestMonitorForgivesTheOrderAndSpellingOfItsCalls(t *testing.T) {
	m, dir := failure.NewMonitor(1, []string{"/a/"}), assignment.Dir{ID: dirid.ID{1}, Path: "/a"}
	assert.False(t, m.Observe(new(assignment.View)))
	var gate failure.Gate
	m.Serve(dir, &gate)
	assert.False(t, m.Disks().AnyOffline)

	m.SetSlow(dir.ID, true)
	dir.Cordoned = true
	m.Serve(dir, &gate)
	assert.True(t, m.Disks().Usable[0].Slow)
	m.Serve(dir, new(failure.Gate))
	assert.False(t, m.Disks().Usable[0].Slow, "a new gate is a fresh start")
}
