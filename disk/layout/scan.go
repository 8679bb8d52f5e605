package layout

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
)

// Kafka is Apache Kafka's layout: one folder per replica, named for its topic,
// partition and state.
type Kafka struct{}

// metaFile is the file that makes a folder a log directory. Package metaprops
// reads it.
const metaFile = "meta.properties"

// ErrLogDir means that a folder with a replica's name, such as disk-2, is or
// holds another log directory. Nothing in this package changes such a folder.
var ErrLogDir = errors.New("not a replica: it holds a " + metaFile + ", as a log directory does")

// ErrUnreadable means that a scan could not read some of the copies. It has still
// returned all of them, those with their Err set.
var ErrUnreadable = errors.New("a replica's folder cannot be read")

// Listing is the top level of a log directory, each part sorted by name.
type Listing struct {
	// Copies lack their TopicID and Homes, which [Inspect] reads.
	Copies []Copy
	// Metadata names the folders of [MetadataTopic].
	Metadata []string
	// Foreign names the folders on which Kafka refuses to start, such as
	// lost+found.
	Foreign []string
	// Dangling names the symbolic links that are named like a replica but
	// lead nowhere. Kafka takes such a replica for absent.
	Dangling []string
}

func (d Dir) join(names ...string) string {
	return filepath.Join(append([]string{d.Path}, names...)...)
}

// List sorts a directory's folders by their names, without looking inside.
func List(d Dir) (Listing, error) {
	entries, err := d.FS.ReadDir(d.Path)
	if err != nil {
		return Listing{}, errors.WithStack(err)
	}
	list := Listing{Copies: make([]Copy, 0, len(entries))}
	for _, entry := range entries {
		name, isDir := entry.Name(), entry.IsDir()
		r, isReplica := ParseName(name)
		if entry.Type()&fs.ModeSymlink != 0 {
			info, err := d.FS.Stat(d.join(name))
			switch {
			case err == nil:
				isDir = info.IsDir()
			case isReplica && errors.Is(err, fs.ErrNotExist):
				list.Dangling = append(list.Dangling, name)
			case isReplica:
				isDir = true // It may well be, and inspecting it will show the error.
			}
		}
		switch {
		case !isDir || name == remoteIndexCache:
		case !isReplica:
			list.Foreign = append(list.Foreign, name)
		case r.Topic == MetadataTopic:
			list.Metadata = append(list.Metadata, name)
		default:
			list.Copies = append(list.Copies, r)
		}
	}
	return list, nil
}

// Scan returns every replica folder, in any state, sorted by name. A copy
// whose partition.metadata is missing or damaged has a zero TopicID. It
// leaves out a nested log directory: see [ErrLogDir].
//
// The Topic of a copy that is not Current may have been cut short. If some copies
// cannot be read, or are links that lead nowhere, the error wraps [ErrUnreadable].
func (Kafka) Scan(d Dir) ([]Copy, error) {
	list, err := List(d)
	if err != nil {
		return nil, err
	}
	var unreadable error
	copies := list.Copies[:0]
	keep := func(r Copy) {
		if isLongFuture(r.Name) {
			r.State = Future
		}
		if r.Err != nil && unreadable == nil {
			unreadable = fmt.Errorf("%w: %w", ErrUnreadable, r.Err)
		}
		copies = append(copies, r)
	}
	for _, r := range list.Copies {
		found, _, err := Inspect(d, r)
		switch {
		case err == nil:
			keep(found)
		case errors.Is(err, ErrLogDir):
		case errors.Is(err, fs.ErrNotExist):
			// One folder may be purged meanwhile, but not the whole directory.
			if _, err := d.FS.Stat(d.Path); err != nil {
				return nil, errors.WithStack(err)
			}
		default:
			r.Err = err
			keep(r)
		}
	}
	for _, name := range list.Dangling {
		r, _ := ParseName(name)
		r.Err = danglingError(d.join(name))
		keep(r)
	}
	slices.SortFunc(copies, func(a, b Copy) int { return strings.Compare(a.Name, b.Name) })
	return copies, unreadable
}

// danglingError does not wrap [fs.ErrNotExist], because what the link leads to may
// only be unmounted.
func danglingError(path string) error {
	return errors.Errorf("%s is a symbolic link that leads nowhere", path)
}

// Inspect returns r with the TopicID and Homes that its folder holds now, and
// the flaws for which Kafka would refuse its partition.metadata. The error may
// wrap [ErrLogDir].
func Inspect(d Dir, r Copy) (Copy, []disk.Flaw, error) {
	folder := d.join(r.Name)
	entries, err := d.FS.ReadDir(folder)
	if err != nil {
		return Copy{}, nil, errors.WithStack(err)
	}
	if holdsLogDir(d.FS, folder, entries, nestingDepth) {
		return Copy{}, nil, errors.Wrap(ErrLogDir, folder)
	}
	r.TopicID, r.Homes, r.Err = dirid.ID{}, nil, nil
	var flaws []disk.Flaw
	for _, entry := range entries {
		if text, ok := strings.CutPrefix(entry.Name(), homePrefix); ok {
			if home, err := dirid.Parse(text); err == nil && home.String() == text {
				r.Homes = append(r.Homes, home)
			}
		}
		if entry.Name() != PartitionMetadataFile {
			continue
		}
		if entry.IsDir() {
			flaws = []disk.Flaw{{Text: "it is a folder"}}
			continue
		}
		// Opening a socket or a device fails as a vanished disk does.
		if entry.Type()&(fs.ModeSocket|fs.ModeDevice|fs.ModeNamedPipe) != 0 {
			flaws = []disk.Flaw{{Text: "it is not a plain file"}}
			continue
		}
		path := filepath.Join(folder, PartitionMetadataFile)
		data, err := disk.ReadFile(d.FS, path, maxPartitionMetadata)
		switch {
		case err == nil:
			r.TopicID, flaws = parseTopicID(data)
		case errors.Is(err, disk.ErrTooLarge):
			flaws = []disk.Flaw{{Text: "it is far too large to hold only a topic ID"}}
		case !errors.Is(err, fs.ErrNotExist):
			return Copy{}, nil, err
		case entry.Type()&fs.ModeSymlink != 0:
			return Copy{}, nil, danglingError(path)
		}
	}
	return r, flaws, nil
}

// nestingDepth reaches a log directory such as disk-2/kafka/data. A replica
// has no subfolders, so the search costs it nothing.
const nestingDepth = 2

func holdsLogDir(fsys disk.FS, folder string, entries []fs.DirEntry, depth int) bool {
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		if !entry.IsDir() || depth == 0 {
			return entry.Name() == metaFile
		}
		path := filepath.Join(folder, entry.Name())
		inside, _ := fsys.ReadDir(path) // A volume's lost+found is only root's to read.
		return holdsLogDir(fsys, path, inside, depth-1)
	})
}
