package logdirs

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/replication"
)

// backup copies the controller's store, and returns the copy's path.
func (c *rig) backup() string {
	settle()
	path := c.t.TempDir()
	require.NoError(c.t, os.CopyFS(path, os.DirFS(c.path)))
	return path
}

// switchTo starts the controller on another store under some running hosts, and returns the old path.
func (c *rig) switchTo(path string, running ...*host) string {
	for _, h := range running {
		h.link.cut(everything)
	}
	require.NoError(c.t, c.Close())
	settle()
	c.path, path = path, c.path
	c.open()
	for _, h := range running {
		h.link.mend()
	}
	pass(5 * time.Second)
	return path
}

// journalHangs makes each sync of a drive's journal wait until thaw.
func (d *drive) journalHangs() (thaw func()) {
	frozen, thaw := context.WithCancel(d.t.Context())
	d.on(func(op memdisk.Op, path string) error {
		if op == memdisk.OpSync && isJournal(path) {
			<-frozen.Done()
		}
		return nil
	})
	return thaw
}

func isJournal(path string) bool { return strings.Contains(path, "logdirs.metadata") }

func TestANodeDoesNotStartUnderABlankController(t *testing.T) {
	for _, gone := range []string{"", d1, d2} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			h := c.host(1, 2).start()
			c.create("t", 1, 1)
			h.put(0, "old")
			pass(2 * time.Second)
			h.crash()
			right := c.switchTo(t.TempDir())
			h.fs.Unmount(gone)

			err := h.open(t.Context())
			require.ErrorIs(t, err, errcode.HistoryMismatch)
			assert.ErrorContains(t, err, "logdirs recover")
			assert.Empty(t, c.metadata().Brokers())
			c.host(2, 1).start() // Another cluster's node does not halt this one.

			c.switchTo(right)
			h.crash()
			assert.Equal(t, "old", h.start().content(0))
			assert.Equal(t, []string{"t-0"}, h.folders(d1))
		})
	}
}

func TestOneNodeThatHasSeenMoreHaltsARestoredController(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.trio(replication.Synced)
		backup := c.backup()
		powerCut(one.host)
		committed := two.produce("c")
		two.level(three)
		require.NoError(t, outcome(t, committed))
		powerCut(two.host, three.host)
		right := c.switchTo(backup)

		one.host.start()
		require.EqualValues(t, 1, c.partition(0).Leader, "nobody has told it yet")
		require.ErrorIs(t, two.host.open(t.Context()), errcode.HistoryMismatch)
		settle()
		assert.Equal(t, assignment.NoLeader, c.partition(0).Leader)
		one.host.stop()
		c.restart()
		assert.ErrorContains(t, one.host.open(t.Context()), "halted, because broker 2")
		_, err := c.CreateTopic(t.Context(), "u", 1, 1)
		assert.ErrorIs(t, err, errcode.HistoryMismatch)

		c.switchTo(right)
		assert.Equal(t, "abc", two.host.start().attach(0).letters())
		assert.EqualValues(t, 2, c.partition(0).Leader)
		one.host.start() // It wrote nothing under the backup, so nothing binds it to that.
		assert.False(t, c.registration(1).Fenced)
	})
}

func TestANodeThatHasWrittenUnderABackupIsBoundToIt(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		h.stop()
		right := c.switchTo(c.backup())
		h.start().put(0, "new")
		h.stop()
		c.switchTo(right)
		assert.ErrorIs(t, h.open(t.Context()), errcode.HistoryMismatch)
	})
}

