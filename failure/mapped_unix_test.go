//go:build unix

package failure_test

import (
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/logdirs/logdirs/failure"
)

func TestFaultInAMappedFileFailsTheDirectoryAndNotTheProcess(t *testing.T) {
	f, err := os.Create(filepath.Join(t.TempDir(), "index"))
	require.NoError(t, err)
	defer f.Close()
	size := 2 * os.Getpagesize()
	require.NoError(t, f.Truncate(int64(size)))
	mapped, err := unix.Mmap(int(f.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(mapped)) }()

	buffer := make([]byte, size)
	for name, access := range map[string]func() error{
		"store": func() error { mapped[size-1] = 1; return nil },
		"copy":  func() error { copy(buffer, mapped); return nil },
	} {
		var gate failure.Gate
		guarded := func() error { return failure.GuardMapped(access) }
		require.NoError(t, f.Truncate(int64(size)))
		require.NoError(t, gate.Open().Do(failure.Write, guarded), name)
		require.NoError(t, f.Truncate(0))
		assert.ErrorIs(t, gate.Open().Do(failure.Write, guarded), failure.ErrMappedFault, name)
		assert.Equal(t, failure.Failed, stateOf(&gate), name)
	}
	assert.False(t, debug.SetPanicOnFault(false), "the goroutine's setting is restored")
}

func TestGuardMappedLetsErrorsAndOtherPanicsThrough(t *testing.T) {
	assert.Equal(t, io.EOF, failure.GuardMapped(failing(io.EOF)))
	assert.PanicsWithValue(t, "bug", func() { _ = failure.GuardMapped(func() error { panic("bug") }) })
	var absent *error
	assert.Panics(t, func() { _ = failure.GuardMapped(func() error { return *absent }) })
}
