package ondisk

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
)

func TestARunningNodeIsNotGivenABareMountPoint(t *testing.T) {
	m := crashtest.NewMachine("/m", "/m/1")
	crashtest.Put(t, m, map[string]string{"/m/1/k/meta.properties": meta(sourceID)})
	tool, online := toolOn(m), []string{"/m/1/k"}
	require.ErrorContains(t, tool.CheckNewDisk("/m/2/k", online), "/m/1/k has a mount of its own")
	require.NoError(t, tool.CheckNewDisk("/m/2/k", []string{"/in/a/container"}))

	allowed := tool
	allowed.AllowUnmounted = []string{"/m/2/k"}
	require.NoError(t, allowed.CheckNewDisk("/m/2/k", online))

	m.Mount("/m/2", memdisk.NewDisk())
	require.NoError(t, tool.CheckNewDisk("/m/2/k", online))
}
