package logdirs

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/metaprops"
)

func TestFormatOnceLeavesAKnownNodesBareMountPointsAlone(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(1)
		require.NoError(t, h.Close())
		h.fs.Unmount(d1)
		cfg := h.cfg
		cfg.Controller = h.link
		require.ErrorContains(t, FormatOnce(t.Context(), cfg), "node 1 has run in this cluster before")

		h.link.cut(everything)
		cfg.InitialBrokerRegistrationTimeout = time.Second
		require.ErrorContains(t, FormatOnce(t.Context(), cfg), "ask the controller whether the node is new")
		require.Equal(t, metaprops.Unformatted, metaprops.Load(h.fs, d1).State)

		h.link.mend()
		cfg.NodeID = 2
		require.NoError(t, FormatOnce(t.Context(), cfg))
		require.Equal(t, metaprops.Formatted, metaprops.Load(h.fs, d1).State)
	})
}

func TestFormatOnceFinishesAFormatThatWasCutShort(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 1)
		h.plug(d2, blankDisk())
		h.cfg.LogDirs, h.cfg.Controller = append(h.cfg.LogDirs, d2), h.link
		mistyped := h.cfg
		mistyped.ClusterID = "mistyped"
		require.ErrorIs(t, FormatOnce(t.Context(), mistyped), errcode.InconsistentClusterID)
		require.NoError(t, FormatOnce(t.Context(), h.cfg))
		require.Equal(t, metaprops.Formatted, metaprops.Load(h.fs, d2).State)

		h.start().stop()
		require.NoError(t, c.Unregister(t.Context(), 1))
		h.fs.Unmount(d2)
		require.NoError(t, FormatOnce(t.Context(), h.cfg))
		require.Equal(t, metaprops.Unformatted, metaprops.Load(h.fs, d2).State, "the node has served, known or not")
	})
}

func TestFormatOnceRefusesAnotherClustersID(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		cfg := Config{ClusterID: "mistyped", LogDirs: []string{d1}, FS: memdisk.New(), Controller: c}
		require.ErrorIs(t, FormatOnce(t.Context(), cfg), errcode.InconsistentClusterID)

		cfg.ClusterID = testCluster
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.ErrorIs(t, FormatOnce(ended, cfg), context.Canceled)
		require.Equal(t, metaprops.Unformatted, metaprops.Load(cfg.FS, d1).State)
	})
}
