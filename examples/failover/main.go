// Failover starts three nodes on real directories, takes a disk away, and shows
// leadership leaving it. Then it takes one from a node that cannot reach the
// controller, and shows the watchdog.
//
//	go run ./examples/failover
package main

import (
	"context"
	"io"
	"path/filepath"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/examples/internal/demo"
)

const (
	topic      = "orders"
	partitions = 6
	watchdog   = time.Second // Kafka's default is 30 s
)

func main() { demo.Main(run) }

type show struct {
	*demo.Cluster
	links   map[int32]*link
	leaders leaders // as last printed
	out     io.Writer
}

func run(ctx context.Context, root string, out io.Writer) (err error) {
	s := &show{links: map[int32]*link{}, out: out}
	s.Cluster, err = demo.Start(ctx, root, func(cfg *logdirs.Config) {
		s.links[cfg.NodeID] = &link{to: cfg.Controller}
		cfg.Controller = s.links[cfg.NodeID]
		cfg.LogDirFailureTimeout = watchdog
	})
	if err != nil {
		return err
	}
	defer s.Close()
	s.say("Three nodes with three directories each are running in %s.", root)

	for _, act := range []func(context.Context) error{s.fill, s.loseDisk, s.loseDiskUnheard} {
		if err := act(ctx); err != nil {
			return err
		}
	}
	return nil
}

// fill creates the topic and writes to every replica.
func (s *show) fill(ctx context.Context) error {
	if _, err := s.Controller.CreateTopic(ctx, topic, partitions, 3); err != nil {
		return err
	}
	err := demo.Until(ctx, "every replica is open", func() bool {
		open := 0
		for range s.replicas {
			open++
		}
		return open == 3*partitions
	})
	if err != nil {
		return err
	}
	for _, replica := range s.replicas {
		if err := write(replica); err != nil {
			return err
		}
	}
	s.say("Topic %q has %d partitions of 3 replicas, and each replica holds a record.", topic, partitions)
	s.leaders, err = s.await(ctx, func(leader) bool { return true })
	return err
}

// loseDisk shows the usual case: the node reports the directory and carries on.
func (s *show) loseDisk(ctx context.Context) error {
	s.say("\n1. A disk dies\n")
	victim := s.leaders[0]
	start, err := s.destroy(victim)
	if err != nil {
		return err
	}
	now, err := s.await(ctx, func(l leader) bool {
		dir, _ := l.Dir(victim.Leader)
		dead, _ := victim.Dir(victim.Leader)
		return dir != dead || !l.InSync(victim.Leader)
	})
	if err != nil {
		return err
	}
	s.event(start, "leadership has left %s; node %d carries on with its other disks", victim.disk(), victim.Leader)
	return s.advance(now)
}

// loseDiskUnheard shows the last resort. A node that cannot report a dead
// directory stops, and the controller ends its session.
func (s *show) loseDiskUnheard(ctx context.Context) error {
	s.say("\n2. A disk dies while its node is cut off from the controller")
	s.say("   (timeouts shortened: watchdog %v, session %v)\n", watchdog, demo.SessionTimeout)
	victim := s.leaders[0]
	node := s.Nodes[victim.Leader]
	s.links[victim.Leader].cut.Store(true)
	start, err := s.destroy(victim)
	if err != nil {
		return err
	}
	if err := demo.Until(ctx, "the watchdog fires", func() bool { return node.Err() != nil }); err != nil {
		return err
	}
	s.event(start, "the watchdog stops node %d:\n%12s%v", victim.Leader, "", node.Err())
	now, err := s.await(ctx, func(l leader) bool { return !l.InSync(victim.Leader) })
	if err != nil {
		return err
	}
	s.event(start, "its session has run out, and leadership has left node %d", victim.Leader)
	return s.advance(now)
}

// destroy removes a leader's directory and tries a write there. An idle node
// would find out by itself, within a second.
func (s *show) destroy(l leader) (start time.Time, err error) {
	if err := demo.Destroy(l.replica.Dir()); err != nil {
		return start, err
	}
	start = time.Now()
	s.event(start, "%s is removed from under node %d", l.disk(), l.Leader)
	s.event(start, "a write to %s gets %v", l.Name(), logdirs.ErrorCode(write(l.replica)))
	return start, nil
}

// write is a broker's whole write path. The node sees the error, if any, and
// decides what it means for the directory.
func write(r *logdirs.Replica) error {
	return r.Write(func() error {
		return demo.Append(filepath.Join(r.Path(), "records"), []byte("one pizza, please\n"))
	})
}
