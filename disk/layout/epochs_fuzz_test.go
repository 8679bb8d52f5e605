package layout

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
)

// Whatever an epoch file holds, a repair can keep its legible entries. A file
// that passes for sound has lost none.
func FuzzEpochs(f *testing.F) {
	f.Add("0\n2\n0 0\n4 90\n")
	f.Add("\ufeff0\r\n\r\n3\r\n 1 5\r\n2147483648 6\r\n2 7")
	f.Fuzz(func(t *testing.T, content string) {
		d, r := on(with(t, map[string]string{"/d/t-0/" + LeaderEpochFile: content})), Copy{Name: "t-0"}
		legible, quirks, err := ReadEpochs(d, r)
		if err != nil {
			require.ErrorAs(t, err, new(disk.Flaw))
		} else if quirks == nil && content != "" {
			require.Len(t, legible, max(len(strings.Fields(content))-2, 0)/2)
		}
		require.NoError(t, WriteEpochs(d, r, legible))
		back, quirks, err := ReadEpochs(d, r)
		require.NoError(t, err)
		require.Empty(t, quirks)
		require.Equal(t, legible, back)
	})
}
