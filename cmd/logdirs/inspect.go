package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/admin"
)

func verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify (-c FILE | DIR...)",
		Short: "List every reason for which a broker would refuse or misread its directories",
		Long: `Verify reads identities, folder names, checkpoints and topic IDs, but no
segments. It writes nothing, and works beside a running broker. It exits with 1
if it finds a problem; warnings alone leave the status 0.`,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return withTool(cmd, mayHaveConfig, func(tool admin.Tool, args []string) error {
		paths, err := dirsToInspect(tool, args)
		if err != nil {
			return err
		}
		report := tool.Verify(paths)
		if *asJSON {
			err = printJSON(cmd, report)
		} else {
			printFindings(cmd, "problem", report.Problems)
			printFindings(cmd, "warning", report.Warnings)
			say(cmd, "%s and %s in %s; directories checked: %d", admin.Count(len(report.Problems), "problem"),
				admin.Count(len(report.Warnings), "warning"), admin.Count(report.Replicas, "replica"), report.Directories)
		}
		if err == nil && !report.OK {
			return errReported
		}
		return err
	})
}

func printFindings(cmd *cobra.Command, kind string, findings []admin.Finding) {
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
