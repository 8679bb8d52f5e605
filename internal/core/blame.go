package core

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/paths"
)

// classifier judges the errors of a directory. One that names only files elsewhere, as from a
// copy to another directory or an export to another filesystem, is no evidence about this disk.
// It gets the disk probed, and nothing more.
func (c *Core) classifier(d *Dir) failure.Classifier {
	return func(err error) failure.Verdict {
		verdict := c.cfg.Classify(err)
		if verdict > failure.Suspect && onlyAbout(err, d.elsewhere) {
			return failure.Suspect
		}
		return verdict
	}
}

// elsewhere reports whether a file lies outside the directory. It may be called from any goroutine.
func (d *Dir) elsewhere(file string) bool {
	within := func(dir string) bool { return paths.Inside(dir, filepath.Join(file, "x")) }
	resolved := d.resolved.Load()
	return file != "" && !within(d.path) && (resolved == nil || !within(*resolved))
}

// onlyAbout reports whether every error in a tree names only files that match.
func onlyAbout(err error, match func(file string) bool) bool {
	switch e := err.(type) { //nolint:errorlint // errors.As would find only the first
	case *fs.PathError:
		// A call such as openat takes a name relative to a folder that the error does not give.
		relative := !filepath.IsAbs(e.Path) && strings.HasSuffix(e.Op, "at") && e.Op != "stat" && e.Op != "lstat"
		return !relative && match(e.Path)
	case *os.LinkError:
		return !strings.HasSuffix(e.Op, "at") && match(e.Old) && match(e.New)
	case interface{ Unwrap() []error }:
		return !slices.ContainsFunc(e.Unwrap(), func(each error) bool { return !onlyAbout(each, match) })
	case interface{ Unwrap() error }:
		return onlyAbout(e.Unwrap(), match)
	}
	return false
}
