package logdirs

import (
	"context"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
)

// level is the host's [CopyFunc].
func (h *host) level(_ context.Context, from, to *Replica) error {
	text, err := h.read(from)
	if err != nil {
		return err
	}
	return to.Write(func() error { return disk.WriteFile(h.cfg.FS, logOf(to), []byte(text)) })
}

// levelThen returns a [CopyFunc] that calls then after copying, with 1 and 2.
func (h *host) levelThen(then func(call int) error) CopyFunc {
	call := 0
	return func(ctx context.Context, from, to *Replica) error {
		if err := h.level(ctx, from, to); err != nil {
			return err
		}
		call++
		return then(call)
	}
}

// serves checks that t-0 is recorded in dir, holds text and takes a write.
func (h *host) serves(dir, text string) {
	h.t.Helper()
	assert.Equal(h.t, dir, h.replica(0).Dir())
	assert.Equal(h.t, h.dir(dir).ID, h.recorded())
	assert.Equal(h.t, text, h.content(0))
	assert.NoError(h.t, h.write(h.replica(0), ""))
}

func TestMoveKeepsRecordsLeaderAndISR(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, _ := c.pair()
		old, before, began := h.replica(0), c.partition(0), time.Now()
		require.NoError(t, h.Move(t.Context(), "t", 0, d2, h.levelThen(func(call int) error {
			status := h.Status().Replicas[0]
			assert.Equal(t, []any{d1, d2, began}, []any{status.Dir, status.MovingTo, status.MoveStart})
			if call == 1 {
				return h.write(old, " during")
			}
			assert.Equal(t, errcode.NotLeaderOrFollower, ErrorCode(h.write(old, " refused")))
			return nil
		})))
		h.serves(d2, "old during")
		assert.Error(t, old.Err())

		settle()
		// The old replica may hear of the new directory first.
		assert.Regexp(t, `^(t-0 leader, )?t-0 offline, t-0 opened, t-0 leader$`, strings.Join(h.news(), ", "))
		after := c.partition(0)
		assert.Equal(t, []any{before.Leader, before.LeaderEpoch, before.ISR}, []any{after.Leader, after.LeaderEpoch, after.ISR})
		assert.Empty(t, h.folders(d1))
	})
}

func TestLookupsShowAMovesOutcomeAsSoonAsItReturns(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		// A reader that holds the lookup lock keeps the node from publishing.
		reading := make(chan struct{})
		go func() {
			defer close(reading)
			for range 20000 {
				h.Partitions()
			}
		}()
		for i := range 20 {
			target := []string{d2, d1}[i%2]
			require.NoError(t, h.Move(t.Context(), "t", 0, target, h.level), "move %d", i)
			require.Equal(t, target, h.replica(0).Dir())
			require.NoError(t, h.write(h.replica(0), ""))
		}
		<-reading
	})
}

func TestMoveReturnsOnlyWhenTheTargetTakesWrites(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		h.link.hold(receipts)
		time.AfterFunc(time.Second, h.link.mend)
		require.NoError(t, h.Move(t.Context(), "t", 0, d2, h.level))
		h.serves(d2, "old")
	})
}

func TestMoveWaitsForAWriteInProgress(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		time.AfterFunc(time.Second, h.drives[d1].hang(memdisk.OpWrite))
		r, written := h.replica(0), make(chan error, 1)
		go func() { written <- h.write(r, " slow") }()
		settle()
		require.NoError(t, h.Move(t.Context(), "t", 0, d2, h.level))
		require.NoError(t, <-written)
		h.serves(d2, "old slow")
	})
}

func TestInterruptedMoveLeavesTheReplicaWritableAndNothingBehind(t *testing.T) {
	errCopy := errors.New("the copy went wrong")
	for name, interrupt := range map[string]func(cancel func()) error{
		"error":  func(func()) error { return errCopy },
		"cancel": func(cancel func()) error { cancel(); return nil },
		"panic":  func(func()) error { panic(errCopy) },
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := c.single(3)
				for _, at := range []int{1, 2} {
					ctx, cancel := context.WithCancel(t.Context())
					var err error
					func() {
						defer cancel()
						defer func() {
							if p := recover(); p != nil {
								err = p.(error)
							}
						}()
						err = h.Move(ctx, "t", 0, d3, h.levelThen(func(call int) error {
							if call == at {
								return interrupt(cancel)
							}
							return nil
						}))
					}()
					require.NoError(t, h.write(h.replica(0), ""), "right after call %d", at)
					assert.True(t, errors.Is(err, errCopy) || errors.Is(err, context.Canceled), "%v", err)
					h.serves(d1, "old")
				}
				settle()
				assert.Empty(t, h.folders(d3))
				assert.Empty(t, h.Status().Replicas[0].MovingTo)
				assert.Empty(t, h.news())
			})
		})
	}
}

func TestMoveOutlivesALeaderChangeAndCanBeRedirected(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		one, two := c.host(1, 3).start(), c.host(2, 1).start()
		c.create("t", 1, 2, 1)
		one.put(0, "old")
		ctx, cancel := context.WithCancel(t.Context())
		assert.ErrorIs(t, one.Move(ctx, "t", 0, d2, one.levelThen(func(int) error {
			assert.Equal(t, errcode.ReassignmentInProgress, ErrorCode(one.Move(ctx, "t", 0, d3, one.level)))
			cancel()
			return nil
		})), context.Canceled)
		require.NoError(t, one.Move(t.Context(), "t", 0, d3, one.levelThen(func(int) error { return two.Close() })))
		one.serves(d3, "old")
		assert.EqualValues(t, 1, c.partition(0).Leader)
		settle()
		assert.Empty(t, append(one.folders(d1), one.folders(d2)...))
	})
}

