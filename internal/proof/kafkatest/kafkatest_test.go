//go:build kafka

package kafkatest_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

func TestBrokerServesKafkasToolsAndRestarts(t *testing.T) {
	ctx, root := t.Context(), t.TempDir()
	c := kafkatest.New(t, kafkatest.Options{})
	broker, err := c.NewBroker(1, filepath.Join(root, "a"), filepath.Join(root, "b"))
	require.NoError(t, err)
	require.ErrorContains(t, broker.Start(ctx), "meta.properties", "unformatted")
	require.NoError(t, broker.Format(ctx))
	require.NoError(t, broker.Start(ctx))

	_, err = c.CreateTopic(ctx, "orders", [][]int32{{1}, {1}}, nil)
	require.NoError(t, err)
	_, err = c.CreateTopic(ctx, "orders", [][]int32{{1}}, nil)
	require.ErrorIs(t, err, errcode.TopicAlreadyExists)

	require.NoError(t, broker.Stop(ctx))
	require.False(t, broker.Running())
	require.FileExists(t, filepath.Join(broker.Dirs()[1], ".kafka_cleanshutdown"))
	require.NoError(t, broker.Start(ctx))
	out, err := c.Tool(ctx, kafkatest.Topics, "--bootstrap-server", broker.Addr, "--describe")
	require.NoError(t, err)
	require.Contains(t, out, "Partition: 1\tLeader: 1")
}
