//go:build faults && linux

package main

import (
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneCommandStartsAndStopsTheCluster(t *testing.T) {
	c := newCluster(t)
	for _, want := range [][]string{{"first"}, {"first", "second"}} {
		cmd := exec.CommandContext(t.Context(), must(os.Executable()), "-dir", c.dir, "-port", strconv.Itoa(c.port))
		cmd.Env = append(os.Environ(), commandEnv+"=1")
		cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
		require.NoError(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
		for id := 1; id <= size; id++ {
			c.insist(t, id, http.MethodGet, "/metrics", "")
		}
		if len(want) == 1 {
			c.insist(t, 1, http.MethodPut, "/topics/orders", "")
		}
		c.insist(t, 2, http.MethodPost, "/topics/orders/0", want[len(want)-1])
		assert.Equal(t, want, c.consume(t, 0))

		require.NoError(t, cmd.Cancel())
		require.NoError(t, cmd.Wait())
		assert.True(t, c.portsAreFree(), "a process was left behind")
	}
}
