package ondisk

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
)

// otherPrefix begins the name of an empty file that ends in another directory's ID.
// A moved replica has both directories as its homes. Once the source is gone,
// this file is what says which of the two IDs is not the target's.
const otherPrefix = "logdirs.other."

// noteSource tells the other directories the ID of one that replicas are about to leave.
func (b *broker) noteSource(from, to *logDir) error {
	for _, d := range b.dirs {
		if d == from || from.ID.Reserved() {
			continue
		}
		f, err := b.FS.OpenFile(filepath.Join(d.Path, otherPrefix+from.ID.String()), os.O_WRONLY|os.O_CREATE, 0o644)
		if err == nil {
			err = f.Close()
		}
		if err == nil {
			err = b.FS.SyncDir(d.Path)
		}
		if err != nil && d == to { // A disk that takes no part does not hold up the move.
			return errors.WithStack(err)
		}
	}
	return nil
}

// otherIDs has the IDs that are known to be, or to have been, another directory's, each with the reason.
type otherIDs map[dirid.ID]string

// otherIDs reads what moves have left in a directory, and what a node has retired.
func (t Tool) otherIDs(path string) otherIDs {
	others := otherIDs{}
	entries, _ := t.FS.ReadDir(path) // A directory that cannot be listed gives no evidence.
	for _, entry := range entries {
		text, found := strings.CutPrefix(entry.Name(), otherPrefix)
		// The backups of a source's checkpoints name it too, and earlier versions left only those.
		if file, rest, cut := strings.Cut(entry.Name(), sourceInfix); cut && lossOf[layout.Checkpoint(file)] != "" {
			text, _, found = strings.Cut(rest, ".")
		}
		if !found {
			continue
		}
		if id, err := dirid.Parse(text); err == nil {
			others[id] = "replicas were moved out of it, as " + filepath.Join(path, entry.Name()) + " records"
		}
	}
	stored := t.rosterOf(append(t.otherPaths(path), path))
	for _, id := range stored.RetiredIDs() {
		if id != stored.LastAt(path) && id != stored.LastAt(absolute(path)) {
			others[id] = "it was retired"
		}
	}
	return others
}

// without returns the IDs that are not known to be another directory's.
func (o otherIDs) without(ids []dirid.ID) []dirid.ID {
	return slices.DeleteFunc(ids, func(id dirid.ID) bool { return o[id] != "" })
}
