package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/errcode"
)

// In a script, "runbook HEADING" runs the commands in that section of the runbook, and "embed"
// does what the README's program does and prints the replica's log.
func TestRecoverCommands(t *testing.T) {
	runbook, err := os.ReadFile("../../docs/runbook.md")
	require.NoError(t, err)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/recover",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits,
			"runbook": func(ts *testscript.TestScript, _ bool, args []string) {
				_, section, _ := strings.Cut(string(runbook), "\n## "+args[0]+"\n")
				section, _, _ = strings.Cut(section, "\n## ")
				var script string
				for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
					script += block[1]
				}
				if script == "" {
					ts.Fatalf("the runbook has no commands under %q", args[0])
				}
				ts.Check(ts.Exec("sh", "-ec", script))
			},
			"embed": func(ts *testscript.TestScript, mustFail bool, _ []string) {
				err := embed(t.Context(), ts)
				if !mustFail {
					ts.Check(err)
				} else if !errors.Is(err, errcode.HistoryMismatch) {
					ts.Fatalf("got %v, want a history mismatch", err)
				}
			},
		},
	})
}

func embed(ctx context.Context, ts *testscript.TestScript) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	quiet := slog.New(slog.DiscardHandler)
	controller, err := local.Open(ts.MkAbs("controller"), local.Config{ClusterID: "demo", Logger: quiet})
	ts.Check(err)
	defer controller.Close()
	cfg := logdirs.Config{ClusterID: "demo", NodeID: 1, LogDirs: []string{ts.MkAbs("disk1"), ts.MkAbs("disk2")}, Controller: controller, Logger: quiet}
	ts.Check(logdirs.FormatOnce(ctx, cfg))
	node, err := logdirs.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer node.Close()
	if _, err := controller.CreateTopic(ctx, "orders", 1, 1); !errors.Is(err, errcode.TopicAlreadyExists) {
		ts.Check(err)
	}
	replica, err := node.WaitLeader(ctx, "orders", 0)
	ts.Check(err)
	return replica.Write(func() error {
		log := filepath.Join(replica.Path(), "log")
		data, _ := os.ReadFile(log) // The first run finds none.
		data = append(data, "hello "...)
		fmt.Fprintf(ts.Stdout(), "%s\n", data)
		return os.WriteFile(log, data, 0o644)
	})
}
