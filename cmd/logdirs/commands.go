package main

import (
	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/sim"
)

// commands lists the subcommands. Each uses RunE, and returns usagef(...) for
// status 2, errReported for a silent status 1, or any other error.
func commands() []*cobra.Command {
	return []*cobra.Command{
		formatCommand(), randomUUIDCommand(), infoCommand(), verifyCommand(),
		moveCommand(), drainCommand(), balanceCommand(), repairCommand(),
		restoreCommand(), replaceCommand(), retireCommand(), addCommand(), cordonCommand(), uncordonCommand(), acceptLossCommand(),
		watchCommand(), watchRunnerCommand(),
		statusCommand(), electCommand(), membersCommand(), surveyCommand(), recoverCommand(), simulateCommand(sim.System{}),
	}
}
