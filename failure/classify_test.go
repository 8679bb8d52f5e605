package failure_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"syscall"
	"testing"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"

	"github.com/logdirs/logdirs/failure"
)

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
