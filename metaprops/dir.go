package metaprops

import (
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
)

// State is what a directory's meta.properties turned out to be.
type State uint8

const (
	// Formatted means that the file was read and makes sense.
	Formatted State = iota
	// Unformatted means that the file, or the directory, does not exist.
	Unformatted
	// Damaged means that the file was read and makes no sense.
	Damaged
	// Unreadable means that reading the file failed.
	Unreadable
)

// String returns "formatted", "unformatted", "damaged" or "unreadable".
func (s State) String() string {
	if s > Unreadable {
		return "State(" + strconv.Itoa(int(s)) + ")"
	}
	return [...]string{Formatted: "formatted", Unformatted: "unformatted", Damaged: "damaged", Unreadable: "unreadable"}[s]
}

// Dir is a log directory as [Load] found it.
type Dir struct {
	Path  string
	State State
	// Props is zero unless the directory is Formatted.
	Props Properties
	// Legible holds the IDs that can still be read in a Damaged file, for a
	// repair to keep. They do not make the directory usable.
	Legible Properties
	// Err says why the directory is not Formatted.
	Err error
	// Quirks lists the lines that Kafka would read differently.
	Quirks []disk.Flaw
}

// Load reads the meta.properties of the directory at path. It writes nothing.
func Load(fsys disk.FS, path string) Dir {
	d, name := Dir{Path: path}, filepath.Join(path, FileName)
	data, err := disk.ReadFile(fsys, name, MaxSize)
	switch {
	case path == "":
		d.State, d.Err = Unreadable, errors.Wrap(fs.ErrInvalid, "a directory's path is empty")
	case errors.Is(err, fs.ErrNotExist):
		d.State, d.Err = Unformatted, err
	case errors.Is(err, disk.ErrTooLarge):
		d.State, d.Err = Damaged, err
	case err != nil:
		d.State, d.Err = Unreadable, err
	default:
		d.Props, d.Quirks, err = parse(data)
		if err != nil {
			d.State, d.Err, d.Legible = Damaged, errors.Wrap(err, name), salvage(data)
		}
	}
	return d
}

// AddID gives a formatted directory the ID that it lacks, durably, keeping its
// version and its other keys. The caller holds the directory's lock. It never
// replaces an ID, not even one written since d was loaded.
func AddID(fsys disk.FS, d Dir, id dirid.ID) (Dir, error) {
	if id.Reserved() {
		return d, errors.Wrapf(ErrReservedID, "add ID %s to %s", id, d.Path)
	}
	now := Load(fsys, d.Path)
	switch {
	case now.State != Formatted:
		return d, errors.Wrapf(now.Err, "add an ID to %s, which is %s", d.Path, now.State)
	case now.Props.HasDirectoryID() && now.Props.DirectoryID != id:
		return d, errors.Wrapf(fs.ErrExist, "add an ID to %s, which has ID %s", d.Path, now.Props.DirectoryID)
	}
	now.Props.DirectoryID, now.Quirks = id, nil
	if err := disk.WriteFile(fsys, filepath.Join(d.Path, FileName), now.Props.Marshal()); err != nil {
		return d, err
	}
	return now, nil
}
