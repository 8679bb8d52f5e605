//go:build faults && linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/core"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
	"github.com/logdirs/logdirs/metaprops"
)

func formatForWatch(t *testing.T, dir string) {
	_, err := metaprops.Format(disk.OS{}, metaprops.FormatOptions{Paths: []string{dir}, ClusterID: "test", NodeID: 1})
	require.NoError(t, err)
}

// Here even closing the probe file hangs, as it does on NFS.
func TestWatchRunsItsCommandAndServesMetricsWhileAFileHangs(t *testing.T) {
	mount, ran := faulttest.FUSE(t), filepath.Join(t.TempDir(), "ran")
	formatForWatch(t, mount.Dir)
	watch := exec.Command("logdirs", "watch", "--probe-interval=50ms", "--stall-timeout=1s", "--metrics=127.0.0.1:0", "--on=hung", mount.Dir, "--", "touch", ran)
	out, err := watch.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, watch.Start())
	defer func() {
		mount.Heal()
		assert.NoError(t, watch.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, watch.Wait())
	}()
	lines, url := bufio.NewReader(out), ""
	_, err = fmt.Fscanf(lines, "Metrics are at %s\n", &url)
	require.NoError(t, err)
	line, _ := lines.ReadString('\n')
	require.Contains(t, line, "is healthy")

	mount.Delay(faulttest.Sync|faulttest.Close, time.Hour)
	require.Eventually(t, func() bool { _, err := os.Stat(ran); return err == nil }, time.Minute, 10*time.Millisecond)
	resp, err := http.Get(url)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	assert.Contains(t, string(body), fmt.Sprintf(`logdirs_dir_state{logdirectory=%q,state="stalled"} 1`, mount.Dir))
}

func TestProbeThatAnUnmountOvertakesWritesNothing(t *testing.T) {
	mount := faulttest.Tmpfs(t, 1<<20, 0)
	formatForWatch(t, mount.Dir)
	mount.Unmount()
	_, err := probeFS{}.OpenFile(filepath.Join(mount.Dir, core.ProbeFile), os.O_WRONLY|os.O_CREATE, 0o644)
	assert.ErrorIs(t, err, fs.ErrNotExist)
}
