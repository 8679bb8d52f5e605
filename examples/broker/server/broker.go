// Package server is a broker that speaks Kafka's protocol, on a [logdirs.Node]. The command in
// the folder above runs it, and its comment says what the broker can do.
//
// Read partition.go first, which follows the node's events. Then produce.go, fetch.go and
// follower.go are the whole of replication, since the node makes every decision.
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/admin"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/heartbeat"
)

// Controller is what the packages local, quorum and kraft all offer.
type Controller interface {
	logdirs.Controller
	CreateTopic(ctx context.Context, name string, partitions, replicationFactor int, options ...controller.TopicOption) (dirid.ID, error)
	CreatePartitions(ctx context.Context, name string, total int, replicas ...[]int32) error
}

// Config holds a broker's settings.
type Config struct {
	// Node needs exactly one listener, without security, which serves clients and brokers. The
	// records go through its FS too. Its Controller is ignored, and its OnEvent is optional.
	Node       logdirs.Config
	Controller Controller
	// DefaultPartitions and DefaultReplicationFactor apply to a topic that is created without
	// them. Zero means 1, and -1 leaves the choice to Kafka's controller.
	DefaultPartitions, DefaultReplicationFactor int
	// SegmentBytes is log.segment.bytes, 1 GiB by default.
	SegmentBytes int64
	// AdminSocket, if set, is where the broker takes an operator's calls and serves /metrics.
	AdminSocket string
	// Listen opens the listener's address. The default is [net.Listen].
	Listen func(network, addr string) (net.Listener, error)
	// Dial connects to other brokers. The default is a [net.Dialer]'s.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

// Broker is a running broker.
type Broker struct {
	cfg       Config
	id        int32
	clusterID string
	logger    *slog.Logger
	// node is set once opened is closed. Events begin before that.
	node   *logdirs.Node
	opened chan struct{}
	// ctx ends when the broker closes, and so do the goroutines that running counts.
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	// mu is never held across I/O.
	mu         sync.RWMutex
	partitions map[*logdirs.Replica]*partition

	// Only onEvent uses these. recovering has a semaphore for each log directory.
	fetchers   map[route]*fetcher
	recovering map[string]chan struct{}
}

// Open starts a broker on directories that are formatted. ctx bounds only the start.
func Open(ctx context.Context, cfg Config) (*Broker, error) {
	if len(cfg.Node.Listeners) != 1 || cfg.Node.Listeners[0].Protocol != heartbeat.Plaintext {
		return nil, errors.New("this broker has no TLS or SASL, and needs exactly one PLAINTEXT listener")
	}
	cfg.setDefaults()
	listener, err := cfg.Listen("tcp", cfg.Node.Listeners[0].Addr())
	if err != nil {
		return nil, err
	}
	b := &Broker{
		cfg: cfg, id: cfg.Node.NodeID, logger: cfg.Node.Logger.With("node", cfg.Node.NodeID), opened: make(chan struct{}),
		partitions: map[*logdirs.Replica]*partition{}, fetchers: map[route]*fetcher{}, recovering: map[string]chan struct{}{},
	}
	b.ctx, b.stop = context.WithCancel(context.Background())
	node := cfg.Node
	node.Controller, node.OnEvent, node.AllPartitions = cfg.Controller, b.onEvent, true
	b.node, err = logdirs.Open(ctx, node)
	if err != nil {
		b.stop()
		listener.Close()
		return nil, err
	}
	b.clusterID = b.node.Status().ClusterID
	close(b.opened)
	b.running.Go(func() { b.accept(listener) })
	if cfg.AdminSocket != "" {
		operators, err := admin.Serve(cfg.AdminSocket, admin.Config{Node: b.node, Copy: logdirs.CopyFiles})
		if err != nil {
			return nil, errors.Join(err, b.Close())
		}
		b.running.Go(func() { <-b.ctx.Done(); operators.Close() })
	}
	return b, nil
}

func (cfg *Config) setDefaults() {
	cfg.DefaultPartitions = cmp.Or(cfg.DefaultPartitions, 1)
	cfg.DefaultReplicationFactor = cmp.Or(cfg.DefaultReplicationFactor, 1)
	cfg.SegmentBytes = cmp.Or(cfg.SegmentBytes, 1<<30)
	cfg.Node.Logger = cmp.Or(cfg.Node.Logger, slog.Default())
	if cfg.Node.FS == nil {
		cfg.Node.FS = disk.OS{}
	}
	if cfg.Listen == nil {
		cfg.Listen = net.Listen
	}
	if cfg.Dial == nil {
		cfg.Dial = new(net.Dialer).DialContext
	}
}

// Run serves until ctx ends or the node stops by itself, and then closes the broker.
func Run(ctx context.Context, cfg Config) error {
	b, err := Open(ctx, cfg)
	if err != nil {
		return err
	}
	return b.Wait(ctx)
}

// Wait waits until ctx ends or the node stops by itself, and then closes the broker.
func (b *Broker) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-b.node.Done():
	}
	return b.Close()
}

// Node returns the broker's node, for its status and the operator's calls.
func (b *Broker) Node() *logdirs.Node { return b.node }

// Close hands leadership over, syncs the records and ends all connections. It does not wait
// for a request that is stuck on a hung disk.
func (b *Broker) Close() error {
	err := b.node.Close()
	b.stop()
	b.running.Wait()
	return err
}

// listenerOf returns the listener of another broker that has the same name as this one's.
func (b *Broker) listenerOf(id int32) (heartbeat.Listener, bool) {
	peer, _ := b.node.Broker(id)
	for _, l := range peer.Listeners {
		if l.Name == b.cfg.Node.Listeners[0].Name {
			return l, true
		}
	}
	return heartbeat.Listener{}, false
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
