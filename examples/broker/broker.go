package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
)

// broker hosts a node's replicas.
type broker struct {
	id         int32
	config     logdirs.Config
	controller controller.Service
	peers      *http.Client
	openLog    func(*logdirs.Replica) (*log, error)
	// maxLag is replica.lag.time.max.ms: how long a follower may hold up writes.
	maxLag time.Duration

	node   *logdirs.Node
	opened chan struct{} // closed once node is set

	mu         sync.Mutex
	partitions map[assignment.Key]*partition
}

// partition plays one role at a time, each on a goroutine of its own, so that a
// hung disk never holds up the node's events.
type partition struct {
	leader atomic.Pointer[leader] // nil unless it leads

	// Only onEvent uses these.
	replica *logdirs.Replica
	epoch   int32
	endRole context.CancelFunc

	// A role waits here for the I/O of the one before, and inherits the rest.
	playing  sync.Mutex
	log      *log
	proposal proposal
}

func newBroker(cfg logdirs.Config, c controller.Service) *broker {
	b := &broker{
		id: cfg.NodeID, config: cfg, controller: c, openLog: openLog, maxLag: 10 * time.Second,
		peers:  &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}},
		opened: make(chan struct{}), partitions: map[assignment.Key]*partition{},
	}
	b.config.Controller, b.config.OnEvent = c, b.onEvent
	return b
}

// run serves until ctx ends or the node stops by itself.
func (b *broker) run(ctx context.Context) error {
	listener, err := net.Listen("tcp", fmt.Sprintf("%s:%d", host, b.config.Listeners[0].Port))
	if err != nil {
		return err
	}
	defer listener.Close()
	if b.node, err = logdirs.Open(ctx, b.config); err != nil {
		return err
	}
	close(b.opened)
	server := &http.Server{Handler: b.routes(), ReadTimeout: requestTimeout}
	defer server.Close()
	go func() { _ = server.Serve(listener) }() // until it is closed
	select {
	case <-ctx.Done():
	case <-b.node.Done():
	}
	return b.node.Close()
}

func (b *broker) onEvent(e logdirs.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := e.Partition.Key
	p := b.partitions[key]
	switch e.Kind {
	case logdirs.Created, logdirs.Opened:
		if p == nil {
			b.partitions[key] = &partition{endRole: func() {}}
		}
	case logdirs.Leader, logdirs.Follower:
		if e.Replica == p.replica && e.Partition.LeaderEpoch == p.epoch {
			return // the same role, with another ISR
		}
		p.endRole()
		var ctx context.Context
		ctx, p.endRole = context.WithCancel(context.Background())
		p.replica, p.epoch = e.Replica, e.Partition.LeaderEpoch
		go b.play(ctx, p, e)
	case logdirs.Offline, logdirs.Removed:
		if p != nil {
			p.endRole()
		}
		if e.Kind == logdirs.Removed {
			delete(b.partitions, key)
		}
	default:
	}
}

// play leads or follows until ctx ends. After an error it just tries again: if
// the disk is at fault, the node ends the replica meanwhile.
func (b *broker) play(ctx context.Context, p *partition, e logdirs.Event) {
	p.playing.Lock()
	defer p.playing.Unlock()
	select {
	case <-b.opened:
	case <-ctx.Done():
	}
	for failures := 0; ctx.Err() == nil; {
		var err error
		switch {
		case p.log == nil || p.log.replica != e.Replica:
			p.log, err = b.openLog(e.Replica)
		case e.Kind == logdirs.Leader:
			b.lead(ctx, p, e.Partition.LeaderEpoch)
		case e.Partition.Leader == assignment.NoLeader:
			return
		default:
			err = b.follow(ctx, p.log, e.Partition)
		}
		if err == nil {
			failures = 0
			continue
		}
		if failures++; failures == 10 { // A few are usual while a new leader takes office.
			slog.Warn("a replica keeps failing", "node", b.id, "partition", e.Partition.Name(), "cause", err)
		}
		pause(ctx)
	}
}

// url returns where a broker serves a path.
func (b *broker) url(id int32, path string) (string, error) {
	peer, _ := b.node.Broker(id)
	if len(peer.Listeners) == 0 {
		return "", errNoLeader
	}
	return fmt.Sprintf("http://%s:%d%s", peer.Listeners[0].Host, peer.Listeners[0].Port, path), nil
}

func pause(ctx context.Context) {
	select {
	case <-time.After(100 * time.Millisecond):
	case <-ctx.Done():
	}
}
