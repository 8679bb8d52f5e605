//go:build unix

package main

import (
	"context"
	"log/slog"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/admin"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/local"
)

// In a script, "node" starts a node on d1 and d2 at node.sock, with the partition t-0 on d1.
// "await-offline" waits until d1 is, and "await PATTERN FILE" until a file matches.
func TestCommandsOfARunningBroker(t *testing.T) {
	commands := map[string]func(*testscript.TestScript, bool, []string){
		"node": startScriptNode,
		"await-offline": func(ts *testscript.TestScript, _ bool, _ []string) {
			node := admin.NewClient(ts.MkAbs("node.sock"))
			defer node.Close()
			awaitInScript(ts, func() bool {
				s, err := node.Summary(t.Context())
				ts.Check(err)
				return s.Dirs[0].State.Offline()
			})
		},
		"await": func(ts *testscript.TestScript, _ bool, args []string) {
			awaitInScript(ts, func() bool {
				data, _ := os.ReadFile(ts.MkAbs(args[1]))
				return regexp.MustCompile(args[0]).Match(data)
			})
		},
	}
	testscript.Run(t, testscript.Params{Dir: "testdata/running", Cmds: commands})
}

func awaitInScript(ts *testscript.TestScript, done func() bool) {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("timed out")
		}
	}
}

func startScriptNode(ts *testscript.TestScript, _ bool, _ []string) {
	ctx, silent := context.Background(), slog.New(slog.DiscardHandler)
	controller, err := local.Open(ts.MkAbs("controller"), local.Config{ClusterID: "test", Logger: silent})
	ts.Check(err)
	ts.Defer(func() { controller.Close() })
	cfg := logdirs.Config{
		NodeID: 1, ClusterID: "test", LogDirs: []string{ts.MkAbs("d1"), ts.MkAbs("d2")}, Controller: controller, Logger: silent,
		ProbeInterval: 20 * time.Millisecond, Placement: func(assignment.Partition, []assignment.Dir) int { return 0 },
	}
	ts.Check(logdirs.FormatOnce(ctx, cfg))
	node, err := logdirs.Open(ctx, cfg)
	ts.Check(err)
	ts.Defer(func() { node.Close() })
	_, err = controller.CreateTopic(ctx, "t", 1, 1)
	ts.Check(err)
	replica, err := node.WaitLeader(ctx, "t", 0)
	ts.Check(err)
	awaitInScript(ts, func() bool { return replica.Write(func() error { return nil }) == nil })
	server, err := admin.Serve(ts.MkAbs("node.sock"), admin.Config{Node: node})
	ts.Check(err)
	ts.Defer(func() { server.Close() })
}
