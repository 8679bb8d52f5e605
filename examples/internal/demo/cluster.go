package demo

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller/local"
)

// SessionTimeout is shorter than Kafka's 9 s, so that an example need not wait.
const SessionTimeout = 2 * time.Second

// Cluster is a controller and nodes 1 to 3, with three directories each.
type Cluster struct {
	Controller *local.Controller
	Nodes      map[int32]*logdirs.Node
}

// Start formats and opens a cluster under root. Each node's settings pass
// through adjust first.
func Start(ctx context.Context, root string, adjust func(*logdirs.Config)) (*Cluster, error) {
	quiet := slog.New(slog.DiscardHandler)
	controller, err := local.Open(filepath.Join(root, "controller"),
		local.Config{ClusterID: "demo", BrokerSessionTimeout: SessionTimeout, Logger: quiet})
	if err != nil {
		return nil, err
	}
	c := &Cluster{controller, map[int32]*logdirs.Node{}}
	for id := int32(1); id <= 3; id++ {
		cfg := logdirs.Config{
			ClusterID:               "demo",
			NodeID:                  id,
			Controller:              controller,
			BrokerSessionTimeout:    SessionTimeout,
			BrokerHeartbeatInterval: SessionTimeout / 10,
			Logger:                  quiet,
		}
		for _, disk := range "abc" {
			cfg.LogDirs = append(cfg.LogDirs, filepath.Join(root, fmt.Sprintf("disk-%d%c", id, disk)))
		}
		adjust(&cfg)
		if err := c.open(ctx, cfg); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

func (c *Cluster) open(ctx context.Context, cfg logdirs.Config) error {
	if err := logdirs.FormatOnce(ctx, cfg); err != nil {
		return err
	}
	node, err := logdirs.Open(ctx, cfg)
	if err == nil {
		c.Nodes[cfg.NodeID] = node
	}
	return err
}

// Close stops the nodes and then the controller. Their files are about to be
// removed, so errors no longer matter.
func (c *Cluster) Close() {
	var closing sync.WaitGroup
	for _, node := range c.Nodes {
		closing.Go(func() { _ = node.Close() })
	}
	closing.Wait()
	_ = c.Controller.Close()
}
