package disk

import (
	"io"
	"io/fs"
	"os"

	"github.com/pkg/errors"
)

// OS is the operating system's filesystem.
type OS struct{}

var _ FS = OS{}

// OpenFile is [os.OpenFile], except that it does not hang on a named pipe.
func (OS) OpenFile(name string, flag int, perm fs.FileMode) (File, error) {
	f, err := os.OpenFile(name, flag|openFlags, perm)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Stat is [os.Stat].
func (OS) Stat(name string) (fs.FileInfo, error) { return os.Stat(name) }

// ReadDir is [os.ReadDir].
func (OS) ReadDir(name string) ([]fs.DirEntry, error) { return os.ReadDir(name) }

// Mkdir is [os.Mkdir].
func (OS) Mkdir(name string, perm fs.FileMode) error { return os.Mkdir(name, perm) }

// Rename is [os.Rename].
func (OS) Rename(from, to string) error { return os.Rename(from, to) }

// Remove is [os.Remove].
func (OS) Remove(name string) error { return os.Remove(name) }

// SyncDir makes a directory's entries durable. Windows has no such operation,
// so there it only checks that the directory exists.
func (OS) SyncDir(name string) error { return syncDir(name) }

// Usage measures the filesystem that holds name.
func (OS) Usage(name string) (Usage, error) {
	u, err := usage(name)
	if err != nil {
		return Usage{}, &fs.PathError{Op: "statfs", Path: name, Err: err}
	}
	return u, nil
}

// Lock takes the kind of lock that Kafka's JVM takes, so each excludes the
// other. It also excludes a second holder within this process. Closing the
// result leaves the file in place: the next holder then needs no free space.
func (OS) Lock(name string) (io.Closer, error) {
	// Kafka deletes its lock file after unlocking it, and a lock on a deleted
	// file excludes nobody.
	for range 10 {
		f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o644)
		if err != nil {
			return nil, err
		}
		held, err := lock(f)
		if err != nil {
			f.Close()
			return nil, &fs.PathError{Op: "lock", Path: name, Err: err}
		}
		linked, err := isLinked(f)
		if linked {
			return held, nil
		}
		held.Close()
		if err != nil {
			return nil, err
		}
	}
	return nil, &fs.PathError{Op: "lock", Path: name, Err: ErrLocked}
}

// isLinked reports whether f is still the file that its name leads to.
func isLinked(f *os.File) (bool, error) {
	opened, err := f.Stat()
	if err != nil {
		return false, err
	}
	named, err := os.Stat(f.Name())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil && os.SameFile(opened, named), err
}
