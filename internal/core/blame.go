package core

import (
	"io/fs"
	"slices"

	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/paths"
)

// classifier judges the errors of the directory at path. One about a file in
// another of the broker's directories, as from a copy between the two, must not
// fail this one.
func (c *Core) classifier(path string) failure.Classifier {
	return func(err error) failure.Verdict {
		verdict := c.cfg.Classify(err)
		if verdict > failure.Suspect && onlyAbout(err, func(file string) bool {
			holds := func(dir string) bool { return dir == file || paths.Inside(dir, file) }
			return !holds(path) && slices.ContainsFunc(*c.paths.Load(), holds)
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
