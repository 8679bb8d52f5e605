package ondisk

import (
	"cmp"
	"encoding/json"
	stderrors "errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/paths"
	"github.com/logdirs/logdirs/metaprops"
)

// A volume that failed to mount looks like a new disk: an empty folder, or none.
// Once it is formatted, Kafka serves its partitions empty from the disk below, and
// what it then acknowledges vanishes under the next mount. Only the filesystem that
// the path lies on tells the two apart.
const (
	// mountsFile lies in every directory, so that it is there when one is not.
	// [Tool.accountRecord] is for when none is.
	mountsFile    = "logdirs.mounts"
	mountsVersion = 1
	fstabFile     = "/etc/fstab"
	maxMountsSize = 1 << 20
)

// mountRecord is the content of a mountsFile.
type mountRecord struct {
	Version int `json:"version"`
	// Dirs is by each directory's absolute path.
	Dirs map[string]mountedDir `json:"directories"`
}

type mountedDir struct {
	ID         dirid.ID `json:"id,omitzero"`
	MountPoint string   `json:"mountPoint"`
}

// mountPoint returns the top of the mount that holds path, or would if it were created.
func (t Tool) mountPoint(path string) string {
	at := t.FS.Resolve(path)
	for parent := filepath.Dir(at); parent != at; at, parent = parent, filepath.Dir(parent) {
		if _, err := t.FS.Stat(at); err == nil && !t.FS.SameMount(at, parent) {
			break
		}
	}
	return at
}

// accountRecord returns the file in [Tool.StateDir] that has the mounts of the directories' node, or "".
// Each node has its own, since a path says nothing of a disk once another cluster or broker uses it.
func (t Tool) accountRecord(dirs []metaprops.Dir) string {
	cluster, node := t.formatting.ClusterID, t.formatting.NodeID
	for _, d := range dirs {
		cluster, node = cmp.Or(cluster, d.Props.ClusterID), cmp.Or(node, d.Props.NodeID)
	}
	if t.StateDir == "" || cluster == nil || node == nil {
		return ""
	}
	return filepath.Join(t.StateDir, fmt.Sprintf("mounts-%s-%d.json", url.PathEscape(*cluster), *node))
}

// recordedMounts returns nothing if the record is missing or illegible. The other directories have it too.
func (t Tool) recordedMounts(file string) map[string]mountedDir {
	var record mountRecord
	data, _ := disk.ReadFile(t.FS, file, maxMountsSize)
	if json.Unmarshal(data, &record) != nil || record.Version != mountsVersion {
		return nil
	}
	return record.Dirs
}

// recordMounts tells each formatted directory where the others are mounted.
func (t Tool) recordMounts(dirs []metaprops.Dir) {
	now, mounts := map[string]mountedDir{}, map[string]bool{}
	for _, d := range dirs {
		if d.State == metaprops.Formatted {
			mount := t.mountPoint(d.Path)
			now[absolute(d.Path)], mounts[mount] = mountedDir{d.Props.DirectoryID, mount}, true
		}
	}
	for _, d := range dirs {
		// Directories on one mount come and go together, so they need no record.
		if d.State == metaprops.Formatted {
			if err := t.addMounts(filepath.Join(d.Path, mountsFile), now, len(mounts) > 1); err != nil { // A full or failing disk must not keep the broker from starting.
				t.notef("cannot record where the directories are mounted: %v", err)
			}
		}
	}
	maps.DeleteFunc(mounts, func(mount string, _ bool) bool {
		return mount == filepath.Dir(mount) || slices.Contains(publicFolders, mount)
	})
	if file := t.accountRecord(dirs); file != "" {
		_ = t.addMounts(file, now, len(mounts) > 0) // A service's account often has no home that it can write.
	}
}

// addMounts updates a record. Unless they are needed, it adds no new directories to it.
func (t Tool) addMounts(file string, now map[string]mountedDir, needed bool) error {
	old, merged := t.recordedMounts(file), map[string]mountedDir{}
	maps.Copy(merged, old)
	maps.Copy(merged, now)
	if !needed {
		maps.DeleteFunc(merged, func(path string, _ mountedDir) bool { return old[path] == mountedDir{} })
	}
	if maps.Equal(old, merged) {
		return nil
	}
	data, err := json.Marshal(mountRecord{mountsVersion, merged})
	if err := cmp.Or(err, disk.MkdirAll(t.FS, filepath.Dir(file))); err != nil {
		return errors.WithStack(err)
	}
	return disk.WriteFile(t.FS, file, data)
}

var fstabEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// fstabMounts returns the mount points that the machine is set up to have.
func (t Tool) fstabMounts() (mounts []string) {
	data, _ := disk.ReadFile(t.FS, fstabFile, maxMountsSize) // A container has none.
	for line := range strings.Lines(string(data)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0][0] != '#' && fields[1][0] == '/' {
			mounts = append(mounts, filepath.Clean(fstabEscapes.Replace(fields[1])))
		}
	}
	return mounts
}

