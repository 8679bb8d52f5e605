package failure_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"runtime"
	"syscall"
	"testing"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"

	"github.com/logdirs/logdirs/failure"
)

func TestErrorsOfTheMediumAreFatalOnlyFromAFilesData(t *testing.T) {
	if runtime.GOOS != "linux" {
		return // The table is that of Linux.
	}
	for err, want := range map[error]failure.Verdict{
		&fs.PathError{Op: "read", Err: syscall.ETIMEDOUT}: failure.Fatal,
		&fs.PathError{Op: "write", Err: syscall.ENOLINK}:  failure.Fatal,
		os.NewSyscallError("pread", syscall.EILSEQ):       failure.Fatal,
		syscall.EILSEQ: failure.Fatal,
		&fs.PathError{Op: "open", Err: syscall.EILSEQ}:                                 failure.Suspect,
		&net.OpError{Op: "write", Err: os.NewSyscallError("write", syscall.ETIMEDOUT)}: failure.Suspect,
	} {
		assert.Equal(t, want, failure.Classify(err), "%v", err)
	}
}

func TestClassify(t *testing.T) {
	for _, tc := range []struct {
		errs            []error
		onWrite, onSync failure.Verdict
	}{
		{[]error{syscall.EIO, syscall.EROFS, syscall.ENODEV, syscall.ENXIO, failure.ErrMappedFault}, failure.Fatal, failure.Fatal},
		{[]error{syscall.ENOSPC, syscall.EDQUOT}, failure.NoSpace, failure.Unsynced},
		{[]error{fs.ErrClosed}, failure.Harmless, failure.Harmless},
		{[]error{io.EOF, context.Canceled, context.DeadlineExceeded, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM}, failure.Harmless, failure.Fatal},
		{[]error{syscall.ENOENT, syscall.ESTALE, syscall.EBUSY, syscall.ENOTEMPTY, syscall.EACCES, errors.New("other")}, failure.Suspect, failure.Fatal},
		{[]error{fmt.Errorf("%w and %w", io.EOF, syscall.EIO)}, failure.Fatal, failure.Fatal},
	} {
		for _, err := range tc.errs {
			assert.Equal(t, tc.onWrite, failure.Classify(err), "bare %v", err)
			for op, want := range map[string]failure.Verdict{"write": tc.onWrite, "sync": tc.onSync} {
				assert.Equal(t, want, failure.Classify(errors.Wrap(&fs.PathError{Op: op, Err: err}, "append")), "%s: %v", op, err)
			}
		}
	}
}

func TestClassifyFindsASyncAnywhere(t *testing.T) {
	both := func(errno error) error {
		return fmt.Errorf("%w, %w", &fs.PathError{Op: "write", Err: errno}, &fs.PathError{Op: "sync", Err: errno})
	}
	assert.Equal(t, failure.Unsynced, failure.Classify(both(syscall.ENOSPC)))
	assert.Equal(t, failure.Fatal, failure.Classify(errors.Wrap(both(syscall.ESTALE), "append")))
	assert.Equal(t, failure.Unsynced, failure.Classify(os.NewSyscallError("fdatasync", syscall.EDQUOT)))
	assert.Equal(t, failure.NoSpace, failure.Classify(os.NewSyscallError("fallocate", syscall.ENOSPC)))
}
