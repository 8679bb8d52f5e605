package kraft_test

import (
	"context"
	"fmt"
	"log"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/kraft"
)

// This prints the leaders of a running cluster, and each change. To join it as a
// broker, put the client in the Controller field of a logdirs.Config.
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

func ExampleFromProperties() {
	// For a file, use the Get method of metaprops.ServerConfig.
	lookup := func(key string) (string, bool) {
		value, ok := map[string]string{
			"controller.quorum.voters":  "1@c1:9093,2@c2:9093,3@c3:9093",
			"controller.listener.names": "CONTROLLER",
			"advertised.listeners":      "PLAINTEXT://broker7:9092",
		}[key]
		return value, ok
	}
	cfg, err := kraft.FromProperties(lookup)
	if err != nil {
		log.Fatal(err)
	}
	listeners, err := kraft.Listeners(lookup)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.Controllers)
	fmt.Println(listeners[0].Host, listeners[0].Port)
	// Output:
	// [c1:9093 c2:9093 c3:9093]
	// broker7 9092
}
