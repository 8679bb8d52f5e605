package logdirs

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/core"
)

const (
	copyPiece = 1 << 20
	// timestampGrain is the coarsest step of any filesystem's modification times. A file that
	// changed more recently than this can change again and keep its time.
	timestampGrain = 2 * time.Second
)

// CopyFiles is the [CopyFunc] for a host that keeps all of a replica in files under
// [Replica.Path], and changes them only when the node admits it: inside Write, Append and the
// like. It does not suit an engine that writes on goroutines of its own, or a store that replicas share.
//
// Files may be appended to, cut, overwritten, renamed and removed during the move. While writes
// are refused it compares, byte by byte, each file that has changed since just before it was first
// copied. For a segmented log that is the active segment. It refuses a symbolic link.
func CopyFiles(ctx context.Context, from, to *Replica) error {
	c := copier{
		ctx: ctx, fs: from.node.cfg.FS, from: from, to: to,
		settled: map[string]fs.FileInfo{}, want: make([]byte, copyPiece), have: make([]byte, copyPiece),
	}
	if err := c.folder(""); err != nil {
		to.settled = nil // The call may have left any file half copied.
		return err
	}
	to.settled = c.settled
	return nil
}

// copier is one call of CopyFiles. The names that its methods take are relative to both folders.
type copier struct {
	ctx        context.Context
	fs         disk.FS
	from, to   *Replica
	want, have []byte
	// settled has the files that the next call may skip if they are unchanged, should this one succeed.
	settled map[string]fs.FileInfo
}

func (c *copier) source(name string) string { return filepath.Join(c.from.Path(), name) }
func (c *copier) target(name string) string { return filepath.Join(c.to.Path(), name) }

// read runs io on the source, and reports whether the file was still there. The host may remove
// one during the first call, which casts no doubt on the disk.
func (c *copier) read(io func() error) (found bool, err error) {
	if err := c.ctx.Err(); err != nil {
		return false, err
	}
	err = c.from.Read(func() error {
		err := io()
		found = err == nil
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return found, err
}

func (c *copier) folder(name string) error {
	var entries []fs.DirEntry
	found, err := c.read(func() (err error) { entries, err = c.fs.ReadDir(c.source(name)); return err })
	switch {
	case err != nil:
		return err
	case !found && name == "":
		return errors.Wrap(fs.ErrNotExist, c.from.Path())
	}
	if err := c.prune(name, entries); err != nil {
		return err
	}
	for _, entry := range entries {
		var err error
		switch child := filepath.Join(name, entry.Name()); {
		case name == "" && core.OwnFile(entry.Name()):
		case entry.IsDir():
			err = c.subfolder(child)
		case entry.Type().IsRegular():
			err = c.file(child)
		default:
			err = errors.Errorf("%s is neither a plain file nor a folder", c.source(child))
		}
		if err != nil {
			return err
		}
	}
	return c.to.Write(func() error { return c.fs.SyncDir(c.target(name)) })
}

func (c *copier) subfolder(name string) error {
	var info fs.FileInfo
	found, err := c.read(func() (err error) { info, err = c.fs.Stat(c.source(name)); return err })
	if err != nil || !found {
		return err
	}
	err = c.to.Write(func() error {
		if err := c.fs.Mkdir(c.target(name), info.Mode().Perm()|0o700); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.folder(name)
}

// prune removes from a folder of the target what the source no longer has.
func (c *copier) prune(name string, wanted []fs.DirEntry) error {
	kinds := make(map[string]fs.FileMode, len(wanted))
	for _, entry := range wanted {
		kinds[entry.Name()] = entry.Type()
	}
	return c.to.Write(func() error {
		entries, err := c.fs.ReadDir(c.target(name))
		for _, entry := range entries {
			kind, kept := kinds[entry.Name()]
			if kept && kind == entry.Type() || name == "" && core.OwnFile(entry.Name()) {
				continue
			}
			if err := disk.RemoveAll(c.fs, c.target(filepath.Join(name, entry.Name()))); err != nil {
				return err
			}
		}
		return err
	})
}

func (c *copier) file(name string) error {
	var source, target disk.File
	defer func() {
		for _, f := range []disk.File{source, target} {
			if f != nil {
				f.Close() // What was written has been synced, or the move has failed.
			}
		}
	}()
	var info fs.FileInfo
	found, err := c.read(func() error {
		f, err := c.fs.OpenFile(c.source(name), os.O_RDONLY, 0)
		if err == nil {
			source = f
			info, err = f.Stat()
		}
		return err
	})
	if err != nil || !found {
		return err
	}
	if unchanged(c.to.settled[name], info) {
		c.settled[name] = info
		return nil
	}
	if err := c.settle(name, source, info); err != nil {
		return err
	}
	err = c.to.Write(func() error {
		f, err := c.fs.OpenFile(c.target(name), os.O_RDWR|os.O_CREATE, info.Mode().Perm()|0o600)
		if err == nil {
			target = f
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.content(source, target, info.Size())
}

func unchanged(before, now fs.FileInfo) bool {
	return before != nil && os.SameFile(before, now) && before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}

// settle remembers a file if any later change to it is sure to show in its modification time. A
// write through a memory map shows only if the page was clean, so the file is synced first.
func (c *copier) settle(name string, source disk.File, info fs.FileInfo) error {
	if info.ModTime().IsZero() || time.Since(info.ModTime()) <= timestampGrain {
		return nil
	}
	return c.from.Read(func() error {
		err := source.Sync()
		if err == nil {
			c.settled[name] = info
		}
		if errors.Is(err, fs.ErrPermission) { // Windows syncs no file that is open for reading.
			return nil
		}
		return err
	})
}

// content writes the pieces that differ. It stops at size, so that a busy file is not chased forever.
func (c *copier) content(source, target disk.File, size int64) error {
	for at := int64(0); at < size; at += copyPiece {
		var want []byte
		_, err := c.read(func() (err error) { want, err = readPiece(source, c.want[:min(copyPiece, size-at)], at); return err })
		if err != nil {
			return err
		}
		err = c.to.Write(func() error {
			have, err := readPiece(target, c.have[:len(want)], at)
			if err == nil && !bytes.Equal(have, want) {
				_, err = target.WriteAt(want, at)
			}
			// One sync of a whole large file would hold up the disk's other replicas and its probes.
			if err == nil && (at/copyPiece+1)%32 == 0 {
				err = target.Sync()
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return c.to.Write(func() error {
		if err := target.Truncate(size); err != nil {
			return err
		}
		return target.Sync()
	})
}

// readPiece fills as much of buffer as the file has.
func readPiece(f disk.File, buffer []byte, at int64) ([]byte, error) {
	n, err := f.ReadAt(buffer, at)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buffer[:n], err
}
