package logdirs_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/disk"
)

// A node with two directories, one of which fails under a write.
func Example() {
	ctx := context.Background()
	root, err := os.MkdirTemp("", "example")
	must(err)
	defer os.RemoveAll(root)
	controller, err := local.Open(filepath.Join(root, "controller"), local.Config{ClusterID: "demo"})
	must(err)
	defer controller.Close()

	offline := make(chan logdirs.Event, 2)
	cfg := logdirs.Config{
		ClusterID:  "demo",
		NodeID:     1,
		LogDirs:    []string{filepath.Join(root, "disk1"), filepath.Join(root, "disk2")},
		Controller: controller,
		Logger:     slog.New(slog.DiscardHandler),
		OnEvent: func(e logdirs.Event) {
			if e.Kind == logdirs.Offline {
				offline <- e
			}
		},
	}
	must(logdirs.FormatOnce(ctx, cfg))
	node, err := logdirs.Open(ctx, cfg)
	must(err)
	defer node.Close()

	_, err = controller.CreateTopic(ctx, "orders", 2, 1)
	must(err)
	first, err := node.WaitLeader(ctx, "orders", 0)
	must(err)
	second, err := node.WaitLeader(ctx, "orders", 1)
	must(err)

	err = first.Write(func() error { return syscall.EIO }) // what a dead disk says
	fmt.Println("the client is told", logdirs.ErrorCode(err))
	fmt.Println("the host is told that", (<-offline).Partition.Name(), "is offline")
	fmt.Println("a write to the other disk returns", second.Write(func() error { return nil }))
	// Output:
	// the client is told KAFKA_STORAGE_ERROR
	// the host is told that orders-0 is offline
	// a write to the other disk returns <nil>
}

// A replica moves to another disk while it serves. This host has one small file,
// so it copies all of that each time.
func ExampleNode_Move() {
	ctx := context.Background()
	root, err := os.MkdirTemp("", "example")
	must(err)
	defer os.RemoveAll(root)
	controller, err := local.Open(filepath.Join(root, "controller"), local.Config{ClusterID: "demo"})
	must(err)
	defer controller.Close()
	cfg := logdirs.Config{ClusterID: "demo", LogDirs: []string{filepath.Join(root, "old")}, Controller: controller}
	must(logdirs.FormatOnce(ctx, cfg))
	node, err := logdirs.Open(ctx, cfg)
	must(err)
	defer node.Close()

	_, err = controller.CreateTopic(ctx, "orders", 1, 1)
	must(err)
	replica, err := node.WaitLeader(ctx, "orders", 0)
	must(err)
	save := func(r *logdirs.Replica, data []byte) error {
		return r.Write(func() error { return disk.WriteFile(disk.OS{}, filepath.Join(r.Path(), "log"), data) })
	}
	load := func(r *logdirs.Replica) (data []byte, err error) {
		err = r.Read(func() error {
			data, err = os.ReadFile(filepath.Join(r.Path(), "log"))
			return err
		})
		return data, err
	}
	must(save(replica, []byte("hello")))

	target := filepath.Join(root, "new")
	must(node.AddDir(ctx, target))
	must(node.Move(ctx, "orders", 0, target, func(_ context.Context, from, to *logdirs.Replica) error {
		data, err := load(from)
		if err != nil {
			return err
		}
		return save(to, data)
	}))

	replica, err = node.Replica("orders", 0)
	must(err)
	data, err := load(replica)
	must(err)
	fmt.Println(string(data), "is on the", filepath.Base(replica.Dir()), "disk")
	// Output: hello is on the new disk
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
