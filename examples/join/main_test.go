package main

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/metaprops"
)

func TestTheClusterIDComesFromAnyFormattedDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("server.properties", []byte(`node.id=7
log.dirs=unmounted,disk
controller.quorum.bootstrap.servers=127.0.0.1:9093
controller.listener.names=CONTROLLER
advertised.listeners=PLAINTEXT://127.0.0.1:9092
`), 0o644))
	require.ErrorContains(t, run(t.Context(), "server.properties", io.Discard), "logdirs format")
	require.NoFileExists(t, filepath.Join("disk", metaprops.FileName))

	_, err := metaprops.Format(disk.OS{}, metaprops.FormatOptions{Paths: []string{"disk"}, ClusterID: "demo", NodeID: 7})
	require.NoError(t, err)
	cfg, quorum, err := readSettings("server.properties")
	require.NoError(t, err)
	require.Equal(t, "demo", quorum.ClusterID)
	require.Equal(t, []string{"127.0.0.1:9093"}, quorum.Controllers)
	require.EqualValues(t, 9092, cfg.Listeners[0].Port)
}
