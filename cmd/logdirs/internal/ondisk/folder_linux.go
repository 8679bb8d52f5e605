package ondisk

import (
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/logdirs/logdirs/disk"
)

// heldFolder reaches the files of one folder through its descriptor, which saves the kernel a walk
// of the whole path for each. It reads without touching their access times where it may, since that
// would be a write for each. Every other call, and every one that fails, is left to the [Host].
type heldFolder struct {
	Host
	dir *os.File
	fd  int
}

// hold implements [holder].
func (h Host) hold(folder string) (FS, func()) {
	fd, err := openQuietly(unix.AT_FDCWD, folder, unix.O_DIRECTORY)
	if err != nil {
		return h, func() {}
	}
	f := &heldFolder{fd: fd, dir: os.NewFile(uintptr(fd), folder)}
	return f, func() { f.dir.Close() }
}

func openQuietly(at int, name string, flag int) (int, error) {
	flag |= unix.O_RDONLY | unix.O_CLOEXEC
	fd, err := unix.Openat(at, name, flag|unix.O_NOATIME, 0)
	if errors.Is(err, unix.EPERM) { // Only the owner and root may.
		return unix.Openat(at, name, flag, 0)
	}
	return fd, err
}

// relative returns the rest of a path below the folder.
func (f *heldFolder) relative(name string) (string, bool) {
	if rest, ok := strings.CutPrefix(name, f.dir.Name()); ok {
		return strings.CutPrefix(rest, "/")
	}
	return "", false
}

// ReadDir may be called once for the folder itself.
func (f *heldFolder) ReadDir(name string) ([]fs.DirEntry, error) {
	if name != f.dir.Name() {
		return f.Host.ReadDir(name)
	}
	entries, err := f.dir.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}

func (f *heldFolder) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	if rest, ok := f.relative(name); ok && flag == os.O_RDONLY {
		if fd, err := openQuietly(f.fd, rest, unix.O_NONBLOCK); err == nil {
			return &smallFile{rawFile: rawFile{fd: fd, name: name}}, nil
		}
	}
	return f.Host.OpenFile(name, flag, perm)
}

func (f *heldFolder) Writable(name string) error {
	if rest, ok := f.relative(name); ok && unix.Faccessat(f.fd, rest, unix.W_OK, 0) == nil {
		return nil
	}
	return f.Host.Writable(name)
}

// permissions implements [permitter].
func (f *heldFolder) permissions(name string) (permissions, error) {
	var stat unix.Stat_t
	if rest, ok := f.relative(name); ok && unix.Fstatat(f.fd, rest, &stat, 0) == nil || name == f.dir.Name() && unix.Fstat(f.fd, &stat) == nil {
		return permissions{fs.FileMode(stat.Mode).Perm(), int(stat.Uid), int(stat.Gid)}, nil
	}
	return permissionsOf(f.Host, name)
}

// smallFile takes a first read that ends within a page for the whole file, which saves a second.
type smallFile struct {
	rawFile
	begun bool
}

func (f *smallFile) Read(p []byte) (int, error) {
	n, err := f.rawFile.Read(p)
	if !f.begun && err == nil && n < min(len(p), block) {
		err = io.EOF
	}
	f.begun = true
	return n, err
}
