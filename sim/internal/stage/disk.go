package stage

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/internal/roster"
	"github.com/logdirs/logdirs/metaprops"
)

// Disk is a physical disk in a step's hands, past its faults. Names are relative to its root.
type Disk struct {
	Name string
	ID   dirid.ID
	Mem  *memdisk.Disk
}

// Format writes meta.properties, with the disk's ID if it has one.
func (d Disk) Format(cluster string, broker int32) error {
	props := metaprops.Properties{Version: 1, ClusterID: &cluster, NodeID: &broker, DirectoryID: d.ID}
	return disk.WriteFile(d.Mem.Root(), "/"+metaprops.FileName, props.Marshal())
}

// Has reports whether there is a file or a folder of that name.
func (d Disk) Has(name string) bool {
	_, err := d.Mem.Root().Stat("/" + name)
	return err == nil
}

// Folders lists the replicas' folders.
func (d Disk) Folders() []layout.Copy {
	found, _ := layout.Kafka{}.Scan(layout.Dir{FS: d.Mem.Root(), Path: "/"}) // Past its faults, a disk can always be read.
	return found
}

// Show returns the disk's line of "show disks", or none if it has no replica. detail may add to each folder's name.
func (d Disk) Show(detail func(layout.Copy) string) []string {
	var names []string
	for _, f := range d.Folders() {
		name := fmt.Sprintf("%s-%d", f.Topic, f.Index)
		if f.State != layout.Current {
			name += "(" + f.State.String() + ")"
		}
		names = append(names, name+detail(f))
	}
	if names == nil {
		return nil
	}
	return []string{d.Name + " holds " + strings.Join(names, " ")}
}

// Unclaimed reports whether the disk has a folder that was moved there by hand and
// that no broker has opened since.
func (d Disk) Unclaimed() bool {
	return slices.ContainsFunc(d.Folders(), func(f layout.Copy) bool {
		return f.State == layout.Current && len(f.Homes) > 0 && !(assignment.Copy{Dir: d.ID, Homes: f.Homes}).Native()
	})
}

// Fill leaves no space. Whatever fills the disk also takes the room that the broker frees from its reserve.
func (d Disk) Fill() (Reason, error) {
	before, err := d.Mem.Root().Usage("/")
	if err != nil {
		return Applied, err
	}
	unreserved := d.Mem.Clone().Root()
	if err := space.Unreserve(unreserved, "/"); err != nil {
		return Applied, err
	}
	usage, err := unreserved.Usage("/")
	d.Mem.SetCapacity(max(usage.Bytes-usage.FreeBytes, 1), 0)
	return Unless(before.FreeBytes > 0, AlreadySo), err
}

// Mkdir makes a foreign folder.
func (d Disk) Mkdir(name string) Reason {
	if d.Has(name) || name == metaprops.FileName { // A folder of that name would keep the disk from being formatted.
		return "the name is taken"
	}
	return Refusal("disk", disk.MkdirAll(d.Mem.Root(), "/"+name))
}

// Erase deletes a folder, as rm -r and sync would.
func (d Disk) Erase(name string) error {
	if err := disk.RemoveAll(d.Mem.Root(), "/"+name); err != nil {
		return err
	}
	return d.Mem.Root().SyncDir("/")
}

// RemoveRoster is how an operator takes a retired disk back while its broker is stopped. It is
// needed on each of the broker's disks.
func (d Disk) RemoveRoster() error {
	if !d.Has(roster.FileName) {
		return nil
	}
	return d.Erase(roster.FileName)
}

// Walk calls visit with each file below a folder, and with nil data for each folder, that one included.
func (d Disk) Walk(name string, visit func(name string, data []byte) error) error {
	entries, err := d.Mem.Root().ReadDir("/" + name)
	if err == nil {
		err = visit(name, nil)
	}
	for _, entry := range entries {
		var data []byte
		switch file := path.Join(name, entry.Name()); {
		case err != nil:
			return err
		case entry.IsDir():
			err = d.Walk(file, visit)
		default:
			if data, err = disk.ReadFile(d.Mem.Root(), "/"+file, 1<<30); err == nil {
				err = visit(file, append([]byte{}, data...))
			}
		}
	}
	return err
}

// Copy copies a folder to another disk, as cp -a and sync would.
func (d Disk) Copy(name string, to Disk) error {
	return d.Walk(name, func(name string, data []byte) error {
		if data == nil {
			return disk.MkdirAll(to.Mem.Root(), "/"+name)
		}
		return disk.WriteFile(to.Mem.Root(), "/"+name, data)
	})
}

// Move moves a folder to another disk, as mv and sync would.
func (d Disk) Move(name string, to Disk) error {
	if err := d.Copy(name, to); err != nil {
		return err
	}
	return d.Erase(name)
}
