package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
)

// predictions say what the problems come to, where the files show it.
var predictions = map[ondisk.Outcome]string{
	ondisk.Starts:   "Kafka would start in spite of this.",
	ondisk.Degraded: "Kafka would start with a directory offline.",
	ondisk.Fails:    "Kafka would not start.",
}

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify (-c FILE | DIR...)",
		Short: "List every reason for which a broker would refuse or misread its directories",
		Long: `Verify reads the settings, identities, folder names, permissions, checkpoints,
topic IDs and the metadata log, but no replica's segments. It writes nothing,
and works beside a running broker. It exits with 1 if it finds a problem;
warnings alone leave the status 0.`,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return withTool(cmd, mayHaveConfig, func(tool ondisk.Tool, args []string) error {
		report, err := inspect(tool, args, ondisk.Tool.Verify)
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(cmd, report)
		} else {
			printFindings(cmd, "problem", report.Problems)
			printFindings(cmd, "warning", report.Warnings)
			if sentence := predictions[report.Kafka]; sentence != "" && !report.OK {
				say(cmd, "%s", sentence)
			}
			say(cmd, "%s and %s in %s; directories checked: %d", ondisk.Count(len(report.Problems), "problem"),
				ondisk.Count(len(report.Warnings), "warning"), ondisk.Count(report.Replicas, "replica"), report.Directories)
		}
		if err == nil && !report.OK {
			return errReported
		}
		return err
	})
}

// inspect looks at the directories on the command line or in the configuration, and does not
// hang with a disk.
func inspect[T any](tool ondisk.Tool, args []string, look func(tool ondisk.Tool, paths []string) T) (T, error) {
	return ondisk.Watched(tool, args, func(tool ondisk.Tool) (found T, err error) {
		paths, err := dirsToInspect(tool, args)
		if err != nil {
			return found, err
		}
		return look(tool, paths), nil
	})
}

func printFindings(cmd *cobra.Command, kind string, findings []ondisk.Finding) {
	for _, f := range findings {
		where := f.Path
		if f.Line > 0 {
			where += fmt.Sprintf(":%d", f.Line)
		}
		say(cmd, "%s: %s: %s", kind, where, f.Message)
		for _, detail := range f.Details {
			say(cmd, "    %s", detail)
		}
		say(cmd, "  remedy: %s", f.Remedy)
	}
}
