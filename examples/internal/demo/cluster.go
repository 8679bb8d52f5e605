package demo

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// SessionTimeout is shorter than Kafka's 9 s, so that an example need not wait.
const SessionTimeout = 2 * time.Second

// Cluster is a controller and nodes 1 to 3, with three directories each. It keeps a [Log]
// in each replica, and has the followers fetch.
type Cluster struct {
	Controller *local.Controller
	Nodes      map[int32]*logdirs.Node

	mu        sync.Mutex // guards Nodes until Start has returned
	following sync.WaitGroup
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
	c := &Cluster{Controller: controller, Nodes: map[int32]*logdirs.Node{}}
	for id := int32(1); id <= 3; id++ {
		cfg := logdirs.Config{
			ClusterID:               "demo",
			NodeID:                  id,
			Controller:              controller,
			BrokerSessionTimeout:    SessionTimeout,
			BrokerHeartbeatInterval: SessionTimeout / 10,
			Logger:                  quiet,
			OnEvent: func(e logdirs.Event) {
				if e.Kind == logdirs.Created || e.Kind == logdirs.Opened {
					c.following.Go(func() { c.host(&Log{Replica: e.Replica}) })
				}
			},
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
		c.mu.Lock()
		defer c.mu.Unlock()
		c.Nodes[cfg.NodeID] = node
	}
	return err
}

// host attaches a log, and has it fetch whenever another node leads, until its replica ends.
// No error needs handling: after one that matters, the node hands over a new replica.
func (c *Cluster) host(l *Log) {
	if l.Attach(l) != nil {
		return
	}
	l.recovered.Store(true)
	l.KeepFetching(func(ctx context.Context, from assignment.Broker, fetch replication.Fetch) error {
		leader := c.Log(from.ID, l.Partition().Topic, fetch.Partition.Index)
		if leader == nil {
			return errcode.NotLeaderOrFollower
		}
		return l.fetch(ctx, leader, fetch)
	})
}

// Log returns a node's log of a partition, or nil if it has none in service.
func (c *Cluster) Log(node int32, topic string, partition int32) *Log {
	c.mu.Lock()
	n := c.Nodes[node]
	c.mu.Unlock()
	if n == nil {
		return nil
	}
	r, err := n.Replica(topic, partition)
	if err != nil {
		return nil
	}
	if l, ok := r.Log().(*Log); ok && l.recovered.Load() && l.Err() == nil {
		return l
	}
	return nil
}

// Leader stands in for a client's metadata request. It returns the log of the partition's
// latest leader, or nil.
func (c *Cluster) Leader(topic string, partition int32) (leader *Log) {
	epoch := int32(-1)
	for id := range c.Nodes {
		if l := c.Log(id, topic, partition); l != nil {
			if p := l.Partition(); p.Leader == id && p.LeaderEpoch > epoch {
				leader, epoch = l, p.LeaderEpoch
			}
		}
	}
	return leader
}

// Close stops the nodes and then the controller. Their files are about to be
// removed, so errors no longer matter.
func (c *Cluster) Close() {
	var closing sync.WaitGroup
	for _, node := range c.Nodes {
		closing.Go(func() { _ = node.Close() })
	}
	closing.Wait()
	c.following.Wait()
	_ = c.Controller.Close()
}
