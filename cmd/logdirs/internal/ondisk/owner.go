package ondisk

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/metaprops"
)

// publicFolders are open to everyone, which does not make what is created in them everyone's.
var publicFolders = []string{"/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/private/var/tmp"}

// handOver lets the broker write a file or folder that was just created with perm. The
// broker may own the folder above, or write there through its group, through an ACL or as anyone.
//
// It does its best: only root may give a file away. Root's own files in someone
// else's folder are an earlier mistake, and are not imitated.
func handOver(name string, perm fs.FileMode) {
	if replaced, isTemp := strings.CutSuffix(name, disk.TempSuffix); isTemp {
		if old, err := os.Stat(replaced); err == nil {
			perm = old.Mode().Perm()
			_ = os.Chmod(name, perm)
			if a := attributesOf(old); a.uid > 0 && os.Lchown(name, a.uid, a.gid) == nil {
				return
			}
		}
	}
	folder := filepath.Dir(name)
	info, err := os.Stat(folder)
	if err != nil {
		return
	}
	owner, shared := attributesOf(info), sharedBits(info.Mode(), perm)
	if owner.uid < 0 || shared != 0 && slices.Contains(publicFolders, absolute(folder)) {
		return
	}
	list := aclOf(Host{}, folder)
	if shared != 0 && (owner.uid == 0 || info.Mode()&fs.ModeSticky != 0) {
		// Under the sticky bit or an ACL, the mode alone does not let the broker replace a file.
		if uid, named := list.writer(namedUser); named && owner.uid == 0 {
			owner.uid = uid
		}
		owner.uid = tenantOf(folder, owner.uid)
	}
	if gid, named := list.writer(namedGroup); named && shared != 0 && owner.gid == 0 {
		owner.gid = gid
	}
	if (owner.uid > 0 || shared != 0) && os.Lchown(name, owner.uid, owner.gid) != nil {
		_ = os.Lchown(name, -1, owner.gid)
	}
	if shared != 0 {
		_ = os.Chmod(name, perm|shared)
	}
}

// sharedBits returns the rights that a new entry needs for those who can write its folder without owning it.
func sharedBits(folder, entry fs.FileMode) (bits fs.FileMode) {
	for _, class := range []fs.FileMode{0o070, 0o007} {
		if folder&class&0o222 != 0 {
			bits |= class
		}
	}
	if !entry.IsDir() {
		return bits &^ 0o111
	}
	if bits != 0 {
		bits |= folder & fs.ModeSetgid
	}
	return bits
}

// tenantOf returns the user who has written in a log directory, or else fallback.
func tenantOf(folder string, fallback int) (uid int) {
	meta, err := os.Stat(filepath.Join(folder, metaprops.FileName))
	if err != nil {
		return fallback
	}
	if uid := attributesOf(meta).uid; uid > 0 {
		return uid
	}
	f, err := os.Open(folder)
	if err != nil {
		return fallback
	}
	defer f.Close()
	const sample = 64
	entries, _ := f.Readdir(sample)
	for _, entry := range entries {
		if uid := attributesOf(entry).uid; uid > 0 {
			return uid
		}
	}
	return fallback
}

// openToBroker gives a directory that only root can write, as on a new disk, the owner
// and mode of one that the broker uses.
func (t Tool) openToBroker(dir, inUse string) error {
	onlyRoots := func(info fs.FileInfo) bool { return attributesOf(info).uid == 0 && sharedBits(info.Mode(), 0) == 0 }
	like, likeErr := t.FS.Stat(inUse)
	info, err := t.FS.Stat(dir)
	if err := cmp.Or(err, likeErr); err != nil || !onlyRoots(info) || onlyRoots(like) {
		return errors.WithStack(err)
	}
	for _, name := range []string{metaprops.FileName, disk.LockFile} {
		if err := t.FS.SetAttributes(filepath.Join(dir, name), asFile{like}); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return errors.WithStack(err)
		}
	}
	return errors.WithStack(t.FS.SetAttributes(t.FS.Resolve(dir), like))
}

// openNewDirs lets the broker write the directories that were just formatted, if it can write an earlier one.
func (t Tool) openNewDirs(before, after []metaprops.Dir) error {
	inUse := slices.IndexFunc(before, func(d metaprops.Dir) bool { return d.State == metaprops.Formatted })
	for i, d := range after {
		if inUse >= 0 && d.State == metaprops.Formatted && before[i].State == metaprops.Unformatted {
			if err := t.openToBroker(d.Path, before[inUse].Path); err != nil {
				return err
			}
		}
	}
	return nil
}

// asFile is a folder's attributes, as they suit a file in it.
type asFile struct{ fs.FileInfo }

func (f asFile) Mode() fs.FileMode { return f.FileInfo.Mode() & 0o666 }
