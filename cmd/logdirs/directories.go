package main

import "github.com/spf13/cobra"

// directoryCommands lists the commands that work on log directories.
func directoryCommands() []*cobra.Command {
	return []*cobra.Command{}
}
