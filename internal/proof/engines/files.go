package engines

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/logdirs/logdirs/disk"
)

// files is Pebble's filesystem, on top of a gated one.
//
// Pebble ends the process when it cannot write its log or its manifest, in places from which no
// caller can recover. So it never hears of a change that has failed. From the first failure on, every
// change is skipped and every read fails. The disk is then as a crash would have left it, which Pebble
// recovers from, and [store.use] keeps anything from being acknowledged.
type files struct {
	gated disk.FS
	// failed ends with the first failure as its cause.
	failed context.Context
	fail   context.CancelCauseFunc
}

func newFiles(gated disk.FS) *files {
	f := &files{gated: gated}
	f.failed, f.fail = context.WithCancelCause(context.Background())
	return f
}

func (f *files) err() error { return context.Cause(f.failed) }

// change makes a change unless one has failed, and always reports success.
func (f *files) change(do func() error) error {
	if f.err() == nil {
		if err := do(); err != nil {
			f.fail(err)
		}
	}
	return nil
}

// look reads unless something has failed. Pebble expects a file to end, or to be missing.
func look[T any](f *files, read func() (T, error)) (result T, err error) {
	if f.err() != nil {
		return result, errClosed
	}
	result, err = read()
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
		f.fail(err)
	}
	return result, err
}

func (f *files) openToWrite(name string, flag int) (vfs.File, error) {
	opened := &file{files: f, written: true}
	err := f.change(func() (err error) {
		opened.gated, err = f.gated.OpenFile(name, os.O_RDWR|os.O_CREATE|flag, 0o644)
		return err
	})
	return opened, err
}

func (f *files) Create(name string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	return f.openToWrite(name, os.O_TRUNC)
}

func (f *files) OpenReadWrite(name string, _ vfs.DiskWriteCategory, _ ...vfs.OpenOption) (vfs.File, error) {
	return f.openToWrite(name, 0)
}

func (f *files) ReuseForWrite(from, to string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	if err := f.Rename(from, to); err != nil {
		return nil, err
	}
	return f.openToWrite(to, 0)
}

func (f *files) Open(name string, _ ...vfs.OpenOption) (vfs.File, error) {
	gated, err := look(f, func() (disk.File, error) { return f.gated.OpenFile(name, os.O_RDONLY, 0) })
	if err != nil {
		return nil, err
	}
	return &file{files: f, gated: gated}, nil
}

func (f *files) OpenDir(name string) (vfs.File, error) { return &folder{file{files: f}, name}, nil }

func (f *files) Remove(name string) error { return f.RemoveAll(name) }

func (f *files) RemoveAll(name string) error {
	return f.change(func() error { return disk.RemoveAll(f.gated, name) })
}

func (f *files) Rename(from, to string) error {
	return f.change(func() error { return f.gated.Rename(from, to) })
}

func (f *files) MkdirAll(name string, _ fs.FileMode) error {
	return f.change(func() error { return disk.MkdirAll(f.gated, name) })
}

func (f *files) Lock(name string) (io.Closer, error) {
	return look(f, func() (io.Closer, error) { return f.gated.Lock(name) })
}

func (f *files) List(name string) (names []string, err error) {
	entries, err := look(f, func() ([]fs.DirEntry, error) { return f.gated.ReadDir(name) })
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func (f *files) Stat(name string) (vfs.FileInfo, error) {
	info, err := look(f, func() (fs.FileInfo, error) { return f.gated.Stat(name) })
	return fileInfo{info}, err
}

func (f *files) GetDiskUsage(name string) (vfs.DiskUsage, error) {
	u, err := look(f, func() (disk.Usage, error) { return f.gated.Usage(name) })
	return vfs.DiskUsage{AvailBytes: uint64(u.FreeBytes), TotalBytes: uint64(u.Bytes), UsedBytes: uint64(u.Bytes - u.FreeBytes)}, err
}

// Link is only for checkpoints and ingested tables, which Pebble then copies.
func (*files) Link(string, string) error      { return errors.ErrUnsupported }
func (*files) PathBase(path string) string    { return filepath.Base(path) }
func (*files) PathDir(path string) string     { return filepath.Dir(path) }
func (*files) PathJoin(elem ...string) string { return filepath.Join(elem...) }
func (*files) Unwrap() vfs.FS                 { return nil }

type fileInfo struct{ fs.FileInfo }

func (fileInfo) DeviceID() vfs.DeviceID { return vfs.DeviceID{} }

// unwritten describes a file whose changes are skipped.
type unwritten struct{ fileInfo }

func (unwritten) Size() int64 { return 0 }

// file is an open file.
type file struct {
	files *files
	// gated is nil if making the file was skipped.
	gated   disk.File
	written bool
}

func (f *file) Read(p []byte) (int, error) {
	return look(f.files, func() (int, error) { return f.gated.Read(p) })
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	return look(f.files, func() (int, error) { return f.gated.ReadAt(p, offset) })
}

func (f *file) Stat() (vfs.FileInfo, error) {
	info, err := look(f.files, func() (fs.FileInfo, error) { return f.gated.Stat() })
	if err != nil && f.written {
		f.files.fail(err)
		return unwritten{}, nil // Pebble measures a log that it reuses, as part of making it.
	}
	return fileInfo{info}, err
}

func (f *file) Write(p []byte) (int, error) {
	return len(p), f.files.change(func() error { _, err := f.gated.Write(p); return err })
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	return len(p), f.files.change(func() error { _, err := f.gated.WriteAt(p, offset); return err })
}

func (f *file) Sync() error { return f.files.change(func() error { return f.gated.Sync() }) }

// Close releases the descriptor whatever has failed, so that the disk can be unmounted.
func (f *file) Close() error {
	if f.gated != nil {
		if err := f.gated.Close(); err != nil {
			f.files.fail(err)
		}
	}
	return nil
}

func (f *file) SyncData() error              { return f.Sync() }
func (*file) SyncTo(int64) (bool, error)     { return false, nil }
func (*file) Preallocate(int64, int64) error { return nil }
func (*file) Prefetch(int64, int64) error    { return nil }
func (*file) Fd() uintptr                    { return vfs.InvalidFd }

// folder is a directory, which Pebble opens only to sync it.
type folder struct {
	file
	name string
}

func (f *folder) Sync() error {
	return f.files.change(func() error { return f.files.gated.SyncDir(f.name) })
}
