package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/metaprops"
)

const needConfig, mayHaveConfig = true, false

// overrideFlag gives cmd the flag --override, which goes with its -c.
func overrideFlag(cmd *cobra.Command) *[]string {
	overrides := cmd.Flags().StringArray("override", nil, "with -c, a `KEY=VALUE` that replaces the file's, as when Kafka starts; repeat it for more")
	cmd.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return onlyWith(cmd, []string{"config"}, "override") }
	return overrides
}

// withTool gives cmd the flags -c and --override, and has it run with a tool for this machine.
func withTool(cmd *cobra.Command, needed bool, run func(tool ondisk.Tool, args []string) error) *cobra.Command {
	path := cmd.Flags().StringP("config", "c", "", "the broker's server.properties `FILE`")
	overrides := overrideFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if slices.Contains(args, "") {
			return usagef("an argument is empty")
		}
		tool := ondisk.Tool{FS: ondisk.Host{}, ConfigPath: *path, Overrides: *overrides, Note: func(note string) {
			fmt.Fprintln(cmd.ErrOrStderr(), "logdirs:", printable(note))
		}}
		if dir := stateDir(); filepath.IsAbs(dir) && !homeIsMissing() {
			tool.StateDir = dir
		}
		if *path != "" {
			config, err := metaprops.ReadServerConfig(disk.OS{}, *path, *overrides...)
			if err != nil {
				return errors.WithMessage(err, "cannot use the configuration")
			}
			tool.Config = &config
			_, many := config.Get("log.dirs")
			if _, one := config.Get("log.dir"); !many && !one {
				tool.Note(*path + " sets no log.dirs, so Kafka's default applies: " + config.LogDirs[0])
			}
		} else if needed || cmd.Flags().Changed("config") {
			return usagef("name the broker's server.properties with -c")
		}
		return run(tool, args)
	}
	return cmd
}

// homeIsMissing reports whether the state would go to a home that does not exist, such as /nonexistent.
func homeIsMissing() bool {
	home, _ := os.UserHomeDir()
	_, err := os.Stat(home)
	return err != nil && os.Getenv("XDG_STATE_HOME") == ""
}

// dirsToInspect returns the directories on the command line, or else those
// that the configuration names.
func dirsToInspect(tool ondisk.Tool, args []string) ([]string, error) {
	for _, arg := range args {
		if info, err := tool.FS.Stat(arg); err == nil && info.Mode().IsRegular() {
			return nil, usagef("%s is a file: name a log directory, or put -c before the broker's server.properties", arg)
		}
	}
	switch {
	case len(args) > 0:
		return args, nil
	case tool.Config != nil:
		return tool.Config.AllDirs(), nil
	}
	return nil, usagef("name some directories, or the broker's server.properties with -c")
}
