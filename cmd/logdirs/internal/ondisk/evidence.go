package ondisk

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"sync"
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

// heldTopics has, for each topic with a live copy, a function that reads the IDs in its copies.
type heldTopics map[string]func() []dirid.ID

func (h heldTopics) ids(topic string) []dirid.ID {
	if read := h[topic]; read != nil {
		return read()
	}
	return nil
}

// topicsIn lists some directories and their siblings. A topic's copies are read when its IDs are first asked for.
func (t Tool) topicsIn(paths []string) heldTopics {
	copies := map[string]map[string][]layout.Copy{} // It is by topic, and then by directory.
	paths = slices.Concat(paths, t.otherPaths(paths...))
	for _, path := range paths {
		list, _ := layout.List(layout.Dir{FS: t.FS, Path: path}) // A dead disk gives no evidence.
		for _, r := range slices.DeleteFunc(list.Copies, func(r layout.Copy) bool { return !r.State.Live() }) {
			if copies[r.Topic] == nil {
				copies[r.Topic] = map[string][]layout.Copy{}
			}
			copies[r.Topic][path] = append(copies[r.Topic][path], r)
		}
	}
	held := heldTopics{}
	for topic, in := range copies {
		held[topic] = sync.OnceValue(func() (ids []dirid.ID) {
			for _, path := range paths {
				found, _, _ := t.inspect(layout.Dir{FS: t.FS, Path: path}, in[path])
				for _, r := range found {
					if r.TopicID != (dirid.ID{}) && !slices.Contains(ids, r.TopicID) {
						ids = append(ids, r.TopicID)
					}
				}
			}
			return ids
		})
	}
	return held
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
