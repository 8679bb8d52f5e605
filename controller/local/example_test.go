package local_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A topic outlives the run that created it.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "controller")
	check(err)
	defer os.RemoveAll(dir)

	c, err := local.Open(dir, local.Config{ClusterID: "demo"})
	check(err)
	// A logdirs.Node makes these two calls by itself.
	epoch, err := c.Register(ctx, heartbeat.Registration{BrokerID: 1, ClusterID: "demo", Incarnation: dirid.ID{1}, Dirs: []dirid.ID{{2}}})
	check(err)
	_, err = c.Heartbeat(ctx, heartbeat.Request{BrokerID: 1, BrokerEpoch: epoch, MetadataOffset: epoch})
	check(err)
	_, err = c.CreateTopic(ctx, "orders", 2, 1)
	check(err)
	check(c.Close())

	c, err = local.Open(dir, local.Config{ClusterID: "demo"})
	check(err)
	defer c.Close()
	metadata, err := c.Metadata(ctx)
	check(err)
	for _, p := range metadata.Partitions {
		fmt.Println(p.Name(), p.Replicas)
	}
	// Output:
	// orders-0 [1]
	// orders-1 [1]
}
