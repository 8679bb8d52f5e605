package space

import (
	"cmp"
	"crypto/sha256"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
)

// ReserveFile is the name of the reserve in a log directory. It is a plain
// file, which Kafka ignores, and is always safe to delete.
// ReserveFile is the file in a log directory that holds the reserve.
const ReserveFile = "logdirs.reserve"

// Reserve makes the reserve file in dir occupy at least size bytes. If it does
// already, or size is 0, nothing is written. If writing fails, as it does with
// ENOSPC when there is no room, no reserve file is left.
func Reserve(fsys disk.FS, dir string, size int64) error {
	if size <= 0 {
		return nil
	}
	name := filepath.Join(dir, ReserveFile)
	if ok, err := occupies(fsys, name, size); ok || err != nil {
		return errors.Wrap(err, "check the reserve")
	}
	if err := Unreserve(fsys, dir); err != nil {
		return err
	}
	f, err := fsys.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return errors.Wrap(err, "make the reserve")
	}
	// Zeros would take no space on a filesystem that compresses, and the same
	// noise in every directory none on one that deduplicates.
	_, err = io.CopyN(f, rand.NewChaCha8(sha256.Sum256([]byte(name))), size)
	if err == nil {
		err = f.Sync()
	}
	if err = cmp.Or(err, f.Close()); err != nil {
		// A failed removal is reported first: it means that the disk is broken, and
		// not only full.
		return cmp.Or(Unreserve(fsys, dir), errors.Wrap(err, "fill the reserve"))
	}
	return nil
}

// occupies looks for noise just before size. The file is written in order, so
// one that was cut short by a crash, or is only a hole, has none there.
func occupies(fsys disk.FS, name string, size int64) (bool, error) {
	f, err := fsys.OpenFile(name, os.O_RDONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer f.Close()
	var tail, zeros [16]byte
	n := min(size, int64(len(tail)))
	if _, err = f.ReadAt(tail[:n], size-n); errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil && tail != zeros, err
}

// Unreserve deletes the reserve file in dir, if there is one.
func Unreserve(fsys disk.FS, dir string) error {
	err := fsys.Remove(filepath.Join(dir, ReserveFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Wrap(err, "release the reserve")
}
