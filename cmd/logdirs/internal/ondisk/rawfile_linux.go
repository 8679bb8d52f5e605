package ondisk

import (
	"io"
	"io/fs"
	"os"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/logdirs/logdirs/disk"
)

// rawFile puts off making an os.File until something needs one. Making it is
// a third of the system calls for a small file, and verify reads two of those
// for each replica. It is for one goroutine.
type rawFile struct {
	fd   int
	name string
	file *os.File
}

func open(name string, flag int, perm fs.FileMode) (fd int, err error) {
	for {
		fd, err := unix.Open(name, flag|unix.O_CLOEXEC, uint32(perm))
		if err == nil {
			return fd, nil
		} else if !errors.Is(err, unix.EINTR) {
			return 0, &fs.PathError{Op: "open", Path: name, Err: err}
		}
	}
}

func openFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	// O_NONBLOCK keeps a named pipe from hanging the open.
	fd, err := open(name, flag|unix.O_NONBLOCK, perm)
	if err != nil {
		return nil, err
	}
	return &rawFile{fd: fd, name: name}, nil
}

// openFolder leaves out the system calls with which [os.Open] tries to have a file polled.
func openFolder(name string) (*os.File, error) {
	fd, err := open(name, unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (f *rawFile) full() *os.File {
	if f.file == nil {
		f.file = os.NewFile(uintptr(f.fd), f.name)
	}
	return f.file
}

func (f *rawFile) Read(p []byte) (int, error) {
	switch n, err := unix.Read(f.fd, p); {
	case err != nil:
		return f.full().Read(p) // os.File retries after EINTR, and adds the path to an error.
	case n == 0 && len(p) > 0:
		return 0, io.EOF
	default:
		return n, nil
	}
}

// ReadAt and WriteAt leave whatever one call does not finish to os.File, which repeats it all.
func (f *rawFile) ReadAt(p []byte, at int64) (int, error) {
	if n, err := unix.Pread(f.fd, p, at); err == nil && n == len(p) {
		return n, nil
	}
	return f.full().ReadAt(p, at)
}

func (f *rawFile) WriteAt(p []byte, at int64) (int, error) {
	if n, err := unix.Pwrite(f.fd, p, at); err == nil && n == len(p) {
		return n, nil
	}
	return f.full().WriteAt(p, at)
}

func (f *rawFile) Close() error {
	fd := f.fd
	f.fd = -1
	if f.file != nil {
		return f.file.Close()
	}
	return os.NewSyscallError("close", unix.Close(fd))
}

func (f *rawFile) Write(p []byte) (int, error)              { return f.full().Write(p) }
func (f *rawFile) Seek(at int64, whence int) (int64, error) { return f.full().Seek(at, whence) }
func (f *rawFile) Stat() (fs.FileInfo, error)               { return f.full().Stat() }
func (f *rawFile) Sync() error                              { return f.full().Sync() }
func (f *rawFile) Truncate(size int64) error                { return f.full().Truncate(size) }
