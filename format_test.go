package logdirs

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/metaprops"
)

func TestFormatOnceLeavesAKnownNodesBareMountPointsAlone(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.single(1)
		require.NoError(t, h.Close())
		h.fs.Unmount(d1)
		cfg := h.cfg
		cfg.Controller = h.link
		require.ErrorContains(t, FormatOnce(cfg), "node 1 has run in this cluster before")

		h.link.cut(everything)
		cfg.InitialBrokerRegistrationTimeout = time.Second
		require.ErrorContains(t, FormatOnce(cfg), "ask the controller whether the node is new")
		require.Equal(t, metaprops.Unformatted, metaprops.Load(h.fs, d1).State)

		h.link.mend()
		cfg.NodeID = 2
		require.NoError(t, FormatOnce(cfg))
		require.Equal(t, metaprops.Formatted, metaprops.Load(h.fs, d1).State)
	})
}
