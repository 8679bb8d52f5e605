package main

import (
	"bufio"
	stderrors "errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

func electCommand() *cobra.Command {
	cmd := group("elect", "Choose another leader for partitions of a running cluster",
		electionCommand(controller.Preferred, "preferred", "Give leadership back to the first replica, which loses nothing"),
		electionCommand(controller.Unclean, "unclean", "Let the longest available copy lead, and lose the records that it lacks"),
		electionCommand(controller.Empty, "empty", "Start a partition afresh when no copy is left, and lose all its records"),
	)
	cmd.Long = `A partition with no complete copy available waits for one. If they are gone for
good, elect says what would be lost by going on without them, and asks.
It then holds exactly the election that it showed, or none.`
	cmd.Example = "  logdirs elect unclean orders-3 --controllers 127.0.0.1:9111"
	return cmd
}

func electionCommand(kind controller.ElectionKind, name, short string) *cobra.Command {
	cmd := &cobra.Command{Use: name + " TOPIC-PARTITION... --controllers HOST:PORT", Short: short, Args: cobra.MinimumNArgs(1)}
	yes := cmd.Flags().BoolP("yes", "y", false, "accept any loss without being asked")
	dryRun := cmd.Flags().BoolP("dry-run", "n", false, "only show what would happen")
	return withQuorum(cmd, func(client *quorum.Client, names []string) error {
		ballots, err := preview(cmd, client, kind, names)
		if err != nil || *dryRun {
			return err
		}
		if kind != controller.Preferred && !*yes {
			if err := confirm(cmd, "Accept this loss in "+ondisk.Count(len(ballots), "partition")+"?"); err != nil {
				return err
			}
		}
		return hold(cmd, client, ballots)
	})
}

// ballot is an election, pinned to the partition as it was shown.
type ballot struct {
	controller.Election
	name string
}

// preview prints what each election would do. It fails if any would be refused.
func preview(cmd *cobra.Command, c controller.Service, kind controller.ElectionKind, names []string) ([]ballot, error) {
	metadata, err := c.Metadata(cmd.Context())
	if err != nil {
		return nil, err
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	named := map[string]assignment.Partition{}
	for _, p := range metadata.Partitions {
		if _, wanted := slices.BinarySearch(names, p.Name()); wanted {
			named[p.Name()] = p
		}
	}
	var ballots []ballot
	var refusals []error
	brokers := registryOf(metadata)
	for _, name := range names {
		p, exists := named[name]
		if !exists {
			refusals = append(refusals, errors.Errorf("there is no partition %q: want a topic and an index, such as orders-3", name))
			continue
		}
		switch plan, err := c.Preview(cmd.Context(), controller.Election{Key: p.Key, Kind: kind}); {
		case kind == controller.Preferred && errors.Is(err, errcode.ElectionNotNeeded):
			say(cmd, "%s: its first replica leads already", name)
		case errors.As(err, new(errcode.Code)):
			refusals = append(refusals, err)
		case err != nil:
			return nil, err
		case plan.PartitionEpoch != p.PartitionEpoch:
			refusals = append(refusals, errors.Errorf("%s is changing: try again", name))
		default:
			explain(cmd, plan, p, brokers)
			ballots = append(ballots, ballot{plan, name})
		}
	}
	if refusals != nil {
		return nil, stderrors.Join(append(refusals, errNothingChanged)...)
	}
	return ballots, nil
}

var errNothingChanged = errors.New("nothing was changed")

func explain(cmd *cobra.Command, plan controller.Election, p assignment.Partition, brokers registry) {
	if plan.Kind == controller.Preferred {
		say(cmd, "%s: broker %d would lead in place of %d, and nothing is lost", p.Name(), plan.Leader, p.Leader)
		return
	}
	say(cmd, "%s: %s", p.Name(), brokers.cause(p))
	if plan.Comparison != nil {
		for _, c := range plan.Comparison.Copies {
			say(cmd, "  broker %d: %s", c.Broker, describeCopy(c))
		}
	}
	if dir, _ := p.Dir(plan.Leader); plan.Kind == controller.Empty || dir == dirid.Unknown {
		say(cmd, "  Broker %d would lead with an empty log. Every record of the partition is lost.", plan.Leader)
	} else {
		say(cmd, "  Broker %d would lead. %s", plan.Leader, describeLoss(plan.Comparison))
	}
	say(cmd, "  A copy that comes back later is cut to match.")
}

func describeCopy(c controller.ComparedCopy) string {
	facts := []string{"unavailable", "may be outdated", "has not reported its log"}
	if c.Usable {
		facts[0] = "available"
	}
	if c.Complete {
		facts[1] = "complete"
	}
	end := fmt.Sprintf("offset %d in leader epoch %d", c.End.Offset, c.End.Epoch)
	if c.End.Epoch < 0 {
		end = fmt.Sprintf("offset %d with no record", c.End.Offset)
	}
	switch c.State {
	case assignment.LogAvailable:
		facts[2] = "ends at " + end
	case assignment.LogUnavailable:
		facts[2] = "last ended at " + end
	case assignment.LogUnreported:
	}
	return strings.Join(facts, ", ")
}

// describeLoss gets no comparison from a controller of an older version.
func describeLoss(c *controller.Comparison) string {
	switch {
	case c == nil || c.Certainty == controller.LossUnknown:
		return "Every record that it lacks is lost, acknowledged or not. How many is unknown."
	case c.Lost == 0:
		return "It has every record that a complete copy has reported, so no committed record is lost."
	case c.Certainty == controller.LossAtLeast:
		return fmt.Sprintf("That loses at least %s, acknowledged or not.", ondisk.Count(int(c.Lost), "record"))
	}
	return fmt.Sprintf("That loses %s, acknowledged or not.", ondisk.Count(int(c.Lost), "record"))
}

// confirm accepts only the word yes. In particular, the end of the input is no consent.
func confirm(cmd *cobra.Command, question string) error {
	fmt.Fprint(cmd.ErrOrStderr(), printable(question), " Type yes: ")
	answer := bufio.NewScanner(cmd.InOrStdin())
	if !answer.Scan() {
		fmt.Fprintln(cmd.ErrOrStderr())
		return errors.WithMessage(errNothingChanged, "no answer on standard input, and no --yes")
	}
	if !strings.EqualFold(strings.TrimSpace(answer.Text()), "yes") {
		return errors.WithMessage(errNothingChanged, "the answer was not yes")
	}
	return nil
}

// hold holds the elections. It carries on after a refusal, and stops if the
// controller does not answer.
func hold(cmd *cobra.Command, c controller.Service, ballots []ballot) error {
	var failures []error
	for _, b := range ballots {
		switch err := c.Elect(cmd.Context(), b.Election); {
		case err == nil:
			say(cmd, "%s: broker %d is elected", b.name, b.Leader)
		case errors.As(err, new(errcode.Code)):
			failures = append(failures, errors.WithMessagef(err, "%s is no longer as shown, and was left alone", b.name))
		default:
			return stderrors.Join(append(failures, errors.WithMessagef(err, "stopped at %s; see logdirs status", b.name))...)
		}
	}
	return stderrors.Join(failures...)
}
