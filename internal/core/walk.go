package core

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

// syncTree syncs the host's files in a folder, and the folders that name them.
func syncTree(fsys disk.FS, folder string) error {
	return walk(fsys, folder, fsys.SyncDir, func(path string) error {
		f, err := fsys.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		defer f.Close()
		return f.Sync()
	})
}

// dropTree drops the cached pages of the host's files in a folder. What the process may not
// read, the host cannot either.
func dropTree(fsys disk.FS, folder string) error {
	return ignoring(fs.ErrNotExist, ignoring(fs.ErrPermission, walk(fsys, folder, nil, func(path string) error { return dropFile(fsys, path) })))
}

func dropFile(fsys disk.FS, path string) error {
	f, err := fsys.OpenFile(path, os.O_RDONLY, 0)
	if err != nil {
		return ignoring(fs.ErrPermission, err)
	}
	defer f.Close()
	return disk.DropCache(f)
}

// TreeSize adds up the sizes of the host's files in a folder.
func TreeSize(fsys disk.FS, folder string) (bytes int64, err error) {
	err = walk(fsys, folder, nil, func(path string) error {
		info, err := fsys.Stat(path)
		if err == nil {
			bytes += info.Size()
		}
		return err
	})
	return bytes, err
}

// walk visits the host's files below a folder, and then each folder if onFolder is set.
func walk(fsys disk.FS, folder string, onFolder, onFile func(path string) error) error {
	entries, err := fsys.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		var err error
		switch path := filepath.Join(folder, entry.Name()); {
		case entry.IsDir() && entry.Name() != "lost+found":
			err = walk(fsys, path, onFolder, onFile)
		case entry.Type().IsRegular() && !OwnFile(entry.Name()):
			err = onFile(path)
		}
		if onFolder == nil {
			err = ignoring(fs.ErrPermission, err) // One such folder must not hide those after it.
		}
		// The host may be removing temporary files as it closes.
		if err := ignoring(fs.ErrNotExist, err); err != nil {
			return err
		}
	}
	if onFolder == nil {
		return nil
	}
	return onFolder(folder)
}

// OwnFile reports whether a file is the library's, which is only ever replaced whole and synced.
func OwnFile(name string) bool {
	return strings.HasPrefix(name, "logdirs.") || name == layout.PartitionMetadataFile || name == metaprops.FileName || name == disk.LockFile
}

func ignoring(kind, err error) error {
	if errors.Is(err, kind) {
		return nil
	}
	return err
}
