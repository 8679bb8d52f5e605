package layout

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
)

// createMany makes the first n partitions of orders in one batch.
func createMany(b Batch, n int) (made []Copy, err error) {
	for i := range int32(n) {
		b.Create(Copy{Topic: "orders", Index: i, TopicID: topicID})
	}
	for _, result := range b.Commit() {
		if result.Err != nil {
			return nil, result.Err
		}
		made = append(made, result.Copy)
	}
	return made, nil
}

func TestABatchSurvivesAnyInterruption(t *testing.T) {
	for name, few := range map[string]int{"a sync for each file": fewCopies, "one sync for all": 0} {
		t.Run(name, func(t *testing.T) {
			work := func(m crashtest.Machine) error {
				_, err := createMany(&kafkaBatch{dir: on(m), few: few}, 3)
				return err
			}
			crashtest.Sweep(t, with(t, nil), work, func(t *testing.T, m crashtest.Machine, _ crashtest.Fault, _ error) {
				list, err := List(on(m))
				require.NoError(t, err)
				require.Empty(t, list.Foreign, "Kafka would refuse to start")
				for _, left := range scan(t, on(m)) {
					if left.State == Deleted {
						require.NoError(t, kafka.Purge(on(m), left))
						continue
					}
					require.Equal(t, map[string]string{PartitionMetadataFile: metadata, HomeFile(here): ""}, crashtest.Files(t, m, "/d/"+left.Name))
				}
				made, err := createMany(&kafkaBatch{dir: on(m), few: few}, 3)
				require.NoError(t, err)
				m.PowerCut()
				require.Equal(t, made, scan(t, on(m)))
			})
		})
	}
}

func TestABatchDoesNothingOnABareMountPoint(t *testing.T) {
	for step, unmounted := 1, true; unmounted; step++ {
		m, changes := with(t, nil), 0
		unmounted = false
		m.DiskAt("/d").Hook = func(op memdisk.Op, _ string) error {
			if op.Mutates() {
				changes++
				if changes == step {
					unmounted = true
					m.Unmount("/d")
				}
			}
			return nil
		}
		_, _ = createMany(&kafkaBatch{dir: on(m)}, 3) // The node sees for itself that the disk has gone.
		if unmounted {
			entries, err := m.ReadDir("/d")
			require.NoError(t, err)
			require.Empty(t, entries, "unmounted at step %d", step)
		}
	}
}

func TestABadChangeInABatchFailsAlone(t *testing.T) {
	m := with(t, map[string]string{"/d/bare-0/0.log": "x", "/d/file-0": "", "/d/old-0/partition.metadata": metadata})
	require.NoError(t, m.Mkdir("/d/empty-0", 0o755))
	b := BatcherOf(kafka).Batch(on(m))
	for _, topic := range []string{"..", "bare", "file", "empty", "new"} {
		b.Create(Copy{Topic: topic, TopicID: topicID})
	}
	b.Mark(Copy{Topic: "gone", TopicID: topicID, Name: "gone-0"}, Deleted)
	b.Mark(Copy{Topic: "old", TopicID: topicID, Name: "old-0"}, Deleted)
	results := b.Commit()
	for i, want := range []error{errcode.InvalidTopic, fs.ErrExist, fs.ErrExist, nil, nil, fs.ErrNotExist, nil} {
		require.ErrorIs(t, results[i].Err, want, i)
	}
	m.PowerCut()
	require.Equal(t, []Copy{{Topic: "bare", Name: "bare-0"}, results[3].Copy, results[4].Copy, results[6].Copy}, scan(t, on(m)))
}

func TestOnlyALargeBatchSyncsTheWholeFilesystem(t *testing.T) {
	for n, wantSyncs := range map[int]int{fewCopies: fewCopies, fewCopies + 1: 0} {
		m, syncs := with(t, nil), 0
		m.DiskAt("/d").Hook = func(op memdisk.Op, _ string) error {
			if op == memdisk.OpSync {
				syncs++
			}
			return nil
		}
		_, err := createMany(BatcherOf(kafka).Batch(on(m)), n)
		require.NoError(t, err)
		require.Equal(t, wantSyncs, syncs)
		m.RequireDurable(t)
	}
}

func TestEmbeddingInheritsNoShortCut(t *testing.T) {
	require.Nil(t, BatcherOf(struct{ Kafka }{}))
	require.Nil(t, disk.OpenFlusher(struct{ disk.OS }{}, t.TempDir()))
}

func TestAFutureCopyOfALongTopicIsOneThatKafkaPurges(t *testing.T) {
	want := Copy{Topic: strings.Repeat("x", maxTopic), Index: 99_999, TopicID: topicID, State: Future}
	m := with(t, nil)
	future, err := kafka.Create(on(m), want)
	require.NoError(t, err)
	asKafkaSees, _ := ParseName(future.Name)
	require.Equal(t, Deleted, asKafkaSees.State)

	// A node must not purge it beside a new move that takes the same name.
	found := scan(t, on(m))[0]
	require.Equal(t, Future, found.State)
	_, err = kafka.Mark(on(m), found, Current)
	require.ErrorIs(t, err, fs.ErrInvalid, "it would get the name of another topic")

	for _, to := range []State{Current, Deleted, Stray} {
		crashtest.Sweep(t, m, func(m crashtest.Machine) error { _, err := kafka.Mark(on(m), future, to); return err },
			func(t *testing.T, m crashtest.Machine, _ crashtest.Fault, _ error) {
				marked, err := kafka.Mark(on(m), future, to)
				require.NoError(t, err)
				left := scan(t, on(m))
				require.Len(t, left, 1)
				require.Equal(t, []any{marked.Name, to}, []any{left[0].Name, left[0].State})
				require.Equal(t, to == Current, left[0].Topic == want.Topic)
			})
	}
}
