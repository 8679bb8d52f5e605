package kraft_test

import (
	"context"
	"fmt"
	"log"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/kraft"
)

// This prints the leaders of a running cluster, and each change.
func ExampleClient_Watch() {
	client, err := kraft.New(kraft.Config{ClusterID: "MkU3OEVBNTcwNTJENDM2Qg", Controllers: []string{"localhost:9093"}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	log.Print(client.Watch(context.Background(), assignment.Scope{All: true}, func(u assignment.Update) {
		for _, p := range u.Partitions {
			fmt.Println(p.Name(), "is led by", p.Leader)
		}
	}))
}

func ExampleReadConfig() {
	cfg, err := kraft.ReadConfig("testdata/server.properties")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.Controllers)
	// Output: [c1:9093 c2:9093 c3:9093]
}

// This joins a cluster as the broker that a server.properties describes.
func Example() {
	const path = "testdata/server.properties"
	quorum, err := kraft.ReadConfig(path)
	if err != nil {
		log.Fatal(err)
	}
	quorum.ClusterID = "MkU3OEVBNTcwNTJENDM2Qg"
	client, err := kraft.New(quorum)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	cfg, err := logdirs.ReadConfig(path)
	if err != nil {
		log.Fatal(err)
	}
	cfg.Controller = client
	node, err := logdirs.Open(context.Background(), cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()
	<-node.Done()
}
