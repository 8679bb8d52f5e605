package layout

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
	_ "github.com/logdirs/logdirs/internal/proof/rapidtest"
)

var (
	kafka                Kafka
	here, there, topicID = dirid.ID{1}, dirid.ID{2}, dirid.ID{7}
	metadata             = "version: 0\ntopic_id: " + topicID.String()
	orders               = Copy{Topic: "orders", TopicID: topicID}
)

func on(fsys disk.FS) Dir { return Dir{fsys, "/d", here} }

func with(t *testing.T, files map[string]string) crashtest.Machine {
	m := crashtest.NewMachine("/d")
	crashtest.Put(t, m, files)
	return m
}

func scan(t *testing.T, d Dir) []Copy {
	replicas, err := kafka.Scan(d)
	require.NoError(t, err)
	return replicas
}

func TestScanTellsReplicasFromTheRest(t *testing.T) {
	d := on(with(t, map[string]string{
		"/d/a-b-1/partition.metadata": metadata, "/d/a-b-1/" + HomeFile(there): "",
		"/d/b-0.x-future/partition.metadata": "\x00\x00", "/d/c-0.x-delete/f": "", "/d/d-0.x-stray/f": "",
		"/d/file-1": "", "/d/__cluster_metadata-0/f": "", "/d/remote-log-index-cache/f": "",
		"/d/lost+found/f": "", "/d/.snapshot/f": "", "/d/e-0-delete/f": "", "/d/f-2147483648/f": "",
	}))
	require.Equal(t, []Copy{
		{Topic: "a-b", Index: 1, TopicID: topicID, Name: "a-b-1", Homes: []dirid.ID{there}},
		{Topic: "b", Name: "b-0.x-future", State: Future},
		{Topic: "c", Name: "c-0.x-delete", State: Deleted},
		{Topic: "d", Name: "d-0.x-stray", State: Stray},
	}, scan(t, d))
	list, err := List(d)
	require.NoError(t, err)
	require.Equal(t, []string{".snapshot", "e-0-delete", "f-2147483648", "lost+found"}, list.Foreign)
	require.Equal(t, []string{"__cluster_metadata-0"}, list.Metadata)
}

func TestANestedLogDirectoryIsLeftAlone(t *testing.T) {
	for _, file := range []string{"meta.properties", "kafka/data/meta.properties"} {
		files := map[string]string{"/d/orders-0/" + file: "version=1"}
		m := with(t, files)
		require.Empty(t, scan(t, on(m)))
		_, err := kafka.Mark(on(m), Copy{Topic: "orders", Name: "orders-0"}, Stray)
		require.ErrorIs(t, err, ErrLogDir)
		_, err = kafka.Create(on(m), orders)
		require.ErrorIs(t, err, fs.ErrExist)
		require.Equal(t, map[string]string{"orders-0/" + file: "version=1"}, crashtest.Files(t, m, "/d"))
	}
}

func TestScanFollowsLinks(t *testing.T) {
	d := Dir{disk.OS{}, t.TempDir(), here}
	if err := os.Symlink(t.TempDir(), d.join("t-0")); err != nil {
		t.Skip(err)
	}
	require.Equal(t, []Copy{{Topic: "t", Name: "t-0"}}, scan(t, d))
}

func TestCreateSurvivesAnyInterruption(t *testing.T) {
	for _, state := range []State{Current, Future} {
		r := orders
		r.State = state
		crashtest.Sweep(t, with(t, nil), func(m crashtest.Machine) error { _, err := kafka.Create(on(m), r); return err },
			func(t *testing.T, m crashtest.Machine, _ crashtest.Fault, _ error) {
				for _, left := range scan(t, on(m)) {
					_, flaws, err := Inspect(on(m), left)
					require.NoError(t, err)
					require.Empty(t, flaws, "Kafka would refuse to start")
					if left.State == Deleted {
						require.NoError(t, kafka.Purge(on(m), left))
					}
				}
				require.NoError(t, m.SyncDir("/d"))
				made, err := kafka.Create(on(m), r)
				require.NoError(t, err)
				m.PowerCut()
				require.Equal(t, []Copy{made}, scan(t, on(m)))
				require.Equal(t, map[string]string{PartitionMetadataFile: metadata, HomeFile(here): ""}, crashtest.Files(t, m, "/d/"+made.Name))
			})
	}
}

func TestTheCleanShutdownFileNeverComesBack(t *testing.T) {
	work := func(m crashtest.Machine) error { return RemoveCleanShutdown(on(m)) }
	crashtest.Sweep(t, with(t, map[string]string{"/d/" + CleanShutdownFile: ""}), work, func(t *testing.T, m crashtest.Machine, _ crashtest.Fault, _ error) {
		require.NoError(t, work(m))
		m.PowerCut()
		require.Empty(t, crashtest.Files(t, m, "/d"))
	})
}

