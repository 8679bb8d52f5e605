package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/examples/broker/cluster"
	"github.com/logdirs/logdirs/metaprops"
)

func TestAFolderOfTheHTTPVersionIsRefusedUntouched(t *testing.T) {
	c := cluster.Cluster{Dir: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(c.Dir, "formatted"), nil, 0o644))
	for _, args := range [][]string{nil, {"local"}, {"broker", "1"}, {"controller", "1"}} {
		assert.ErrorContains(t, run(t.Context(), c, args), "HTTP version")
	}
	files, err := os.ReadDir(c.Dir)
	require.NoError(t, err)
	assert.Len(t, files, 1)
}

func TestAFolderKeepsItsKindOfController(t *testing.T) {
	c := cluster.Cluster{Dir: t.TempDir()}
	assert.ErrorContains(t, run(t.Context(), c, []string{"broker", "1"}), "holds no cluster")
	require.NoError(t, c.Format(t.Context(), cluster.Local))
	assert.ErrorContains(t, run(t.Context(), c, nil), "with a local controller")
	for _, args := range [][]string{{"broker"}, {"broker", "4"}, {"voter", "1"}, {"join", "server.properties"}} {
		assert.ErrorIs(t, run(t.Context(), c, args), errUsage)
	}
}

func TestADiskThatWasAddedIsUsedAfterARestart(t *testing.T) {
	c := cluster.Cluster{Dir: filepath.Join(t.TempDir(), "[cluster]")}
	require.NoError(t, c.Format(t.Context(), cluster.Local))
	disk1 := filepath.Join(c.Dir, "disk-1")
	for _, letter := range []string{"d", "c.old"} {
		_, err := metaprops.Format(disk.OS{}, metaprops.FormatOptions{Paths: []string{disk1 + letter}, ClusterID: cluster.ID, NodeID: 1})
		require.NoError(t, err)
	}
	require.NoError(t, os.RemoveAll(disk1+"b"))
	assert.Equal(t, []string{disk1 + "a", disk1 + "b", disk1 + "d"}, c.Broker(1, nil).Node.LogDirs)
	assert.Len(t, c.Broker(2, nil).Node.LogDirs, 2)
}

func TestJoinTakesTheClusterIDFromAnyFormattedDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("server.properties", []byte(`node.id=7
log.dirs=unmounted,disk
controller.quorum.bootstrap.servers=127.0.0.1:9093
controller.listener.names=CONTROLLER
advertised.listeners=PLAINTEXT://127.0.0.1:9092
`), 0o644))
	_, _, err := readSettings("server.properties")
	require.ErrorContains(t, err, "logdirs format")
	require.NoFileExists(t, filepath.Join("disk", metaprops.FileName))

	_, err = metaprops.Format(disk.OS{}, metaprops.FormatOptions{Paths: []string{"disk"}, ClusterID: "demo", NodeID: 7})
	require.NoError(t, err)
	node, controllers, err := readSettings("server.properties")
	require.NoError(t, err)
	require.Equal(t, "demo", controllers.ClusterID)
	require.Equal(t, []string{"127.0.0.1:9093"}, controllers.Controllers)
	require.EqualValues(t, 9092, node.Listeners[0].Port)
}
