package ondisk

import (
	"github.com/logdirs/logdirs/internal/roster"
	"github.com/logdirs/logdirs/metaprops"
)

// rosterOf merges what a node has stored in some directories. A copy that cannot be read is left out,
// since the others say the same.
func (t Tool) rosterOf(paths []string) *roster.Roster {
	var merged roster.Roster
	for _, path := range paths {
		if found, err := roster.Read(t.FS, path); err == nil {
			merged.Merge(found)
		}
	}
	return &merged
}

// cordoned reports whether a directory takes no replicas. A node would not serve one from a retired directory.
func (t Tool) cordoned(stored *roster.Roster, d metaprops.Dir) bool {
	return t.Config != nil && t.indexOf(t.Config.CordonedLogDirs, d.Path) >= 0 ||
		standing(stored, d) != roster.Active
}

func standing(stored *roster.Roster, d metaprops.Dir) roster.Standing {
	return stored.Standing(roster.Dir{ID: d.Props.DirectoryID, Path: d.Path})
}
