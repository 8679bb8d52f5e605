package metaprops

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
)

// A [Problem] wraps one of these, or else its directory's Err.
var (
	ErrForeignCluster = errors.New("belongs to another cluster")
	ErrForeignNode    = errors.New("belongs to another node")
	ErrReservedID     = errors.New("reserved directory ID")
	ErrDuplicateID    = errors.New("duplicate directory ID")
	ErrDuplicatePath  = errors.New("listed twice")
	ErrIncomplete     = errors.New("incomplete " + FileName)
)

// Identity is whom a set of directories belongs to. A nil field is not known.
type Identity struct {
	ClusterID *string
	NodeID    *int32
}

// Problem is a reason not to use a directory.
type Problem struct {
	Path string
	// Fatal means that the node must not start: the directories are not the
	// ones it was meant to have. Otherwise this directory starts offline.
	Fatal bool
	Err   error
}

func (p Problem) Error() string { return fmt.Sprintf("%s: %v", p.Path, p.Err) }

// Unwrap returns p.Err.
func (p Problem) Unwrap() error { return p.Err }

// Verify checks that dirs can serve one node, and returns that node's identity
// and every problem, in the order of dirs. Where want has a nil field, the
// first directory that states it sets it. A missing directory ID is no
// problem: see [AddID].
func Verify(dirs []Dir, want Identity) (Identity, []Problem) {
	var (
		problems              []Problem
		clusterFrom, nodeFrom = "as configured", "as configured"
		holders               = make(map[dirid.ID]string, len(dirs))
		paths                 = make(map[string]bool, len(dirs))
	)
	for _, d := range dirs {
		fatal := func(kind error, format string, args ...any) {
			problems = append(problems, Problem{d.Path, true, fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))})
		}
		offline := func(err error) { problems = append(problems, Problem{d.Path, false, err}) }

		path := filepath.Clean(d.Path)
		if paths[path] {
			fatal(ErrDuplicatePath, "name each directory once")
			continue
		}
		paths[path] = true
		if d.State != Formatted {
			offline(errors.WithMessage(cmp.Or(d.Err, fs.ErrInvalid), d.State.String()))
			continue
		}

		switch cluster := d.Props.ClusterID; {
		case cluster == nil:
			offline(fmt.Errorf("%w: it has no %s", ErrIncomplete, keyClusterID))
		case want.ClusterID == nil:
			want.ClusterID, clusterFrom = cluster, "as in "+d.Path
		case *cluster != *want.ClusterID:
			fatal(ErrForeignCluster, "its cluster ID is %q, not %q %s", *cluster, *want.ClusterID, clusterFrom)
		}
		switch node := d.Props.NodeID; {
		case node == nil:
			offline(fmt.Errorf("%w: it has no %s", ErrIncomplete, d.Props.nodeKey()))
		case want.NodeID == nil:
			want.NodeID, nodeFrom = node, "as in "+d.Path
		case *node != *want.NodeID:
			fatal(ErrForeignNode, "its node ID is %d, not %d %s", *node, *want.NodeID, nodeFrom)
		}
		id := d.Props.DirectoryID
		switch holder, taken := holders[id]; {
		case !d.Props.HasDirectoryID():
		case id.Reserved():
			fatal(ErrReservedID, "no directory may have the ID %s", id)
		case taken:
			fatal(ErrDuplicateID, "%s has the ID %s too", holder, id)
		default:
			holders[id] = d.Path
		}
	}
	return want, problems
}
