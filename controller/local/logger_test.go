package local

import (
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSessionsExpireWhileTheLoggerBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unread, writer := io.Pipe()
		defer unread.Close()
		cfg := config
		cfg.Logger = slog.New(slog.NewTextHandler(writer, nil))
		c, err := Open(t.TempDir(), cfg)
		require.NoError(t, err)
		for id := range int32(2) {
			join(t, c, id+1, 1)
			time.Sleep(10 * time.Second)
			assert.True(t, metadata(t, c).Brokers[id].Fenced)
		}
		require.NoError(t, c.Close())
		<-c.Done()
	})
}
