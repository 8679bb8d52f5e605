package ondisk

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
	"github.com/logdirs/logdirs/metaprops"
)

// memory is a machine without links, owners or times.
type memory struct {
	crashtest.Machine
	// oneMount makes a rename look possible even where it is not.
	oneMount bool
}

func (m memory) Lstat(name string) (fs.FileInfo, error) { return m.Stat(name) }
func (memory) Readlink(string) (string, error)          { return "", fs.ErrInvalid }
func (memory) Symlink(string, string) error             { return fs.ErrInvalid }
func (memory) SetAttributes(string, fs.FileInfo) error  { return nil }
func (m memory) Device(name string) (string, error)     { return fmt.Sprintf("%p", m.DiskAt(name)), nil }
func (m memory) SameMount(a, b string) bool             { return m.oneMount || m.DiskAt(a) == m.DiskAt(b) }
func (memory) Writable(string) error                    { return nil }
func (memory) Resolve(name string) string               { return name }
func (memory) Flusher(string) disk.Flusher              { return nil }

func toolOn(m crashtest.Machine) Tool { return Tool{FS: memory{Machine: m}, workers: 1} }

const source, target = "/m/a", "/m/b"

var (
	sourceID, targetID = dirid.ID{1}, dirid.ID{2}
	both, moved        = []string{source, target}, []string{"t-0", "t-1"}
	topicFile          = "version: 0\ntopic_id: " + dirid.ID{7}.String()
)

func meta(id dirid.ID) string {
	return string(metaprops.Properties{Version: 1, ClusterID: new("demo"), NodeID: new(int32(1)), DirectoryID: id}.Marshal())
}

// crashedBroker has t-0 to t-2 in the source, which was not shut down cleanly.
func crashedBroker(t *testing.T, mounts ...string) crashtest.Machine {
	m := crashtest.NewMachine(mounts...)
	files := map[string]string{
		source + "/meta.properties": meta(sourceID), target + "/meta.properties": meta(targetID),
		target + "/" + layout.CleanShutdownFile:       "",
		source + "/" + string(layout.LogStartOffsets): "0\n3\nt 0 10\nt 1 11\nt 2 12\n",
		target + "/" + string(layout.CleanerOffsets):  "0\n2\nt 0 99\nu 0 5\n",
	}
	for _, name := range []string{"t-0", "t-1", "t-2"} {
		files[path.Join(source, name, "partition.metadata")] = topicFile
		files[path.Join(source, name, "0.log")] = "records of " + name
	}
	crashtest.Put(t, m, files)
	return m
}

func move(tool Tool) error {
	plan, err := tool.PlanMove(source, target, moved, false)
	if err != nil {
		return err
	}
	defer plan.Close()
	return plan.Run(nil, func([]Move) {})
}

// kafkaStarts judges the directories by Kafka's rules. If it would start, each
// replica must be whole, and have its offsets and no marker of a clean shutdown.
func kafkaStarts(t *testing.T, m crashtest.Machine) bool {
	starts := true
	dirs := []map[string]string{crashtest.Files(t, m, source), crashtest.Files(t, m, target)}
	for i, name := range []string{"t-0", "t-1", "t-2"} {
		copies := 0
		for _, files := range dirs {
			if files[name+"/partition.metadata"] != topicFile {
				continue
			}
			copies++
			require.Equal(t, "records of "+name, files[name+"/0.log"])
			require.Contains(t, files[string(layout.LogStartOffsets)], fmt.Sprintf("t %d 1%d\n", i, i))
			require.NotContains(t, files[string(layout.CleanerOffsets)], fmt.Sprintf("t %d ", i))
			require.NotContains(t, files, layout.CleanShutdownFile)
		}
		require.Positive(t, copies, name)
		starts = starts && copies == 1
	}
	return starts
}

