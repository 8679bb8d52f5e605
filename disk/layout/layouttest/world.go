package layouttest

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/internal/interrupt"
)

const (
	mountPoint = "/logs"
	// recordsFile stands for the host's data in a copy.
	recordsFile = "layouttest.records"
	maxFile     = 1 << 10
)

// nodeFiles are not the layout's. Each holds its own name.
var nodeFiles = []string{"meta.properties", disk.LockFile, "logdirs.probe", "logdirs.metadata"}

// world is a process with one log directory, and what that should hold.
type world struct {
	open   func() layout.Layout
	layout layout.Layout
	disks  interrupt.Disks
	dir    layout.Dir

	copies []layout.Copy
	// last is the copy that the latest change returned.
	last layout.Copy
	// records is what the host has written to each copy, by its name.
	records map[string]string
	filled  int
}

func newWorld(open func() layout.Layout) (*world, error) {
	empty := world{open: open, dir: layout.Dir{Path: mountPoint, ID: dirid.ID{0xd1}}, records: map[string]string{}}
	w := empty.on(interrupt.Disks{memdisk.NewDisk()})
	for _, name := range nodeFiles {
		if err := disk.WriteFile(w.dir.FS, filepath.Join(mountPoint, name), []byte(name)); err != nil {
			return nil, err
		}
	}
	return w, w.holds(listed)
}

// on starts a new process on some disks, and expects of them what w does.
func (w world) on(disks interrupt.Disks) *world {
	machine := memdisk.New()
	machine.Mount(mountPoint, disks[0])
	w.layout, w.disks, w.dir.FS = w.open(), disks, machine
	w.copies, w.records = slices.Clone(w.copies), maps.Clone(w.records)
	return &w
}

func (w *world) clone() *world { return w.on(w.disks.Clone()) }

// fill writes to the last copy, as a host does.
func (w *world) fill() error {
	w.filled++
	w.records[w.last.Name] = fmt.Sprint("the records of copy ", w.filled)
	return disk.WriteFile(w.dir.FS, filepath.Join(mountPoint, w.last.Name, recordsFile), []byte(w.records[w.last.Name]))
}

// holds checks the directory's content. If the wrong copies are there, it blames a rule.
func (w *world) holds(blamed rule) error {
	found, err := w.layout.Scan(w.dir)
	switch {
	case err != nil:
		return blamed.broken("Scan returned: %v", err)
	case !sameCopies(found, w.copies):
		return blamed.broken("Scan found %s, not %s", describe(found), describe(w.copies))
	}
	for _, r := range w.copies {
		if info, err := w.dir.FS.Stat(filepath.Join(mountPoint, r.Name)); err != nil || !info.IsDir() {
			return listed.broken("the name %q is not that of a folder in d.FS", r.Name)
		}
		if got := w.read(r.Name, recordsFile); r.State != layout.Deleted && got != w.records[r.Name] {
			return keepsData.broken("%q holds %q, not %q", r.Name, got, w.records[r.Name])
		}
	}
	for _, name := range nodeFiles {
		if w.read(name) != name {
			return handsOff.broken("%s was changed or removed", name)
		}
	}
	return w.purged(found)
}

// purged checks that the copy of the last change is not listed once it has been purged.
func (w *world) purged(found []layout.Copy) error {
	if slices.ContainsFunc(found, named(w.last.Name)) && isDeleted(w.last) && !slices.ContainsFunc(w.copies, named(w.last.Name)) {
		return errors.WithMessage(listed.broken("Scan still finds %q", w.last.Name), "after Purge")
	}
	return nil
}

// read returns a file's content, which is empty if there is no such file.
func (w *world) read(names ...string) string {
	data, _ := disk.ReadFile(w.dir.FS, filepath.Join(mountPoint, filepath.Join(names...)), maxFile)
	return string(data)
}

func isDeleted(r layout.Copy) bool { return r.State == layout.Deleted }

func named(name string) func(layout.Copy) bool {
	return func(r layout.Copy) bool { return r.Name == name }
}

func sameIdentity(a, b layout.Copy) bool {
	return a.Topic == b.Topic && a.Index == b.Index && a.TopicID == b.TopicID && a.State == b.State
}

// sameCopies reports whether a scan has found the wanted copies. It may also have
// found deleted ones, such as drafts.
func sameCopies(found, want []layout.Copy) bool {
	rest := slices.Clone(found)
	for _, r := range want {
		i := slices.IndexFunc(rest, named(r.Name))
		if i < 0 || !sameIdentity(rest[i], r) || r.State.Live() && !slices.Equal(rest[i].Homes, r.Homes) {
			return false
		}
		rest = slices.Delete(rest, i, i+1)
	}
	return !slices.ContainsFunc(rest, func(r layout.Copy) bool { return !isDeleted(r) })
}

func describe(copies []layout.Copy) string {
	var each []string
	for _, r := range copies {
		each = append(each, fmt.Sprintf("{%q: %s %s, topic ID %s, homes %v}", r.Name, r.State, r.TopicPartition(), r.TopicID, r.Homes))
	}
	slices.Sort(each)
	return fmt.Sprint(each)
}
