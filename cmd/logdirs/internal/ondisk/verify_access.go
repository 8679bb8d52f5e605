package ondisk

import (
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/plan"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/space"
	"github.com/logdirs/logdirs/metaprops"
)

// The permissions that the broker needs, as bits of a mode.
const (
	toRead  fs.FileMode = 0o4
	toWrite fs.FileMode = 0o6
	toEnter fs.FileMode = 0o7
)

// brokerUser is the user that the broker is taken to run as.
type brokerUser struct {
	uid int
	// groups is nil for the user who runs this command, about whom the kernel can be asked.
	groups []int
}

// brokerUserOf returns whoever runs the command, if that user can write to a directory and
// is not root. Otherwise it goes by the owners of the directory and of what Kafka keeps there.
func (t Tool) brokerUserOf(dir string) brokerUser {
	if self := os.Geteuid(); self != 0 && t.FS.Writable(dir) == nil {
		return brokerUser{uid: self}
	}
	var groups []int
	for _, name := range []string{"", metaprops.FileName, string(layout.Checkpoints()[0])} {
		info, err := t.FS.Stat(filepath.Join(dir, name))
		if err != nil {
			continue
		}
		a := attributesOf(info)
		groups = append(groups, a.gid)
		if a.uid > 0 {
			return brokerUser{a.uid, append(groups, groupsOf(a.uid)...)}
		}
	}
	return brokerUser{}
}

func groupsOf(uid int) (groups []int) {
	u, err := user.LookupId(strconv.Itoa(uid))
	if err != nil {
		return nil // A container's user is often in no list.
	}
	texts, _ := u.GroupIds()
	for _, text := range texts {
		if gid, err := strconv.Atoi(text); err == nil {
			groups = append(groups, gid)
		}
	}
	return groups
}

// denied reports whether the user lacks a permission on a file that exists.
func (u brokerUser) denied(fsys FS, path string, need fs.FileMode) bool {
	switch {
	case u.groups == nil && need == toRead:
		f, err := fsys.OpenFile(path, os.O_RDONLY, 0)
		if err == nil {
			f.Close()
		}
		return errors.Is(err, fs.ErrPermission)
	case u.groups == nil:
		return errors.Is(fsys.Writable(path), fs.ErrPermission)
	}
	p, err := permissionsOf(fsys, path)
	if err != nil {
		return false
	}
	if p.uid == u.uid {
		return p.mode>>6&need != need
	}
	return !aclOf(fsys, path).grant(p, u, need)
}

// needs says, for one kind of folder, which permission Kafka needs on a file, and what comes of its
// lack. The name "." stands for the folder itself.
type needs func(name string) (fs.FileMode, effect)

// replicaNeeds: Kafka opens every segment and index for writing, replaces a checkpoint through a
// temporary file, which a crash may have left, and insists that it can read whatever else is there.
func replicaNeeds(name string) (fs.FileMode, effect) {
	switch ext := filepath.Ext(name); {
	case name == ".":
		return toEnter, failsDir
	case ext == ".log" || ext == ".index" || ext == ".timeindex" || ext == ".txnindex" || strings.HasSuffix(name, "checkpoint"+disk.TempSuffix):
		return toWrite, failsDir
	}
	return toRead, failsDir
}

func metadataNeeds(name string) (fs.FileMode, effect) {
	need, _ := replicaNeeds(name)
	return need, refuses
}

// identityNeeds are those of every directory, and all that Kafka has of one that it does not use.
func identityNeeds(name string) (fs.FileMode, effect) {
	if name == metaprops.FileName {
		return toRead, skipsDir
	}
	return 0, overlooked
}

// dirNeeds are those of a directory that holds the metadata log, replicas or both.
func dirNeeds(holdsLog, holdsReplicas bool) needs {
	return func(name string) (fs.FileMode, effect) {
		switch checkpoint := strings.TrimSuffix(name, disk.TempSuffix); {
		case name == ".":
			return toEnter, skipsDir
		case name == disk.LockFile:
			return toWrite, failsDir
		case name == bootstrapFile && holdsLog:
			return toRead, refuses
		case !holdsReplicas || !strings.HasSuffix(checkpoint, "-offset-checkpoint"):
			return identityNeeds(name)
		case name == checkpoint:
			return toRead, failsDir
		}
		return toWrite, failsDir
	}
}

// denial is a path that the broker cannot work with.
type denial struct {
	path   string
	effect effect
}

// deniedIn returns a folder, or else its first file, if the user cannot work with it.
func deniedIn(fsys FS, u brokerUser, folder string, entries []fs.DirEntry, needs needs) denial {
	if u.uid == 0 {
		return denial{}
	}
	if need, e := needs("."); need != 0 && u.denied(fsys, folder, need) {
		return denial{folder, e}
	}
	for _, entry := range entries {
		name := entry.Name()
		need, e := needs(name)
		// What the user who runs this cannot read is reported when it is read.
		if need == 0 || entry.IsDir() || u.groups == nil && need == toRead && isRead(name) {
			continue
		}
		if path := folder + string(filepath.Separator) + name; u.denied(fsys, path, need) {
			return denial{path, e}
		}
	}
	return denial{}
}

