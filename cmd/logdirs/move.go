package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/live"
	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
	"github.com/logdirs/logdirs/cmd/logdirs/internal/plan"
)

const whereTheBrokerIs = `

The broker may be stopped (-c), a running node (--node) or a running Kafka
(--bootstrap-server). If the command is interrupted, nothing is lost: run it again.`

func moveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move --from DIR --to DIR TOPIC-PARTITION...",
		Short: "Move replicas between two directories of a broker",
		Long: `Move carries the named replicas to another directory. On a stopped broker it also
carries their entries in all four checkpoints, and the source needs no free space.` + whereTheBrokerIs,
		Example: "  logdirs move --from /data/1 --to /data/2 orders-0 orders-3",
	}
	from := cmd.Flags().String("from", "", "the `DIR` that holds the replicas")
	to := cmd.Flags().String("to", "", "the `DIR` that takes them")
	finish := cmd.Flags().Bool("finish", false, "name no replicas, and only finish an interrupted move")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case *from == "" || *to == "":
			return usagef("name both directories, with --from and --to")
		case *finish == (len(args) > 0):
			return usagef("name either the replicas to move, such as orders-0, or --finish")
		}
		return nil
	}
	return withPlan(cmd, mayHaveConfig, planners{
		stopped: func(tool ondisk.Tool, args []string, dryRun bool) (*ondisk.Plan, error) {
			return tool.PlanMove(*from, *to, args, dryRun)
		},
		running: func(ctx context.Context, tool live.Tool, args []string) (*live.Plan, error) {
			return tool.PlanMove(ctx, *from, *to, args)
		},
	})
}

func drainCommand() *cobra.Command {
	return withPlan(&cobra.Command{
		Use:   "drain DIR...",
		Short: "Move every replica out of some directories of a broker",
		Long: `Drain places the largest replicas first, each where most space is left. It moves
nothing unless all fit. On a stopped broker it also moves the metadata log, with
a voter's identity, once metadata.log.dir names another place.` + whereTheBrokerIs,
		Example: "  logdirs drain --bootstrap-server localhost:9092 --broker 1 --throttle 50M /data/1",
		Args:    cobra.MinimumNArgs(1),
	}, needConfig, planners{
		stopped: ondisk.Tool.PlanDrain,
		running: func(ctx context.Context, tool live.Tool, args []string) (*live.Plan, error) {
			return tool.PlanDrain(ctx, args)
		},
	})
}

func balanceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "balance",
		Short: "Even out the directories of a broker",
		Long: `Balance moves a few large replicas until, in each directory, they take about the
same share of the space open to them: what they hold plus what is free. Cordoned
directories and the metadata log take no part.` + whereTheBrokerIs,
		Args: cobra.NoArgs,
	}
	threshold := plan.DefaultThreshold
	cmd.Flags().Var((*percentFlag)(&threshold), "threshold", "move nothing unless two directories differ by more than this share")
	return withPlan(cmd, needConfig, planners{
		stopped: func(tool ondisk.Tool, _ []string, dryRun bool) (*ondisk.Plan, error) {
			return tool.PlanBalance(threshold, dryRun)
		},
		running: func(ctx context.Context, tool live.Tool, _ []string) (*live.Plan, error) {
			return tool.PlanBalance(ctx, threshold)
		},
	})
}
