// Package store is what the packages local and quorum share in opening and guarding their files.
package store

import (
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/disk"
)

// The files of the two kinds of controller.
const (
	LocalFile  = "controller.db"
	QuorumFile = "raft.db"
)

// Lock creates dir if need be and keeps other controllers out of it. It refuses
// a directory that has the other kind's file, where starting empty would hide
// the cluster's metadata.
func Lock(dir, otherFile string) (io.Closer, error) {
	if dir == "" {
		return nil, errors.New("no directory is given")
	}
	if err := disk.MkdirAll(disk.OS{}, dir); err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(dir, otherFile)); err == nil {
		return nil, errors.Errorf("%s belongs to another kind of controller", otherFile)
	}
	lock, err := disk.OS{}.Lock(filepath.Join(dir, "controller.lock"))
	return lock, errors.WithMessage(err, "take the lock")
}

// Read calls read if the bolt file exists. A page that cannot be read counts as damage.
func Read(file string, read func() error) (exists bool, err error) {
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, errors.WithStack(err)
	}
	if info.Size() == 0 {
		return true, Damaged(file, errors.New("it is empty"))
	}
	err = catch(read)
	if errors.Is(err, errFault) {
		err = Damaged(file, err)
	}
	return true, err
}

// Damaged marks a failure to make sense of a file, unless the cause is that it
// could not be opened.
func Damaged(file string, cause error) error {
	var failed *fs.PathError
	if errors.As(cause, &failed) && failed.Op == "open" {
		return errors.WithStack(cause)
	}
	return errors.WithMessagef(controller.ErrDamaged, "%s: %v", filepath.Base(file), cause)
}

// Replace has write create a file, and then puts it in the place of file. A
// crash leaves the old file or the whole new one.
func Replace(file string, write func(temp string) error) error {
	temp := file + disk.TempSuffix
	if err := os.Remove(temp); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return errors.WithStack(err)
	}
	if err := catch(func() error { return write(temp) }); err != nil {
		_ = os.Remove(temp) // The next attempt removes it too.
		return errors.WithStack(err)
	}
	if err := os.Rename(temp, file); err != nil {
		return errors.WithStack(err)
	}
	return errors.WithStack(disk.OS{}.SyncDir(filepath.Dir(file)))
}

// Rewrite is [Replace] for a file that can also be used as it is, which it must
// be if the disk has no room for a copy.
func Rewrite(file string, logger *slog.Logger, write func(temp string) error) (inPlace bool, err error) {
	err = Replace(file, func(temp string) error {
		err := write(temp)
		inPlace = errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
		return err
	})
	if inPlace {
		logger.Warn("the controller's disk is full: free some space", "error", err)
		return true, nil
	}
	return false, err
}
