package recovery

import (
	"bytes"
	"compress/gzip"
	"flag"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/internal/journal"
)

var update = flag.Bool("update", false, "rewrite the golden file")

// brokerDisk returns a disk with the first directory of broker 1.
func brokerDisk(t *testing.T) *memdisk.Disk {
	d := memdisk.NewDisk()
	dir := layout.Dir{FS: d.Root(), Path: "/", ID: dirOf(1, 0)}
	require.NoError(t, disk.WriteFile(dir.FS, "/meta.properties", []byte("version=1\nnode.id=1\ncluster.id=test\ndirectory.id="+dir.ID.String()+"\n")))
	require.NoError(t, disk.WriteFile(dir.FS, "/"+unsyncedFile, nil))
	made, err := layout.Kafka{}.Create(dir, layout.Copy{Topic: "orders", TopicID: orders.ID})
	require.NoError(t, err)
	require.NoError(t, layout.WriteEpochs(dir, made, []layout.Epoch{{Epoch: 2}, {Epoch: 4, StartOffset: 9}}))
	_, err = journal.Rewrite(dir.FS, "/", newCluster(1).dir(1, 0).Journal)
	require.NoError(t, err)
	return d
}

func TestReadingChangesNothing(t *testing.T) {
	d := brokerDisk(t)
	d.Hook = func(op memdisk.Op, path string) error {
		assert.False(t, op.Mutates(), "%s %s", op, path)
		return nil
	}
	fsys := memdisk.New()
	fsys.Mount("/d0", d)
	survey, err := Read(fsys, nil, "/d0")
	require.NoError(t, err)
	want := *newCluster(1).dir(1, 0)
	want.Unsynced, want.Folders[0].LastEpoch = true, 4
	assert.Equal(t, Survey{"test", 1, []directory{want}}, survey)
}

func TestReadingNotesARunningNodeAndWhatItCannotRead(t *testing.T) {
	d, fsys := brokerDisk(t), memdisk.New()
	fsys.Mount("/d0", d)
	read := func(failing string) directory {
		d.Hook = func(_ memdisk.Op, path string) error {
			if strings.HasSuffix(path, failing) {
				return syscall.EIO
			}
			return nil
		}
		survey, err := Read(fsys, nil, "/d0", "/unmounted")
		require.NoError(t, err)
		assert.NotEmpty(t, survey.dirs[1].Unreadable)
		return survey.dirs[0]
	}
	lock, err := fsys.Lock("/d0/" + disk.LockFile)
	require.NoError(t, err)
	assert.True(t, read("nothing").InUse)
	require.NoError(t, lock.Close())
	assert.False(t, read("nothing").InUse)
	assert.NotEmpty(t, read(journal.FileName).JournalFlaw)
	assert.NotEmpty(t, read(layout.PartitionMetadataFile).Unreadable)
}

func pack(t testing.TB, text []byte) io.Reader {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := w.Write(text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return &packed
}

func TestVersion1IsPinnedAndDamageIsRefused(t *testing.T) {
	want := newCluster(1).surveys[0]
	d := &want.dirs[0]
	d.InUse, d.Unsynced, d.JournalFlaw, d.Folders[0].LastEpoch, d.Folders[0].State, want.dirs[1].Unreadable = true, true, "torn", 4, layout.Stray, "EIO"
	var file bytes.Buffer
	require.NoError(t, want.Encode(&file))
	if *update {
		require.NoError(t, os.WriteFile("testdata/v1.survey", file.Bytes(), 0o644))
	}
	golden, err := os.ReadFile("testdata/v1.survey")
	require.NoError(t, err)
	for _, data := range [][]byte{golden, file.Bytes()} {
		got, err := Decode(bytes.NewReader(data))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for size := range golden {
		_, err := Decode(bytes.NewReader(golden[:size]))
		assert.Error(t, err, "%d bytes", size)
	}
	_, err = Decode(pack(t, []byte(`{"Version": 2, "Dirs": 7}`)))
	assert.ErrorContains(t, err, "version 2")
}

func FuzzPlan(f *testing.F) {
	golden, err := os.ReadFile("testdata/v1.survey")
	require.NoError(f, err)
	r, err := gzip.NewReader(bytes.NewReader(golden))
	require.NoError(f, err)
	text, err := io.ReadAll(r)
	require.NoError(f, err)
	f.Add(text)
	f.Fuzz(func(t *testing.T, text []byte) {
		survey, err := Decode(pack(t, text))
		if err != nil {
			return
		}
		if plan, err := NewPlan(append(newCluster(1).surveys[1:], survey), Options{Term: dirid.ID{'n'}}); err == nil {
			for _, p := range plan.Partitions {
				require.NotEmpty(t, p.LastKnown)
			}
		}
	})
}

func BenchmarkFileOf100000Replicas(b *testing.B) {
	survey := newCluster(100_000).surveys[0]
	for b.Loop() {
		var file bytes.Buffer
		require.NoError(b, survey.Encode(&file))
		b.ReportMetric(float64(file.Len()), "bytes")
		_, err := Decode(&file)
		require.NoError(b, err)
	}
}
