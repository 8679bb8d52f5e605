package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/examples/broker/cluster"
	"github.com/logdirs/logdirs/examples/broker/server"
)

// runLocal runs the controller and all brokers in this process, until ctx ends or one stops.
func runLocal(ctx context.Context, c cluster.Cluster) error {
	if err := c.Format(ctx, cluster.Local); err != nil {
		return err
	}
	controller, err := local.Open(filepath.Join(c.Dir, "controller"), local.Config{ClusterID: cluster.ID})
	if err != nil {
		return err
	}
	fmt.Printf("brokers from %s; Ctrl-C stops them\n", c.Addr(1))
	brokers, ctx := errgroup.WithContext(ctx)
	for id := 1; id <= cluster.Size; id++ {
		brokers.Go(func() error { return server.Run(ctx, c.Broker(id, controller)) })
	}
	return errors.Join(brokers.Wait(), controller.Close())
}
