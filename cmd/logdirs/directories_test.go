package main

import (
	"errors"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// In a script, "exits N ARGS..." runs logdirs in the script's folder and
// demands exactly that status, and "touch-later FILE" dates a file ahead.
func TestDirectoryCommands(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/directories",
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"touch-later": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.Chtimes(ts.MkAbs(args[0]), time.Time{}, time.Now().Add(time.Minute)))
			},
			"exits": exits,
		},
	})
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	var exit interface{ ExitCode() int }
	if err := ts.Exec("logdirs", args[1:]...); errors.As(err, &exit) {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}
