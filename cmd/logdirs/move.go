package main

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/admin"
)

func moveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move --from DIR --to DIR TOPIC-PARTITION...",
		Short: "Move replicas between the directories of a stopped broker",
		Long: `Move carries each replica's folder and its entries in all four checkpoints. It
renames within a filesystem; across two it copies, compares and syncs. The
source needs no free space. If it is interrupted, nothing is lost: run it again.`,
		Example: "  logdirs move --from /data/1 --to /data/2 orders-0 orders-3",
	}
	from := cmd.Flags().String("from", "", "the `DIR` that holds the replicas")
	to := cmd.Flags().String("to", "", "the `DIR` that takes them")
	finish := cmd.Flags().Bool("finish", false, "name no replicas, and only finish an interrupted move")
	return withPlan(cmd, mayHaveConfig, func(tool admin.Tool, args []string, dryRun bool) (*admin.Plan, error) {
		switch {
		case *from == "" || *to == "":
			return nil, usagef("name both directories, with --from and --to")
		case *finish == (len(args) > 0):
			return nil, usagef("name either the replicas to move, such as orders-0, or --finish")
		}
		return tool.PlanMove(*from, *to, args, dryRun)
	})
}

func drainCommand() *cobra.Command {
	return withPlan(&cobra.Command{
		Use:   "drain -c FILE DIR",
		Short: "Move every replica out of one directory of a stopped broker",
		Long:  "Drain places the largest replicas first, each where most space is left. It moves\nnothing unless all fit. The metadata log stays where it is.",
		Args:  cobra.ExactArgs(1),
	}, needConfig, func(tool admin.Tool, args []string, dryRun bool) (*admin.Plan, error) {
		return tool.PlanDrain(args[0], dryRun)
	})
}

func balanceCommand() *cobra.Command {
	return withPlan(&cobra.Command{
		Use:   "balance -c FILE",
		Short: "Even out the directories of a stopped broker",
		Long:  "Balance moves replicas until, in each directory, they take about the same share\nof the space open to them: what they hold plus what is free. Cordoned\ndirectories and the metadata log take no part.",
		Args:  cobra.NoArgs,
	}, needConfig, func(tool admin.Tool, _ []string, dryRun bool) (*admin.Plan, error) {
		return tool.PlanBalance(dryRun)
	})
}

// withPlan has cmd make a plan, then print it or carry it out.
func withPlan(cmd *cobra.Command, needed bool, makePlan func(admin.Tool, []string, bool) (*admin.Plan, error)) *cobra.Command {
	dryRun := cmd.Flags().BoolP("dry-run", "n", false, "print the moves and change nothing; the broker may be running")
	return withTool(cmd, needed, func(tool admin.Tool, args []string) error {
		plan, err := makePlan(tool, args, *dryRun)
		if err != nil {
			return err
		}
		defer plan.Close()
		var total, copied int64
		for _, m := range plan.Moves {
			if total += m.Bytes; m.Copies {
				copied += m.Bytes
			}
		}
		verb := "moved"
		list := func(moves []admin.Move) {
			for _, m := range moves {
				say(cmd, "%s %s (%s) from %s to %s", verb, m.Name, admin.Size(m.Bytes), m.From(), m.To())
			}
		}
		if *dryRun {
			verb = "would move"
			list(plan.Moves)
		} else if err := carryOut(cmd, plan, copied, list); err != nil {
			return err
		}
		if len(plan.Moves) == 0 {
			say(cmd, "nothing to move")
		} else {
			say(cmd, "%s %s, %s in all", verb, admin.Count(len(plan.Moves), "replica"), admin.Size(total))
		}
		for _, remark := range plan.Remarks {
			say(cmd, "%s", remark)
		}
		return nil
	})
}

// carryOut shows a progress bar if someone is watching.
func carryOut(cmd *cobra.Command, plan *admin.Plan, copied int64, list func([]admin.Move)) error {
	stderr, ok := cmd.ErrOrStderr().(*os.File)
	if !ok || copied == 0 || !term.IsTerminal(int(stderr.Fd())) {
		return plan.Run(nil, list)
	}
	bar := progressbar.NewOptions64(2*copied,
		progressbar.OptionSetWriter(stderr),
		progressbar.OptionSetDescription(fmt.Sprintf("copying and comparing %s", admin.Size(copied))),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)
	// A bar that cannot be drawn is no reason to stop a move.
	defer func() { _ = bar.Clear() }()
	return plan.Run(func(bytes int64) { _ = bar.Add64(bytes) }, func(moves []admin.Move) {
		_ = bar.Clear()
		list(moves)
	})
}
