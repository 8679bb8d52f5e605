package errcode

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
)

func TestNamesAndNumbersMatchAnotherClient(t *testing.T) {
	// franz-go keeps the name that Kafka used before 2.6.
	renamed := strings.NewReplacer("NOT_LEADER_FOR_PARTITION", "NOT_LEADER_OR_FOLLOWER")
	for code, name := range names {
		if code == HistoryMismatch {
			assert.ErrorIs(t, kerr.ErrorForCode(int16(code)), kerr.UnknownServerError, "Kafka must have no such code")
			continue
		}
		if code != None {
			assert.Equal(t, renamed.Replace(kerr.TypedErrorForCode(int16(code)).Message), name)
		}
	}
	require.EqualError(t, Code(999), "Kafka error 999")
}

func TestOf(t *testing.T) {
	require.Equal(t, None, Of(None.Err()))
	require.Equal(t, NotController, Of(NotController.Err()))
	require.Equal(t, RequestTimedOut, Of(fmt.Errorf("send: %w", context.DeadlineExceeded)))
	require.Equal(t, UnknownServerError, Of(io.EOF))
}
