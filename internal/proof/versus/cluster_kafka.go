package main

import (
	"context"
	"log/slog"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/kraft"
)

// kafkaDefaults undoes the savings that kafkatest makes for tests.
var kafkaDefaults = map[string]string{
	"log.cleaner.dedupe.buffer.size": "134217728",
	"num.network.threads":            "3",
	"num.io.threads":                 "8",
	"background.threads":             "10",
}

func (b *bench) startKafka(ctx context.Context, rig *rig, logDirs [][]string) (servers, error) {
	// The heap is that of kafka-server-start.sh.
	c, err := b.jvm("-Xms1G", "-Xmx1G").Start(ctx, kafkatest.Options{Settings: kafkaDefaults, LogLevel: "off"})
	if err != nil {
		return servers{}, err
	}
	rig.Cleanup(c.Close)
	started := servers{addrs: make([]string, len(logDirs))}
	var group errgroup.Group
	for i, paths := range logDirs {
		group.Go(func() error {
			s, err := c.NewBroker(int32(i+1), paths...)
			if err != nil {
				return err
			}
			started.addrs[i] = s.Addr
			// By default it is the first log directory, and a broker halts with it.
			s.Settings["metadata.log.dir"] = filepath.Join(filepath.Dir(s.ConfigPath()), "metadata")
			if err := s.Format(ctx); err != nil {
				return err
			}
			return s.Start(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		return started, err
	}
	client, err := kraft.New(kraft.Config{ClusterID: c.ID, Controllers: c.Addrs(), Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return started, err
	}
	rig.Cleanup(func() { client.Close() })
	started.controller = client
	return started, nil
}
