package memdisk_test

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
)

func TestEqualFilesChangeAlone(t *testing.T) {
	d := memdisk.NewDisk()
	for _, name := range []string{"/a", "/b", "/c"} {
		require.NoError(t, disk.WriteFile(d.Root(), name, []byte("same")))
	}
	twin := d.Clone()
	create(t, d.Root(), "/a", "n")
	require.NoError(t, create(t, twin.Root(), "/b", "").Truncate(1))
	assert.Equal(t, map[string]string{"a": "name", "b": "same", "c": "same"}, tree(t, d.Root(), ""))
	assert.Equal(t, map[string]string{"a": "same", "b": "s", "c": "same"}, tree(t, twin.Root(), ""))
	assert.Equal(t, map[string]string{"a": "same", "b": "same", "c": "same"}, afterCrash(t, d, nil))
}

func TestAFileInfoDoesNotFollowItsFile(t *testing.T) {
	m, _ := mounted()
	f := create(t, m, "/mnt/d/f", "")
	before, err := f.Stat()
	require.NoError(t, err)
	require.NoError(t, f.Truncate(3))
	after, err := f.Stat()
	require.NoError(t, err)
	assert.Equal(t, []int64{0, 3}, []int64{before.Size(), after.Size()})
}

func TestAFolderOfAnySizeListsInOrderAndCrashesBack(t *testing.T) {
	d, want := memdisk.NewDisk(), map[string]string{}
	for i := 20; i > 0; i-- {
		name := strconv.Itoa(i)
		require.NoError(t, d.Root().Mkdir(name, 0o755))
		require.Equal(t, want, afterCrash(t, d, nil))
		require.NoError(t, d.Root().SyncDir("/"))
		want[name] = "/"

		entries, err := d.Root().ReadDir("/")
		require.NoError(t, err)
		var names []string
		for _, e := range entries {
			names = append(names, e.Name())
		}
		require.Equal(t, slices.Sorted(maps.Keys(want)), names)
	}
}

func liveBytes() float64 {
	var memory runtime.MemStats
	runtime.GC()
	runtime.GC() // The first only ages what pools hold.
	runtime.ReadMemStats(&memory)
	return float64(memory.HeapAlloc)
}

// BenchmarkReplicaFolders fills one disk of a large cluster, on which a topic
// has few of its partitions.
func BenchmarkReplicaFolders(b *testing.B) {
	const perTopic = 8
	for _, folders := range []int{7_500, 100_000} {
		b.Run(fmt.Sprint("folders=", folders), func(b *testing.B) {
			var live float64
			for b.Loop() {
				m, _ := mounted()
				dir, before := layout.Dir{FS: m, Path: "/mnt/d", ID: dirid.ID{1}}, liveBytes()
				for i := range folders {
					var r layout.Copy
					topic := i / perTopic
					r.Topic, r.Index = fmt.Sprint("orders", topic), int32(i%perTopic*100)
					r.TopicID, r.State = dirid.ID{1, byte(topic), byte(topic >> 8)}, layout.Current
					require.NoError(b, failure(layout.Kafka{}.Create(dir, r)))
				}
				live = liveBytes() - before
				runtime.KeepAlive(m)
			}
			b.ReportMetric(live/float64(folders), "live-B/folder")
		})
	}
}

// BenchmarkReopenAndWrite is what a simulated broker does for each record.
func BenchmarkReopenAndWrite(b *testing.B) {
	m, _ := mounted()
	require.NoError(b, m.Mkdir("/mnt/d/orders-0", 0o755))
	record := make([]byte, 8)
	require.NoError(b, disk.WriteFile(m, "/mnt/d/orders-0/records", record))
	b.ReportAllocs()
	for b.Loop() {
		f, err := m.OpenFile("/mnt/d/orders-0/records", os.O_RDWR|os.O_CREATE, 0o644)
		if err != nil || failure(f.Stat()) != nil || failure(f.ReadAt(record, 0)) != nil ||
			failure(f.WriteAt(record, 0)) != nil || f.Sync() != nil || f.Close() != nil {
			b.Fatal("the write failed")
		}
	}
}
