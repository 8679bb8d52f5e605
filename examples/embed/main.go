// Embed is the README's program: one node on two directories, with the controller
// in the same process. Each run appends a line to the same replica, under ./data.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/errcode"
)

func main() {
	ctx := context.Background()
	controller, err := local.Open("data/controller", local.Config{ClusterID: "demo"})
	check(err)
	defer controller.Close()

	cfg := logdirs.Config{ClusterID: "demo", NodeID: 1, LogDirs: []string{"data/disk1", "data/disk2"}, Controller: controller}
	check(logdirs.FormatOnce(ctx, cfg))
	node, err := logdirs.Open(ctx, cfg)
	check(err)
	defer node.Close()

	if _, err := controller.CreateTopic(ctx, "orders", 1, 1); !errors.Is(err, errcode.TopicAlreadyExists) {
		check(err)
	}
	replica, err := node.WaitLeader(ctx, "orders", 0)
	check(err)
	check(replica.Write(func() error { // an error from the disk takes its directory offline
		f, err := os.OpenFile(filepath.Join(replica.Path(), "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		if err != nil {
			return err
		}
		_, err = f.WriteString("hello\n")
		return errors.Join(err, f.Sync(), f.Close())
	}))
	fmt.Println("appended to", replica.Path())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
