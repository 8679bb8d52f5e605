package logdirs

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/metaprops"
)

// unwatchable is a controller whose metadata cannot be had before some time.
type unwatchable struct {
	Controller
	until time.Time
	err   error
}

func (u unwatchable) Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error {
	if time.Now().Before(u.until) {
		return u.err
	}
	return u.Controller.Watch(ctx, scope, apply)
}

func TestFormatOnceWaitsForAControllerThatIsAwayButNotForOneThatRefuses(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		cfg, later := Config{ClusterID: testCluster, LogDirs: []string{d1}, FS: memdisk.New()}, time.Now().Add(5*time.Second)
		cfg.Controller = unwatchable{c, later, errcode.InconsistentClusterID}
		require.ErrorIs(t, FormatOnce(t.Context(), cfg), errcode.InconsistentClusterID)
		require.Equal(t, metaprops.Unformatted, metaprops.Load(cfg.FS, d1).State)

		cfg.Controller = unwatchable{c, later, errCut}
		require.NoError(t, FormatOnce(t.Context(), cfg))
		require.Equal(t, metaprops.Formatted, metaprops.Load(cfg.FS, d1).State)
	})
}

func TestFormatOnceNeedsAClusterIDOnlyIfEveryDirectoryIsBlank(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1)
		h.plug(d2, blankDisk())
		cfg := Config{NodeID: 1, LogDirs: []string{d2}, FS: h.fs, Controller: c}
		require.ErrorContains(t, FormatOnce(t.Context(), cfg), "ClusterID is not set")
		cfg.LogDirs = []string{d1, d2}
		require.NoError(t, FormatOnce(t.Context(), cfg))
		require.Equal(t, metaprops.Unformatted, metaprops.Load(h.fs, d2).State)
	})
}

// A damaged identity shows that the node is not new, so the blank directory may
// be a volume that failed to mount.
func TestFormatOnceFormatsNothingBesideADamagedDirectory(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		cfg := Config{ClusterID: testCluster, LogDirs: []string{d1, d2}, FS: memdisk.New(), Controller: c}
		require.NoError(t, disk.MkdirAll(cfg.FS, d1))
		require.NoError(t, disk.WriteFile(cfg.FS, filepath.Join(d1, metaprops.FileName), []byte("\x00")))
		require.NoError(t, FormatOnce(t.Context(), cfg))
		require.Equal(t, metaprops.Unformatted, metaprops.Load(cfg.FS, d2).State)
	})
}
