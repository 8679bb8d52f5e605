//go:build linux

package faulttest

import (
	"os"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// Ops is a set of operations on a [FUSEMount].
type Ops uint

// The operations that can be failed or delayed.
const (
	Lookup Ops = 1 << iota // resolving a path, stat and statfs
	Open                   // of a file or a folder
	Read
	Create // of a file or a folder
	Write  // and truncate
	SyncFile
	SyncDir
	Close // of a file that was written to, where NFS reports late errors
	Remove
	Rename
	All = 1<<iota - 1

	Sync = SyncFile | SyncDir
)

// FUSEMount passes through to a temporary folder, with faults that can be
// switched while it is in use. The kernel caches nothing of it.
type FUSEMount struct{ *Mount }

// order is a message to the keeper.
type order struct {
	Mount, Heal, SillyRename bool

	Ops   Ops
	Errno syscall.Errno
	Once  bool
	Delay time.Duration
}

// FUSE mounts a filesystem that has no fault yet.
func FUSE(t T) FUSEMount {
	t.Helper()
	dev, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	require.NoError(t, err, "this fault needs FUSE")
	require.NoError(t, dev.Close())
	m := FUSEMount{newMount(t)}
	require.NoError(t, os.Mkdir(m.site.store(), 0o755))
	m.send(order{Mount: true})
	m.Reattach()
	return m
}

func (m FUSEMount) send(o order) {
	m.t.Helper()
	require.NoError(m.t, m.keeper.orders.Encode(o))
	m.keeper.await(m.t)
}

// Fail makes ops fail with errno until Heal.
func (m FUSEMount) Fail(ops Ops, errno syscall.Errno) {
	m.t.Helper()
	m.send(order{Ops: ops, Errno: errno})
}

// FailOnce fails only the next of ops. Linux itself repeats a call on a path
// after ESTALE, so a program sees a single one only from Read, Write or Sync.
func (m FUSEMount) FailOnce(ops Ops, errno syscall.Errno) {
	m.t.Helper()
	m.send(order{Ops: ops, Errno: errno, Once: true})
}

// Delay holds each of ops for d, or until Heal. A long delay is a hang. It replaces an earlier
// delay of the same ops.
func (m FUSEMount) Delay(ops Ops, d time.Duration) {
	m.t.Helper()
	m.t.Cleanup(m.Heal)
	m.send(order{Ops: ops, Delay: d})
}

// Heal ends every failure and delay.
func (m FUSEMount) Heal() {
	m.t.Helper()
	m.send(order{Heal: true})
}

// SillyRename makes the mount act like NFS from now on. Removing or replacing
// an open file leaves it as .nfsXXXX, which cannot be removed (EBUSY) and keeps
// its folder from being removed (ENOTEMPTY). It goes shortly after the last
// close, which FUSE reports late.
func (m FUSEMount) SillyRename() {
	m.t.Helper()
	m.send(order{SillyRename: true})
}
