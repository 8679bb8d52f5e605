package ondisk

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

const (
	// block is the unit in which filesystems usually hand out space.
	block = 4 << 10
	// chunk is small enough to stay in a processor's cache.
	chunk = 256 << 10
	// writeAhead is how much is copied before the disk is set to work on it.
	writeAhead = 32 * chunk
)

var (
	errDiffers = errors.New("the two files differ")
	buffers    = sync.Pool{New: func() any { return new([2][chunk]byte) }}
)

// attributes is what only some systems say of a file. Unknown owners are -1.
type attributes struct {
	uid, gid  int
	allocated int64
	accessed  time.Time
}

func plainAttributes(info fs.FileInfo) attributes {
	return attributes{uid: -1, gid: -1, allocated: info.Size()}
}

type extent struct{ start, end int64 }

// item is a file, link or folder, by its path from the top of its tree.
type item struct {
	path string
	info fs.FileInfo
}

// tree is a folder's content. Each folder comes after what it holds.
type tree []item

func (t Tool) walk(root string) (tree, error) {
	info, err := t.FS.Lstat(root)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	items, err := t.visit(make(tree, 0, 8), root, item{".", info})
	return items, errors.WithStack(err)
}

// visit appends an item to the tree, after whatever it holds.
func (t Tool) visit(items tree, root string, it item) (tree, error) {
	if it.info.IsDir() {
		infos, err := t.lstatAll(filepath.Join(root, it.path))
		if err != nil {
			return items, err
		}
		for _, info := range infos {
			path := info.Name()
			if it.path != "." {
				path = filepath.Join(it.path, path)
			}
			if items, err = t.visit(items, root, item{path, info}); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return items, err
			}
		}
	}
	return append(items, it), nil
}

