package journal

import (
	"encoding/binary"
	"flag"
	"hash/crc32"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/heartbeat"
)

var update = flag.Bool("update", false, "rewrite the golden file")

func entries() (first, second Entry) {
	orders := assignment.Topic{ID: dirid.ID{7}, Name: "orders", Partitions: 2, Settings: map[string]string{"retention.ms": "5"}}
	p := assignment.Partition{
		Key: assignment.Key{TopicID: orders.ID, Index: 1}, Topic: "orders", Leader: 1, LeaderEpoch: 3, PartitionEpoch: 4, MinISR: 2,
		Replicas: []int32{1, 2, 3}, Dirs: []dirid.ID{{1}, {2}, dirid.Lost}, ISR: []int32{1},
		Eligible: []int32{2}, LastKnown: []int32{3}, Adding: []int32{1}, Removing: []int32{2},
	}
	first = Entry{
		Mark: heartbeat.Mark{Origin: dirid.ID{8}, Term: dirid.ID{9}, Offset: 300}, Terms: []assignment.Term{{ID: dirid.ID{8}, Start: 1}, {ID: dirid.ID{9}, Start: 70}},
		Brokers: []int32{1, 2, 3, 4}, Dirs: []dirid.ID{{1}, {5}}, Topics: []assignment.Topic{orders}, Partitions: []assignment.Partition{p},
	}
	second, p.Leader = first, assignment.NoLeader
	second.Mark.Offset, second.Terms, second.Partitions = 301, nil, []assignment.Partition{p}
	return first, second
}

func holding(t testing.TB, data []byte) disk.FS {
	fsys := memdisk.NewDisk().Root()
	require.NoError(t, disk.WriteFile(fsys, "/"+FileName, data))
	return fsys
}

func TestVersion1IsPinned(t *testing.T) {
	first, second := entries()
	fsys := memdisk.NewDisk().Root()
	_, err := Rewrite(fsys, "/", first)
	require.NoError(t, err)
	_, err = Append(fsys, "/", second)
	require.NoError(t, err)
	written, err := disk.ReadFile(fsys, "/"+FileName, maxSize)
	require.NoError(t, err)
	if *update {
		require.NoError(t, os.WriteFile("testdata/v1", written, 0o644))
	}
	golden, err := os.ReadFile("testdata/v1")
	require.NoError(t, err)
	assert.Equal(t, golden, written)
	sum, torn, err := Read(holding(t, golden), "/")
	require.NoError(t, err)
	assert.False(t, torn)
	second.Terms = first.Terms
	assert.Equal(t, second, sum)
}

func TestATornFrameIsLeftOut(t *testing.T) {
	first, second := entries()
	last := second.frame()
	for kept := range len(last) {
		for _, tail := range [][]byte{last[:kept], append(slices.Clone(last[:kept]), slices.Repeat([]byte{0xff}, len(last)-kept)...)} {
			sum, torn, err := Read(holding(t, append(first.frame(), tail...)), "/")
			require.NoError(t, err)
			assert.Equal(t, first, sum, "%d bytes", kept)
			assert.Equal(t, len(tail) > 0, torn)
		}
	}
}

func sealed(body []byte) []byte {
	header := binary.BigEndian.AppendUint32(nil, uint32(len(body)))
	return append(binary.BigEndian.AppendUint32(header, crc32.Checksum(body, castagnoli)), body...)
}

func TestANewerVersionIsRefused(t *testing.T) {
	_, err := ReadMark(holding(t, sealed([]byte{version + 1})), "/")
	assert.ErrorIs(t, err, ErrNewer)
}

func FuzzRead(f *testing.F) {
	first, _ := entries()
	f.Add(first.frame()[headerSize:])
	f.Fuzz(func(t *testing.T, body []byte) {
		if sum, _, err := Read(holding(t, sealed(body)), "/"); err == nil {
			again, _, err := Read(holding(t, sum.frame()), "/")
			require.NoError(t, err)
			require.Equal(t, sum, again)
		}
	})
}
