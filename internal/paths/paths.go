// Package paths compares paths by their text. It follows no link.
package paths

import "path/filepath"

// Inside reports whether inner lies below the directory outer.
func Inside(outer, inner string) bool {
	_, ok := Below(outer, inner)
	return ok
}

// Below is [Inside], and also returns the way from outer to inner.
func Below(outer, inner string) (rel string, ok bool) {
	if filepath.IsAbs(outer) != filepath.IsAbs(inner) {
		// Without a working directory, the relative one fails when it is opened.
		outer, _ = filepath.Abs(outer)
		inner, _ = filepath.Abs(inner)
	}
	rel, err := filepath.Rel(outer, inner)
	return rel, err == nil && rel != "." && filepath.IsLocal(rel)
}
