package ondisk

import (
	"bytes"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

// keptBackups is two, so that the rerun of an interrupted command keeps what the first run saved.
const keptBackups = 2

// backups are those of one file, by their numbers from the oldest up.
type backups struct {
	of      string
	numbers []int
}

func (t Tool) backupsOf(path string) (backups, error) {
	b := backups{of: path}
	entries, err := t.FS.ReadDir(filepath.Dir(path))
	prefix := filepath.Base(path) + "."
	for _, entry := range entries {
		if rest, ok := strings.CutPrefix(entry.Name(), prefix); ok {
			if n, _ := strconv.Atoi(strings.TrimSuffix(rest, ".bak")); n > 0 && rest == strconv.Itoa(n)+".bak" {
				b.numbers = append(b.numbers, n)
			}
		}
	}
	slices.Sort(b.numbers)
	return b, errors.WithStack(err)
}

func (b backups) name(n int) string { return fmt.Sprintf("%s.%d.bak", b.of, n) }

// newest returns 0 if there is none.
func (b backups) newest() int {
	if len(b.numbers) == 0 {
		return 0
	}
	return b.numbers[len(b.numbers)-1]
}

// addBackup has save make the next backup, and then removes the outdated ones.
func (t Tool) addBackup(b backups, save func(name string) error) (name string, err error) {
	name = b.name(b.newest() + 1)
	if err := save(name); err != nil {
		return "", err
	}
	for i, n := range b.numbers[:max(len(b.numbers)+1-keptBackups, 0)] {
		// The first may be the only record of a directory's true ID.
		if i == 0 && filepath.Base(b.of) == metaprops.FileName {
			continue
		}
		if err := t.FS.Remove(b.name(n)); err != nil {
			return "", errors.WithStack(err)
		}
	}
	return name, t.syncDirs(filepath.Dir(name))
}

// backUp durably copies the file at path, if there is one, to a backup of like.
func (t Tool) backUp(path, like string) (name string, err error) {
	data, err := disk.ReadFile(t.FS, path, layout.MaxCheckpointSize)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	b, err := t.backupsOf(like)
	if err != nil {
		return "", err
	}
	name = b.name(b.newest())
	if saved, err := disk.ReadFile(t.FS, name, layout.MaxCheckpointSize); err == nil && bytes.Equal(saved, data) {
		return name, t.syncDirs(filepath.Dir(name))
	}
	return t.addBackup(b, func(name string) error { return disk.WriteFile(t.FS, name, data) })
}

// renameToBackup serves for a file that is too large to copy.
func (t Tool) renameToBackup(path string) (name string, err error) {
	b, err := t.backupsOf(path)
	if err != nil {
		return "", err
	}
	return t.addBackup(b, func(name string) error { return errors.WithStack(t.FS.Rename(path, name)) })
}
