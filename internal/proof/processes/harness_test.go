//go:build faults && linux

package processes

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/examples/broker/cluster"
)

const (
	host = cluster.Host
	size = cluster.Size
	// portsEach is more than a cluster uses.
	portsEach = 30
)

// portsTaken counts the ranges of ports that this process has tried, so that no two clusters share one.
var portsTaken atomic.Int32

// newCluster picks ports below those that the system hands out to clients, so
// that a process which restarts finds its own still free.
func newCluster(t *testing.T) cluster.Cluster {
	for {
		c := cluster.Cluster{Dir: t.TempDir(), Port: 10000 + (os.Getpid()%100*5+int(portsTaken.Add(1)))*portsEach}
		require.Less(t, c.Port, 32000, "no free ports")
		if portsAreFree(c) {
			return c
		}
	}
}

func portsAreFree(c cluster.Cluster) bool {
	for n := 1; n <= 20+size; n++ {
		listener, err := net.Listen("tcp", c.Addr(n))
		if err != nil {
			return false
		}
		listener.Close()
	}
	return true
}

// build compiles one of the project's commands, and returns its path.
func build(t *testing.T, pkg string) string {
	program := filepath.Join(t.TempDir(), filepath.Base(pkg))
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../../"+pkg).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

func seeds(c cluster.Cluster) []string { return []string{c.Addr(1), c.Addr(2), c.Addr(3)} }

// eventually polls on the test's own goroutine.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) || t.Failed() {
			require.NoError(t, err)
			return
		}
	}
}

func pause(ctx context.Context) {
	select {
	case <-time.After(100 * time.Millisecond):
	case <-ctx.Done():
	}
}
