package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"time"

	"github.com/logdirs/logdirs/admin"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/examples/broker/cluster"
	"github.com/logdirs/logdirs/examples/broker/server"
	"github.com/logdirs/logdirs/replication"
)

// roles are the processes of a cluster with a quorum.
var roles = map[string]func(ctx context.Context, c cluster.Cluster, id int) error{
	"controller": runController,
	"broker":     runBroker,
}

func runController(ctx context.Context, c cluster.Cluster, id int) error {
	member, err := quorum.Open(c.MemberDir(id), c.Member(id))
	if err != nil {
		return err
	}
	listener, err := admin.Listen(c.Socket("controller", id))
	if err != nil {
		return errors.Join(err, member.Close())
	}
	defer listener.Close()
	paths := http.NewServeMux()
	paths.Handle("GET /metrics", admin.MetricsHandler(admin.NewMemberCollector(member)))
	go http.Serve(listener, paths) //nolint:errcheck // It ends with the listener.
	select {
	case <-ctx.Done():
		time.Sleep(time.Second) // The brokers get the same Ctrl-C, and need a controller to stop cleanly.
	case <-member.Done():
	}
	return member.Close()
}

func runBroker(ctx context.Context, c cluster.Cluster, id int) error {
	client, err := quorum.NewClient(c.Client())
	if err != nil {
		return err
	}
	defer client.Close()
	return server.Run(ctx, c.Broker(id, client))
}

// launch runs the whole cluster until ctx ends.
func launch(ctx context.Context, c cluster.Cluster) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := c.Format(ctx, cluster.Quorum); err != nil {
		return err
	}
	fmt.Printf("brokers from %s, controllers from %s; Ctrl-C stops them\n", c.Addr(1), c.Addr(11))
	unsynced := fmt.Sprint("-unsynced=", c.Durability == replication.Unsynced)
	var running sync.WaitGroup
	for role := range roles {
		for id := 1; id <= cluster.Size; id++ {
			cmd := exec.CommandContext(ctx, self, "-dir", c.Dir, "-port", strconv.Itoa(c.Port), unsynced, role, strconv.Itoa(id))
			cmd.Stderr, cmd.WaitDelay = os.Stderr, 30*time.Second
			cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
			running.Go(func() {
				err := cmd.Run()
				select {
				case <-ctx.Done(): // Ctrl-C may reach a child first.
				case <-time.After(100 * time.Millisecond):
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
