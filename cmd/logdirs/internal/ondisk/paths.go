package ondisk

import (
	stderrors "errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/internal/paths"
	"github.com/logdirs/logdirs/metaprops"
)

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

// samePath reports whether two paths lead to one file or folder.
func (t Tool) samePath(a, b string) bool {
	if absolute(a) == absolute(b) {
		return true
	}
	aInfo, aErr := t.FS.Stat(a)
	bInfo, bErr := t.FS.Stat(b)
	return aErr == nil && bErr == nil && os.SameFile(aInfo, bInfo)
}

func (t Tool) indexOf(paths []string, path string) int {
	return slices.IndexFunc(paths, func(other string) bool { return t.samePath(path, other) })
}

// routes returns the places that path passes through: itself with all its links
// followed, and then with fewer and fewer.
func (t Tool) routes(path string) (routes []string) {
	for at, rest := absolute(path), ""; ; at, rest = filepath.Dir(at), filepath.Join(filepath.Base(at), rest) {
		resolved := t.FS.Resolve(at)
		if routes = append(routes, filepath.Join(resolved, rest)); resolved == at || at == filepath.Dir(at) {
			return routes
		}
	}
}

// below returns the way from a resolved folder to a route that lies in it.
func below(folder string, routes []string) (rel string, ok bool) {
	for _, route := range routes {
		if rel, ok := paths.Below(folder, route); ok {
			return rel, true
		}
	}
	return "", false
}

// serves reports whether the broker looks for replicas in a directory, as far
// as is known.
func (t Tool) serves(path string) bool {
	return t.Config == nil || slices.Contains(t.Config.LogDirs, path) || t.indexOf(t.Config.LogDirs, path) >= 0
}

// onlyMetadata reports whether path is a metadata.log.dir outside log.dirs.
func (t Tool) onlyMetadata(path string) bool {
	return !t.serves(path) && t.samePath(path, t.Config.MetadataDir())
}

// otherPaths returns the configured directories that are not among paths.
func (t Tool) otherPaths(paths ...string) []string {
	if t.Config == nil {
		return nil
	}
	return slices.DeleteFunc(t.Config.AllDirs(), func(other string) bool {
		return slices.Contains(paths, other) || t.indexOf(paths, other) >= 0
	})
}

func (t Tool) siblings(paths ...string) []metaprops.Dir { return t.load(t.otherPaths(paths...)) }

const unnest = "mount or move the inner directory elsewhere, and change log.dirs to match"

// nested finds, among paths and the configured directories, each one inside
// another that is searched for replicas.
func (t Tool) nested(paths []string) (found []Finding) {
	paths = slices.Concat(paths, t.otherPaths(paths...))
	routes := make([][]string, len(paths))
	for i, path := range paths {
		routes[i] = t.routes(path)
	}
	for o, outer := range paths {
		for i, inner := range paths {
			if _, ok := below(routes[o][0], routes[i]); ok && !t.samePath(outer, inner) && !t.onlyMetadata(outer) {
				found = append(found, Finding{
					Path: inner, Remedy: unnest, effect: uncertain,
					Message: "inside the log directory " + outer + ", where Kafka takes it for a replica or refuses to start",
				})
			}
		}
	}
	return found
}

// parentFinding is what to say of a folder that lies above log directories.
func parentFinding(path string, inner []string) Finding {
	return Finding{
		Path: path, Message: "not a log directory, but a folder above one", effect: refuses,
		Remedy: "name the folders that hold a " + metaprops.FileName + ", on the command line or in log.dirs; look in " + strings.Join(inner, ", "),
	}
}

func (t Tool) refuseParent(d metaprops.Dir) error {
	if inner := t.parentOf(d); len(inner) > 0 {
		return errors.New(parentFinding(d.Path, inner).sentence())
	}
	return nil
}

func (t Tool) refuseNested(paths []string) error {
	var reasons []error
	for _, f := range t.nested(paths) {
		reasons = append(reasons, errors.New(f.sentence()))
	}
	return stderrors.Join(reasons...)
}
