package ondisk

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheProbeForWritesChangesNothing(t *testing.T) {
	dir := t.TempDir()
	before, err := os.Stat(dir)
	require.NoError(t, err)
	require.True(t, Host{}.TakesWrites(dir, patience))
	after, err := os.Stat(dir)
	require.NoError(t, err)
	require.Equal(t, before.ModTime(), after.ModTime())
}
