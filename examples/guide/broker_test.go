package main

import (
	"context"
	"flag"
	"testing"

	"github.com/logdirs/logdirs/sim/nodetest"
)

var seeds = flag.Uint64("seeds", 10, "how many random scenarios to run")

func TestRandomFaults(t *testing.T) {
	host := nodetest.Host{Start: func(ctx context.Context, p *nodetest.Process) (nodetest.Broker, error) {
		b, err := Open(ctx, p.Config, p.Listen, p.Dial)
		return tested{b}, err
	}}
	if err := nodetest.Search(t, host, 1, *seeds); err != nil {
		t.Fatal(err)
	}
}

type tested struct{ *Broker }

func (b tested) Write(ctx context.Context, topic string, partition int32, record string) error {
	r, err := b.Node().Replica(topic, partition)
	if err != nil {
		return err
	}
	return produce(ctx, r, []byte(record))
}

func (b tested) Read(_ context.Context, topic string, partition int32) (all []string, err error) {
	r, err := b.Node().Replica(topic, partition)
	if err != nil {
		return nil, err
	}
	for {
		values, err := consume(r, int64(len(all)))
		if err != nil || len(values) == 0 {
			return all, err
		}
		all = append(all, values...)
	}
}
