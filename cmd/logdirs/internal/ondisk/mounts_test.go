package ondisk

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
	"github.com/logdirs/logdirs/metaprops"
)

// toolWith returns a tool for node 1 with these settings.
func toolWith(t *testing.T, m crashtest.Machine, settings ...string) Tool {
	files := crashtest.NewMachine("/etc")
	crashtest.Put(t, files, map[string]string{"/etc/server.properties": "node.id=1\n" + strings.Join(settings, "\n")})
	config, err := metaprops.ReadServerConfig(files, "/etc/server.properties")
	require.NoError(t, err)
	tool := toolOn(m)
	tool.Config = &config
	return tool
}

func TestFormatTellsAMissingMountFromANewDisk(t *testing.T) {
	for name, c := range map[string]struct {
		mounts []string
		files  map[string]string
		// formatted says that format has run with every disk there.
		formatted bool
		why       string
	}{
		"beside a mounted disk": {mounts: []string{"/m/1"}, files: map[string]string{"/m/1/k/meta.properties": meta(sourceID)}, why: "/m/1/k has a mount of its own"},
		"the only mounted disk": {formatted: true, why: "used to be mounted at /m/2"},
		"listed in fstab":       {files: map[string]string{"/etc/fstab": "# x /m/1\nUUID=1 /m/2/ xfs nofail 0 2\n"}, why: "fstab has a filesystem for /m/2"},
	} {
		t.Run(name, func(t *testing.T) {
			m := crashtest.NewMachine(append([]string{"/etc", "/m", "/m/2"}, c.mounts...)...)
			crashtest.Put(t, m, c.files)
			tool := toolWith(t, m, "log.dirs=/m/1/k,/m/2/k")
			format := func() error { _, err := tool.Format("demo", true); return err }
			if c.formatted {
				require.NoError(t, format())
			}
			m.Unmount("/m/2")
			before := crashtest.Files(t, m, "/m")
			require.ErrorContains(t, format(), c.why)
			require.Equal(t, before, crashtest.Files(t, m, "/m"))

			m.Mount("/m/2", memdisk.NewDisk())
			require.NoError(t, format())
			require.Equal(t, metaprops.Formatted, metaprops.Load(m, "/m/2/k").State)

			m.Unmount("/m/2")
			tool.AllowUnmounted = []string{"/m/2/k"}
			require.NoError(t, format())
			require.Equal(t, metaprops.Formatted, metaprops.Load(m, "/m/2/k").State)

			// What was left under the mount point does not pass for the disk.
			tool.AllowUnmounted = nil
			m.Mount("/m/2", memdisk.NewDisk())
			require.NoError(t, format())
			m.Unmount("/m/2")
			require.ErrorContains(t, format(), "used to be mounted at /m/2")
			crashtest.Put(t, m, map[string]string{"/m/1/k/t-0/partition.metadata": topicFile})
			_, err := tool.PlanDrain([]string{"/m/1/k"}, true)
			require.ErrorContains(t, err, "used to be mounted at /m/2")
		})
	}
}

func TestFormatRemembersTheMountOfABrokersOnlyDisk(t *testing.T) {
	m := crashtest.NewMachine("/home", "/m", "/m/1")
	tool := toolWith(t, m, "log.dirs=/m/1/k")
	tool.StateDir = "/home/state"
	_, err := format(tool)
	require.NoError(t, err)

	m.Unmount("/m/1")
	_, err = format(tool)
	require.ErrorContains(t, err, "used to be mounted at /m/1")
	require.Empty(t, crashtest.Files(t, m, "/m"))

	m.Mount("/m/1", memdisk.NewDisk())
	_, err = format(tool)
	require.NoError(t, err)
}

func TestRememberedMountsBindOnlyTheirOwnNode(t *testing.T) {
	for name, c := range map[string]struct{ cluster, node string }{
		"a new cluster":  {"other", "1"},
		"another broker": {"demo", "2"},
	} {
		t.Run(name, func(t *testing.T) {
			m := crashtest.NewMachine("/home", "/m", "/m/1")
			first, second := toolWith(t, m, "log.dirs=/m/1/k"), toolWith(t, m, "log.dirs=/m/1/k", "node.id="+c.node)
			first.StateDir, second.StateDir = "/home/state", "/home/state"
			_, err := first.Format("demo", true)
			require.NoError(t, err)

			m.Unmount("/m/1")
			_, err = first.Format("demo", true)
			require.ErrorContains(t, err, "/home/state/mounts-demo-1.json")
			_, err = second.Format(c.cluster, true)
			require.NoError(t, err)
			require.Empty(t, second.Verify(second.Config.AllDirs()).Problems)
		})
	}
}