func requireMoved(t *testing.T, m crashtest.Machine) {
	m.PowerCut()
	require.True(t, kafkaStarts(t, m))
	left, arrived := crashtest.Files(t, m, source), crashtest.Files(t, m, target)
	for name := range left {
		require.False(t, strings.Contains(name, "t-0") || strings.Contains(name, "t-1"), name)
	}
	for _, name := range moved {
		require.Contains(t, arrived, name+"/"+layout.HomeFile(sourceID))
		require.Contains(t, arrived, name+"/"+layout.HomeFile(targetID))
	}
	require.Equal(t, "0\n1\nt 2 12\n", left[string(layout.LogStartOffsets)])
	require.Equal(t, "0\n2\nt 0 99\nu 0 5\n", arrived[string(layout.CleanerOffsets)+".1.bak"])
	require.NotContains(t, arrived, journalFile)
}

func moveOn(m crashtest.Machine) error { return move(toolOn(m)) }

// sweepMove interrupts a move at every step. Verify must then agree with Kafka,
// and a second run must finish the move.
func sweepMove(t *testing.T, base crashtest.Machine, work func(crashtest.Machine) error) {
	crashtest.Sweep(t, base, work, func(t *testing.T, m crashtest.Machine, _ crashtest.Fault, _ error) {
		report := toolOn(m).Verify(both)
		require.Equal(t, kafkaStarts(t, m), report.OK, "%v", report)
		require.NoError(t, work(m))
		m.RequireDurable(t)
		requireMoved(t, m)
	})
}

func TestMoveLosesNothingAtAnyStep(t *testing.T) {
	t.Parallel()
	for name, mounts := range map[string][]string{"rename": {"/m"}, "copy": both} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sweepMove(t, crashedBroker(t, mounts...), moveOn)
		})
	}
}

func TestMoveInBatches(t *testing.T) {
	m := crashedBroker(t, both...)
	plan, err := Tool{FS: memory{Machine: m}, batchBytes: 1}.PlanMove(source, target, moved, false)
	require.NoError(t, err)
	defer plan.Close()
	batches := 0
	require.NoError(t, plan.Run(nil, func([]Move) { batches++ }))
	require.Equal(t, 2, batches)
	requireMoved(t, m)
}

func TestMoveCopiesWhereARenameIsRefused(t *testing.T) {
	t.Parallel()
	sweepMove(t, crashedBroker(t, both...), func(m crashtest.Machine) error { return move(Tool{FS: memory{m, true}, workers: 1}) })
}

func TestMoveFromADiskWithNoRoomForAnything(t *testing.T) {
	t.Parallel()
	base := crashedBroker(t, source, target)
	base.DiskAt(source).SetCapacity(1, 1)
	crashtest.Sweep(t, base, moveOn, func(t *testing.T, m crashtest.Machine, _ crashtest.Fault, _ error) {
		kafkaStarts(t, m)
		require.NoError(t, moveOn(m))
		m.PowerCut()
		require.True(t, kafkaStarts(t, m))
		require.NotContains(t, crashtest.Files(t, m, source), "t-1/0.log")
	})
}

// The disk in memory keeps the changes to one folder in order, which a real one
// need not do. So this test looks at the order of the calls.
func TestACopyRemovedInPlaceLosesItsTopicIDDurablyBeforeAnyRecord(t *testing.T) {
	m := crashedBroker(t, both...)
	m.DiskAt(source).SetCapacity(1, 1)
	var calls []string
	m.DiskAt(source).Hook = func(op memdisk.Op, name string) error {
		if rest, inside := strings.CutPrefix(filepath.ToSlash(name), source+"/t-0"); inside && (op == memdisk.OpRemove || op == memdisk.OpSyncDir) {
			calls = append(calls, op.String()+" ."+rest)
		}
		return nil
	}
	require.NoError(t, moveOn(m))
	require.Equal(t, []string{"remove ./partition.metadata", "syncdir ."}, calls[:2])
}

