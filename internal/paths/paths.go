// Package paths compares paths by their text. It follows no link.
package paths

import "path/filepath"

// Inside reports whether inner lies below the directory outer.
func Inside(outer, inner string) bool {
	if filepath.IsAbs(outer) != filepath.IsAbs(inner) {
		// Without a working directory, the relative one fails when it is opened.
		outer, _ = filepath.Abs(outer)
		inner, _ = filepath.Abs(inner)
	}
	rel, err := filepath.Rel(outer, inner)
	return err == nil && rel != "." && filepath.IsLocal(rel)
}
