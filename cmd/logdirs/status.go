package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/errcode"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status (--controllers HOST:PORT | --bootstrap-controller HOST:PORT | -c FILE)",
		Short: "Show a running cluster's brokers, directories and partitions in trouble",
		Long:  "Status asks a logdirs quorum or Kafka's controllers, and changes nothing. It exits\nwith 0 whatever it is told, and with 1 if no controller is active.",
		Args:  cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	show := func(status clusterStatus) error {
		if *asJSON {
			return printJSON(cmd, status)
		}
		printStatus(cmd, status)
		return nil
	}
	withQuorum(cmd, func(client *quorum.Client, _ []string) error {
		counted := newCensus()
		if err := client.ScanMetadata(cmd.Context(), counted.add); err != nil {
			return err
		}
		halted, err := client.Halted(cmd.Context())
		if err != nil {
			return err
		}
		// A controller in a host's own raft group does not list the members.
		members, err := client.Members(cmd.Context())
		if err != nil && !errors.Is(err, errcode.UnsupportedVersion) {
			return err
		}
		status := counted.describe(members)
		status.Halted = halted
		return show(status)
	})
	return orKafkaControllers(cmd, show)
}

func printStatus(cmd *cobra.Command, s clusterStatus) {
	if s.Halted != "" {
		say(cmd, "HALTED: %s", s.Halted)
	}
	for _, c := range s.Controllers {
		switch {
		case !c.Reachable:
			say(cmd, "controller %s: %s, does not answer", c.Address, c.Role)
		case *c.Lag > 0:
			say(cmd, "controller %s: %s, offset %d, %d behind", c.Address, c.Role, *c.Offset, *c.Lag)
		default:
			say(cmd, "controller %s: %s, offset %d", c.Address, c.Role, *c.Offset)
		}
	}
	for _, b := range s.Brokers {
		facts := append([]string{b.State}, b.Addresses...)
		if b.Rack != "" {
			facts = append(facts, "rack "+b.Rack)
		}
		say(cmd, "broker %d: %s", b.ID, strings.Join(facts, ", "))
		for _, d := range b.Directories {
			load := fmt.Sprintf("%s, %d leading", ondisk.Count(d.Replicas, "replica"), d.Leaders)
			if d.GivenUp > 0 {
				load += fmt.Sprintf(", %d given up", d.GivenUp)
			}
			say(cmd, "  %s  %-10s  %s", d.ID, d.State, load)
		}
	}
	printFailedDirs(cmd, s.FailedDirs)
	printMinimums(cmd, s.TopicMinimums)
	say(cmd, "%s: %d under-replicated, %d led but below the minimum ISR, %d without a leader",
		ondisk.Count(s.Partitions, "partition"), s.UnderReplicated, len(s.BelowMinimum), len(s.Leaderless))
	for _, p := range s.BelowMinimum {
		say(cmd, "  %s-%d: takes no writes (%s)", p.Topic, p.Partition, p.lists())
	}
	for _, p := range s.Leaderless {
		say(cmd, "  %s-%d: no leader (%s)", p.Topic, p.Partition, p.lists())
		say(cmd, "    %s", p.Cause)
	}
	if len(s.Leaderless) > 0 && s.fromKafka {
		say(cmd, "A partition gets a leader when an in-sync or eligible copy is back. If they are gone for good, see kafka-leader-election.")
	} else if len(s.Leaderless) > 0 && s.Halted == "" {
		say(cmd, "A partition gets a leader when an in-sync or eligible copy is back. With neither, it needs every last known one.")
		say(cmd, "If they are gone for good, see 'logdirs elect --help'.")
	}
}

func printMinimums(cmd *cobra.Command, minimums map[string]int) {
	topics := map[int]int{}
	for _, minimum := range minimums {
		topics[minimum]++
	}
	var groups []string
	for _, minimum := range slices.Sorted(maps.Keys(topics)) {
		groups = append(groups, fmt.Sprintf("%d for %s", minimum, ondisk.Count(topics[minimum], "topic")))
	}
	if len(groups) > 0 {
		say(cmd, "min.insync.replicas: %s", strings.Join(groups, ", "))
	}
}

func (p partitionStatus) lists() string {
	text := fmt.Sprintf("minimum %d, ISR %v", p.MinISR, p.ISR)
	if len(p.Eligible) > 0 {
		text += fmt.Sprintf(", eligible %v", p.Eligible)
	}
	if len(p.LastKnown) > 0 {
		text += fmt.Sprintf(", last known %v", p.LastKnown)
	}
	return text
}
