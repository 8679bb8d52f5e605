// Command logdirs formats, inspects, rearranges and repairs the log
// directories of a Kafka broker, or of one built on this library.
//
// It exits with 0 on success, 1 if it found a problem or refused, and 2 on bad
// usage. See docs/cli.md.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
)

func main() { os.Exit(run(context.Background(), os.Args[1:], os.Stdout, os.Stderr)) }

// usageError is a mistake on the command line that a command itself finds.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{errors.Errorf(format, args...)} }

// errReported ends a command with status 1 after it has printed the reasons.
var errReported = errors.New("problems found")

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := group("logdirs", "Look after the log directories of a Kafka broker", commands()...)
	root.Version = version()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetArgs(append([]string{}, args...))
	root.SetOut(stdout)
	root.SetErr(stderr)
	started := false
	onStart(root, func() { started = true })

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errReported):
		return 1
	}
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintln(stderr, "logdirs:", printable(strings.TrimSuffix(line, "\n")))
	}
	// Whatever cobra refuses before a command starts is bad usage too.
	if started && !errors.As(err, new(usageError)) {
		return 1
	}
	fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return 2
}

// version returns the module's version, which the go command stamps on a build.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "unknown"
}

// onStart has cmd and every command below it call notify before they run.
func onStart(cmd *cobra.Command, notify func()) {
	if runE := cmd.RunE; runE != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			notify()
			return runE(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		onStart(sub, notify)
	}
}

// group returns a command that only holds others.
func group(name, short string, subs ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:                        name + " COMMAND",
		Short:                      short,
		Args:                       cobra.ArbitraryArgs,
		SuggestionsMinimumDistance: 2,
		// The flags may be right for the command that was left out.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, args []string) error {
			var names []string
			for _, sub := range subs {
				if !sub.Hidden {
					names = append(names, sub.Name())
				}
			}
			if len(args) == 0 {
				return usagef("name a command: %s", strings.Join(names, ", "))
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return usagef("unknown command %q: did you mean %s?", args[0], strings.Join(near, " or "))
			}
			return usagef("unknown command %q: want one of %s", args[0], strings.Join(names, ", "))
		},
	}
	cmd.AddCommand(subs...)
	return cmd
}
