// Failover starts three nodes on real directories, takes a disk away, and shows
// leadership leaving it. Then it takes one from a node that cannot reach the
// controller, and shows the watchdog.
//
//	go run ./examples/failover
package main

import (
	"context"
	"io"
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

// fill creates the topic and commits a record to every partition.
func (s *show) fill(ctx context.Context) error {
	if _, err := s.Controller.CreateTopic(ctx, topic, partitions, 3); err != nil {
		return err
	}
	var err error
	s.leaders, err = s.await(ctx, whole)
	if err != nil {
		return err
	}
	for _, l := range s.leaders {
		if err := write(ctx, l.log); err != nil {
			return err
		}
	}
	s.say("Topic %q has %d partitions of 3 replicas, and each replica holds a record.", topic, partitions)
	return nil
}

func whole(l leader) bool { return len(l.ISR) == len(l.Replicas) }

// loseDisk shows the usual case: the node reports the directory and carries on.
func (s *show) loseDisk(ctx context.Context) error {
	s.say("\n1. A disk dies\n")
	victim := s.leaders[0]
	start, err := s.destroy(ctx, victim)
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
	if err := s.advance(ctx, now); err != nil {
		return err
	}
	return s.retire(ctx, victim)
}

// retire does the operator's part. Without it, a second failure would leave some partitions
// below min.insync.replicas, which is 2, and they would refuse writes.
func (s *show) retire(ctx context.Context, victim leader) (err error) {
	if err := s.Nodes[victim.Leader].RetireDir(victim.log.Dir()); err != nil {
		return err
	}
	s.leaders, err = s.await(ctx, whole)
	if err == nil {
		s.say("   The operator retires %s. Its replicas are rebuilt on the other disks, and are in sync again.", victim.disk())
	}
	return err
}

// loseDiskUnheard shows the last resort. A node that cannot report a dead
// directory stops, and the controller ends its session.
func (s *show) loseDiskUnheard(ctx context.Context) error {
	s.say("\n2. A disk dies while its node is cut off from the controller")
	s.say("   (timeouts shortened: watchdog %v, session %v)\n", watchdog, demo.SessionTimeout)
	victim := s.leaders[0]
	node := s.Nodes[victim.Leader]
	s.links[victim.Leader].cut.Store(true)
	start, err := s.destroy(ctx, victim)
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
	return s.advance(ctx, now)
}

// destroy removes a leader's directory and tries a write there. An idle node
// would find out by itself, within a second.
func (s *show) destroy(ctx context.Context, l leader) (start time.Time, err error) {
	if err := demo.Destroy(l.log.Dir()); err != nil {
		return start, err
	}
	start = time.Now()
	s.event(start, "%s is removed from under node %d", l.disk(), l.Leader)
	s.event(start, "a write to %s gets %v", l.Name(), logdirs.ErrorCode(write(ctx, l.log)))
	return start, nil
}

// write commits a record. The node sees the disk's error, if any, and decides what it
// means for the directory.
func write(ctx context.Context, log *demo.Log) error {
	var record [demo.RecordSize]byte
	copy(record[:], "one pizza, please")
	return log.Produce(ctx, record)
}
