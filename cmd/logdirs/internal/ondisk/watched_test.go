package ondisk

import (
	"io/fs"
	"path"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
)

// ailing is a machine whose source directory meets a fault.
type ailing struct {
	memory
	// hangs and fails are path prefixes.
	hangs, fails string
	frozen       bool
	release      chan struct{}
}

func (a ailing) meet(name string) error {
	if a.hangs != "" && strings.HasPrefix(name, a.hangs) {
		<-a.release
	}
	if a.fails != "" && path.Clean(name) == a.fails {
		return syscall.EIO
	}
	return nil
}

func (a ailing) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	if err := a.meet(name); err != nil {
		return nil, err
	}
	return a.memory.OpenFile(name, flag, perm)
}

func (a ailing) ReadDir(name string) ([]fs.DirEntry, error) {
	if err := a.meet(name); err != nil {
		return nil, err
	}
	return a.memory.ReadDir(name)
}

func (ailing) Uncache(string) {}

func (a ailing) TakesWrites(dir string, _ time.Duration) bool { return !a.frozen || dir != source }

func TestAnAilingDiskIsNamedAndTheOtherIsShown(t *testing.T) {
	for name, c := range map[string]struct {
		fault ailing
		state string
	}{
		"hung at once":       {ailing{hangs: source}, "hung"},
		"hung in a replica":  {ailing{hangs: source + "/t-1"}, "hung"},
		"dead below a cache": {ailing{fails: source}, "unreadable"},
		"frozen":             {ailing{frozen: true}, "frozen"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.fault.memory, c.fault.release = memory{Machine: crashedBroker(t, source, target)}, make(chan struct{})
				defer close(c.fault.release)
				tool, began := Tool{FS: c.fault}, time.Now()
				infos, _ := Watched(tool, both, func(tool Tool) ([]Info, error) { return tool.Describe(both, true), nil })
				require.Equal(t, []string{c.state, "formatted"}, []string{infos[0].State, infos[1].State})
				require.LessOrEqual(t, time.Since(began), patience+2*time.Second)

				report, _ := Watched(tool, both, func(tool Tool) (Report, error) { return tool.Verify(both), nil })
				require.Equal(t, 2, report.Directories)
				require.Len(t, report.Problems, 1)
				require.Equal(t, source, report.Problems[0].Path)
				require.Contains(t, report.Problems[0].Message, c.state+":")
			})
		})
	}
}
