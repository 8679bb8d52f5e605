package failure

import (
	"context"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/pkg/errors"
)

// Verdict is what an error means for the directory in which it happened. The
// operation itself has failed whatever the verdict.
type Verdict uint8

// The verdicts, from the mildest.
const (
	// Harmless says nothing about the directory.
	Harmless Verdict = iota
	// Suspect calls for a check of the directory's identity.
	Suspect
	// NoSpace makes the directory full.
	NoSpace
	// Unsynced is NoSpace on a sync. The kernel may have dropped the data, so
	// the handle ends as well.
	Unsynced
	// Fatal fails the directory.
	Fatal
)

// Classifier judges a non-nil error. It is called concurrently.
type Classifier func(error) Verdict

// Classify is the default [Classifier].
//
//   - Fatal: EIO, EROFS, a vanished device, a corrupt filesystem, [ErrMappedFault],
//     the kernel's other errors for a medium or its transport, and any failed sync
//     that is not listed below.
//   - NoSpace, or Unsynced on a sync: ENOSPC and EDQUOT.
//   - Harmless: EOF, an ended context, a closed file, and the process running out
//     of descriptors or memory.
//   - Suspect: all else, such as a missing file or a stale NFS handle.
//
// It knows a sync by the *fs.PathError that os.File.Sync returns, or by an
// *os.SyscallError whose name has "sync" in it, as os.NewSyscallError("fdatasync",
// err) makes. Of joined errors, the worst counts.
func Classify(err error) Verdict { return max(classify(err, false), worstSync(err)) }

// worstSync judges the failed syncs in an error's tree.
func worstSync(err error) Verdict {
	worst := Harmless
	switch e := err.(type) { //nolint:errorlint // errors.As would find only the first
	case *fs.PathError:
		if e.Op == "sync" {
			return classify(e, true)
		}
	case *os.SyscallError:
		if strings.Contains(e.Syscall, "sync") {
			return classify(e, true)
		}
	case interface{ Unwrap() []error }:
		for _, each := range e.Unwrap() {
			worst = max(worst, worstSync(each))
		}
	case interface{ Unwrap() error }:
		return worstSync(e.Unwrap())
	}
	return worst
}

func classify(err error, sync bool) Verdict {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch {
	case is(syscall.EIO, syscall.EROFS, syscall.ENODEV, syscall.ENXIO, ErrMappedFault), is(platformFatal()...), fromMedium(err):
		return Fatal
	case is(syscall.ENOSPC, syscall.EDQUOT), is(platformNoSpace()...):
		if sync {
			return Unsynced
		}
		return NoSpace
	case is(fs.ErrClosed):
		return Harmless
	case sync:
		return Fatal
	case is(io.EOF, io.ErrUnexpectedEOF, context.Canceled, context.DeadlineExceeded,
		syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EINTR, syscall.EAGAIN):
		return Harmless
	}
	return Suspect
}

// fromMedium reports whether err is one that direct I/O gives for a bad medium or transport. The
// same numbers mean other things on a socket, and for a file's name or attributes.
func fromMedium(err error) bool {
	var errno syscall.Errno
	if !errors.As(err, &errno) || !slices.Contains(platformMedium(), errno) {
		return false
	}
	var onFile *fs.PathError
	var onSocket *net.OpError
	var call *os.SyscallError
	transfers := func(op string) bool { return strings.Contains(op, "read") || strings.Contains(op, "write") }
	switch {
	case errors.As(err, &onFile):
		return transfers(onFile.Op)
	case errors.As(err, &onSocket), errno == syscall.ETIMEDOUT:
		return false
	case errors.As(err, &call):
		return transfers(call.Syscall)
	}
	return true
}
