package ondisk

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/internal/proof/crashtest"
	"github.com/logdirs/logdirs/metaprops"
)

const (
	combined  = "process.roles=broker,controller\nlog.dirs=" + source + "," + target
	newPlace  = "/m/c/metadata"
	voteFile  = "/" + metadataFolder + "/quorum-state"
	voteValue = "voted"
)

func voter(t *testing.T) crashtest.Machine {
	m := crashtest.NewMachine(source, target, "/m/c")
	crashtest.Put(t, m, map[string]string{
		source + "/meta.properties": meta(sourceID), target + "/meta.properties": meta(targetID),
		source + voteFile: voteValue, source + "/" + bootstrapFile: "features",
	})
	return m
}

func drainSource(tool Tool) error {
	plan, err := tool.PlanDrain([]string{source}, false)
	if err != nil {
		return err
	}
	defer plan.Close()
	return plan.Run(nil, func([]Move) {})
}

func TestDrainMovesAVoterAtAnyStep(t *testing.T) {
	t.Parallel()
	base := voter(t)
	config := toolWith(t, base, combined, "metadata.log.dir="+newPlace).Config
	work := func(m crashtest.Machine) error {
		tool := toolOn(m)
		tool.Config = config
		return drainSource(tool)
	}
	requireWhole := func(t *testing.T, m crashtest.Machine) {
		files := crashtest.Files(t, m, newPlace)
		require.Equal(t, voteValue, files[voteFile[1:]])
		require.Equal(t, "features", files[bootstrapFile])
		require.Equal(t, meta(sourceID), files[metaprops.FileName])
		require.NotEqual(t, sourceID, metaprops.Load(m, source).Props.DirectoryID)
	}
	crashtest.Sweep(t, base, work, func(t *testing.T, m crashtest.Machine, _ crashtest.Fault, _ error) {
		if metaprops.Load(m, newPlace).State == metaprops.Formatted { // Otherwise Kafka does not start.
			requireWhole(t, m)
		}
		require.NoError(t, work(m))
		m.PowerCut()
		requireWhole(t, m)
		require.NotContains(t, crashtest.Files(t, m, source), voteFile[1:])
	})
}

func TestDrainNeverCostsAVoterItsLog(t *testing.T) {
	for name, c := range map[string]struct {
		setting, refusal string
		files            map[string]string
	}{
		"no new place":            {refusal: "set metadata.log.dir"},
		"a place with its own ID": {setting: "metadata.log.dir=" + target, refusal: "has one of its own"},
		"a place with another log": {
			setting: "metadata.log.dir=" + newPlace, refusal: "quorum-state differs", files: map[string]string{newPlace + voteFile: "other"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := voter(t)
			crashtest.Put(t, m, c.files)
			require.ErrorContains(t, drainSource(toolWith(t, m, combined, c.setting)), c.refusal)
			require.Equal(t, voteValue, crashtest.Files(t, m, source)[voteFile[1:]])
			require.Equal(t, sourceID, metaprops.Load(m, source).Props.DirectoryID)
		})
	}
}
