package store

import (
	stderrors "errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pkg/errors"
)

// Create has write fill a directory with a new store, under its lock. The error wraps
// [fs.ErrExist] if the directory holds any part of a store already, of either kind.
func Create(dir string, write func() error) error {
	// The first look leaves an old store without even a new lock file.
	if err := checkVacant(dir); err != nil {
		return err
	}
	lock, err := Lock(dir, QuorumFile)
	if err != nil {
		return err
	}
	err = checkVacant(dir)
	if err == nil {
		err = write()
	}
	return stderrors.Join(err, lock.Close())
}

func checkVacant(dir string) error {
	if dir == "" {
		return errors.New("no directory is given")
	}
	for _, name := range []string{LocalFile, QuorumFile, "snapshots"} {
		switch _, err := os.Lstat(filepath.Join(dir, name)); {
		case err == nil:
			return errors.Wrapf(fs.ErrExist, "a store is never overwritten, so move this one away first: %s", name)
		case !errors.Is(err, fs.ErrNotExist):
			return errors.WithStack(err)
		}
	}
	return nil
}

// ReadExisting is [Read] for a file that must be there. The error wraps [fs.ErrNotExist] if not.
func ReadExisting(file string, read func() error) error {
	exists, err := Read(file, read)
	if err == nil && !exists {
		return errors.Wrap(fs.ErrNotExist, filepath.Base(file))
	}
	return err
}
