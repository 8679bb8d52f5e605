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

// Cluster is a controller and nodes 1 to 3, with three directories each. It keeps a [Log]
// in each replica, and has the followers fetch.
type Cluster struct {
	Controller *local.Controller
	Nodes      map[int32]*logdirs.Node

	mu        sync.Mutex
	logs      map[replicaID]*Log
	following sync.WaitGroup
}

type replicaID struct {
	node      int32
	topic     string
	partition int32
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
	c := &Cluster{Controller: controller, Nodes: map[int32]*logdirs.Node{}, logs: map[replicaID]*Log{}}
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
					c.following.Go(func() { c.host(id, &Log{Replica: e.Replica}) })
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
		c.Nodes[cfg.NodeID] = node
	}
	return err
}

// host attaches a log, and has it fetch whenever another node leads, until its replica ends.
// No error needs handling: after one that matters, the node hands over a new replica.
func (c *Cluster) host(node int32, l *Log) {
	if l.Attach(l) != nil {
		return
	}
	p := l.Partition()
	c.mu.Lock()
	if l.Err() == nil {
		c.logs[replicaID{node, p.Topic, p.Index}] = l
	}
	c.mu.Unlock()
	for ; l.Err() == nil; time.Sleep(time.Millisecond) {
		fetch, id, err := l.NextFetch()
		if leader := c.Log(id, p.Topic, p.Index); err == nil && leader != nil {
			_ = l.fetch(leader, fetch)
		}
	}
}

// Log returns a node's log of a partition, or nil if it has none in service.
func (c *Cluster) Log(node int32, topic string, partition int32) *Log {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.logs[replicaID{node, topic, partition}]; l != nil && l.Err() == nil {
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
