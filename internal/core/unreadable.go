package core

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/backoff"
	"github.com/logdirs/logdirs/internal/journal"
	"github.com/logdirs/logdirs/internal/roster"
)

// unreadables is the current folders of a directory that a scan could not read. Nothing
// says whose they are but their names, so nothing is done to them, and a replica of that
// name is not taken for absent.
type unreadables struct {
	// unreadable holds the error of each.
	unreadable map[folderName]error
	rescanning bool
	rescan     backoff.Timer
}

// scan lists a directory's copies. It fails for one that cannot be read only if the fault
// is the disk's, or is one that passes, such as a want of descriptors.
func scan(cfg *Config, d layout.Dir) ([]layout.Copy, error) {
	found, err := cfg.Layout.Scan(d)
	// A layout that wraps another may have passed on the error without the copies.
	if !errors.Is(err, layout.ErrUnreadable) || !slices.ContainsFunc(found, func(f layout.Copy) bool { return f.Err != nil }) {
		return found, err
	}
	for _, f := range found {
		if f.Err != nil && cfg.Classify(f.Err) != failure.Suspect {
			return nil, f.Err
		}
	}
	return found, checkID(d, nil)
}

// foundUnreadable takes note of a folder that is not deleted, and could not be read.
func (c *Core) foundUnreadable(d *Dir, f layout.Copy) {
	c.cfg.Host.Warn(fmt.Sprintf("%s cannot be read, so the node leaves it as it is", filepath.Join(d.path, f.Name)), f.Err)
	if f.State != layout.Current {
		d.strays++ // It could not have served.
		return
	}
	if d.unreadable == nil {
		d.unreadable = map[folderName]error{}
	}
	d.replicas++
	d.unreadable[nameOf(f)] = f.Err
}

// unreadableCopy returns the error of a folder that may be a replica's copy, or nil.
func (c *Core) unreadableCopy(r *Replica) error {
	for _, d := range c.dirs {
		if d.phase != leaving && d.unreadable[r.name()] != nil {
			return d.unreadable[r.name()]
		}
	}
	return nil
}

// whyUnreadable is the reason to wait of a replica that has such a folder.
func (c *Core) whyUnreadable(r *Replica) error {
	return fmt.Errorf("%w: %w (%w)", assignment.Unreadable, c.unreadableCopy(r), errcode.KafkaStorageError)
}

// replicaNamed returns the replica that a folder's name stands for now, or nil.
func (c *Core) replicaNamed(name folderName) *Replica {
	p, _ := c.view.Lookup(name.topic, name.partition)
	return c.replicas[p.Key]
}

// tendUnreadable scans a directory again while a replica waits for one of its unreadable
// folders, so that an operator need only mend or remove that.
func (c *Core) tendUnreadable(d *Dir) {
	if len(d.unreadable) == 0 || d.rescanning || !d.rescan.Due(c.now) || !c.tracking() {
		return
	}
	awaited := false
	for name := range d.unreadable {
		r := c.replicaNamed(name)
		awaited = awaited || r != nil && r.service != open
	}
	d.rescan.Failed(c.now, firstRetryWait, maxRetryWait)
	if !awaited {
		return
	}
	d.rescanning = true
	var found []layout.Copy
	names := maps.Clone(d.unreadable)
	c.runEach(d, 1, func(gated layout.Dir, _ int) (err error) {
		found, err = scan(&c.cfg, gated)
		found = slices.DeleteFunc(found, func(f layout.Copy) bool { return f.State != layout.Current || names[nameOf(f)] == nil })
		for _, f := range found {
			if err == nil && f.Err == nil {
				err = dropTree(gated.FS, filepath.Join(gated.Path, f.Name)) // The mount could not.
			}
		}
		return err
	}, func(errs []error) {
		d.rescanning = false
		if errs[0] == nil {
			c.rescanned(d, found)
		}
	})
}

// rescanned takes what has become of a directory's unreadable folders.
func (c *Core) rescanned(d *Dir, found []layout.Copy) {
	before := len(d.unreadable)
	d.replicas -= before
	clear(d.unreadable)
	for _, f := range found {
		if f.Err == nil {
			d.foundLive(f)
			continue
		}
		d.replicas++
		d.unreadable[nameOf(f)] = f.Err
	}
	if len(d.unreadable) < before && c.tracking() {
		c.matchFolders(d)
		c.touchAll()
	}
}

// ownFiles are those that a node writes in a log directory. It can do without the content
// of any, unlike that of meta.properties or the lock.
var ownFiles = []string{
	ProbeFile, roomFile, space.ReserveFile, unsyncedFile,
	stopFile, stopFile + disk.TempSuffix, journal.FileName, journal.FileName + disk.TempSuffix,
	roster.FileName, roster.FileName + disk.TempSuffix,
}

// setAsideUnusable renames those of the node's own files that it cannot use, such as one that
// root has left, so that it can make new ones. It returns a warning for each.
func (m *mounter) setAsideUnusable(d layout.Dir) (warnings []error, err error) {
	entries, err := d.FS.ReadDir(d.Path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		// The unsynced mark says all that it has to by being there.
		if !slices.Contains(ownFiles, entry.Name()) || entry.Name() == unsyncedFile && entry.Type()&fs.ModeSymlink == 0 {
			continue
		}
		path := filepath.Join(d.Path, entry.Name())
		cause := usable(d.FS, path, entry)
		if cause == nil || m.cfg.Classify(cause) != failure.Suspect {
			continue
		}
		backup := path + ".1.bak"
		for n := 2; slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == filepath.Base(backup) }); n++ {
			backup = fmt.Sprintf("%s.%d.bak", path, n)
		}
		if err := d.FS.Rename(path, backup); err != nil {
			return nil, err
		}
		warnings = append(warnings, errors.WithMessagef(cause, "it is now %s", backup))
	}
	return warnings, nil
}

// usable returns why a node could not read and write one of its files.
func usable(fsys disk.FS, path string, entry fs.DirEntry) error {
	if !entry.Type().IsRegular() {
		return errors.Errorf("%s is not a plain file", path)
	}
	f, err := fsys.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return f.Close()
}
