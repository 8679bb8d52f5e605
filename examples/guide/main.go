// Command guide is a small replicated broker on HTTP. It runs a whole cluster in one process.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

func main() {
	nodes := flag.Int("nodes", 1, "how many brokers to run, on the ports from 9201")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	controller, err := local.Open("data/controller", local.Config{ClusterID: "guide"})
	check(err)
	defer controller.Close()

	var replicas []int32
	for id := int32(1); int(id) <= *nodes; id++ {
		cfg := logdirs.Config{
			ClusterID: "guide", NodeID: id, Controller: controller,
			LogDirs:   []string{fmt.Sprintf("data/b%d/disk1", id), fmt.Sprintf("data/b%d/disk2", id)},
			Listeners: []heartbeat.Listener{{Name: "HTTP", Host: "127.0.0.1", Port: uint16(9200 + id)}},
		}
		check(logdirs.FormatOnce(ctx, cfg))
		b, err := Open(ctx, cfg, net.Listen, new(net.Dialer).DialContext)
		check(err)
		defer b.Close()
		go func() { // A node can stop by itself, and then the process must end.
			<-b.Node().Done()
			log.Printf("broker %d: %v", id, b.Node().Err())
			stop()
		}()
		replicas = append(replicas, id)
	}
	if _, err := controller.CreateTopicOn(ctx, "orders", [][]int32{replicas}); !errors.Is(err, errcode.TopicAlreadyExists) {
		check(err)
	}
	<-ctx.Done()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