// The disk in memory makes a rename durable when either folder is synced. A real
// one may need both.
func TestBothDirectoriesAreSyncedRightAfterTheRenames(t *testing.T) {
	for _, lastRename := range []error{nil, syscall.EXDEV} {
		m := crashedBroker(t, "/m")
		var calls []string
		m.DiskAt(source).Hook = func(op memdisk.Op, name string) error {
			call := op.String() + " " + filepath.ToSlash(name)
			if op.Mutates() {
				calls = append(calls, call)
			}
			if call == "rename "+source+"/t-1" && len(calls) == slices.Index(calls, call)+1 {
				return lastRename
			}
			return nil
		}
		require.NoError(t, moveOn(m))
		next := slices.Index(calls, "rename "+source+"/t-1") + 1
		require.Equal(t, []string{"syncdir " + target, "syncdir " + source}, calls[next:next+2])
		requireMoved(t, m)
	}
}

func TestMoveAddsNothingToAReplicaButItsHomes(t *testing.T) {
	for _, mounts := range [][]string{{"/m"}, both} {
		m := crashedBroker(t, mounts...)
		crashtest.Put(t, m, map[string]string{source + "/t-0/sub/1.log": "more"})
		want := crashtest.Files(t, m, source+"/t-0")
		want[layout.HomeFile(sourceID)], want[layout.HomeFile(targetID)] = "", ""
		require.NoError(t, moveOn(m))
		m.PowerCut()
		require.Equal(t, want, crashtest.Files(t, m, target+"/t-0"))
	}
}

func TestMoveRefusesAJournalThatItCannotTrust(t *testing.T) {
	const replicas = `"replicas":{"t-0":"BwAAAAAAAAAAAAAAAAAAAA"}`
	for _, content := range []string{
		`{"version":2,"from":"/m/a",` + replicas + `}`, `{"version":1,"from":7,` + replicas + `}`, `{"version":1,"from":"/m/a"}`, `{"vers`,
	} {
		m := crashedBroker(t, both...)
		crashtest.Put(t, m, map[string]string{target + "/" + journalFile: content})
		require.ErrorContains(t, moveOn(m), "damaged or from a newer logdirs", content)
		require.Equal(t, content, crashtest.Files(t, m, target)[journalFile])
	}
}

func TestAFullDiskWithADamagedCheckpointHasAWayOut(t *testing.T) {
	const file, damaged = source + "/" + string(layout.HighWatermarks), "0\n3\nt 0 20\nt 1 2"
	m := crashedBroker(t, both...)
	crashtest.Put(t, m, map[string]string{file: damaged})
	m.DiskAt(source).SetCapacity(1, 1)
	err := toolOn(m).RepairCheckpoint(file)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.ErrorContains(t, err, "first move a replica off it")

	plan, err := toolOn(m).PlanMove(source, target, moved, false)
	require.NoError(t, err)
	require.Contains(t, strings.Join(plan.Remarks, "\n"), lossOf[layout.HighWatermarks])
	require.NoError(t, plan.Run(nil, func([]Move) {}))
	plan.Close()
	arrived := crashtest.Files(t, m, target)
	require.Equal(t, "0\n1\nt 0 20\n", arrived[string(layout.HighWatermarks)])
	require.Equal(t, damaged, arrived[string(layout.HighWatermarks)+".from-"+sourceID.String()+".1.bak"])

	m.DiskAt(source).SetCapacity(1<<20, 0)
	_, err = toolOn(m).PlanMove(target, source, moved, false)
	require.ErrorContains(t, err, "repair checkpoint", "a target's must be repaired first")
	require.NoError(t, toolOn(m).RepairCheckpoint(file))
	require.Empty(t, toolOn(m).Verify(both).Problems)
}

