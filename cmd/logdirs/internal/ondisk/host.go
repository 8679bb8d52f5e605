package ondisk

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
)

// FS is what an operator's tool needs of a filesystem beyond what a node does.
type FS interface {
	disk.FlushFS
	Lstat(name string) (fs.FileInfo, error)
	Readlink(name string) (string, error)
	Symlink(target, name string) error
	// Resolve makes name absolute and follows its links, as far as it exists.
	Resolve(name string) string
	// SetAttributes gives name the owner, mode and times of like.
	SetAttributes(name string, like fs.FileInfo) error
	// Device identifies the filesystem that holds name.
	Device(name string) (string, error)
	// SameMount reports whether a rename from a to b is expected to work.
	SameMount(a, b string) bool
	// Writable returns the error that writing to name would meet, if any.
	Writable(name string) error
}

// Host is this machine's filesystem. What it creates belongs to the owner of
// the file it replaces, or else is open to those who can write the folder it is in,
// so that a tool run as root leaves nothing that the broker's user cannot write.
type Host struct{ disk.OS }

// OpenFile implements [disk.FS]. With os.O_EXCL the caller sets the owner.
func (h Host) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	if flag&os.O_CREATE == 0 || flag&os.O_EXCL != 0 {
		return openFile(name, flag, perm)
	}
	// Writing through a leftover link would change some other file.
	if flag&os.O_TRUNC != 0 {
		_ = os.Remove(name)
	}
	f, err := os.OpenFile(name, flag|os.O_EXCL, perm)
	if errors.Is(err, fs.ErrExist) && flag&os.O_TRUNC == 0 {
		return openFile(name, flag&^os.O_CREATE, perm)
	} else if err != nil {
		return nil, err
	}
	handOver(name, perm)
	return f, nil
}

// Mkdir implements [disk.FS].
func (h Host) Mkdir(name string, perm fs.FileMode) error {
	err := h.OS.Mkdir(name, perm)
	if err == nil {
		handOver(name, perm|fs.ModeDir)
	}
	return err
}

// Lock implements [disk.FS].
func (h Host) Lock(name string) (io.Closer, error) {
	if f, err := h.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o644); err == nil {
		f.Close()
	}
	return h.OS.Lock(name)
}

// Flusher implements [disk.FlushFS].
func (h Host) Flusher(dir string) disk.Flusher { return disk.OpenFlusher(h.OS, dir) }

// Lstat is [os.Lstat].
func (Host) Lstat(name string) (fs.FileInfo, error) { return os.Lstat(name) }

// lstatAll spares the kernel a walk down the whole path for each entry of a folder.
func (Host) lstatAll(folder string) ([]fs.FileInfo, error) {
	f, err := openFolder(folder)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	infos, err := f.Readdir(0)
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return strings.Compare(a.Name(), b.Name()) })
	return infos, err
}

// Readlink is [os.Readlink].
func (Host) Readlink(name string) (string, error) { return os.Readlink(name) }

// Symlink is [os.Symlink].
func (Host) Symlink(target, name string) error { return os.Symlink(target, name) }

// Resolve implements [FS].
func (h Host) Resolve(name string) string {
	name = absolute(name)
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(h.Resolve(parent), filepath.Base(name))
	}
	return name
}

// SetAttributes implements [FS]. A symbolic link gets only its owner.
func (Host) SetAttributes(name string, like fs.FileInfo) error {
	a := attributesOf(like)
	if a.uid >= 0 {
		if err := os.Lchown(name, a.uid, a.gid); err != nil {
			return errors.WithMessagef(err, "cannot keep the owner %s, so run as that user or as root", userName(a.uid))
		}
	}
	if like.Mode()&fs.ModeSymlink != 0 {
		return nil
	}
	if err := os.Chmod(name, like.Mode()); err != nil {
		return err
	}
	return os.Chtimes(name, a.accessed, like.ModTime())
}

// whoOwns explains a denied permission.
func (t Tool) whoOwns(path string, err error) string {
	info, statErr := t.FS.Stat(path)
	if !errors.Is(err, fs.ErrPermission) || statErr != nil || attributesOf(info).uid < 0 {
		return ""
	}
	return fmt.Sprintf(" (owner %s, mode %s, running as %s)", userName(attributesOf(info).uid), info.Mode(), userName(os.Geteuid()))
}

func userName(uid int) string {
	if u, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return u.Username
	}
	return "uid " + strconv.Itoa(uid)
}
