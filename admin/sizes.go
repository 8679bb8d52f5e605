package admin

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logdirs/logdirs"
)

// sizePatience is how long a listing waits for a disk that measures no replica at all.
const sizePatience = time.Second

// sizer measures replicas. Each directory has one goroutine at work at most, so a hung disk
// ties up one thread however often it is asked.
type sizer struct {
	mu    sync.Mutex
	disks map[string]*measuring
}

type measuring struct {
	// turn has a token while a goroutine is at work, and measured counts the replicas it has done.
	turn     chan struct{}
	measured atomic.Int64
}

func (s *sizer) disk(path string) *measuring {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.disks == nil {
		s.disks = map[string]*measuring{}
	}
	if s.disks[path] == nil {
		s.disks[path] = &measuring{turn: make(chan struct{}, 1)}
	}
	return s.disks[path]
}

// list sorts the replicas of a status into their directories, and measures them.
func (s *sizer) list(ctx context.Context, node *logdirs.Node, status logdirs.Status) []LogDirDescription {
	held := map[string][]ReplicaInfo{}
	for _, r := range status.Replicas {
		p := r.Partition
		held[r.Dir] = append(held[r.Dir], ReplicaInfo{Topic: p.Topic, Index: p.Index, TopicID: p.TopicID, Size: UnknownSize, MovingTo: r.MovingTo})
	}
	dirs := make([]LogDirDescription, len(status.Dirs))
	var all sync.WaitGroup
	for i, d := range status.Dirs {
		dirs[i] = LogDirDescription{Status: d, Replicas: append([]ReplicaInfo{}, held[d.Path]...)}
		if !d.State.Offline() {
			all.Go(func() { s.disk(d.Path).measure(ctx, node, dirs[i].Replicas) })
		}
	}
	all.Wait()
	return dirs
}

// measure fills in sizes for as long as the disk makes progress, for this listing or another.
func (m *measuring) measure(ctx context.Context, node *logdirs.Node, replicas []ReplicaInfo) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sizes := make(chan int64, len(replicas))
	go func() {
		select {
		case m.turn <- struct{}{}:
			defer func() { <-m.turn }()
		case <-ctx.Done():
			return
		}
		for i := 0; i < len(replicas) && ctx.Err() == nil; i++ {
			sizes <- sizeOf(node, replicas[i].Topic, replicas[i].Index)
			m.measured.Add(1)
		}
	}()
	patience := time.NewTicker(sizePatience)
	defer patience.Stop()
	for next, seen := 0, m.measured.Load(); next < len(replicas); {
		select {
		case replicas[next].Size = <-sizes:
			next++
		case <-patience.C:
			now := m.measured.Load()
			if now == seen && len(sizes) == 0 {
				return
			}
			seen = now
		case <-ctx.Done():
			return
		}
	}
}

func sizeOf(node *logdirs.Node, topic string, index int32) int64 {
	r, err := node.Replica(topic, index)
	if err != nil {
		return UnknownSize
	}
	size, err := r.Size()
	if err != nil {
		return UnknownSize
	}
	return size
}
