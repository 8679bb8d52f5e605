//go:build kafka

package kraft_test

import (
	"context"
	"testing"
	"time"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/internal/proof/contracttest"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/kraft"
)

func TestContract(t *testing.T) {
	c := kafkatest.New(t, kafkatest.Options{Settings: map[string]string{
		"broker.session.timeout.ms": "3000", "broker.heartbeat.interval.ms": "1500",
	}})
	contracttest.Run(t, func(t *testing.T, check func(*testing.T, contracttest.Backend)) {
		check(t, contracttest.Backend{
			Controller: connect(t, kraft.Config{ClusterID: c.ID, Controllers: c.Addrs()}),
			ClusterID:  c.ID, SessionTimeout: 3 * time.Second, DeleteTopic: c.DeleteTopic,
			CreateTopic: func(ctx context.Context, name string, replicas [][]int32) (dirid.ID, error) {
				return c.CreateTopic(ctx, name, replicas, nil)
			},
		})
	})
}
