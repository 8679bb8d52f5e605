package disk

import (
	"io"
	"io/fs"

	"github.com/pkg/errors"
)

// FS is the filesystem as the library uses it. Paths are the operating
// system's. Methods behave like their namesakes in package os, return the same
// error types, and are safe for concurrent use.
type FS interface {
	OpenFile(name string, flag int, perm fs.FileMode) (File, error)
	Stat(name string) (fs.FileInfo, error)
	// ReadDir returns a directory's entries, sorted by name.
	ReadDir(name string) ([]fs.DirEntry, error)
	Mkdir(name string, perm fs.FileMode) error
	Rename(from, to string) error
	Remove(name string) error
	// SyncDir makes a directory's entries durable.
	SyncDir(name string) error
	// Lock takes an exclusive lock on a file, which it creates if need be,
	// until the result is closed. It does not wait: the error wraps
	// [ErrLocked] if someone else holds the lock.
	Lock(name string) (io.Closer, error)
	// Usage measures the filesystem that holds name.
	Usage(name string) (Usage, error)
}

// File is an open file. An *os.File is one.
type File interface {
	io.ReadWriteCloser
	io.ReaderAt
	io.WriterAt
	Stat() (fs.FileInfo, error)
	Sync() error
	Truncate(size int64) error
}

// Usage is the size of a filesystem and what this process may still use of
// it. Inodes is 0 where the filesystem has no fixed number of them.
type Usage struct {
	Bytes, FreeBytes   int64
	Inodes, FreeInodes int64
}

// ErrLocked means that someone else holds a lock, as opposed to locking having
// failed.
var ErrLocked = errors.New("locked by another broker or tool")
