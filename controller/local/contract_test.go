package local_test

import (
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/internal/proof/contracttest"
)

func TestContract(t *testing.T) {
	contracttest.Run(t, func(t *testing.T, check func(*testing.T, contracttest.Backend)) {
		synctest.Test(t, func(t *testing.T) {
			c, err := local.Open(t.TempDir(), local.Config{ClusterID: "test", Logger: slog.New(slog.DiscardHandler)})
			require.NoError(t, err)
			defer c.Close()
			check(t, contracttest.Of(c, "test"))
		})
	})
}
