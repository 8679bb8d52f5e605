package memdisk

import (
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/pkg/errors"
)

// maxFileSize keeps a stray offset from exhausting memory, and lets sizes and
// offsets be stored in 32 bits.
const maxFileSize = 1<<31 - 1

var (
	errNegativeOffset  = errors.New("negative offset")
	errWriteAtInAppend = errors.New("os: invalid use of WriteAt on file opened with O_APPEND")
)

// file is an open file. It stays with its disk, whatever is mounted later.
// Simulations open one for every write, so it is packed into 64 bytes.
type file struct {
	fileInfo                   // as it was when opened, and never changed
	node                       *node
	flag, offset               int32
	epoch                      uint32
	created, closed, holdsLock bool
}

func (r *route) open(flag int, perm fs.FileMode) (*file, error) {
	d := r.disk
	p, err := d.locate(r.rel)
	if err != nil {
		return nil, err
	}
	missing := p.node == nil
	switch {
	case missing && flag&os.O_CREATE == 0:
		return nil, syscall.ENOENT
	case missing:
		n := newFile(perm)
		if err := d.create(p, n); err != nil {
			return nil, err
		}
		p.node = n
	case flag&(os.O_CREATE|os.O_EXCL) == os.O_CREATE|os.O_EXCL:
		return nil, syscall.EEXIST
	case p.node.isFolder() && openOp(flag) == OpCreate:
		return nil, syscall.EISDIR
	}
	f := &file{fileInfo: fileInfo{r.target, p.node.attrs()}, node: p.node, flag: int32(flag), epoch: d.epoch, created: missing}
	if flag&os.O_TRUNC != 0 {
		f.truncate(0)
	}
	p.node.opens++
	return f, nil
}

func openOp(flag int) Op {
	if flag&(os.O_WRONLY|os.O_RDWR|os.O_CREATE|os.O_TRUNC) != 0 {
		return OpCreate
	}
	return OpOpen
}

func (f *file) dead() bool         { return f.closed || f.epoch != f.disk.epoch }
func (f *file) has(flags int) bool { return int(f.flag)&flags != 0 }
func (f *file) writable() bool     { return f.has(os.O_WRONLY | os.O_RDWR) }

// enter locks the disk, unless it returns an error.
func (f *file) enter(op Op) error {
	if err := f.target.enter(op); err != nil {
		return err
	}
	if f.dead() {
		f.leave()
		return op.wrap(f.name, fs.ErrClosed)
	}
	return nil
}

func (f *file) Read(p []byte) (int, error) {
	if err := f.enter(OpRead); err != nil {
		return 0, err
	}
	defer f.leave()
	n, err := f.read(p, int64(f.offset))
	f.offset += int32(n)
	if n > 0 {
		return n, nil
	}
	return 0, err
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, &fs.PathError{Op: "readat", Path: f.name, Err: errNegativeOffset}
	}
	if err := f.enter(OpRead); err != nil {
		return 0, err
	}
	defer f.leave()
	return f.read(p, offset)
}

func (f *file) read(p []byte, offset int64) (int, error) {
	switch {
	case len(p) == 0:
		return 0, nil
	case f.has(os.O_WRONLY):
		return 0, OpRead.wrap(f.name, syscall.EBADF)
	case f.node.isFolder():
		return 0, OpRead.wrap(f.name, syscall.EISDIR)
	}
	n := copy(p, f.node.content.data[min(offset, f.node.size()):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *file) Write(p []byte) (int, error) {
	if err := f.enter(OpWrite); err != nil {
		return 0, err
	}
	defer f.leave()
	offset := int64(f.offset)
	if f.has(os.O_APPEND) {
		offset = f.node.size()
	}
	n, err := f.write(p, offset)
	if n > 0 {
		f.offset = int32(offset) + int32(n)
	}
	return n, OpWrite.wrap(f.name, err)
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	switch {
	case f.has(os.O_APPEND):
		return 0, errWriteAtInAppend
	case offset < 0:
		return 0, &fs.PathError{Op: "writeat", Path: f.name, Err: errNegativeOffset}
	}
	if err := f.enter(OpWrite); err != nil {
		return 0, err
	}
	defer f.leave()
	n, err := f.write(p, offset)
	return n, OpWrite.wrap(f.name, err)
}

// write stores as much of p as fits.
func (f *file) write(p []byte, offset int64) (n int, err error) {
	switch {
	case !f.writable():
		return 0, syscall.EBADF
	case offset > maxFileSize-int64(len(p)):
		return 0, syscall.EFBIG
	}
	if room := max(f.node.size()-offset+f.disk.freeBytes(), 0); int64(len(p)) > room {
		p, err = p[:room], syscall.ENOSPC
	}
	if len(p) == 0 {
		return 0, err
	}
	start, end := int(offset), int(offset)+len(p)
	f.node.edit(start, end)
	if end > len(f.node.content.data) {
		f.resize(end)
	}
	copy(f.node.content.data[start:], p)
	if f.has(os.O_SYNC) {
		f.disk.sync(f.node)
	}
	return len(p), err
}

func (f *file) resize(size int) {
	f.disk.usedBytes += int64(size) - f.node.size()
	f.node.content.resize(size)
}

func (f *file) Truncate(size int64) error {
	if err := f.enter(OpTruncate); err != nil {
		return err
	}
	defer f.leave()
	switch {
	case size < 0 || !f.writable():
		return OpTruncate.wrap(f.name, syscall.EINVAL)
	case size > maxFileSize:
		return OpTruncate.wrap(f.name, syscall.EFBIG)
	case size-f.node.size() > f.disk.freeBytes():
		return OpTruncate.wrap(f.name, syscall.ENOSPC)
	}
	f.truncate(int(size))
	return nil
}

func (f *file) truncate(size int) {
	if size != len(f.node.content.data) {
		f.node.edit(size, len(f.node.content.data))
		f.resize(size)
	}
}

func (f *file) Sync() error {
	if err := f.enter(OpSync); err != nil {
		f.syncFailed(err)
		return err
	}
	defer f.leave()
	f.disk.sync(f.node)
	return nil
}

func (f *file) Stat() (fs.FileInfo, error) {
	if err := f.enter(OpStat); err != nil {
		return nil, err
	}
	defer f.leave()
	if now := f.node.attrs(); now != f.attrs {
		return &fileInfo{f.target, now}, nil
	}
	return &f.fileInfo, nil
}

func (f *file) Close() error {
	err := f.hook(OpClose)
	f.disk.mu.Lock()
	defer f.leave()
	if f.dead() {
		return OpClose.wrap(f.name, fs.ErrClosed)
	}
	f.close()
	return OpClose.wrap(f.name, err)
}

func (f *file) close() {
	f.closed = true
	if f.holdsLock {
		f.node.locked = false
	}
	if f.created { // A file that is opened again to be written is likely to go on changing.
		f.disk.share(f.node)
	}
	f.node.opens--
	if f.node.opens == 0 {
		f.disk.closed(f.node)
	}
}