func TestARunningNodeIgnoresARestoredControllerAndResumesWithTheRightOne(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 2).start()
		backup := c.backup()
		c.create("t", 1, 1)
		h.put(0, "old")
		h.news()

		// The backup's offset passes the node's before the node hears of it.
		h.link.cut(everything)
		right := c.switchTo(backup)
		other := c.host(2, 1).start()
		for range 3 {
			require.NoError(t, other.CordonDir(d1))
			settle()
			require.NoError(t, other.UncordonDir(d1))
			settle()
		}
		require.Greater(t, c.metadata().Offset(), h.Status().MetadataOffset)
		h.link.mend()
		pass(time.Minute)
		assert.ErrorIs(t, h.Status().ControllerErr, errcode.HistoryMismatch)
		assert.Empty(t, h.news())
		assert.Equal(t, []string{"t-0"}, h.folders(d1))
		assert.True(t, c.registration(2).Fenced)

		c.switchTo(right, h, other)
		assert.False(t, c.registration(2).Fenced)
		assert.NoError(t, h.Status().ControllerErr)
		assert.EqualValues(t, 1, c.partition(0).Leader)
		assert.Equal(t, "old", h.content(0))
	})
}

func TestADirectoryThatJoinsLateWithALaterHistoryStaysOut(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 2).start()
		pass(2 * time.Second)
		backup := c.backup()
		h.drives[d2].on(func(_ memdisk.Op, path string) error {
			if isJournal(path) {
				return syscall.EMFILE
			}
			return nil
		})
		c.create("t", 1, 1)
		h.put(0, "old")
		h.crash()
		c.switchTo(backup)
		h.drives[d1].fail(syscall.EIO)
		h.start()

		h.drives[d1].heal()
		require.ErrorIs(t, h.RestoreDir(t.Context(), d1), errcode.HistoryMismatch)
		settle()
		assert.Equal(t, failure.Failed, h.dir(d1).State)
		assert.Equal(t, []string{"t-0"}, h.folders(d1))
		assert.True(t, c.registration(1).Fenced)
	})
}

func TestLeadershipDoesNotWaitForTheJournalButRecordsDo(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two, three := c.trio(replication.Synced)
		thaw := two.host.drives[d1].journalHangs()
		one.host.stop()
		_, err := two.host.WaitLeader(t.Context(), "t", 0)
		require.NoError(t, err)
		appended := make(chan error, 1)
		go func() { _, err := two.add("c"); appended <- err }()
		settle()
		assert.Empty(t, appended)
		thaw()
		require.NoError(t, outcome(t, appended))

		// A smaller ISR commits nothing either, until the leader's disk knows of it.
		require.NoError(t, c.AlterTopicSettings(t.Context(), "t", map[string]string{"min.insync.replicas": "1"}))
		committed := two.produce("d")
		thaw = two.host.drives[d1].journalHangs()
		three.host.stop()
		require.Equal(t, []int32{2}, two.Partition().ISR)
		assert.Empty(t, committed)
		thaw()
		require.NoError(t, outcome(t, committed))

		thaw = two.host.drives[d1].journalHangs()
		c.create("u", 1, 2)
		_, err = two.host.Replica("u", 0)
		assert.ErrorIs(t, err, assignment.Unrecorded, "a new topic takes no record either")
		thaw()
		settle()
		_, err = two.host.Replica("u", 0)
		assert.NoError(t, err)
	})
}

func TestANodeWhoseMetadataStopsAsksToBeFenced(t *testing.T) {
	for name, fault := range map[string]func(*link){
		"broken": func(l *link) { l.cut(updates) },
		"silent": func(l *link) { l.hold(updates) },
	} {
		inFakeTime(t, func(t *testing.T, c *rig) {
			one, _ := c.pair()
			fault(one.link)
			c.create("u", 1, 2)
			pass(8 * time.Second)
			assert.False(t, c.registration(1).Fenced, name)
			pass(6 * time.Second)
			assert.True(t, c.registration(1).Fenced, name)
			assert.ErrorContains(t, one.Status().ControllerErr, "no metadata has come", name)
			one.link.mend()
			pass(5 * time.Second)
			assert.False(t, c.registration(1).Fenced, name)
			assert.NoError(t, one.Status().ControllerErr, name)
		})
	}
}

func TestANodeThatHasMerelyLostTheControllerNeverAsksToBeFenced(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		h.link.cut(everything)
		c.create("u", 1, 1)
		h.link.sent()
		pass(time.Minute)
		h.put(0, "new")
		beats, _ := h.link.sent()
		require.NotEmpty(t, beats)
		for _, beat := range beats {
			assert.False(t, beat.WantFence)
		}
	})
}
