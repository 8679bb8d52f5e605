//go:build faults && linux

package processes

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/admin"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
	"github.com/logdirs/logdirs/internal/proof/processes/ledger"
)

// The example runs as its users run it, and only the command logdirs touches it.
func TestDisksAreDrainedAndReplacedFromTheShell(t *testing.T) {
	programs := t.TempDir()
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", programs, "../../../examples/broker", "../../../cmd/logdirs").CombinedOutput()
	require.NoError(t, err, "%s", out)
	c := newCluster(t)
	socket, disks := c.Socket("broker", 1), c.Broker(1, nil).Node.LogDirs
	shell := func(verb, dir string) {
		out, err := exec.CommandContext(t.Context(), filepath.Join(programs, "logdirs"), verb, "--node", socket, dir).CombinedOutput()
		require.NoError(t, err, "%s", out)
		t.Logf("logdirs %s:\n%s", verb, out)
	}
	insert := func(path string) faulttest.Ext4Mount {
		mount := faulttest.Ext4(t, 64<<20)
		require.NoError(t, os.Symlink(mount.Dir, path+".new"))
		require.NoError(t, os.Rename(path+".new", path))
		return mount
	}
	worn, dying := insert(disks[0]), insert(disks[1])

	brokers := exec.Command(filepath.Join(programs, "broker"), "-dir", c.Dir, "-port", strconv.Itoa(c.Port))
	brokers.Stderr = t.Output()
	require.NoError(t, brokers.Start())
	defer func() {
		assert.NoError(t, brokers.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, brokers.Wait())
	}()
	controller, node := must(quorum.NewClient(c.Client())), admin.NewClient(socket)
	defer controller.Close()
	for id := 1; id <= size; id++ {
		eventually(t, func() error { return admin.NewClient(c.Socket("broker", id)).Ready(t.Context()) })
	}
	_, err = controller.CreateTopic(t.Context(), "orders", partitions, size)
	require.NoError(t, err)

	book := &ledger.Ledger{Seeds: seeds(c), Topic: "orders"}
	ctx, stopWriting := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stopWriting()
	writing.Go(func() { assert.NoError(t, book.WriteWithFranzGo(ctx, partitions, 5*time.Millisecond)) })
	// whole waits until the node's replicas are all in sync, and each partition has taken more records.
	whole := func() {
		for i := range int32(partitions) {
			before := book.Count(ledger.FranzGo, i)
			eventually(t, func() error {
				s, err := node.Status(t.Context())
				if err == nil && (len(s.Replicas) < partitions || s.Replicas[i].Err != nil || len(s.Replicas[i].Partition.ISR) < size || book.Count(ledger.FranzGo, i) < before+5) {
					err = fmt.Errorf("orders-%d is not whole: %+v", i, s.Replicas)
				}
				return err
			})
		}
	}
	held := func(dir int) int { return len(must(node.LogDirs(t.Context()))[dir].Replicas) }
	whole()
	require.Positive(t, held(0))

	// A disk that still works is drained, and exchanged.
	shell("drain", disks[0])
	require.Zero(t, held(0))
	whole()
	shell("retire", disks[0])
	worn.ReadOnly() // Linux refuses this while the broker has any file there open for writing.
	insert(disks[0])
	shell("add", disks[0])
	whole()

	// The other now holds every replica, and dies.
	require.Equal(t, partitions, held(0))
	dying.Shutdown()
	eventually(t, func() error {
		if !must(node.Summary(t.Context())).Dirs[0].State.Offline() {
			return fmt.Errorf("%s is not offline", disks[1])
		}
		return nil
	})
	insert(disks[1])
	shell("replace", disks[1])
	whole()

	stopWriting()
	writing.Wait()
	reading, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	acked := 0
	for i := range int32(partitions) {
		_, err := book.Verify(reading, i)
		require.NoError(t, err)
		acked += book.Count(ledger.FranzGo, i)
		// The reader saw only the leader's copy.
		eventually(t, func() error {
			return identical(must(filepath.Glob(filepath.Join(c.Dir, "disk-*", fmt.Sprint("orders-", i)))))
		})
	}
	t.Logf("%d acknowledged records were read back", acked)
}
