// Package roster is the format of logdirs.roster, which says which of a node's directories the
// operator has cordoned or retired.
//
// Every directory holds the whole roster, so that it outlives any disk, above all the retired one.
// Copies differ when a disk has been away. They are merged entry by entry, and the later one wins.
package roster

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"maps"
	"path/filepath"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
)

const (
	// FileName is the roster's name in a log directory.
	FileName = "logdirs.roster"
	version  = 1
	// maxSize has room for about 100,000 disks.
	maxSize = 16 << 20
	// maxAt is beyond any clock, and leaves room for later entries above it.
	maxAt = 1 << 62
)

// ErrDamaged means that a file is no roster. Another directory's copy makes up for it.
var ErrDamaged = errors.New("the roster is damaged")

// Standing is what the operator has last said of a directory.
type Standing string

// The standings. Their alphabetical order breaks a tie, in favour of the one that keeps replicas out.
const (
	Active   Standing = "active"
	Cordoned Standing = "cordoned"
	Retired  Standing = "retired"
)

// Roster is a node's list of directories. The zero value is empty, and stays so until an operator's call.
type Roster struct {
	dirs map[dirid.ID]entry
	// paths says which directory was last seen where, since a dead disk cannot tell its ID.
	paths map[string]entry
}

// entry has a Standing for a directory. For a path it has an ID or, if that was never read, a Standing.
type entry struct {
	ID       dirid.ID `json:"id,omitzero"`
	Standing Standing `json:"standing,omitzero"`
	// At is in milliseconds since 1970, and above that of every entry known at the time.
	At int64 `json:"at"`
}

func (e entry) after(other entry) bool {
	return cmp.Or(cmp.Compare(e.At, other.At), cmp.Compare(e.Standing, other.Standing), e.ID.Compare(other.ID)) > 0
}

// Dir names a directory. Its ID is a reserved one if that is not known.
type Dir struct {
	ID   dirid.ID
	Path string
	// Unused says that no node has served from it, so that it is not a dead disk that has come back.
	Unused bool
}

// Empty reports whether the roster says nothing.
func (r *Roster) Empty() bool { return len(r.dirs)+len(r.paths) == 0 }

// Clone returns a copy that shares nothing.
func (r *Roster) Clone() Roster { return Roster{maps.Clone(r.dirs), maps.Clone(r.paths)} }

// LastAt returns the directory that was last seen at a path, unless it has been seen elsewhere since.
// Otherwise it returns the zero ID.
func (r *Roster) LastAt(path string) dirid.ID {
	here := r.paths[path]
	for _, other := range r.paths {
		if other.ID == here.ID && other.At > here.At {
			return dirid.ID{}
		}
	}
	return here.ID
}

func (r *Roster) idOf(d Dir) dirid.ID {
	if d.ID.Reserved() {
		return r.LastAt(d.Path)
	}
	return d.ID
}

func (r *Roster) entryOf(d Dir) entry {
	if e, listed := r.dirs[r.idOf(d)]; listed {
		return e
	}
	if e := r.paths[d.Path]; e.Standing != "" && !d.Unused {
		return e
	}
	return entry{Standing: Active}
}

// Standing returns a directory's standing.
func (r *Roster) Standing(d Dir) Standing { return r.entryOf(d).Standing }

// RetiredIDs returns the retired directories whose ID is known, in no particular order.
func (r *Roster) RetiredIDs() (ids []dirid.ID) {
	for id, e := range r.dirs {
		if e.Standing == Retired {
			ids = append(ids, id)
		}
	}
	return ids
}

// Set records the operator's call.
func (r *Roster) Set(now time.Time, d Dir, s Standing) {
	e := entry{Standing: s, At: r.next(now)}
	if id := r.idOf(d); id.Reserved() {
		put(&r.paths, d.Path, e)
	} else {
		put(&r.dirs, id, e)
		r.See(now, d)
	}
}

// See notes where a directory is, and reports whether that is news. It changes no standing, since a
// disk that is away may know better.
func (r *Roster) See(now time.Time, d Dir) bool {
	if r.Empty() || d.ID.Reserved() {
		return false
	}
	changed := put(&r.dirs, d.ID, r.entryOf(d))
	return r.LastAt(d.Path) != d.ID && put(&r.paths, d.Path, entry{ID: d.ID, At: r.next(now)}) || changed
}

// Merge takes the entries of another copy that are later, and reports whether there were any.
func (r *Roster) Merge(other Roster) (changed bool) {
	for id, e := range other.dirs {
		changed = put(&r.dirs, id, e) || changed
	}
	for path, e := range other.paths {
		changed = put(&r.paths, path, e) || changed
	}
	return changed
}

func put[K comparable](entries *map[K]entry, key K, e entry) bool {
	if old, listed := (*entries)[key]; listed && !e.after(old) {
		return false
	}
	if *entries == nil {
		*entries = map[K]entry{}
	}
	(*entries)[key] = e
	return true
}

// next goes by the clock, which orders two calls that no disk has seen both of. A clock that is set
// back cannot reorder any others.
func (r *Roster) next(now time.Time) int64 {
	at := now.UnixMilli()
	for _, e := range r.dirs {
		at = max(at, e.At+1)
	}
	for _, e := range r.paths {
		at = max(at, e.At+1)
	}
	return at
}

type file struct {
	Version int                `json:"version"`
	Dirs    map[dirid.ID]entry `json:"directories,omitzero"`
	Paths   map[string]entry   `json:"paths,omitzero"`
}

// Write durably replaces the roster in dir.
func (r *Roster) Write(fsys disk.FS, dir string) error {
	data, err := json.MarshalIndent(file{version, r.dirs, r.paths}, "", "  ")
	if err != nil {
		return err
	}
	return disk.WriteFile(fsys, filepath.Join(dir, FileName), append(data, '\n'))
}

// Read returns the roster in dir, which is empty if there is none.
func Read(fsys disk.FS, dir string) (Roster, error) {
	path := filepath.Join(dir, FileName)
	data, err := disk.ReadFile(fsys, path, maxSize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Roster{}, nil
	case errors.Is(err, disk.ErrTooLarge):
		return Roster{}, errors.Wrap(ErrDamaged, err.Error())
	case err != nil:
		return Roster{}, err
	}
	var f file
	err = json.Unmarshal(data, &f)
	if f.Version > version {
		return Roster{}, errors.Errorf("%s was written by a newer version of logdirs", path)
	}
	if err := cmp.Or(err, f.check()); err != nil {
		return Roster{}, errors.Wrapf(ErrDamaged, "%s: %v", path, err)
	}
	return Roster{f.Dirs, f.Paths}, nil
}

func (f file) check() error {
	valid := func(s Standing) bool { return s == Active || s == Cordoned || s == Retired }
	if f.Version != version {
		return errors.New("it has no version")
	}
	var latest int64
	for id, e := range f.Dirs {
		if id.Reserved() || !valid(e.Standing) {
			return errors.Errorf("directory %s cannot be %q", id, e.Standing)
		}
		latest = max(latest, e.At)
	}
	for path, e := range f.Paths {
		if e.ID.Reserved() && !valid(e.Standing) || !e.ID.Reserved() && e.Standing != "" {
			return errors.Errorf("path %s needs either an ID or a standing", path)
		}
		latest = max(latest, e.At)
	}
	if latest > maxAt {
		return errors.Errorf("%d is not a time", latest)
	}
	return nil
}
