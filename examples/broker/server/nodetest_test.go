package server_test

import (
	"context"
	"flag"
	"testing"

	"github.com/logdirs/logdirs/examples/broker/server"
	"github.com/logdirs/logdirs/sim/nodetest"
)

var host = nodetest.Host{
	Start: func(ctx context.Context, p *nodetest.Process) (nodetest.Broker, error) {
		b, err := server.Open(ctx, server.Config{
			Node: p.Config, Controller: p.Controller, Listen: p.Listen, Dial: p.Dial, SegmentBytes: 512,
		})
		return tested{b, nodetest.KafkaClient{Process: p}}, err
	},
}

// tested gets Node and Close from the broker, and Write and Read from the client.
type tested struct {
	*server.Broker
	nodetest.KafkaClient
}

var seeds = flag.Uint64("seeds", 10, "how many random scenarios to run")

func TestRandomFaults(t *testing.T) {
	if err := nodetest.Search(t, host, 1, *seeds); err != nil {
		t.Fatal(err)
	}
}
