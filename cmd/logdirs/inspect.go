package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/admin"
)

func infoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "info (-c FILE | DIR...)",
		Short: "Show each directory's state, IDs, replicas and free space",
		Long:  "Info writes nothing, and works beside a running broker. It exits with 0 whatever\nit finds; to test for problems, use verify.",
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return withTool(cmd, mayHaveConfig, func(tool admin.Tool, args []string) error {
		paths, err := dirsToInspect(tool, args)
		if err != nil {
			return err
		}
		infos := tool.Describe(paths)
		if *asJSON {
			return printJSON(cmd, map[string][]admin.Info{"directories": infos})
		}
		for i, info := range infos {
			if i > 0 {
				say(cmd, "")
			}
			printInfo(cmd, info)
		}
		return nil
	})
}

func printInfo(cmd *cobra.Command, info admin.Info) {
	row := func(name, value string) { say(cmd, "  %-10s %s", name, value) }
	say(cmd, "%s", info.Path)
	if info.Version == nil {
		row("state", info.State)
	} else {
		row("state", fmt.Sprintf("%s, version %d", info.State, *info.Version))
		row("directory", orNone(info.DirectoryID))
		row("cluster", orNone(info.ClusterID))
		row("node", orNone(info.NodeID))
	}
	if info.Error != "" {
		row("error", info.Error)
	}
	replicas := fmt.Sprint(info.Replicas)
	for i, n := range []int{info.FutureReplicas, info.DeletedReplicas, info.StrayReplicas} {
		if n > 0 {
			replicas += fmt.Sprintf(", %d %s", n, []string{"future", "deleted", "stray"}[i])
		}
	}
	if info.MetadataLog {
		replicas += ", and the metadata log"
	}
	row("replicas", replicas)
	if info.TotalBytes != nil && *info.TotalBytes > 0 {
		const width = 20
		used := max(0, 1-float64(*info.FreeBytes)/float64(*info.TotalBytes))
		filled := int(math.Round(used * width))
		row("space", fmt.Sprintf("[%s%s] %.0f%% of %s used, %s free",
			strings.Repeat("#", filled), strings.Repeat(".", width-filled), 100*used, admin.Size(*info.TotalBytes), admin.Size(*info.FreeBytes)))
	}
}

func orNone[T any](value *T) string {
	if value == nil {
		return "none"
	}
	if text := fmt.Sprint(*value); text != "" {
		return text
	}
	return `""`
}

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
