package ondisk

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/logdirs/logdirs/disk"
)

// probeVariable turns a copy of this program into the test of one directory.
const probeVariable = "LOGDIRS_PROBE_WRITES"

// The copy removes a folder that does not exist. That changes nothing, but Linux makes it
// wait like any write while the filesystem is frozen.
func init() { //nolint:gochecknoinits // Every program with this package must do it, a test's too.
	if dir := os.Getenv(probeVariable); dir != "" {
		// The parent may be gone by then, and a lookup that hangs holds up others of that path.
		time.AfterFunc(patience+time.Second, func() { unix.Exit(0) })
		_ = unix.Rmdir(filepath.Join(dir, ".absent-"+rand.Text()))
		unix.Exit(0)
	}
}

// TakesWrites implements prober. No signal ends the wait for a frozen filesystem, and a
// process cannot exit during it. So the wait is left to a child, which ends at the thaw.
func (Host) TakesWrites(dir string, within time.Duration) bool {
	child := exec.Command("/proc/self/exe") //nolint:noctx // Wait would outlast the context.
	child.Env = []string{probeVariable + "=" + dir}
	if child.Start() != nil {
		return true // Nothing speaks against it.
	}
	ended := make(chan struct{})
	go func() {
		_ = child.Wait() // Only the time that it takes matters.
		close(ended)
	}()
	select {
	case <-ended:
		return true
	case <-time.After(within):
		_ = child.Process.Kill()
		return false
	}
}

// Uncache implements prober. Whoever reads the file next meets any error.
func (Host) Uncache(name string) {
	if f, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
		_ = disk.DropCache(f)
		f.Close()
	}
}