func TestCreateRefuses(t *testing.T) {
	m := with(t, map[string]string{"/d/kafkas-0/partition.metadata": metadata, "/d/bare-0/0.log": "x", "/d/file-0": ""})
	before := crashtest.Files(t, m, "/d")
	for topic, want := range map[string]error{
		"": errcode.InvalidTopic, "..": errcode.InvalidTopic, "../x": errcode.InvalidTopic, MetadataTopic: errcode.InvalidTopic,
		strings.Repeat("x", 250): errcode.InvalidTopic, "kafkas": fs.ErrExist, "bare": fs.ErrExist, "file": fs.ErrExist,
	} {
		_, err := kafka.Create(on(m), Copy{Topic: topic, TopicID: topicID})
		require.ErrorIs(t, err, want, topic)
	}
	_, err := kafka.Create(on(m), Copy{Topic: strings.Repeat("x", 249), Index: 100_000, TopicID: topicID, State: Future})
	require.ErrorIs(t, err, errcode.InvalidTopic)
	_, err = kafka.Create(Dir{m, "/d/unmounted", here}, orders)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.Equal(t, before, crashtest.Files(t, m, "/d"))
}

func TestMarkSurvivesAnyInterruptionOnAFullDisk(t *testing.T) {
	const folder = "/d/orders-0.x-future/"
	base := with(t, map[string]string{folder + PartitionMetadataFile: metadata, folder + HomeFile(there): "", folder + HomeFile(dirid.ID{3}): ""})
	base.DiskAt("/d").SetCapacity(1, 1)
	r := scan(t, on(base))[0]
	for _, to := range []State{Current, Deleted, Stray} {
		crashtest.Sweep(t, base, func(m crashtest.Machine) error { _, err := kafka.Mark(on(m), r, to); return err },
			func(t *testing.T, m crashtest.Machine, _ crashtest.Fault, _ error) {
				require.NotEmpty(t, scan(t, on(m))[0].Homes)
				marked, err := kafka.Mark(on(m), r, to)
				require.NoError(t, err)
				m.PowerCut()
				require.Equal(t, []Copy{marked}, scan(t, on(m)))
				require.Equal(t, to, marked.State)
				if to == Current {
					require.Equal(t, []dirid.ID{here}, marked.Homes)
				}
			})
	}
}

func TestRepeatedMarkSparesARecreatedTopic(t *testing.T) {
	d := on(with(t, nil))
	old, err := kafka.Create(d, orders)
	require.NoError(t, err)
	stray, err := kafka.Mark(d, old, Stray)
	require.NoError(t, err)
	recreated, err := kafka.Create(d, Copy{Topic: "orders", TopicID: dirid.ID{8}})
	require.NoError(t, err)
	again, err := kafka.Mark(d, old, Stray)
	require.NoError(t, err)
	require.Equal(t, stray, again)

	require.ErrorIs(t, kafka.Purge(d, stray), fs.ErrInvalid)
	require.ErrorIs(t, kafka.Purge(d, Copy{Name: recreated.Name, State: Deleted}), fs.ErrInvalid)
	require.Equal(t, []Copy{recreated, stray}, scan(t, d))

	future, err := kafka.Create(d, Copy{Topic: "orders", TopicID: topicID, State: Future})
	require.NoError(t, err)
	_, err = kafka.Mark(d, future, Current)
	require.ErrorIs(t, err, fs.ErrExist)
}

func TestEveryNameFitsAndParsesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := Copy{Topic: rapid.StringMatching(`[a.-]{1,5}(a{200}|a{244})?`).Draw(t, "topic"), Index: rapid.Int32Min(0).Draw(t, "partition")}
		state := State(rapid.IntRange(int(Future), int(Stray)).Draw(t, "state"))
		back, ok := ParseName(folderName(r, state, "", 0))
		require.True(t, ok && len(back.Name) <= maxName && strings.HasPrefix(r.Topic, back.Topic))
		require.Equal(t, r.Index, back.Index)
		if state == Future && back.Topic != r.Topic {
			require.True(t, isLongFuture(back.Name))
			state = Deleted // Kafka must not load it under the name of another topic.
		}
		require.Equal(t, state, back.State)
	})
}

func TestTopicIDAsPeopleSaveIt(t *testing.T) {
	for content, kafkaRefuses := range map[string]bool{
		metadata + "\n\n": false, strings.ReplaceAll(metadata, "\n", "\r\n"): false, "\ufeff" + metadata: false,
		metadata + " ": true, "\n" + metadata: true, strings.ReplaceAll(metadata, " ", ""): true,
	} {
		id, flaws := parseTopicID([]byte(content))
		require.Equal(t, topicID, id, "%q", content)
		require.Equal(t, kafkaRefuses, len(flaws) > 0, "%q", content)
	}
	for _, content := range []string{"", "version: 0\n", metadata[:30], partitionMetadataTop + dirid.Migrating.String()} {
		id, flaws := parseTopicID([]byte(content))
		require.Zero(t, id)
		require.Len(t, flaws, 1)
	}
}

func FuzzNamesAndTopicIDs(f *testing.F) {
	f.Add(metadata)
	f.Add("a-0.x-future")
	f.Fuzz(func(t *testing.T, text string) {
		id, flaws := parseTopicID([]byte(text))
		require.True(t, id != dirid.ID{} || len(flaws) > 0)
		if r, ok := ParseName(text); ok {
			stray, ok := ParseName(folderName(r, Stray, text, 0))
			require.True(t, ok && stray.Index == r.Index)
		}
	})
}