// lstatAll describes a folder's entries, in the order of their names. It passes over
// those that vanish, since a running broker deletes segments while a plan is made.
func (t Tool) lstatAll(folder string) (infos []fs.FileInfo, err error) {
	if host, ok := t.FS.(Host); ok {
		return host.lstatAll(folder)
	}
	entries, err := t.FS.ReadDir(folder)
	for _, entry := range entries {
		if info, err := t.FS.Lstat(filepath.Join(folder, entry.Name())); err == nil {
			infos = append(infos, info)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return infos, err
}

// size returns the bytes of data in the tree, without holes, and the space
// that a copy takes.
func (items tree) size() (data, space int64) {
	for _, it := range items {
		n := int64(block)
		if it.info.Mode().IsRegular() {
			n = min(it.info.Size(), attributesOf(it.info).allocated)
			data += n
		}
		space += (n + block - 1) / block * block
	}
	return data, space
}

// checkCopyable refuses what would not be the same thing elsewhere.
func (t Tool) checkCopyable(root string, items tree) error {
	for _, it := range items {
		if it.info.Name() == metaprops.FileName {
			return notAReplica(errors.Wrap(layout.ErrLogDir, root))
		}
		kind := it.info.Mode().Type()
		if kind == 0 || kind == fs.ModeDir {
			continue
		}
		switch path := filepath.Join(root, it.path); {
		case kind != fs.ModeSymlink:
			return errors.Errorf("%s is neither a file nor a folder: remove it first", path)
		case it.path == ".":
			return errors.Errorf("%s is a symbolic link, so its data is not on this disk: move what it points to instead", path)
		default:
			target, err := t.FS.Readlink(path)
			if err != nil {
				return errors.WithStack(err)
			}
			if !filepath.IsAbs(target) && !filepath.IsLocal(filepath.Join(filepath.Dir(it.path), target)) {
				return errors.Errorf("%s is a relative link out of its folder, which a move would break: replace it with what it points to", path)
			}
			if filepath.IsAbs(target) && t.inReplica(filepath.Dir(root), target) {
				return errors.Errorf("%s is an absolute link into a replica's folder, which a move would break: replace it with what it points to", path)
			}
		}
	}
	return nil
}

func notAReplica(err error) error { return fmt.Errorf("%w; %s", err, unnest) }

// inReplica reports whether path leads into a folder of dir that can be moved.
func (t Tool) inReplica(dir, path string) bool {
	rel, _ := below(t.FS.Resolve(dir), t.routes(path))
	top, _, _ := strings.Cut(rel, string(filepath.Separator))
	_, ok := layout.ParseName(top)
	return ok
}

// copyItem copies a file or a link, and reads the file back.
func (t Tool) copyItem(from, to string, info fs.FileInfo, syncIt bool) error {
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := t.FS.Readlink(from)
		if err == nil {
			err = t.FS.Symlink(target, to)
		}
		if err == nil {
			err = t.FS.SetAttributes(to, info)
		}
		return errors.WithStack(err)
	}
	src, err := t.FS.OpenFile(from, os.O_RDONLY, 0)
	if err != nil {
		return errors.WithStack(err)
	}
	defer src.Close()
	dst, err := t.FS.OpenFile(to, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return errors.WithStack(err)
	}
	if info.Size() <= block {
		err = t.copySmall(src, dst, info.Size())
	} else if err = t.copyData(src, dst, info.Size()); err == nil {
		err = t.compare(src, dst)
	}
	if err == nil {
		err = t.FS.SetAttributes(to, info)
	}
	if err == nil && syncIt {
		err = dst.Sync()
	}
	if closeErr := dst.Close(); err == nil {
		err = closeErr
	}
	return errors.Wrapf(err, "copy %s", from)
}

// copySmall copies and compares a file of at most one block, as most of a replica's are, in few system calls.
func (t Tool) copySmall(src, dst disk.File, size int64) error {
	buffer := buffers.Get().(*[2][chunk]byte)
	defer buffers.Put(buffer)
	// The extra byte shows a file that has grown since it was measured.
	n, err := io.ReadAtLeast(src, buffer[0][:size+1], max(int(size), 1))
	switch {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case int64(n) != size:
		return errors.Wrap(errDiffers, "its size changed meanwhile")
	case size == 0:
		return nil
	}
	data, back := buffer[0][:size], buffer[1][:size]
	if _, err := dst.WriteAt(data, 0); err != nil {
		return err
	}
	if err := readAt(dst, back, 0); err != nil {
		return err
	}
	if !bytes.Equal(data, back) {
		return errDiffers
	}
	if t.progress != nil {
		t.progress(2 * size)
	}
	return nil
}

// chunks calls do with two buffers for each piece of the parts.
func (t Tool) chunks(parts []extent, do func(offset int64, a, b []byte) error) error {
	buffer := buffers.Get().(*[2][chunk]byte)
	defer buffers.Put(buffer)
	for _, part := range parts {
		for offset := part.start; offset < part.end; offset += chunk {
			n := min(part.end-offset, chunk)
			if err := do(offset, buffer[0][:n], buffer[1][:n]); err != nil {
				return err
			}
			if t.progress != nil {
				t.progress(n)
			}
		}
	}
	return nil
}

func readAt(f disk.File, into []byte, offset int64) error {
	if n, err := f.ReadAt(into, offset); n < len(into) {
		if errors.Is(err, io.EOF) {
			return errors.Wrap(errDiffers, "one was cut short meanwhile")
		}
		return err
	}
	return nil
}

func (t Tool) copyData(src, dst disk.File, size int64) error {
	parts, err := extents(src, size)
	if err != nil {
		return err
	}
	var started, end int64
	err = t.chunks(parts, func(offset int64, data, _ []byte) error {
		if err := readAt(src, data, offset); err != nil {
			return err
		}
		_, err := dst.WriteAt(data, offset)
		if end = offset + int64(len(data)); end-started >= writeAhead {
			startWriting(dst, started, end-started)
			started = end
		}
		return err
	})
	if err == nil && end < size {
		err = dst.Truncate(size)
	}
	return err
}

// compare returns errDiffers unless the files have the same bytes. It skips
// only what is a hole in both.
func (t Tool) compare(a, b disk.File) error {
	var (
		sizes [2]int64
		parts [2][]extent
	)
	for i, f := range []disk.File{a, b} {
		info, err := f.Stat()
		if err != nil {
			return err
		}
		sizes[i] = info.Size()
		parts[i], err = extents(f, sizes[i])
		if err != nil {
			return err
		}
	}
	if sizes[0] != sizes[1] {
		return errDiffers
	}
	if !slices.Equal(parts[0], parts[1]) {
		parts[0] = append(parts[0], parts[1]...)
	}
	return t.chunks(parts[0], func(offset int64, x, y []byte) error {
		if err := readAt(a, x, offset); err != nil {
			return err
		}
		if err := readAt(b, y, offset); err != nil {
			return err
		}
		if !bytes.Equal(x, y) {
			return errDiffers
		}
		return nil
	})
}

func (t Tool) compareFiles(a, b string) error {
	x, err := t.FS.OpenFile(a, os.O_RDONLY, 0)
	if err != nil {
		return errors.WithStack(err)
	}
	defer x.Close()
	y, err := t.FS.OpenFile(b, os.O_RDONLY, 0)
	if err != nil {
		return errors.WithStack(err)
	}
	defer y.Close()
	return errors.WithStack(t.compare(x, y))
}
