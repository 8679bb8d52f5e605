package admin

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
func (t Tool) denied(u brokerUser, path string, need fs.FileMode) bool {
	switch {
	case u.uid == 0:
		return false
	case u.groups == nil: // What this user cannot read is reported when it is read.
		return need != toRead && errors.Is(t.FS.Writable(path), fs.ErrPermission)
	}
	info, err := t.FS.Stat(path)
	if err != nil {
		return false
	}
	granted, a := info.Mode().Perm(), attributesOf(info)
	if a.uid == u.uid {
		granted >>= 6
	} else if slices.Contains(u.groups, a.gid) {
		granted >>= 3
	}
	return granted&need != need
}

// needOf returns what Kafka does with a file in place. It opens every segment and index for
// writing, and replaces a checkpoint through a temporary file, which a crash may have left.
func needOf(name string) fs.FileMode {
	switch ext := filepath.Ext(name); {
	case ext == ".log" || ext == ".index" || ext == ".timeindex" || ext == ".txnindex" || ext == ".tmp" || name == disk.LockFile:
		return toWrite
	case strings.HasSuffix(name, "checkpoint") || name == layout.PartitionMetadataFile || name == metaprops.FileName || name == quorumStateFile:
		return toRead
	}
	return 0
}

// deniedIn returns a folder, or else its first file, if the user cannot work with it.
func (t Tool) deniedIn(u brokerUser, folder string, entries []fs.DirEntry) (path string) {
	if t.denied(u, folder, toEnter) {
		return folder
	}
	for _, entry := range entries {
		if need := needOf(entry.Name()); need != 0 && !entry.IsDir() {
			if path := folder + string(filepath.Separator) + entry.Name(); t.denied(u, path, need) {
				return path
			}
		}
	}
	return ""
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
	denied := slices.DeleteFunc(d.denied, func(path string) bool { return path == "" })
	if len(denied) == 0 {
		return
	}
	f := Finding{
		Path: denied[0],
		Message: fmt.Sprintf("%s, taken for the broker's user, cannot read or write it%s: Kafka fails the directory or exits",
			userName(d.user.uid), v.whoOwns(denied[0], fs.ErrPermission)),
		Remedy:  fmt.Sprintf("as root, run: chown -R -- %d %s && chmod -R -- u+rwX %[2]s", d.user.uid, ShellQuote(d.Path+string(filepath.Separator))),
		Details: slices.Clone(denied[1:min(len(denied), shown)]),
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
		v.problem(d.Path, "frozen: "+errFrozen.Error()+", so the broker would hang",
			"if a snapshot or a backup left it frozen, run fsfreeze --unfreeze on its mount point; otherwise check the kernel's log")
	}
	d.user = v.brokerUserOf(d.Path)
	switch err := v.FS.Writable(d.Path); {
	case err == nil:
	case errors.Is(err, fs.ErrPermission) && attributesOf(info).uid != os.Geteuid() && os.Geteuid() != 0:
		v.warn(d.Path, "not writable by this user"+v.whoOwns(d.Path, err), "if this is the broker's user, give it the directory with chown -R")
	default:
		v.problem(d.Path, "not writable: "+err.Error()+v.whoOwns(d.Path, err), "fix the owner, the mode or the mount; a disk that turned read-only is failing")
		d.user = brokerUser{} // What lies in it would only repeat this.
	}
	d.denied = append(d.denied, v.deniedIn(d.user, filepath.Clean(d.Path), entries))
	lock := filepath.Join(d.Path, disk.LockFile)
	if info, err := v.FS.Stat(lock); err == nil && !info.Mode().IsRegular() {
		v.problem(lock, "not a plain file, so it cannot be locked", "remove it")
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
		v.problem(path, "no space or no inodes left, with "+left+" free: Kafka fails the directory at its first write", remedy)
	case space.Watermarks{}.Full(usage, false):
		v.warn(path, "nearly full, with "+left+" free: a node refuses writes, and Kafka fails the directory when it fills", remedy)
	}
}
