package ondisk

import (
	"slices"

	"github.com/logdirs/logdirs/metaprops"
)

// CheckNewDisk keeps a running node from formatting a bare mount point, which would put replicas
// on the system's disk. online has the node's directories that are in service.
// It cannot judge for a node whose directories this process does not see, as in a container.
func (t Tool) CheckNewDisk(path string, online []string) error {
	seen := slices.DeleteFunc(t.load(online), func(d metaprops.Dir) bool { return d.State != metaprops.Formatted })
	if len(seen) == 0 && len(online) > 0 {
		return nil
	}
	t.AllowUnmounted = slices.Concat(t.AllowUnmounted, online)
	return t.refuseUnmounted(append(seen, metaprops.Load(t.FS, path)))
}
