package logdirs

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
)

// leave sizes a file in a directory so that free bytes remain.
func (h *host) leave(dir string, free int64) (filler string) {
	filler = filepath.Join(dir, "filler")
	f, err := h.fs.OpenFile(filler, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	require.NoError(h.t, err)
	defer f.Close()
	usage, err := h.fs.Usage(dir)
	require.NoError(h.t, err)
	require.NoError(h.t, f.Truncate(usage.FreeBytes-free))
	return filler
}

func TestFullDirectoryReadsAndDeletesAndResumes(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		pass(time.Second)
		r, filler := h.replica(0), h.leave(d1, 0)
		err := h.write(r, "x")
		assert.ErrorIs(t, err, failure.ErrFull)
		assert.Equal(t, errcode.KafkaStorageError, ErrorCode(err))
		pass(time.Minute)
		assert.ErrorIs(t, h.write(r, "x"), failure.ErrFull)
		assert.Equal(t, "old", h.content(0))
		assert.EqualValues(t, 1, c.partition(0).Leader, "a sole copy stays readable")
		assert.NoError(t, r.Reclaim(func() error {
			return disk.WriteFile(h.fs, filepath.Join(r.Path(), "checkpoint"), []byte("the reserve made room for this"))
		}))

		h.leave(d1, diskSize*7/100)
		pass(time.Minute)
		assert.Equal(t, failure.Full, h.dir(d1).State, "between the marks")
		require.NoError(t, r.Reclaim(func() error { return h.fs.Remove(filler) }))
		assert.LessOrEqual(t, h.until(d1, failure.Online), 2*time.Second)
		assert.NoError(t, h.write(r, "x"))
		assert.Equal(t, []string{d1 + " full", d1 + " online"}, h.news())
	})
}

func TestLeadershipLeavesADirectoryBelowItsWatermark(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, _ := c.pair()
		filler := one.leave(d1, diskSize/100)
		pass(time.Second)
		assert.Equal(t, []int32{2}, c.partition(0).ISR)
		assert.Equal(t, "old", one.content(0))
		c.create("u", 1, 1)
		assert.Contains(t, one.folders(d2), "u-0")

		require.NoError(t, one.fs.Remove(filler))
		one.until(d1, failure.Online)
		one.serves(d1, "old")
		c.setISR(2, 1)
	})
}

func TestNodeStartsOnADiskWithNoFreeByteAndDeletesATopic(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1)
		h.cfg.Watermarks.ReserveBytes = space.NoReserve
		h.start()
		c.create("t", 1, 1)
		c.create("u", 1, 1)
		h.put(0, strings.Repeat("x", diskSize/4))
		h.stop()
		h.leave(d1, 0)
		h.start()
		assert.Equal(t, failure.Full, h.dir(d1).State)
		assert.Len(t, h.content(0), diskSize/4)
		c.deleteTopic()
		h.until(d1, failure.Online)
		assert.Equal(t, []string{"u-0"}, h.folders(d1))
	})
}

func TestQuotaAndInodesCountAsFullUntilAFileCanBeMade(t *testing.T) {
	for name, exhaust := range map[string]func(*drive){
		"quota on write": func(d *drive) { d.fail(syscall.EDQUOT, memdisk.OpWrite) },
		"quota on close": func(d *drive) {
			d.on(func(op memdisk.Op, path string) error {
				if op == memdisk.OpClose && path != metaPath(d1) {
					return syscall.EDQUOT
				}
				return nil
			})
		},
		"inodes": func(d *drive) { d.SetCapacity(diskSize, 4) },
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := c.single(2)
				exhaust(h.drives[d1])
				r := h.replica(0)
				assert.ErrorIs(t, r.Write(func() error { return disk.WriteFile(h.fs, logOf(r)+".next", []byte("x")) }), failure.ErrFull)
				pass(2 * time.Minute)
				assert.Equal(t, []string{d1 + " full"}, h.news())

				h.drives[d1].heal()
				h.drives[d1].SetCapacity(diskSize, 1000)
				assert.LessOrEqual(t, h.until(d1, failure.Online), 31*time.Second)
				h.serves(d1, "old")
			})
		})
	}
}

func TestNoSpaceOnASyncEndsThatReplicaSoThatItIsRecovered(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(1)
		r, other := h.replica(0), h.replica(1)
		require.ErrorIs(t, r.Write(func() error { return &fs.PathError{Op: "sync", Err: syscall.ENOSPC} }), failure.ErrFull)
		pass(3 * time.Second)
		assert.Equal(t, []string{d1 + " full", "t-0 offline", "t-0 opened", "t-0 leader", d1 + " online"}, h.news())
		assert.Error(t, h.write(r, "x"))
		assert.NoError(t, h.write(other, "x"))
		h.serves(d1, "old")
	})
}

func TestDefaultPlacementWeighsFreeSpace(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 3)
		h.cfg.Placement = nil
		h.leave(d3, diskSize/4)
		h.start()
		c.create("t", 18, 1)
		assert.InDeltaSlice(t, []int{8, 8, 2}, []int{len(h.folders(d1)), len(h.folders(d2)), len(h.folders(d3))}, 1)
	})
}

func TestPendingWritesAreBoundedPerDirectory(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		acquire := func(index int32, n int64) (space.Grant, error) { return h.replica(index).Acquire(t.Context(), n) }
		_, err := acquire(0, 32<<20+1)
		assert.Equal(t, errcode.MessageTooLarge, ErrorCode(err))
		all, err := acquire(0, 32<<20)
		require.NoError(t, err)
		_, err = acquire(1, 32<<20)
		require.NoError(t, err, "the other directory has its own")

		began := time.Now()
		_, err = acquire(0, 1)
		assert.ErrorAs(t, err, new(*space.TimeoutError))
		assert.Equal(t, time.Minute, time.Since(began))
		time.AfterFunc(time.Second, all.Release)
		again, err := acquire(0, 32<<20)
		require.NoError(t, err)

		h.drives[d1].fail(syscall.EIO)
		_, err = acquire(0, 1)
		assert.ErrorIs(t, err, failure.ErrOffline)
		h.drives[d1].heal()
		require.NoError(t, h.RestoreDir(t.Context(), d1))
		settle()
		assert.EqualValues(t, 32<<20, h.dir(d1).PendingBytes, "grants outlast the outage")
		again.Release()
		_, err = acquire(0, 1)
		assert.NoError(t, err)

		time.AfterFunc(time.Second, func() { _ = h.Close() })
		_, err = acquire(1, 1)
		assert.ErrorIs(t, err, ErrClosed)
	})
}
