package recovery

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	stderrors "errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/journal"
	"github.com/logdirs/logdirs/metaprops"
)

const (
	surveyVersion = 1
	// maxSurveySize bounds a survey's JSON, which takes about 500 bytes for each replica.
	maxSurveySize = 1 << 30
	// unsyncedFile is left by a node that acknowledges records before it has synced them.
	unsyncedFile = "logdirs.unsynced"
)

// Survey is what one broker's log directories say of the cluster. It holds no records.
type Survey struct {
	// ClusterID and Broker are those of the directories' meta.properties.
	ClusterID string
	Broker    int32

	dirs []directory
}

// surveyFile is a survey as it is stored. docs/recovery.md has the format.
type surveyFile struct {
	Version   int
	ClusterID string
	Broker    int32
	Dirs      []directory
}

// directory is one log directory of a survey.
type directory struct {
	Path string
	// ID is zero if it cannot be read, or if the directory has yet to get one.
	ID dirid.ID
	// Unreadable says why the folders are not known. The journal may be known even so.
	Unreadable string `json:",omitzero"`
	// Journal has a zero mark if there is none. JournalFlaw says why it may lack entries.
	Journal     journal.Entry
	JournalFlaw string `json:",omitzero"`
	// InUse is set unless it is certain that no node was running on the directory.
	InUse bool `json:",omitzero"`
	// Unsynced says that a node acknowledged records here without syncing them. A stop note
	// does not clear it, since only the lost controller knew whether that is the last process's.
	Unsynced bool `json:",omitzero"`
	Folders  []folder
}

// folder is a copy of a partition that has not been deleted.
type folder struct {
	assignment.Key
	Topic string
	Name  string
	State layout.State `json:",omitzero"`
	Homes []dirid.ID   `json:",omitzero"`
	// LastEpoch is the highest in its leader-epoch-checkpoint, or zero.
	LastEpoch int32 `json:",omitzero"`
}

// Read surveys all the log directories of one broker, whose node may be running. A nil layout
// means Kafka's. It changes nothing, though it holds the lock of an unused directory for an instant.
//
// A directory that cannot be read is noted in the survey. Read fails only if none says whose it
// is, or if they contradict each other.
func Read(fsys disk.FS, arrangement layout.Layout, paths ...string) (Survey, error) {
	if arrangement == nil {
		arrangement = layout.Kafka{}
	}
	metas := make([]metaprops.Dir, len(paths))
	for i, path := range paths {
		metas[i] = metaprops.Load(fsys, path)
	}
	identity, problems := metaprops.Verify(metas, metaprops.Identity{})
	unusable := map[string]string{}
	var causes []error
	for _, p := range problems {
		if p.Fatal {
			return Survey{}, errors.WithMessage(p, "these are not the directories of one broker")
		}
		unusable[p.Path], causes = p.Err.Error(), append(causes, p)
	}
	if identity.ClusterID == nil || identity.NodeID == nil {
		return Survey{}, stderrors.Join(append(causes, errors.New("no directory says which cluster and broker it belongs to"))...)
	}
	survey := Survey{ClusterID: *identity.ClusterID, Broker: *identity.NodeID}
	for _, meta := range metas {
		d := directory{Path: meta.Path, ID: meta.Props.DirectoryID, Unreadable: unusable[meta.Path]}
		if d.Unreadable == "" {
			if err := d.read(fsys, arrangement); err != nil {
				return Survey{}, err
			}
		}
		survey.dirs = append(survey.dirs, d)
	}
	return survey, nil
}

func (d *directory) read(fsys disk.FS, arrangement layout.Layout) error {
	// This comes first, so that a node which stops meanwhile cannot have written since.
	d.InUse = inUse(fsys, d.Path)
	_, err := fsys.Stat(filepath.Join(d.Path, unsyncedFile))
	d.Unsynced = !errors.Is(err, fs.ErrNotExist)

	switch entry, torn, err := journal.Read(fsys, d.Path); {
	case errors.Is(err, journal.ErrNewer):
		return err
	case err != nil:
		d.JournalFlaw = err.Error()
	case torn:
		d.Journal, d.JournalFlaw = entry, "its end is torn or damaged"
	default:
		d.Journal = entry
	}

	dir := layout.Dir{FS: fsys, Path: d.Path, ID: d.ID}
	copies, err := arrangement.Scan(dir)
	if err != nil {
		d.Unreadable = err.Error()
	}
	for _, c := range copies {
		if c.State == layout.Deleted {
			continue
		}
		f := folder{Key: assignment.Key{TopicID: c.TopicID, Index: c.Index}, Topic: c.Topic, Name: c.Name, State: c.State, Homes: c.Homes}
		epochs, _, _ := layout.ReadEpochs(dir, c) // A damaged file gives its legible entries, and epochGap covers the rest.
		for _, e := range epochs {
			f.LastEpoch = max(f.LastEpoch, e.Epoch)
		}
		d.Folders = append(d.Folders, f)
	}
	return nil
}

// inUse tries a directory's lock, unless that would create the file.
func inUse(fsys disk.FS, dir string) bool {
	path := filepath.Join(dir, disk.LockFile)
	if _, err := fsys.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return false
	}
	lock, err := fsys.Lock(path)
	return err != nil || lock.Close() != nil
}

// Encode writes the survey for [Decode].
func (s Survey) Encode(w io.Writer) error {
	packed := gzip.NewWriter(w)
	err := json.NewEncoder(packed).Encode(surveyFile{surveyVersion, s.ClusterID, s.Broker, s.dirs})
	return errors.Wrap(cmp.Or(err, packed.Close()), "write a survey")
}

// Decode reads a survey. It refuses one that is damaged, cut short or of a newer version.
func Decode(r io.Reader) (Survey, error) {
	packed, err := gzip.NewReader(r)
	if err != nil {
		return Survey{}, errors.Wrap(err, "it is not a survey")
	}
	data, err := io.ReadAll(io.LimitReader(packed, maxSurveySize+1))
	if err != nil {
		return Survey{}, errors.Wrap(err, "the survey is damaged or cut short")
	}
	if len(data) > maxSurveySize {
		return Survey{}, errors.Errorf("the survey unpacks to more than %d bytes", maxSurveySize)
	}
	var file surveyFile
	switch err := json.Unmarshal(data, &file); {
	case file.Version > surveyVersion:
		return Survey{}, errors.Errorf("the survey has version %d, and this program reads %d", file.Version, surveyVersion)
	case err != nil:
		return Survey{}, errors.Wrap(err, "it is not a survey")
	case file.Version < 1 || len(file.Dirs) == 0:
		return Survey{}, errors.New("it is not a survey: it has no version or no directory")
	}
	return Survey{file.ClusterID, file.Broker, file.Dirs}, nil
}