func TestBalanceSaysWhyADiskStaysFull(t *testing.T) {
	m := crashedBroker(t, both...)
	m.DiskAt(source).SetCapacity(100, 0)
	m.DiskAt(target).SetCapacity(40, 0)
	tool := toolOn(m)
	tool.Config = &metaprops.ServerConfig{LogDirs: both}
	plan, err := tool.PlanBalance(10, true)
	require.NoError(t, err)
	require.Empty(t, plan.Moves)
	require.Len(t, plan.Remarks, 2)
	require.Regexp(t, "^/m/a has only 0 B free.*add a disk", plan.Remarks[0])
	require.Regexp(t, "^/m/b has only 0 B free.*no replicas", plan.Remarks[1])
}

// doubled interrupts a move when both directories have the replicas.
func doubled(t *testing.T) crashtest.Machine {
	m := crashedBroker(t, source, target)
	m.DiskAt(source).Hook = func(op memdisk.Op, _ string) error {
		if op == memdisk.OpRename {
			return syscall.EIO
		}
		return nil
	}
	require.Error(t, move(toolOn(m)))
	m.DiskAt(source).Hook = nil
	require.False(t, kafkaStarts(t, m))
	return m
}

// stopAfterRenames ends a move once its copies are in the target, but not durably.
func stopAfterRenames(t *testing.T, m crashtest.Machine) crashtest.Machine {
	arrived := false
	m.DiskAt(target).Hook = func(op memdisk.Op, name string) error {
		if arrived {
			return syscall.EIO
		}
		arrived = op == memdisk.OpRename && filepath.Base(name) == "t-1"
		return nil
	}
	require.Error(t, moveOn(m))
	m.DiskAt(target).Hook = nil
	require.Contains(t, crashtest.Files(t, m, target), "t-1/0.log")
	return m
}

func TestRerunLosesNothingAtAnyStep(t *testing.T) {
	t.Parallel()
	sweepMove(t, stopAfterRenames(t, crashedBroker(t, both...)), moveOn)
}

// Writing a checkpoint syncs the target, and so does removing its clean shutdown
// file. Either would hide a missing sync.
func TestMoveOfCleanReplicasWithoutOffsetsLosesNothingAtAnyStep(t *testing.T) {
	t.Parallel()
	fresh := func() crashtest.Machine {
		m := crashtest.NewMachine(both...)
		putReplicas(t, m, source, target, len(moved))
		require.NoError(t, layout.WriteCleanShutdown(layout.Dir{FS: m, Path: source}, 7))
		return m
	}
	for _, base := range []crashtest.Machine{fresh(), stopAfterRenames(t, fresh())} {
		crashtest.Sweep(t, base, moveOn, func(t *testing.T, m crashtest.Machine, _ crashtest.Fault, _ error) {
			left, arrived := crashtest.Files(t, m, source), crashtest.Files(t, m, target)
			for _, name := range moved {
				require.Contains(t, []string{left[name+"/0.log"], arrived[name+"/0.log"]}, "records of "+name)
			}
		})
	}
}

func TestRerunAfterKafkaFailedToStart(t *testing.T) {
	m := doubled(t)
	crashtest.Put(t, m, map[string]string{source + "/t-0/0.index": "rebuilt", target + "/" + string(layout.LogStartOffsets): ""})
	require.NoError(t, move(toolOn(m)))
	requireMoved(t, m)
}

func TestRerunKeepsASourceThatGrew(t *testing.T) {
	for _, file := range []string{"/t-0/0.log", "/t-0/9.log"} {
		m := doubled(t)
		crashtest.Put(t, m, map[string]string{source + file: "records of t-X"})
		before := crashtest.Files(t, m, source)
		require.ErrorContains(t, move(toolOn(m)), "has changed")
		require.Equal(t, before, crashtest.Files(t, m, source))
	}
}

// forgetful drops a bit of what is written to a segment.
type forgetful struct{ memory }
type forgetfulFile struct{ disk.File }

func (f forgetful) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	file, err := f.memory.OpenFile(name, flag, perm)
	return forgetfulFile{file}, err
}

