package ondisk

import (
	"encoding/json"
	"io/fs"
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

const (
	// journalFile lies in the target of a move, which has room for it, from
	// the first step to the last.
	journalFile    = "logdirs.move"
	journalVersion = 1
	// stagingFolder holds copies until they are whole. Kafka and a node take
	// it for an empty, deleted replica, and remove it without looking at the
	// folders inside.
	stagingFolder = "logdirs.move-0.00000000000000000000000000000000-delete"
)

// journal says which replicas a move was carrying, and from where. It does not
// say how far the move got: the directories do, even if a broker ran since.
type journal struct {
	Version int      `json:"version"`
	From    string   `json:"from"`
	FromID  dirid.ID `json:"fromId,omitzero"`
	// Replicas maps the names of folders to their topic IDs.
	Replicas map[string]dirid.ID `json:"replicas"`
}

// readJournal returns nil if no move into dir is unfinished.
func (t Tool) readJournal(dir string) (*journal, error) {
	path := filepath.Join(dir, journalFile)
	data, err := disk.ReadFile(t.FS, path, layout.MaxCheckpointSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var j journal
	if err := json.Unmarshal(data, &j); err != nil || j.Version != journalVersion || len(j.Replicas) == 0 {
		return nil, errors.Errorf("%s, the note of an unfinished move, is damaged or from a newer logdirs: remove it, then run logdirs verify", path)
	}
	return &j, nil
}

func (t Tool) writeJournal(from, to *logDir, moves []Move) error {
	j := journal{journalVersion, absolute(from.Path), from.ID, make(map[string]dirid.ID, len(moves))}
	for _, m := range moves {
		j.Replicas[m.Name] = m.replica.TopicID
	}
	data, err := json.Marshal(j)
	if err != nil {
		return errors.WithStack(err)
	}
	return disk.WriteFile(t.FS, filepath.Join(to.Path, journalFile), data)
}

// cameFrom goes by ID where there is one, since a path may have changed.
func (t Tool) cameFrom(j *journal, d metaprops.Dir) bool {
	if j.FromID != (dirid.ID{}) {
		return j.FromID == d.Props.DirectoryID
	}
	return t.samePath(j.From, d.Path)
}

func finishCommand(from, to string) string {
	return command("move", "--from", from, "--to", to, "--finish")
}