// isRead reports whether verify reads the files of some name.
func isRead(name string) bool {
	return strings.HasSuffix(name, "-checkpoint") ||
		slices.Contains([]string{layout.PartitionMetadataFile, metaprops.FileName, quorumStateFile, bootstrapFile}, name)
}

// listing remembers the entries of one folder as they are read, to save reading them again.
type listing struct {
	FS
	folder  string
	entries []fs.DirEntry
}

func (l *listing) ReadDir(name string) ([]fs.DirEntry, error) {
	entries, err := l.FS.ReadDir(name)
	if filepath.Clean(name) == l.folder {
		l.entries = entries
	}
	return entries, err
}

// lockedOut reports, in one finding, what the broker cannot work with in a directory.
func (v *verifier) lockedOut(d *verified) {
	const shown = 10
	denied := slices.DeleteFunc(d.denied, func(d denial) bool { return d.path == "" })
	if len(denied) == 0 {
		return
	}
	f := Finding{
		Path: denied[0].path,
		Message: fmt.Sprintf("%s, taken for the broker's user, cannot read or write it%s: Kafka fails the directory or exits",
			userName(d.user.uid), v.whoOwns(denied[0].path, fs.ErrPermission)),
		Remedy: fmt.Sprintf("as root, run: chown -R -- %d %s && chmod -R -- u+rwX %[2]s", d.user.uid, ShellQuote(d.Path+string(filepath.Separator))),
		// The directory's own come first, and any other in the metadata log's directory is as fatal.
		effect: denied[0].effect,
	}
	for _, other := range denied[1:min(len(denied), shown)] {
		f.Details = append(f.Details, other.path)
	}
	if len(denied) > shown {
		f.Details = append(f.Details, "and files in "+Count(len(denied)-shown, "more folder"))
	}
	v.Problems = append(v.Problems, f)
}

// access checks that the broker can lock a directory and write to it.
func (v *verifier) access(d *verified, entries []fs.DirEntry) {
	info, err := v.FS.Stat(d.Path)
	if err != nil {
		return
	}
	if v.isFrozen(d.Path) {
		v.problem(refuses, d.Path, "frozen: "+errFrozen.Error()+", so the broker would hang",
			"if a snapshot or a backup left it frozen, run fsfreeze --unfreeze on its mount point; otherwise check the kernel's log")
	}
	d.user = v.brokerUserOf(d.Path)
	if d.user.uid == 0 {
		d.user = v.user // A new disk is often root's alone.
	}
	holdsLog, holdsReplicas := v.Config == nil || v.samePath(d.Path, v.Config.MetadataDir()), !v.unsearched(d.Path)
	if !holdsLog && !holdsReplicas {
		d.denied = append(d.denied, deniedIn(v.FS, d.user, filepath.Clean(d.Path), entries, identityNeeds))
		return
	}
	switch err := v.FS.Writable(d.Path); {
	case err == nil:
	case errors.Is(err, fs.ErrPermission) && attributesOf(info).uid != os.Geteuid() && os.Geteuid() != 0:
		v.warn(d.Path, "not writable by this user"+v.whoOwns(d.Path, err), "if this is the broker's user, give it the directory with chown -R")
	default:
		v.problem(skipsDir, d.Path, "not writable: "+err.Error()+v.whoOwns(d.Path, err), "fix the owner, the mode or the mount; a disk that turned read-only is failing")
		d.user = brokerUser{} // What lies in it would only repeat this.
	}
	d.denied = append(d.denied, deniedIn(v.FS, d.user, filepath.Clean(d.Path), entries, dirNeeds(holdsLog, holdsReplicas)))
	lock := filepath.Join(d.Path, disk.LockFile)
	if info, err := v.FS.Stat(lock); err == nil && !info.Mode().IsRegular() {
		v.problem(failsDir, lock, "not a plain file, so it cannot be locked", "remove it")
	}
	v.room(d.Path)
}

// room checks a disk against a node's default watermarks.
func (v *verifier) room(path string) {
	// XFS refuses writes while it still shows about a mebibyte as free.
	const unusable = 4 << 20
	usage, err := v.FS.Usage(path)
	if err != nil {
		return
	}
	left := plan.Size(usage.FreeBytes)
	if usage.Inodes > 0 {
		left += " and " + Count(int(usage.FreeInodes), "inode")
	}
	remedy := "make room with logdirs move or " + v.configured("balance")
	switch {
	case usage.Bytes > 0 && usage.FreeBytes <= min(unusable, usage.Bytes/100), usage.Inodes > 0 && usage.FreeInodes == 0:
		v.problem(uncertain, path, "no space or no inodes left, with "+left+" free: Kafka fails the directory at its first write", remedy)
	case space.Watermarks{}.Full(usage, false):
		v.warn(path, "nearly full, with "+left+" free: a node refuses writes, and Kafka fails the directory when it fills", remedy)
	}
}
