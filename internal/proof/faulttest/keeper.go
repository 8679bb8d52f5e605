//go:build linux

package faulttest

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// keeperEnv turns a test binary into the keeper of the site that it names.
const keeperEnv = "LOGDIRS_FAULTTEST_SITE"

// keeper is the process that cleans up a site, and serves FUSE there. The test
// cannot do either: one that dies while writing to a frozen disk, or to a FUSE
// mount that it serves itself, hangs in the kernel.
type keeper struct {
	orders  *json.Encoder
	replies *json.Decoder
}

func startKeeper(t T, s site) *keeper {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), keeperEnv+"="+string(s))
	cmd.Stderr = os.Stderr
	// A test that is stuck in the kernel never closes its pipes, but its other
	// threads do die. Its own process group spares the keeper a Ctrl-C.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM, Setpgid: true}
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)

	result := make(chan error)
	go func() {
		// Pdeathsig follows the thread that started the child, so set one aside.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		result <- err
		if err == nil {
			result <- cmd.Wait()
		}
	}()
	require.NoError(t, <-result)
	t.Cleanup(func() {
		_ = stdin.Close() // fails only if the keeper has gone, which Wait reports
		assert.NoError(t, <-result, "cleaning up %s", s)
	})
	k := &keeper{json.NewEncoder(stdin), json.NewDecoder(stdout)}
	k.await(t)
	return k
}

// await reads a reply, which is the text of an error or empty.
func (k *keeper) await(t T) {
	t.Helper()
	var problem string
	require.NoError(t, k.replies.Decode(&problem))
	require.Empty(t, problem)
}

func init() {
	if s := site(os.Getenv(keeperEnv)); s != "" {
		if err := keep(s); err != nil {
			fmt.Fprintln(os.Stderr, "faulttest:", err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

func keep(s site) error {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGPIPE)
	fs := newFaultyFS()
	go func() {
		fs.obey(s, os.Stdin, os.Stdout)
		stop <- syscall.SIGTERM
	}()
	<-stop

	fs.apply(order{Heal: true})
	_ = s.ioctl(ioctlThaw, 0) // most mounts are not frozen
	for _, path := range []string{s.dir(), s.home()} {
		err := unix.Unmount(path, unix.MNT_DETACH)
		for err == nil { // one for each Reattach
			err = unix.Unmount(path, unix.MNT_DETACH)
		}
		// Without the right to unmount, the test had none to mount.
		if !errors.Is(err, unix.EINVAL) && !errors.Is(err, os.ErrNotExist) && !errors.Is(err, os.ErrPermission) {
			return errors.Wrapf(err, "unmount %s", path)
		}
	}
	return os.RemoveAll(string(s))
}

// obey carries out orders until there are no more.
func (f *faultyFS) obey(s site, in io.Reader, out io.Writer) {
	orders, replies := json.NewDecoder(in), json.NewEncoder(out)
	for problem := ""; replies.Encode(problem) == nil; {
		var o order
		if orders.Decode(&o) != nil {
			return
		}
		if !o.Mount {
			f.apply(o)
		} else if err := f.mount(s); err != nil {
			problem = err.Error()
		}
	}
}
