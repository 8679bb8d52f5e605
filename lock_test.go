package logdirs

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// An operation that outlived the lock could change the files of the directory's
// next owner.
func TestDirectoryStaysLockedUntilTheHostsStuckOperationReturns(t *testing.T) {
	stall := func(h *host) {
		thaw := h.drives[d1].hang()
		pass(time.Minute)
		thaw()
	}
	for access, begin := range map[string]func(*Replica, func() error) error{"write": (*Replica).Write, "reclaim": (*Replica).Reclaim} {
		for ending, end := range map[string]func(*host){
			"Close":           (*host).stop,
			"stall and Close": func(h *host) { stall(h); h.stop() },
			"stall and RetireDir": func(h *host) {
				stall(h)
				require.NoError(h.t, h.RetireDir(d1))
			},
		} {
			t.Run(access+", "+ending, func(t *testing.T) {
				inFakeTime(t, func(t *testing.T, c *rig) {
					h, _ := c.pair()
					stuck, release := context.WithCancel(t.Context())
					r, result := h.replica(0), make(chan error, 1)
					go func() { result <- begin(r, func() error { <-stuck.Done(); return nil }) }()
					settle()

					end(h)
					pass(5 * time.Minute)
					assert.True(t, h.locked(d1))

					release()
					assert.Error(t, <-result, "it must not be acknowledged")
					pass(5 * time.Second)
					assert.False(t, h.locked(d1))
				})
			})
		}
	}
}
