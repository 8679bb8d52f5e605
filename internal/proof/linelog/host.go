package linelog

import (
	"sync"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

const (
	// maxWait is how long a leader holds a fetch for which it has nothing.
	maxWait = 5 * time.Second
	// retryWait follows a fetch that has failed.
	retryWait = 50 * time.Millisecond
)

// Request is a follower's fetch of one partition.
type Request struct {
	Topic     string
	Partition int32
	replication.Fetch
}

// Host keeps a [Log] on the real filesystem in each replica of one node, and has the followers
// fetch. It leaves a partition with one replica alone.
type Host struct {
	// Send carries a request to the [Host.Serve] of another node.
	Send func(leader int32, req Request) (Reply, error)

	mu   sync.Mutex
	logs map[partition]*Log
}

type partition struct {
	topic string
	index int32
}

// OnEvent is for [logdirs.Config].
func (h *Host) OnEvent(e logdirs.Event) {
	if (e.Kind == logdirs.Created || e.Kind == logdirs.Opened) && len(e.Partition.Replicas) > 1 {
		go h.keep(partition{e.Partition.Topic, e.Partition.Index}, New(e.Replica, disk.OS{}))
	}
}

// Log returns a partition's log once it is attached and until it ends, and otherwise nil.
func (h *Host) Log(topic string, index int32) *Log {
	h.mu.Lock()
	defer h.mu.Unlock()
	if l := h.logs[partition{topic, index}]; l != nil && l.Err() == nil {
		return l
	}
	return nil
}

// keep attaches a log, and fetches whenever another node leads, until the replica ends.
func (h *Host) keep(p partition, l *Log) {
	changed := make(chan struct{}, 1)
	defer l.Notify(changed)()
	if l.Attach(l) != nil {
		return
	}
	h.mu.Lock()
	if h.logs == nil {
		h.logs = map[partition]*Log{}
	}
	if l.Err() == nil {
		h.logs[p] = l
	}
	h.mu.Unlock()
	for l.Err() == nil {
		fetch, leader, err := l.NextFetch()
		if err != nil {
			<-changed
			continue
		}
		// A leader with a hung disk never answers, so the fetch ends with its epoch.
		done := make(chan error, 1)
		go func() {
			reply, err := h.Send(leader, Request{p.topic, p.index, fetch})
			if err == nil {
				err = l.take(fetch, reply)
			}
			done <- err
		}()
		for out := true; out; {
			select {
			case err := <-done:
				out = false
				if err != nil {
					time.Sleep(retryWait)
				}
			case <-changed:
				out = l.Err() == nil && l.Partition().LeaderEpoch <= fetch.LeaderEpoch
			}
		}
	}
}

// Serve answers a request, as soon as there is something to say.
func (h *Host) Serve(req Request) (Reply, error) {
	l := h.Log(req.Topic, req.Partition)
	if l == nil {
		return Reply{}, errcode.NotLeaderOrFollower
	}
	changed := make(chan struct{}, 1)
	defer l.Notify(changed)()
	for timeout := time.After(maxWait); ; {
		reply, err := l.serve(req.Fetch, All)
		if err != nil || len(reply.Lines) > 0 || reply.Outcome != replication.Matched {
			return reply, err
		}
		select {
		case <-changed:
		case <-timeout:
			return reply, nil
		}
	}
}

// Cluster connects hosts in one process. The zero value has none.
type Cluster struct {
	mu    sync.Mutex
	hosts map[int32]*Host
}

// Host returns a node's host, which it makes on first use.
func (c *Cluster) Host(node int32) *Host {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hosts == nil {
		c.hosts = map[int32]*Host{}
	}
	if c.hosts[node] == nil {
		c.hosts[node] = &Host{Send: func(leader int32, req Request) (Reply, error) { return c.Host(leader).Serve(req) }}
	}
	return c.hosts[node]
}
