package admin

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

// inspect fills in the copies that can be read, and says why any other cannot.
// It leaves out the folders that are log directories, and returns their paths.
func (t Tool) inspect(dir layout.Dir, copies []layout.Copy) (found []layout.Copy, logDirs []string, unread error) {
	inspected, errs := make([]layout.Copy, len(copies)), make([]error, len(copies))
	_ = t.each(len(copies), func(i int) error {
		inspected[i], _, errs[i] = layout.Inspect(dir, copies[i])
		return nil
	})
	for i, err := range errs {
		switch {
		case err == nil:
			found = append(found, inspected[i])
		case errors.Is(err, layout.ErrLogDir):
			logDirs = append(logDirs, filepath.Join(dir.Path, copies[i].Name))
		default:
			found, unread = append(found, copies[i]), cmp.Or(unread, err)
		}
	}
	return found, logDirs, unread
}

// parentOf returns the folders with log directories in them, if d is only the
// folder above those.
func (t Tool) parentOf(d metaprops.Dir) []string {
	if d.State != metaprops.Unformatted || t.onlyMetadata(d.Path) {
		return nil
	}
	dir := t.layoutOf(d)
	list, _ := layout.List(dir) // A folder that cannot be listed shows no log directory inside it.
	copies, named, _ := t.inspect(dir, list.Copies)
	if len(copies)+len(list.Metadata) > 0 {
		return nil
	}
	var folders []layout.Copy
	for _, name := range list.Foreign {
		folders = append(folders, layout.Copy{Name: name})
	}
	_, others, _ := t.inspect(dir, folders)
	return append(named, others...)
}

// idOf returns a directory's ID, as far as it is legible, or zero.
func idOf(d metaprops.Dir) dirid.ID {
	if d.State == metaprops.Damaged {
		return d.Legible.DirectoryID
	}
	return d.Props.DirectoryID
}

func anyHasID(dirs []metaprops.Dir, id dirid.ID) bool {
	return slices.ContainsFunc(dirs, func(d metaprops.Dir) bool { return idOf(d) == id })
}

// homesOf returns the IDs that a directory may have had, going by its live
// copies. One of the others' IDs only says where a copy came from.
func homesOf(copies []layout.Copy, others []metaprops.Dir) (ids []dirid.ID) {
	for _, r := range copies {
		for _, id := range r.Homes {
			if r.State.Live() && !slices.Contains(ids, id) && !anyHasID(others, id) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// either lists IDs for a message.
func either(ids []dirid.ID) string {
	texts := make([]string, len(ids))
	for i, id := range ids {
		texts[i] = id.String()
	}
	return strings.Join(texts, " or ")
}

// topicIDs returns, by topic, the IDs that the live copies in some directories
// have. Unless only is empty, it reads just that topic's.
func (t Tool) topicIDs(paths []string, only string) map[string][]dirid.ID {
	ids := map[string][]dirid.ID{}
	for _, path := range slices.Concat(paths, t.otherPaths(paths...)) {
		dir := layout.Dir{FS: t.FS, Path: path}
		list, _ := layout.List(dir) // A dead disk gives no evidence.
		copies, _, _ := t.inspect(dir, slices.DeleteFunc(list.Copies, func(r layout.Copy) bool {
			return !r.State.Live() || only != "" && r.Topic != only
		}))
		for _, r := range copies {
			if r.TopicID != (dirid.ID{}) && !slices.Contains(ids[r.Topic], r.TopicID) {
				ids[r.Topic] = append(ids[r.Topic], r.TopicID)
			}
		}
	}
	return ids
}

// formerIDs says until when a directory had each of its earlier IDs.
type formerIDs map[dirid.ID]time.Time

// formerIDs reads the backups of d's meta.properties. Nothing else on a stopped
// broker tells a clone with a new ID from its original.
func (t Tool) formerIDs(d metaprops.Dir) formerIDs {
	ids := formerIDs{}
	entries, _ := t.FS.ReadDir(d.Path)
	for _, entry := range entries {
		if ok, _ := filepath.Match(metaprops.FileName+".*.bak", entry.Name()); !ok {
			continue
		}
		path := filepath.Join(d.Path, entry.Name())
		data, _ := disk.ReadFile(t.FS, path, metaprops.MaxSize)
		old, _ := metaprops.Parse(data) // An illegible backup has no ID.
		if info, err := t.FS.Stat(path); err == nil && old.HasDirectoryID() && old.DirectoryID != idOf(d) {
			ids[old.DirectoryID] = info.ModTime()
		}
	}
	return ids
}

// cloned reports whether a folder, in a directory with these former IDs, is
// still as it was cloned from the original.
func (t Tool) cloned(folder string, former formerIDs, original dirid.ID) bool {
	until, ok := former[original]
	if !ok {
		return false
	}
	items, _ := t.walk(folder)
	return !slices.ContainsFunc(items, func(it item) bool {
		return it.info.Mode().IsRegular() && !rebuilt(it.path) && it.info.ModTime().After(until)
	})
}
