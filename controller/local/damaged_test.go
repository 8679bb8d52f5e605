package local

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/logdirs/logdirs/controller/internal/store"
)

func TestTheRefusalOfAForeignFileNamesTheFileAndTheCause(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, store.LocalFile), []byte(strings.Repeat("text\n", 1<<16)), 0o600))
	_, err := Open(dir, config)
	require.ErrorContains(t, err, store.LocalFile+": "+bolterrors.ErrInvalid.Error())
}