func (f forgetfulFile) WriteAt(data []byte, offset int64) (int, error) {
	return f.File.WriteAt(append([]byte{data[0] ^ 1}, data[1:]...), offset)
}

func TestMoveRefusesBeforeHarmIsDone(t *testing.T) {
	m := crashedBroker(t, source, target)
	require.ErrorContains(t, move(Tool{FS: forgetful{memory{Machine: m}}}), "differ")
	m.DiskAt(target).SetCapacity(20000, 0)
	require.ErrorContains(t, move(toolOn(m)), "not enough space")
	lock, err := m.Lock(source + "/" + disk.LockFile)
	require.NoError(t, err)
	defer lock.Close()
	require.ErrorIs(t, move(toolOn(m)), disk.ErrLocked)
	require.True(t, kafkaStarts(t, m))
	require.Contains(t, crashtest.Files(t, m, source), "t-0/0.log")
}

func TestBalanceWeighsDisksBySize(t *testing.T) {
	m := crashtest.NewMachine(source, target)
	files := map[string]string{source + "/meta.properties": meta(sourceID), target + "/meta.properties": meta(targetID)}
	for i := range 8 {
		files[fmt.Sprintf("%s/t-%d/0.log", source, i)] = strings.Repeat("x", 100<<10)
	}
	crashtest.Put(t, m, files)
	m.DiskAt(source).SetCapacity(1<<20, 0)
	m.DiskAt(target).SetCapacity(3<<20, 0)
	tool := toolOn(m)
	tool.Config = &metaprops.ServerConfig{LogDirs: both}
	for _, want := range []int{6, 0} {
		plan, err := tool.PlanBalance(10, false)
		require.NoError(t, err)
		require.Len(t, plan.Moves, want)
		require.NoError(t, plan.Run(nil, func([]Move) {}))
		plan.Close()
	}
}

func FuzzJournal(f *testing.F) {
	f.Add(`{"version":1,"from":"/m/a","fromId":"AQAAAAAAAAAAAAAAAAAAAA","replicas":{"t-0":"BwAAAAAAAAAAAAAAAAAAAA"}}`)
	f.Fuzz(func(t *testing.T, content string) {
		m := crashedBroker(t, source, target)
		crashtest.Put(t, m, map[string]string{target + "/" + journalFile: content})
		_ = move(toolOn(m))
		require.True(t, kafkaStarts(t, m))
	})
}

// unlistable is a machine on which one folder cannot be listed.
type unlistable struct {
	memory
	folder string
}

func (u unlistable) ReadDir(name string) ([]fs.DirEntry, error) {
	if name == u.folder {
		return nil, &fs.PathError{Op: "readdir", Path: name, Err: syscall.EIO}
	}
	return u.memory.ReadDir(name)
}

func TestAnUnreadableReplicaHoldsUpNoOther(t *testing.T) {
	m := crashedBroker(t, both...)
	tool := toolWith(t, m, "log.dirs="+source+","+target)
	tool.FS = unlistable{memory{Machine: m}, source + "/t-1"}
	require.ErrorIs(t, move(tool), syscall.EIO, "it was asked for by name")
	balance, err := tool.PlanBalance(0, true)
	require.NoError(t, err)
	require.False(t, slices.ContainsFunc(balance.Moves, func(m Move) bool { return m.Name == "t-1" }))

	drain, err := tool.PlanDrain([]string{source}, false)
	require.NoError(t, err)
	defer drain.Close()
	require.ErrorContains(t, drain.LeftBehind, source+"/t-1 remains")
	require.NoError(t, drain.Run(nil, func([]Move) {}))
	arrived, left := crashtest.Files(t, m, target), crashtest.Files(t, m, source)
	require.Contains(t, arrived, "t-0/0.log")
	require.Contains(t, arrived, "t-2/0.log")
	require.Equal(t, "records of t-1", left["t-1/0.log"])
	require.Equal(t, "0\n1\nt 1 11\n", left[string(layout.LogStartOffsets)])
}
