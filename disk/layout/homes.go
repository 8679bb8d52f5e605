package layout

import (
	"os"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
)

// A home is an empty file, so it needs no free bytes and cannot be torn, and
// the listing of a folder shows them all. Kafka ignores it.
const homePrefix = "logdirs.home."

// HomeFile returns the name of the empty file that, in a replica's folder,
// puts id among its Homes.
func HomeFile(id dirid.ID) string { return homePrefix + id.String() }

// addHome is durable once the folder is synced.
func addHome(d Dir, folder string) error {
	f, err := d.FS.OpenFile(d.join(folder, HomeFile(d.ID)), os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return errors.WithStack(err)
	}
	return errors.WithStack(f.Close())
}

// Rehome makes d the only home of a copy in any state, as when the directory
// gets a new ID. It leaves alone a copy that has no Homes.
func Rehome(d Dir, r Copy) error {
	if err := checkFolder(r); err != nil {
		return err
	}
	found, _, err := Inspect(d, r)
	if err != nil || len(found.Homes) == 0 {
		return err
	}
	return settle(d, found)
}

// settle makes d the only home of r, whose Homes are as on disk. At no point
// is the copy without one, which would make it pass for Kafka's.
func settle(d Dir, r Copy) error {
	others := slices.DeleteFunc(slices.Clone(r.Homes), func(id dirid.ID) bool { return id == d.ID })
	var err error
	switch {
	case len(r.Homes) == 0:
		err = addHome(d, r.Name)
	case len(others) == len(r.Homes):
		// Unlike a new file, this needs no inode.
		err = d.FS.Rename(d.join(r.Name, HomeFile(others[0])), d.join(r.Name, HomeFile(d.ID)))
		others = others[1:]
	}
	for _, id := range others {
		if err == nil {
			err = d.FS.Remove(d.join(r.Name, HomeFile(id)))
		}
	}
	if err == nil {
		err = d.FS.SyncDir(d.join(r.Name))
	}
	return errors.WithStack(err)
}
