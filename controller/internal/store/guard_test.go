package store

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
)

// Touching a mapped page past the end of its file faults as one on a dead disk does.
func TestAMemoryFaultIsAnError(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be cut short")
	}
	for name, pagesLeft := range map[string]int64{"in a transaction": 2, "while bolt holds its locks": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := filepath.Join(t.TempDir(), LocalFile)
			require.NoError(t, os.WriteFile(file, nil, 0o600))
			g, err := Guard(file, func() (*bbolt.DB, error) { return bbolt.Open(file, 0o600, nil) })
			require.NoError(t, err)
			require.ErrorIs(t, g.Do(func(db *bbolt.DB) error {
				if err := os.Truncate(file, pagesLeft*int64(os.Getpagesize())); err != nil {
					return err
				}
				return db.View(func(tx *bbolt.Tx) error {
					tx.Bucket([]byte("any"))
					return nil
				})
			}), errFault)
			require.ErrorIs(t, g.Do(func(db *bbolt.DB) error { return db.Sync() }), errFault)
			if pagesLeft > 0 {
				require.NoError(t, g.Close())
			} else {
				require.ErrorContains(t, g.Close(), "stays open")
			}
		})
	}
}
