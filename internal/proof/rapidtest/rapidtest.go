// Package rapidtest fixes the seed of a test binary's property tests, so that
// a run is repeatable. Import it for its effect. Pass -rapid.seed=0, or set
// RAPID_SEED, to search elsewhere.
package rapidtest

import (
	"cmp"
	"flag"
	"os"

	_ "pgregory.net/rapid" // registers the flags
)

func init() {
	for name, value := range map[string]string{
		"rapid.seed":       cmp.Or(os.Getenv("RAPID_SEED"), "858"),
		"rapid.nofailfile": "true",
	} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}