func TestMoveIsRefusedWithTheReason(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(3)
		require.NoError(t, h.CordonDir(d2))
		h.drives[d3].fail(syscall.EIO)
		pass(2 * time.Second)
		assert.ErrorIs(t, h.Move(t.Context(), "t", 9, d2, h.level), errcode.UnknownTopicOrPartition)
		assert.ErrorIs(t, h.Move(t.Context(), "t", 0, "/elsewhere", h.level), errcode.LogDirNotFound)
		assert.ErrorContains(t, h.Move(t.Context(), "t", 0, d2, h.level), "cordoned")
		assert.ErrorIs(t, h.Move(t.Context(), "t", 0, d3, h.level), failure.ErrOffline)
		assert.ErrorContains(t, h.Move(t.Context(), "t", 0, d2, nil), "CopyFunc")
		assert.NoError(t, h.Move(t.Context(), "t", 0, d1, h.level), "it is there already")
		h.serves(d1, "old")
	})
}

func TestSourceThatDiesInsideAWriteToTheTargetSparesTheTarget(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		err := h.Move(t.Context(), "t", 0, d2, func(_ context.Context, from, to *Replica) error {
			h.drives[d1].fail(syscall.EIO)
			return to.Write(func() error {
				_, err := h.read(from)
				return err
			})
		})
		assert.ErrorIs(t, err, syscall.EIO)
		pass(2 * time.Second)
		assert.Equal(t, failure.Failed, h.dir(d1).State)
		assert.Equal(t, failure.Online, h.dir(d2).State)
	})
}

func TestDiskFailsAfterTheTargetWasRecorded(t *testing.T) {
	for failing, survivor := range map[string]string{d1: d2, d2: d1} {
		t.Run(filepath.Base(failing), func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *rig) {
				h := c.single(2)
				h.link.hold(updates)
				moved := make(chan error, 1)
				go func() { moved <- h.Move(t.Context(), "t", 0, d2, h.level) }()
				settle()
				require.Equal(t, h.dir(d2).ID, h.recorded())
				h.drives[failing].fail(syscall.EIO)
				pass(2 * time.Second)
				h.link.mend()
				pass(time.Second)
				assert.Equal(t, survivor == d2, <-moved == nil)
				h.serves(survivor, "old")
				assert.EqualValues(t, 1, c.partition(0).Leader)
			})
		})
	}
}

func TestTopicDeletedDuringAMoveLeavesNoFolder(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		err := h.Move(t.Context(), "t", 0, d2, func(ctx context.Context, _, _ *Replica) error {
			c.deleteTopic()
			return ctx.Err()
		})
		assert.ErrorContains(t, err, "removed")
		settle()
		assert.Empty(t, append(h.folders(d1), h.folders(d2)...))
	})
}

func TestCrashAtEveryStepOfAMoveLosesNothing(t *testing.T) {
	for name, keep := range map[string]func(int) int{"power cut": nil, "kill": func(n int) int { return n }} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ends := map[string]int{}
			for step, hit := int32(1), true; hit && !t.Failed(); step++ {
				inFakeTime(t, func(t *testing.T, c *rig) {
					h := c.single(2)
					var steps atomic.Int32
					crashed := make(chan map[string]*memdisk.Disk, 1)
					for _, d := range h.drives {
						d.on(func(op memdisk.Op, _ string) error {
							if op.Mutates() && steps.Add(1) == step {
								h.link.cut(everything)
								crashed <- h.snapshot(keep)
							}
							return nil
						})
					}
					acknowledged := "old"
					ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
					defer cancel()
					_ = h.Move(ctx, "t", 0, d2, h.levelThen(func(call int) error {
						if call == 1 && h.write(h.replica(0), " during") == nil && steps.Load() < step {
							acknowledged += " during"
						}
						return nil
					}))
					settle()
					if hit = len(crashed) > 0; !hit {
						return
					}
					h.reboot(<-crashed)
					c.restart()
					h.start()

					at := h.replica(0).Dir()
					ends[at]++
					require.True(t, strings.HasPrefix(h.content(0), acknowledged), "step %d: %q", step, h.content(0))
					h.serves(at, h.content(0))
					other := map[string]string{d1: d2, d2: d1}[at]
					assert.NotContains(t, h.folders(other), "t-0", "step %d", step)
					assert.NoError(t, h.Move(t.Context(), "t", 0, other, h.level), "step %d", step)
				})
			}
			assert.Len(t, ends, 2, "crashes fall on both sides of the report")
		})
	}
}

func TestHalfMadeTargetNeverStandsInForAnUnreadableSource(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		var disks map[string]*memdisk.Disk
		require.Error(t, h.Move(t.Context(), "t", 0, d2, h.levelThen(func(int) error {
			h.put(0, " during")
			disks = h.snapshot(nil)
			return errCut
		})))
		h.reboot(disks)
		h.drives[d1].fail(syscall.EIO)
		h.start()
		assert.Error(t, h.whyNot(0))
		assert.Equal(t, failure.Online, h.dir(d2).State)

		h.drives[d1].heal()
		require.NoError(t, h.RestoreDir(t.Context(), d1))
		settle()
		h.serves(d1, "old during")
	})
}

func TestTheEndOfAMoveRefusesDeletes(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(2)
		old := h.replica(0)
		var codes []errcode.Code
		require.NoError(t, h.Move(t.Context(), "t", 0, d2, h.levelThen(func(int) error {
			codes = append(codes, ErrorCode(old.Reclaim(func() error { return nil })))
			return nil
		})))
		assert.Equal(t, []errcode.Code{errcode.None, errcode.NotLeaderOrFollower}, codes)
	})
}
