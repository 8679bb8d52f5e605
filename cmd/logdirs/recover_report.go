package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
	"github.com/logdirs/logdirs/controller/recovery"
)

// maxNamed is how many topics or partitions a line of the plan names. The JSON has them all.
const maxNamed = 10

var outlooks = []struct {
	recovery.Outlook
	means string
}{
	{recovery.Ready, "the best copy leads once the brokers have started and reported their logs"},
	{recovery.AtRisk, "a copy leads although another may have had more records"},
	{recovery.Waiting, "no leader until what was not read is back; if it never will be, say so with --gone"},
	{recovery.Held, "no leader until you hold an election or delete the topic"},
}

func showPlan(cmd *cobra.Command, plan *recovery.Plan) {
	say(cmd, "Cluster %s, from the disks of %s %v", plan.ClusterID, ondisk.Count(len(plan.Surveyed), "broker"), plan.Surveyed)
	var topics []string
	for _, t := range plan.Topics {
		topics = append(topics, fmt.Sprintf("%s (%s)", t.Name, ondisk.Count(int(t.Partitions), "partition")))
	}
	say(cmd, "%s", strings.TrimSuffix(ondisk.Count(len(topics), "topic")+": "+some(topics), ": "))
	for _, note := range plan.Notes {
		say(cmd, "- %s", note)
	}
	for _, outlook := range outlooks {
		count, notes, named := 0, []string{}, map[string][]string{}
		for _, p := range plan.Partitions {
			if p.Outlook != outlook.Outlook {
				continue
			}
			count++
			for _, note := range p.Notes {
				if named[note] == nil {
					notes = append(notes, note)
				}
				named[note] = append(named[note], p.Name())
			}
		}
		if count > 0 {
			say(cmd, "%s %s: %s", ondisk.Count(count, "partition"), outlook.Outlook, outlook.means)
		}
		for _, note := range notes {
			say(cmd, "  %s: %s", some(named[note]), note)
		}
	}
}

func some(names []string) string {
	if len(names) <= maxNamed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
}
