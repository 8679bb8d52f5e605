package ondisk

import (
	"maps"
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

func TestRepairsSurviveAnyInterruption(t *testing.T) {
	const checkpoint, epochs = target + "/" + string(layout.HighWatermarks), target + "/u-0/" + layout.LeaderEpochFile
	for name, c := range map[string]struct {
		file, content string
		repair        func(Tool) error
	}{
		"meta": {target + "/meta.properties", "\x00\x00", func(t Tool) error { return t.RepairMeta(target, MetaRepair{DirectoryID: &targetID}) }},
		"wrong ID": {target + "/meta.properties", meta(dirid.ID{9}), func(t Tool) error {
			return t.RepairMeta(target, MetaRepair{DirectoryID: &targetID, Reidentify: true})
		}},
		"new ID":     {target + "/meta.properties", meta(sourceID), func(t Tool) error { return t.RepairNewID(target) }},
		"checkpoint": {checkpoint, "0\n2\nu 0 5\nu 1", func(t Tool) error { return t.RepairCheckpoint(checkpoint) }},
		"epochs":     {epochs, "0\n2\n0 0\n", func(t Tool) error { return t.RepairCheckpoint(epochs) }},
		"topic ID":   {target + "/u-0/partition.metadata", "vers", func(t Tool) error { return t.RepairTopicID(target+"/u-0", &dirid.ID{8}, false) }},
		"set aside":  {target + "/t-0/partition.metadata", topicFile, func(t Tool) error { return t.RepairSetAside(target + "/t-0") }},
	} {
		t.Run(name, func(t *testing.T) {
			base := crashedBroker(t, "/m")
			crashtest.Put(t, base, map[string]string{target + "/u-0/" + layout.HomeFile(sourceID): "", c.file: c.content})
			if name == "wrong ID" {
				crashtest.Put(t, base, map[string]string{target + "/v-0/" + layout.HomeFile(targetID): "", target + "/w-0/" + layout.HomeFile(dirid.ID{9}): ""})
			} else {
				require.False(t, toolOn(base).Verify(both).OK)
			}
			work := func(m crashtest.Machine) error {
				tool := toolOn(m)
				tool.Config = &metaprops.ServerConfig{LogDirs: both}
				return c.repair(tool)
			}
			crashtest.Sweep(t, base, work, func(t *testing.T, m crashtest.Machine, _ crashtest.Fault, _ error) {
				require.NoError(t, work(m))
				m.RequireDurable(t)
				m.PowerCut()
				require.Empty(t, toolOn(m).Verify(both).Problems)
				files := crashtest.Files(t, m, target)
				require.Contains(t, slices.Collect(maps.Values(files)), c.content, "the old content is kept")
				switch name {
				case "new ID":
					require.NotContains(t, files, "u-0/"+layout.HomeFile(sourceID))
				case "epochs":
					require.Equal(t, "0\n0\n", files["u-0/"+layout.LeaderEpochFile], "a part of the epochs would mislead")
				case "wrong ID":
					require.Contains(t, files, "w-0/"+layout.HomeFile(targetID))
				}
			})

			require.NoError(t, work(base))
			repaired := crashtest.Files(t, base, target)
			require.NoError(t, base.SyncDir(target)) // for the lock file
			crashtest.Sweep(t, base, work, func(t *testing.T, m crashtest.Machine, _ crashtest.Fault, _ error) {
				require.Equal(t, repaired, crashtest.Files(t, m, target), "a repeated repair changes nothing")
			})
		})
	}
}

func TestRepairRefusesWithoutChangingAnything(t *testing.T) {
	const checkpoint = target + "/" + string(layout.HighWatermarks)
	repairCheckpoint := func(tool Tool) error { return tool.RepairCheckpoint(checkpoint) }
	who := metaprops.Identity{ClusterID: new("demo"), NodeID: new(int32(1))}
	for want, c := range map[string]struct {
		files  map[string]string
		locked bool
		repair func(Tool) error
	}{
		"is in use": {map[string]string{checkpoint: "0\n2\n"}, true, repairCheckpoint},
		"has no legible directory ID": {map[string]string{target + "/meta.properties": "\x00", target + "/u-0/0.log": "x"}, false,
			func(tool Tool) error { return tool.RepairMeta(target, MetaRepair{Identity: who}) }},
		"holds neither": {map[string]string{"/m/blank/notes": ""}, false,
			func(tool Tool) error {
				return tool.RepairMeta("/m/blank", MetaRepair{Identity: who, DirectoryID: &dirid.ID{3}})
			}},
		"/m/p/disk-1": {map[string]string{"/m/p/disk-1/meta.properties": meta(dirid.ID{3})}, false,
			func(tool Tool) error {
				return tool.RepairMeta("/m/p", MetaRepair{Identity: who, DirectoryID: &dirid.ID{4}})
			}},
	} {
		t.Run(want, func(t *testing.T) {
			m := crashedBroker(t, "/m")
			crashtest.Put(t, m, c.files)
			crashtest.Put(t, m, map[string]string{target + "/" + disk.LockFile: ""})
			if c.locked {
				lock, err := m.Lock(target + "/" + disk.LockFile)
				require.NoError(t, err)
				defer lock.Close()
			}
			before := crashtest.Files(t, m, "/m")
			require.ErrorContains(t, c.repair(toolOn(m)), want)
			require.Equal(t, before, crashtest.Files(t, m, "/m"))
		})
	}
}

func TestSetAsidePointsFromTheOriginalToItsClone(t *testing.T) {
	m := crashedBroker(t, "/m")
	crashtest.Put(t, m, map[string]string{target + "/meta.properties": meta(sourceID), target + "/t-0/partition.metadata": topicFile})
	tool := toolOn(m)
	tool.Config = &metaprops.ServerConfig{LogDirs: both}
	require.ErrorContains(t, tool.RepairSetAside(source+"/t-0"), "have one directory ID")
	require.NoError(t, toolOn(m).RepairNewID(target))
	require.ErrorContains(t, tool.RepairSetAside(source+"/t-0"), "is its clone")
	require.NoError(t, tool.RepairSetAside(target+"/t-0"))
	require.ErrorContains(t, tool.RepairSetAside(source+"/t-0"), "only copy")
}

func TestSetAsideDoesNotCountOnACopyThatCannotBeRead(t *testing.T) {
	m := crashedBroker(t, both...)
	crashtest.Put(t, m, map[string]string{source + "/u-0/0.log": "x", target + "/u-0/0.log": "x"})
	m.DiskAt(target).Hook = func(_ memdisk.Op, name string) error {
		if strings.Contains(name, "u-0") {
			return syscall.EIO
		}
		return nil
	}
	tool := toolOn(m)
	tool.Config = &metaprops.ServerConfig{LogDirs: both}
	require.ErrorContains(t, tool.RepairSetAside(source+"/u-0"), "only copy")
}

func TestRepairTopicIDInADirectoryThatNamesNoCluster(t *testing.T) {
	m := crashtest.NewMachine("/m")
	crashtest.Put(t, m, map[string]string{source + "/meta.properties": "version=0\nbroker.id=1\n", source + "/t-0/0.log": "x"})
	require.NoError(t, toolOn(m).RepairTopicID(source+"/t-0", &dirid.ID{7}, false))
	require.Equal(t, topicFile, crashtest.Files(t, m, source)["t-0/partition.metadata"])
}
