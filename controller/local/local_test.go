package local

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/engine"
	"github.com/logdirs/logdirs/controller/internal/store"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

var config = Config{ClusterID: "test", Logger: slog.New(slog.DiscardHandler)}

func mustOpen(t *testing.T, dir string) *Controller {
	t.Helper()
	c, err := Open(dir, config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

// join registers and unfences a broker whose directories are {id, 0} and {id, 1}.
func join(t *testing.T, c *Controller, id int32, incarnation byte) int64 {
	t.Helper()
	epoch, err := c.Register(t.Context(), heartbeat.Registration{
		BrokerID: id, ClusterID: "test", Incarnation: dirid.ID{incarnation}, Dirs: []dirid.ID{{byte(id), 0}, {byte(id), 1}},
	})
	require.NoError(t, err)
	_, err = c.Heartbeat(t.Context(), heartbeat.Request{BrokerID: id, BrokerEpoch: epoch, MetadataOffset: epoch})
	require.NoError(t, err)
	return epoch
}

func metadata(t *testing.T, c *Controller) assignment.Update {
	t.Helper()
	update, err := c.Metadata(t.Context())
	require.NoError(t, err)
	return update
}

// crashCopy returns the file as a crash now would leave it, in a new directory.
func crashCopy(t *testing.T, dir string) (copied string) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, store.LocalFile))
	require.NoError(t, err)
	copied = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(copied, store.LocalFile), data, 0o600))
	return copied
}

func TestRerunAfterACrashFindsTopicsAndNeedNotWait(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "controller")
	c := mustOpen(t, dir)
	join(t, c, 1, 1)
	epoch := join(t, c, 2, 1)
	id, err := c.CreateTopicOn(t.Context(), "orders", [][]int32{{2, 1}})
	require.NoError(t, err)
	_, err = c.AssignReplicasToDirs(t.Context(), assignment.Request{
		BrokerID: 2, BrokerEpoch: epoch, Assignments: []assignment.Assignment{{Key: assignment.Key{TopicID: id}, Dir: dirid.ID{2, 1}}},
	})
	require.NoError(t, err)

	c = mustOpen(t, crashCopy(t, dir))
	p := metadata(t, c).Partitions[0]
	assert.Equal(t, []dirid.ID{{2, 1}, dirid.Unknown}, p.Dirs)
	assert.Equal(t, assignment.NoLeader, p.Leader)
	assert.Equal(t, []int32{2}, p.ISR, "the last leader keeps the seat")
	assert.Greater(t, join(t, c, 2, 2), epoch)
	assert.EqualValues(t, 2, metadata(t, c).Partitions[0].Leader)
}

func TestOperatorCalls(t *testing.T) {
	c, ctx := mustOpen(t, t.TempDir()), t.Context()
	join(t, c, 1, 1)
	join(t, c, 2, 1)
	id, err := c.CreateTopicOn(ctx, "orders", [][]int32{{1}})
	require.NoError(t, err)
	_, err = c.CreateTopic(ctx, "orders", 1, 1)
	require.ErrorIs(t, err, errcode.TopicAlreadyExists)
	key := assignment.Key{TopicID: id}
	require.ErrorIs(t, c.CancelReassignment(ctx, key), errcode.NoReassignmentInProgress)
	require.NoError(t, c.Reassign(ctx, key, []int32{2}))
	unclean := controller.Election{Key: key, Kind: controller.Unclean}
	require.ErrorContains(t, c.Elect(ctx, unclean), "orders-0: broker 1 leads it")

	require.NoError(t, c.Unregister(ctx, 1))
	plan, err := c.Preview(ctx, unclean)
	require.NoError(t, err)
	assert.EqualValues(t, 2, plan.Leader)
	require.NoError(t, c.Elect(ctx, plan))
	require.ErrorIs(t, c.Elect(ctx, plan), errcode.InvalidUpdateVersion)
	assert.Equal(t, []int32{2}, metadata(t, c).Partitions[0].Replicas)

	require.NoError(t, c.DeleteTopic(ctx, "orders"))
	require.ErrorIs(t, c.DeleteTopic(ctx, "orders"), errcode.UnknownTopicOrPartition)
}

func TestOpenRefuses(t *testing.T) {
	dir := t.TempDir()
	c := mustOpen(t, dir)
	join(t, c, 1, 1)
	_, err := Open(dir, config)
	require.ErrorIs(t, err, disk.ErrLocked)
	_, err = Open(dir, Config{})
	require.ErrorContains(t, err, "ClusterID is empty")

	edit := func(change func(records *bbolt.Bucket) error) func(string) {
		return func(file string) {
			db, err := openBolt(file, false)
			require.NoError(t, err)
			require.NoError(t, db.Update(func(tx *bbolt.Tx) error { return change(tx.Bucket([]byte(recordBucket))) }))
			require.NoError(t, db.Close())
		}
	}
	newer := binary.BigEndian.AppendUint32([]byte{3, 1}, crc32.Checksum([]byte{3, 1}, crc32.MakeTable(crc32.Castagnoli)))
	for name, test := range map[string]struct {
		cluster string
		change  func(file string)
		want    error
	}{
		"another cluster":  {"other", func(string) {}, errcode.InconsistentClusterID},
		"empty":            {"test", func(file string) { require.NoError(t, os.Truncate(file, 0)) }, controller.ErrDamaged},
		"cut short":        {"test", func(file string) { require.NoError(t, os.Truncate(file, int64(2*os.Getpagesize()))) }, controller.ErrDamaged},
		"text":             {"test", func(file string) { require.NoError(t, os.WriteFile(file, []byte("hello\r\n"), 0o600)) }, controller.ErrDamaged},
		"last record lost": {"test", edit(func(b *bbolt.Bucket) error { return b.Delete(offsetKey(2)) }), controller.ErrDamaged},
		"count too low":    {"test", edit(func(b *bbolt.Bucket) error { return b.SetSequence(1) }), controller.ErrDamaged},
		"newer record":     {"test", edit(func(b *bbolt.Bucket) error { return b.Put(offsetKey(2), newer) }), controller.ErrNewer},
	} {
		copied := crashCopy(t, dir)
		file := filepath.Join(copied, store.LocalFile)
		test.change(file)
		before, _ := os.ReadFile(file)
		for range 2 { // A refusal releases the lock.
			_, err := Open(copied, Config{ClusterID: test.cluster})
			assert.ErrorIs(t, err, test.want, name)
		}
		after, _ := os.ReadFile(file)
		assert.True(t, bytes.Equal(before, after), "%s: the file is untouched", name)
	}
}

