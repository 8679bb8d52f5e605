package core

import (
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/logdirs/logdirs/failure"
)

// classifier judges the errors of the directory at path. One about a file in
// another of the broker's directories, as from a copy between the two, must not
// fail this one.
func (c *Core) classifier(path string) failure.Classifier {
	return func(err error) failure.Verdict {
		verdict := c.cfg.Classify(err)
		if verdict > failure.Suspect && onlyAbout(err, func(file string) bool {
			return !inside(path, file) && slices.ContainsFunc(*c.paths.Load(), func(other string) bool { return inside(other, file) })
		}) {
			return failure.Suspect
		}
		return verdict
	}
}

// onlyAbout reports whether every error in a tree names a file that matches.
func onlyAbout(err error, match func(file string) bool) bool {
	switch e := err.(type) { //nolint:errorlint // errors.As would find only the first
	case *fs.PathError:
		return match(e.Path)
	case interface{ Unwrap() []error }:
		return !slices.ContainsFunc(e.Unwrap(), func(each error) bool { return !onlyAbout(each, match) })
	case interface{ Unwrap() error }:
		return onlyAbout(e.Unwrap(), match)
	}
	return false
}

func inside(dir, file string) bool {
	rel, err := filepath.Rel(dir, file)
	return err == nil && filepath.IsLocal(rel)
}
