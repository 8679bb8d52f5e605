package metaprops

import (
	"cmp"
	"crypto/rand"
	stderrors "errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/internal/paths"
)

// [Format] refuses a directory with a [Problem] that wraps one of these, or
// with a fatal one of [Verify].
var (
	ErrFormatted = errors.New("already formatted")
	ErrHoldsData = errors.New("holds data but no " + FileName)
)

const (
	// DraftName is a directory's meta.properties until every directory has
	// one. It is how a rerun knows an interrupted run from a finished one.
	DraftName    = "logdirs.format"
	maxClusterID = 1 << 10
)

// FormatOptions says what [Format] formats, and for whom.
type FormatOptions struct {
	// Paths must not lie inside each other.
	Paths []string
	// MetadataOnly is the one of Paths, if any, that is only for Kafka's metadata
	// log. Nobody looks for replicas there, so others may lie inside it.
	MetadataOnly string
	ClusterID    string
	NodeID       int32
	// IgnoreFormatted formats only the blank directories, and leaves alone
	// those that are formatted, damaged or unreadable.
	IgnoreFormatted bool
	// Random is the source of directory IDs. If nil, it is crypto/rand.
	Random io.Reader
}

func (o FormatOptions) check() error {
	switch {
	case len(o.Paths) == 0:
		return errors.New("format: no directories")
	case o.NodeID < 0:
		return errors.Errorf("format: node ID %d is negative", o.NodeID)
	case o.ClusterID == "" || len(o.ClusterID) > maxClusterID || !utf8.ValidString(o.ClusterID):
		return errors.Errorf("format: cluster ID %.40q: want 1 to %d bytes of text", o.ClusterID, maxClusterID)
	}
	for _, outer := range o.Paths {
		for _, inner := range o.Paths {
			if outer != o.MetadataOnly && paths.Inside(outer, inner) {
				return errors.Errorf("format: %s lies inside %s, which would take it for a replica", inner, outer)
			}
		}
	}
	return nil
}

// Format creates the directories that do not exist and gives each blank one a
// version 1 meta.properties with a new ID. It returns them all as they are
// afterwards, even with an error. Run again after a crash, it finishes the job.
//
// It writes nothing if a directory belongs to someone else, holds replicas
// without an identity, or, without IgnoreFormatted, is formatted. A directory
// that cannot be read or written does not hold up the others. The error joins
// a [Problem] for each directory at fault.
func Format(fsys disk.FS, opts FormatOptions) ([]Dir, error) {
	if err := opts.check(); err != nil {
		return nil, err
	}
	if opts.Random == nil {
		opts.Random = rand.Reader
	}
	f := formatter{fsys: fsys, opts: opts}
	for _, path := range opts.Paths {
		f.dirs = append(f.dirs, Load(fsys, path))
	}
	if err := f.refusal(); err != nil {
		return f.dirs, err
	}

	var blank []*Dir
	for i := range f.dirs {
		d := &f.dirs[i]
		switch {
		case d.State == Formatted:
			// The run that formatted it may have died before its last sync.
			f.succeeded(d, fsys.SyncDir(d.Path))
		case d.State == Unformatted && f.succeeded(d, disk.MkdirAll(fsys, d.Path)):
			lock, err := fsys.Lock(filepath.Join(d.Path, disk.LockFile))
			if errors.Is(err, disk.ErrLocked) {
				return f.dirs, Problem{d.Path, true, errors.WithMessage(err, "in use, or the same folder as another in the list")}
			}
			if f.succeeded(d, err) {
				defer lock.Close()
				blank = append(blank, d)
			}
		}
	}
	drafts := make([]Properties, len(blank))
	for i, d := range blank {
		var err error
		drafts[i], err = f.draft(d.Path)
		if !f.succeeded(d, err) {
			blank[i] = nil
		}
	}
	for i, d := range blank {
		if d != nil && f.succeeded(d, f.publish(d.Path)) {
			*d = Dir{Path: d.Path, Props: drafts[i]}
		}
	}

	usable := slices.ContainsFunc(f.dirs, func(d Dir) bool { return d.State == Formatted })
	for _, d := range f.dirs {
		if (d.State == Damaged || d.State == Unreadable) && (!usable || !opts.IgnoreFormatted) {
			f.succeeded(&d, errors.WithMessage(d.Err, d.State.String()))
		}
	}
	return f.dirs, stderrors.Join(f.problems...)
}

type formatter struct {
	fsys     disk.FS
	opts     FormatOptions
	dirs     []Dir
	taken    []dirid.ID
	problems []error
}

// succeeded notes err, if there is one, as a problem of d.
func (f *formatter) succeeded(d *Dir, err error) bool {
	if err != nil {
		f.problems = append(f.problems, Problem{d.Path, false, errors.WithStack(err)})
	}
	return err == nil
}

// refusal returns every reason to write nothing at all.
func (f *formatter) refusal() error {
	var reasons []error
	_, problems := Verify(f.dirs, Identity{&f.opts.ClusterID, &f.opts.NodeID})
	for _, p := range problems {
		if p.Fatal {
			reasons = append(reasons, p)
		}
	}
	resuming := false
	for i, d := range f.dirs {
		f.taken = append(f.taken, d.Props.DirectoryID)
		if d.State != Unformatted {
			continue
		}
		list, err := layout.List(layout.Dir{FS: f.fsys, Path: d.Path})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			f.dirs[i].State, f.dirs[i].Err = Unreadable, err
			continue
		}
		data := slices.Concat(list.Metadata, list.Dangling)
		for _, r := range list.Copies {
			data = append(data, r.Name)
		}
		if len(data) > 0 {
			reasons = append(reasons, Problem{d.Path, true, errors.WithMessagef(ErrHoldsData, "found %q", data[0])})
		}
		resuming = resuming || f.drafted(d.Path)
	}
	if len(reasons) == 0 && !resuming && !f.opts.IgnoreFormatted {
		for _, d := range f.dirs {
			if d.State == Formatted {
				reasons = append(reasons, Problem{d.Path, true, ErrFormatted})
			}
		}
	}
	return stderrors.Join(reasons...)
}

// drafted reports whether an interrupted run for the same node got to path.
func (f *formatter) drafted(path string) bool {
	data, err := disk.ReadFile(f.fsys, filepath.Join(path, DraftName), MaxSize)
	if err != nil {
		return false
	}
	p, err := Parse(data)
	return err == nil && p.Version == 1 && *p.ClusterID == f.opts.ClusterID && *p.NodeID == f.opts.NodeID
}

func (f *formatter) draft(path string) (Properties, error) {
	// Someone else may have formatted it before this run got the lock.
	if now := Load(f.fsys, path); now.State != Unformatted {
		return Properties{}, cmp.Or(now.Err, ErrFormatted)
	}
	id, err := dirid.New(f.opts.Random, f.taken...)
	if err != nil {
		return Properties{}, err
	}
	f.taken = append(f.taken, id)
	p := Properties{Version: 1, ClusterID: new(f.opts.ClusterID), NodeID: new(f.opts.NodeID), DirectoryID: id}
	return p, disk.WriteFile(f.fsys, filepath.Join(path, DraftName), p.Marshal())
}

func (f *formatter) publish(path string) error {
	if err := f.fsys.Rename(filepath.Join(path, DraftName), filepath.Join(path, FileName)); err != nil {
		return err
	}
	return f.fsys.SyncDir(path)
}
