package harness

import (
	"path"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/metaprops"
)

// dir is a log directory that was usable when the process began.
type dir struct {
	layout.Dir
	gate    failure.Gate
	offline bool
	folders []*folder
}

// folder is a current copy of a partition.
type folder struct {
	layout.Copy
	dir    *dir
	handle *failure.Handle
}

// errUnwanted ends the handle of a folder that is to be set aside once its last write
// has returned. It never serves again, or that write could land among newer ones.
var errUnwanted = errors.New("the copy is to be set aside")

func (f *folder) unwanted() bool { return errors.Is(f.handle.Err(), errUnwanted) }

func (f *folder) path() string { return path.Join(f.dir.Path, f.Name) }

// openDirs leaves out each directory that is bad, and fails if they are not this
// broker's at all.
func (b *Broker) openDirs() error {
	var found []metaprops.Dir
	for _, path := range b.p.LogDirs {
		found = append(found, metaprops.Load(b.p.FS, path))
	}
	_, problems := metaprops.Verify(found, metaprops.Identity{ClusterID: &b.p.ClusterID, NodeID: &b.p.ID})
	if i := slices.IndexFunc(problems, func(p metaprops.Problem) bool { return p.Fatal }); i >= 0 {
		return problems[i]
	}
	for _, meta := range found {
		if d, err := b.openDir(meta); err == nil {
			b.dirs = append(b.dirs, d)
			b.life.Online(d.ID, false)
		}
	}
	if b.dirs == nil {
		return errors.New("no log directory is usable")
	}
	return nil
}

func (b *Broker) openDir(meta metaprops.Dir) (*dir, error) {
	if meta.Err != nil {
		return nil, meta.Err
	}
	if !meta.Props.HasDirectoryID() {
		id, err := dirid.New(b.p.Random)
		if err != nil {
			return nil, err
		}
		meta, err = metaprops.AddID(b.p.FS, meta, id)
		if err != nil {
			return nil, err
		}
	}
	d := &dir{Dir: layout.Dir{FS: b.p.FS, Path: meta.Path, ID: meta.Props.DirectoryID}}
	// The last process may have died before it made its changes durable.
	if err := d.FS.SyncDir(d.Path); err != nil {
		return nil, err
	}
	copies, err := layout.Kafka{}.Scan(d.Dir)
	for _, each := range copies {
		if each.State == layout.Current {
			d.add(each)
		}
	}
	return d, err
}

func (d *dir) add(r layout.Copy) *folder {
	d.folders = append(d.folders, &folder{Copy: r, dir: d, handle: d.gate.Open()})
	return d.folders[len(d.folders)-1]
}

// change does I/O in the directory, if it is still the same disk, and reports
// whether that worked. Any error fails the directory.
func (d *dir) change(io func() error) bool {
	_, err := d.gate.State()
	if err == nil && metaprops.Load(d.FS, d.Path).Props.DirectoryID != d.ID {
		err = errors.New("the directory's ID is gone")
	}
	if err == nil {
		err = io()
	}
	if err != nil {
		d.gate.Degrade(failure.Failed, err)
	}
	return err == nil
}

// findFolders returns an error if a folder has been deleted under the broker.
func (d *dir) findFolders() error {
	for _, f := range d.folders {
		if _, err := d.FS.Stat(f.path()); err != nil {
			return err
		}
	}
	return nil
}

// noteFailures reports the directories that have newly failed, and whether there
// were any.
func (b *Broker) noteFailures(now time.Time) (found bool) {
	for _, d := range b.dirs {
		if d.gate.Suspected() {
			d.change(d.findFolders)
		}
		if state, cause := d.gate.State(); state != failure.Online && !d.offline {
			d.offline, found = true, true
			d.gate.Degrade(failure.Failed, cause)
			b.watchdog.Arm(d.ID, now)
			b.life.Offline(d.ID)
		}
	}
	return found
}
