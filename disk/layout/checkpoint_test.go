package layout

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/proof/crashtest"
)

func TestCheckpointsAsPeopleAndCrashesLeaveThem(t *testing.T) {
	one := Offsets{{"t", 0}: 12}
	for content, want := range map[string]struct {
		offsets       Offsets
		quirk, damage int
	}{
		"": {offsets: Offsets{}}, "0\n": {offsets: Offsets{}}, "0\n0": {offsets: Offsets{}},
		"0\r\n1\r\nt 0 12\r\n":     {offsets: one},
		"0\n1\nt\t0  12 \n":        {offsets: one},
		"\ufeff0\n1\nt 0 12\n":     {one, 1, 0},
		"0\n1 \nt 0 12\n":          {one, 2, 0},
		"0\n1\nt 0 12\n\n":         {one, 4, 0},
		"0\n2\nt 0 12\nt 1 3":      {one, 0, 4},
		"0\n2\nt 0 12\n\x00\x00\n": {one, 0, 4},
		"0\n2\nt x 1\nt 0 12\n":    {one, 0, 3},
		"0\n2000000000\nt 0 12\n":  {one, 0, 2},
		"0\n0\nt 0 12\n":           {one, 0, 2},
		"0\n-1\n":                  {Offsets{}, 0, 2},
		"1\n0\n":                   {Offsets{}, 0, 1},
	} {
		offsets, quirks, err := ReadOffsets(on(with(t, map[string]string{"/d/" + string(HighWatermarks): content})), HighWatermarks)
		require.Equal(t, want.offsets, offsets, "%q", content)
		require.Equal(t, want.quirk, append(quirks, disk.Flaw{})[0].Line, "%q", content)
		var flaw disk.Flaw
		if want.damage == 0 {
			require.NoError(t, err, "%q", content)
		} else {
			require.ErrorAs(t, err, &flaw, "%q", content)
			require.Equal(t, want.damage, flaw.Line, "%q: %v", content, flaw)
		}
	}
}

func TestBookkeepingIsWrittenAsKafkaWritesIt(t *testing.T) {
	m := with(t, map[string]string{"/d/t-0/f": "", "/d/other/" + CleanShutdownFile: ""})
	d, r := on(m), Copy{Name: "t-0"}
	require.NoError(t, WriteOffsets(d, CleanerOffsets, Offsets{{"t", 10}: 1, {"t", 2}: 5}))
	require.Error(t, WriteOffsets(d, CleanerOffsets, Offsets{{"a b", 0}: 1}))
	require.NoError(t, WriteEpochs(d, r, []Epoch{{0, 0}, {4, 90}}))
	require.NoError(t, WriteCleanShutdown(d, 41))
	files := crashtest.Files(t, m, "/d")
	require.Equal(t, "0\n2\nt 2 5\nt 10 1\n", files[string(CleanerOffsets)])
	require.Equal(t, "0\n2\n0 0\n4 90\n", files["t-0/"+LeaderEpochFile])
	require.Equal(t, `{"version":0,"brokerEpoch":41}`, files[CleanShutdownFile])
	epochs, _, err := ReadEpochs(d, r)
	require.NoError(t, err)
	require.Equal(t, []Epoch{{0, 0}, {4, 90}}, epochs)

	require.EqualValues(t, 41, PreviousBrokerEpoch([]Dir{d, d}))
	require.Equal(t, NoEpoch, PreviousBrokerEpoch([]Dir{d, {m, "/d/other", there}}))
	require.NoError(t, RemoveCleanShutdown(d))
	m.PowerCut()
	require.Equal(t, NoEpoch, PreviousBrokerEpoch([]Dir{d}))
}

func FuzzBookkeeping(f *testing.F) {
	f.Add("0\n1\nt 0 12\n")
	f.Add(`{"version":0,"brokerEpoch":1}`)
	f.Fuzz(func(t *testing.T, content string) {
		d := on(with(t, map[string]string{"/d/" + string(HighWatermarks): content, "/d/" + CleanShutdownFile: content}))
		_, clean, err := ReadCleanShutdown(d)
		require.True(t, clean && err == nil)
		legible, _, _ := ReadOffsets(d, HighWatermarks)
		require.NoError(t, WriteOffsets(d, HighWatermarks, legible))
		back, quirks, err := ReadOffsets(d, HighWatermarks)
		require.NoError(t, err)
		require.Empty(t, quirks)
		require.Equal(t, legible, back)
	})
}
