package core

import (
	"io"
	"io/fs"
	"os"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/failure"
)

// gatedFS passes each of the library's own operations through a directory's
// gate. A long task thus stops where the directory fails, and counts as stuck
// only if one of its steps is. All are admitted on a full directory, where the
// disk itself has the last word.
type gatedFS struct {
	fs   disk.FS
	gate *failure.Gate
	// handle is on the directory's own gate, which only times the operations.
	handle *failure.Handle
	// owner is set instead of handle if the operations are those of a host's engine.
	owner *Copy
}

func (c *Core) gatedFS(d *Dir) *gatedFS {
	return &gatedFS{fs: c.cfg.FS, gate: d.gate, handle: d.own.Open()}
}

// pass runs one operation. The caller gets its error as it is, and a missing
// file, which tasks often expect, casts no suspicion on the directory.
func (g *gatedFS) pass(io func() error) error {
	if g.owner != nil {
		return g.owner.passEngine(io)
	}
	if state, refusal := g.gate.State(); state.Offline() {
		return refusal
	}
	op, err := g.handle.Begin(failure.Read)
	if err != nil {
		return err
	}
	err = g.judge(io())
	_ = op.End(nil) // If the gate has shut, the next operation is refused and the task's result ignored.
	return err
}

// judge tells the gate of an error that is the disk's, and returns it as it is.
func (g *gatedFS) judge(err error) error {
	//nolint:errorlint // A reader returns io.EOF itself, as it does to every probe.
	if err != nil && err != io.EOF && g.gate.Classify(err) > failure.Suspect {
		g.gate.Report(err)
	}
	return err
}

func passFor[T any](g *gatedFS, io func() (T, error)) (result T, err error) {
	err = g.pass(func() error {
		result, err = io()
		return err
	})
	return result, err
}

// passOpen is like passFor, and closes what was opened if the gate has shut meanwhile.
func (g *gatedFS) passOpen(open func() (io.Closer, error)) (io.Closer, error) {
	var opened io.Closer
	err := g.pass(func() error {
		result, err := open()
		switch {
		case err != nil:
		case g.owner != nil:
			opened = g.owner.track(result)
		default:
			opened = result
		}
		return err
	})
	if err == nil {
		return opened, nil
	}
	if opened != nil {
		_ = opened.Close() // The refusal is the error that matters.
	}
	return nil, err
}

func (g *gatedFS) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	if flag&os.O_CREATE != 0 {
		if err := g.mayCreate(name); err != nil {
			return nil, err
		}
	}
	f := &gatedFile{fs: g}
	closer, err := g.passOpen(func() (_ io.Closer, err error) {
		f.file, err = g.fs.OpenFile(name, flag, perm)
		return f.file, err
	})
	if err != nil {
		return nil, err
	}
	f.closer = closer
	return f, nil
}

func (g *gatedFS) Stat(name string) (fs.FileInfo, error) {
	return passFor(g, func() (fs.FileInfo, error) { return g.fs.Stat(name) })
}

func (g *gatedFS) ReadDir(name string) ([]fs.DirEntry, error) {
	return passFor(g, func() ([]fs.DirEntry, error) { return g.fs.ReadDir(name) })
}

func (g *gatedFS) Mkdir(name string, perm fs.FileMode) error {
	if err := g.mayCreate(name); err != nil {
		return err
	}
	return g.pass(func() error { return g.fs.Mkdir(name, perm) })
}

func (g *gatedFS) Rename(from, to string) error {
	return g.pass(func() error { return g.fs.Rename(from, to) })
}

func (g *gatedFS) Remove(name string) error {
	return g.pass(func() error { return g.fs.Remove(name) })
}

func (g *gatedFS) SyncDir(name string) error {
	return g.pass(func() error { return g.fs.SyncDir(name) })
}

func (g *gatedFS) Lock(name string) (io.Closer, error) {
	if err := g.mayCreate(name); err != nil {
		return nil, err
	}
	return g.passOpen(func() (io.Closer, error) { return g.fs.Lock(name) })
}

func (g *gatedFS) Usage(name string) (disk.Usage, error) {
	return passFor(g, func() (disk.Usage, error) { return g.fs.Usage(name) })
}

// Flusher implements [disk.FlushFS].
func (g *gatedFS) Flusher(dir string) disk.Flusher {
	flusher, _ := passFor(g, func() (disk.Flusher, error) { return disk.OpenFlusher(g.fs, dir), nil })
	if flusher == nil {
		return nil
	}
	return gatedFlusher{flusher, g}
}

type gatedFlusher struct {
	disk.Flusher
	fs *gatedFS
}

// Flush does not count as stuck when it is the core's own. It waits for all that the host
// has written too, so a healthy disk can take any time over it. Probes find one that hangs.
func (f gatedFlusher) Flush() error {
	if f.fs.owner != nil {
		return f.fs.pass(f.Flusher.Flush)
	}
	if state, refusal := f.fs.gate.State(); state.Offline() {
		return refusal
	}
	return f.fs.judge(f.Flusher.Flush())
}

type gatedFile struct {
	fs   *gatedFS
	file disk.File
	// closer closes file.
	closer io.Closer
}

func (f *gatedFile) Read(p []byte) (int, error) {
	return passFor(f.fs, func() (int, error) { return f.file.Read(p) })
}

func (f *gatedFile) ReadAt(p []byte, off int64) (int, error) {
	return passFor(f.fs, func() (int, error) { return f.file.ReadAt(p, off) })
}

func (f *gatedFile) Write(p []byte) (int, error) {
	return passFor(f.fs, func() (int, error) { return f.file.Write(p) })
}

func (f *gatedFile) WriteAt(p []byte, off int64) (int, error) {
	return passFor(f.fs, func() (int, error) { return f.file.WriteAt(p, off) })
}

func (f *gatedFile) Stat() (fs.FileInfo, error) { return passFor(f.fs, f.file.Stat) }

func (f *gatedFile) Sync() error { return f.fs.pass(f.file.Sync) }

func (f *gatedFile) DropCache() error {
	return f.fs.pass(func() error { return disk.DropCache(f.file) })
}

func (f *gatedFile) Truncate(size int64) error {
	return f.fs.pass(func() error { return f.file.Truncate(size) })
}

// Close releases the descriptor even if the gate has shut.
func (f *gatedFile) Close() error {
	closed := false
	err := f.fs.pass(func() error {
		closed = true
		return f.closer.Close()
	})
	if !closed {
		_ = f.closer.Close() // The refusal is the error that matters.
	}
	return err
}
