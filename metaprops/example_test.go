package metaprops_test

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/metaprops"
)

// A broker starts with one of its two disks not mounted.
func Example() {
	root, _ := os.MkdirTemp("", "logs")
	defer os.RemoveAll(root)
	paths := []string{filepath.Join(root, "a"), filepath.Join(root, "b")}
	if _, err := metaprops.Format(disk.OS{}, metaprops.FormatOptions{Paths: paths, ClusterID: "demo", NodeID: 1}); err != nil {
		panic(err)
	}
	os.RemoveAll(paths[1])

	dirs := []metaprops.Dir{metaprops.Load(disk.OS{}, paths[0]), metaprops.Load(disk.OS{}, paths[1])}
	who, problems := metaprops.Verify(dirs, metaprops.Identity{})
	fmt.Println(*who.ClusterID, *who.NodeID, dirs[0].State, dirs[1].State)
	fmt.Println(filepath.Base(problems[0].Path), "stops the node:", problems[0].Fatal)
	// Output:
	// demo 1 formatted unformatted
	// b stops the node: false
}
