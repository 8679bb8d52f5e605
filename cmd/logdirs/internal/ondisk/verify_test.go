package ondisk

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
)

func TestASecondCopyIsAProblemOnlyIfItsTopicIDDoesNotTellItApart(t *testing.T) {
	for name, c := range map[string]struct {
		file, content string
		ok            bool
	}{
		"the same topic":   {"partition.metadata", topicFile, false},
		"an earlier topic": {"partition.metadata", "version: 0\ntopic_id: " + dirid.ID{8}.String(), true},
		"no topic ID":      {"0.log", "records", true},
	} {
		t.Run(name, func(t *testing.T) {
			m := crashedBroker(t, "/m")
			crashtest.Put(t, m, map[string]string{target + "/t-0/" + c.file: c.content})
			report := toolOn(m).Verify(both)
			require.Equal(t, c.ok, report.OK)
			findings := report.Problems
			if c.ok {
				findings = report.Warnings
			}
			require.Contains(t, findings[len(findings)-1].Message, "2 current copies of t-0")
		})
	}
}

func TestVerifyNamesADirectoryUnderAMissingMount(t *testing.T) {
	m := crashtest.NewMachine("/m", "/m/1")
	tool := toolWith(t, m, "log.dirs=/m/1/k,/m/2/k")
	_, err := tool.Format("demo", true)
	require.NoError(t, err)
	m.Mount("/m/2", memdisk.NewDisk())
	_, err = tool.Format("demo", true)
	require.NoError(t, err)
	require.Empty(t, tool.Verify(tool.Config.AllDirs()).Problems)

	m.Unmount("/m/2")
	problems := tool.Verify(tool.Config.AllDirs()).Problems
	require.Len(t, problems, 1)
	require.Contains(t, problems[0].Message, "used to be mounted at /m/2")
	require.Contains(t, problems[0].Remedy, "run: logdirs format -g -t demo --allow-unmounted /m/2/k -c ")
}
