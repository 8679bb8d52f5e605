// Command broker is a replicated log of lines over HTTP, built on logdirs. It
// starts three controllers and three brokers, as processes on loopback:
//
//	go run ./examples/broker -dir /tmp/cluster
//
//	curl -X PUT 'localhost:9101/topics/orders?partitions=6'
//	curl -L localhost:9101/topics/orders/0 -d 'two coffees'
//	curl -L 'localhost:9101/topics/orders/0?from=0'
//	curl localhost:9101/metrics
//	go run ./cmd/logdirs status --controllers 127.0.0.1:9111
//
// Take a disk away, and its partitions are led from elsewhere. Put in a blank
// one, and they are copied back:
//
//	mv /tmp/cluster/disk-1a /tmp/cluster/dead
//	sleep 2; mkdir /tmp/cluster/disk-1a
//	curl localhost:9101/dirs/replace -d path=/tmp/cluster/disk-1a
//
// For a disk that has come back there is /dirs/restore. A process that you kill
// stays down until you add its name to the command, such as "broker 2".
//
// Read broker.go first, which follows the node's events, and then leader.go and
// follower.go, which keep the host's rules. A real broker would add
// authentication, batching, segments and retention.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/heartbeat"
)

const (
	clusterID = "example"
	host      = "127.0.0.1"
	size      = 3 // controllers, brokers, and replicas of a partition
)

// cluster says where everything is.
type cluster struct {
	dir  string
	port int
}

func main() {
	var c cluster
	flag.StringVar(&c.dir, "dir", "", "the `folder` for the cluster's data")
	flag.IntVar(&c.port, "port", 9100, "broker N listens on this `port` plus N, and controller N on 10 and 20 more")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := c.run(ctx, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (c cluster) run(ctx context.Context, args []string) error {
	usage := errors.New("usage: broker -dir FOLDER [-port PORT] [controller 1|2|3 | broker 1|2|3]")
	if c.dir == "" || c.port < 0 || c.port+20+size > 65535 {
		return usage
	}
	if len(args) == 0 {
		return c.launch(ctx)
	}
	id, _ := strconv.Atoi(args[len(args)-1])
	switch {
	case len(args) != 2 || id < 1 || id > size:
	case args[0] == "controller":
		member, err := quorum.Open(c.memberDir(id), c.memberConfig(id))
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			time.Sleep(time.Second) // for the brokers, which get the same Ctrl-C, to take their leave
		case <-member.Done():
		}
		return member.Close()
	case args[0] == "broker":
		client, err := quorum.NewClient(c.clientConfig())
		if err != nil {
			return err
		}
		defer client.Close()
		return newBroker(c.nodeConfig(id), client).run(ctx)
	}
	return usage
}

func (c cluster) addr(n int) string { return fmt.Sprintf("%s:%d", host, c.port+n) }

func (c cluster) memberDir(id int) string {
	return filepath.Join(c.dir, fmt.Sprint("controller-", id))
}

func (c cluster) peer(id int) quorum.Peer {
	return quorum.Peer{Addr: c.addr(10 + id), RaftAddr: c.addr(20 + id)}
}

func (c cluster) memberConfig(id int) quorum.Config {
	return quorum.Config{ClusterID: clusterID, Self: c.peer(id)}
}

func (c cluster) clientConfig() quorum.ClientConfig {
	return quorum.ClientConfig{ClusterID: clusterID, Members: []string{c.addr(11), c.addr(12), c.addr(13)}}
}

func (c cluster) nodeConfig(id int) logdirs.Config {
	disks := filepath.Join(c.dir, fmt.Sprint("disk-", id))
	return logdirs.Config{
		ClusterID: clusterID, NodeID: int32(id), LogDirs: []string{disks + "a", disks + "b"},
		Listeners:     []heartbeat.Listener{{Name: "HTTP", Host: host, Port: uint16(c.port + id)}},
		AllPartitions: true, // to send clients to the leader
	}
}

// format prepares the disks and controllers of a new cluster, once. If a process
// did that when it starts, a broker would format the mount point of a missing
// disk, and a controller that lost its log would vote as if it had never had one.
func (c cluster) format() error {
	marker := filepath.Join(c.dir, "formatted")
	if _, err := os.Stat(marker); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	for id := 1; id <= size; id++ {
		if err := logdirs.FormatOnce(context.Background(), c.nodeConfig(id)); err != nil {
			return err
		}
		cfg := c.memberConfig(id)
		cfg.Bootstrap = []quorum.Peer{c.peer(1), c.peer(2), c.peer(3)}
		founder, err := quorum.Open(c.memberDir(id), cfg)
		if err != nil {
			return err
		}
		if err := founder.Close(); err != nil {
			return err
		}
	}
	return errors.Join(os.WriteFile(marker, nil, 0o644), disk.OS{}.SyncDir(c.dir))
}

// launch runs the whole cluster until ctx ends.
func (c cluster) launch(ctx context.Context) error {
	self, err := os.Executable()
	if err = errors.Join(err, c.format()); err != nil {
		return err
	}
	fmt.Printf("brokers from %s, controllers from %s; Ctrl-C stops them\n", c.addr(1), c.addr(11))
	var running sync.WaitGroup
	for _, role := range []string{"controller", "broker"} {
		for id := 1; id <= size; id++ {
			cmd := exec.CommandContext(ctx, self, "-dir", c.dir, "-port", strconv.Itoa(c.port), role, strconv.Itoa(id))
			cmd.Stderr, cmd.WaitDelay = os.Stderr, 10*time.Second
			cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
			running.Go(func() {
				err := cmd.Run()
				if pause(ctx); ctx.Err() == nil {
					fmt.Printf("%s %d has ended: %v\n", role, id, err)
				}
			})
		}
	}
	running.Wait()
	if ctx.Err() == nil {
		return errors.New("no process is left")
	}
	return nil
}