// missingMount says why a mount that should hold a directory is known to be absent, or returns "".
// It also reports whether the directory is known to have been where it is now.
//
// A formatted directory may be one that was left under a mount point. It counts as
// that only if another was mounted over it, since a copy of a disk keeps its ID.
func (t Tool) missingMount(d metaprops.Dir, dirs []metaprops.Dir) (why string, asBefore bool) {
	mount, resolved := t.mountPoint(d.Path), t.FS.Resolve(d.Path)
	absent := func(expected string) bool {
		return paths.Inside(mount, expected) && (expected == resolved || paths.Inside(expected, resolved))
	}
	blank := d.State == metaprops.Unformatted
	for _, expected := range t.fstabMounts() {
		if blank && absent(expected) {
			return fstabFile + " has a filesystem for " + expected, false
		}
	}
	var records []string
	for _, other := range dirs {
		if other.State == metaprops.Formatted {
			records = append(records, filepath.Join(other.Path, mountsFile))
		}
	}
	// The directories' own records come first: another account's format leaves this one as it was.
	knows := func(file string) bool {
		return file != filepath.Join(d.Path, mountsFile) && t.recordedMounts(file)[absolute(d.Path)] != mountedDir{}
	}
	if file := t.accountRecord(append([]metaprops.Dir{d}, dirs...)); file != "" && !slices.ContainsFunc(records, knows) {
		records = append(records, file)
	}
	for _, file := range records {
		recorded, known := t.recordedMounts(file)[absolute(d.Path)]
		if known && absent(recorded.MountPoint) && (blank || !recorded.ID.Reserved() && recorded.ID != d.Props.DirectoryID) {
			return "another filesystem used to be mounted at " + recorded.MountPoint + ", as " + file + " records", false
		}
		asBefore = asBefore || recorded.MountPoint == mount
	}
	return "", asBefore
}

// refuseHidden refuses a formatted directory that lies under the mount point of another.
// What is moved there vanishes when that disk is mounted again.
func (t Tool) refuseHidden(d metaprops.Dir, dirs []metaprops.Dir) error {
	if why, _ := t.missingMount(d, dirs); why != "" {
		return errors.Errorf("%s looks like a volume that is not mounted: %s\nnothing was moved: mount its disk or, if it is meant to lie there, first run: %s",
			d.Path, why, t.formatCommand(d.Props.ClusterID, "--allow-unmounted", d.Path))
	}
	return nil
}

// ownsMount reports whether a directory lies on a filesystem that is neither the root nor
// another directory's, as a new disk does.
func (t Tool) ownsMount(d metaprops.Dir, dirs []metaprops.Dir) bool {
	mount := t.mountPoint(d.Path)
	return mount != filepath.Dir(mount) && !slices.ContainsFunc(dirs, func(other metaprops.Dir) bool {
		return other.State == metaprops.Formatted && t.mountPoint(other.Path) == mount
	})
}

// refuseUnmounted refuses each directory whose volume seems not to be mounted. The
// missing directories are those that the metadata log still expects.
func (t Tool) refuseUnmounted(dirs []metaprops.Dir, missing ...missingDir) error {
	var reasons []error
	begun := slices.ContainsFunc(dirs, func(d metaprops.Dir) bool { return d.State != metaprops.Unformatted })
	for _, d := range dirs {
		if d.State == metaprops.Damaged || d.State == metaprops.Unreadable || t.indexOf(t.AllowUnmounted, d.Path) >= 0 {
			continue
		}
		mount := t.mountPoint(d.Path)
		why, asBefore := t.missingMount(d, dirs)
		// Many brokers keep their metadata log on the system's disk on purpose.
		if why == "" && !asBefore && d.State == metaprops.Unformatted && !t.onlyMetadata(d.Path) {
			i := slices.IndexFunc(dirs, func(other metaprops.Dir) bool { return paths.Inside(mount, t.mountPoint(other.Path)) })
			resumed, _ := t.exists(filepath.Join(d.Path, metaprops.DraftName))
			switch {
			case len(missing) > 0 && missing[0].replicas > 0 && !t.ownsMount(d, dirs):
				why = missing[0].String()
			case i < 0:
			case begun && !resumed:
				why = dirs[i].Path + " has a mount of its own"
			default: // A new broker has no partitions to lose.
				t.notef("%s lies on the filesystem mounted at %s, while %s has a mount of its own: check that no mount is missing", d.Path, mount, dirs[i].Path)
			}
		}
		if why != "" {
			reasons = append(reasons, errors.Errorf("%s looks like a volume that is not mounted: it lies on the filesystem mounted at %s, and %s\n"+
				"nothing was formatted: mount its disk or, if it is meant to lie there, add --allow-unmounted %s", d.Path, mount, why, ShellQuote(d.Path)))
		}
	}
	return stderrors.Join(reasons...)
}
