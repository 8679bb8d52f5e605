package engine

import (
	"io"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestABlockedLoggerGetsTheFirstLinesAndACountOfTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		logger := NewLogger(slog.New(slog.NewTextHandler(writer, nil)))
		logger.With("member", 1).Info("first")
		synctest.Wait()
		for range maxQueuedLines + 7 {
			logger.Info("later")
		}
		logger.Flush() // It times out.
		go func() {
			logger.Flush()
			_ = writer.Close()
		}()
		text, err := io.ReadAll(reader)
		require.NoError(t, err)
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")
		require.Len(t, lines, maxQueuedLines+2)
		assert.Contains(t, lines[0], "msg=first member=1")
		assert.Contains(t, lines[len(lines)-1], `dropped" lines=7`)
	})
}