func TestAFlippedByteIsRefusedOrHarmless(t *testing.T) {
	dir := t.TempDir()
	c := mustOpen(t, dir)
	join(t, c, 1, 1)
	for i := range 40 {
		_, err := c.CreateTopic(t.Context(), "topic-"+strconv.Itoa(i), 2, 1)
		require.NoError(t, err)
	}
	want := metadata(t, c)
	file := filepath.Join(crashCopy(t, dir), store.LocalFile)
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	f, err := os.OpenFile(file, os.O_WRONLY, 0)
	require.NoError(t, err)
	defer f.Close()
	refused := 0
	// Damage to bolt's first two pages looks like a torn last commit.
	for at := 2 * os.Getpagesize(); at < len(data); at++ {
		if at%os.Getpagesize() > 100 && (at%31 != 0 || data[at] == 0) {
			continue
		}
		_, err = f.WriteAt([]byte{^data[at]}, int64(at))
		require.NoError(t, err)
		m := engine.NewMachine(controller.Config{ClusterID: "test"})
		if _, err := store.Read(file, func() error { return load(file, m) }); err != nil {
			require.ErrorIs(t, err, controller.ErrDamaged, "byte %d", at)
			refused++
		} else {
			require.Equal(t, want, m.Snapshot().Full(), "byte %d", at)
		}
		_, err = f.WriteAt(data[at:at+1], int64(at))
		require.NoError(t, err)
	}
	assert.Greater(t, refused, 50)
}

func TestCompactionBoundsTheFileAndLosesNothing(t *testing.T) {
	dir := t.TempDir()
	c := mustOpen(t, dir)
	epoch := join(t, c, 1, 1)
	const writers, rounds, each = 4, 40, 2000
	id, err := c.CreateTopic(t.Context(), "orders", writers*each, 1)
	require.NoError(t, err)
	var wg sync.WaitGroup
	for w := range writers {
		wg.Go(func() {
			req := assignment.Request{BrokerID: 1, BrokerEpoch: epoch, Assignments: make([]assignment.Assignment, each)}
			for round := range rounds {
				for i := range req.Assignments {
					req.Assignments[i] = assignment.Assignment{Key: assignment.Key{TopicID: id, Index: int32(w*each + i)}, Dir: dirid.ID{1, byte(round % 2)}}
				}
				_, err := c.AssignReplicasToDirs(t.Context(), req)
				assert.NoError(t, err)
			}
		})
	}
	wg.Wait()
	require.NoError(t, c.Close())

	db, err := openBolt(filepath.Join(dir, store.LocalFile), true)
	require.NoError(t, err)
	require.NoError(t, db.View(func(tx *bbolt.Tx) error {
		assert.Less(t, tx.Bucket([]byte(recordBucket)).Stats().KeyN, writers*rounds/2)
		return nil
	}))
	require.NoError(t, db.Close())
	partitions := metadata(t, mustOpen(t, dir)).Partitions
	assert.Len(t, partitions, writers*each)
	assert.False(t, slices.ContainsFunc(partitions, func(p assignment.Partition) bool {
		return p.PartitionEpoch != rounds+1 || p.Dirs[0] != dirid.ID{1, 1} // Opening fenced the broker.
	}))
}

func TestALogThatIsAheadOfTheStateStops(t *testing.T) {
	state := controller.Config{ClusterID: "test"}
	l, err := openLog(filepath.Join(t.TempDir(), store.LocalFile), engine.NewMachine(state), config.Logger)
	require.NoError(t, err)
	record := controller.New(state, time.Now()).Unregister(1).Record
	require.NoError(t, l.update(func(tx *bbolt.Tx) error { return putRecords(tx, l.machine.Offset(), []controller.Record{record}) }))
	_, err = l.Commit(t.Context(), record)
	require.ErrorIs(t, err, errDiverged)
	require.ErrorIs(t, l.Confirm(t.Context()), errDiverged)
	require.NoError(t, l.close())
}

func TestCloseEndsWatchesAndCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := mustOpen(t, t.TempDir())
		ended := make(chan error)
		go func() { ended <- c.Watch(context.Background(), assignment.Scope{}, func(assignment.Update) {}) }()
		synctest.Wait()
		require.NoError(t, c.Close())
		require.ErrorIs(t, <-ended, ErrClosed)
		require.ErrorIs(t, c.Unregister(t.Context(), 1), ErrClosed)
	})
}
