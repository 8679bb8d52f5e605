package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
)

// failedDir is a directory that has replicas, and that its broker no longer has online.
type failedDir struct {
	Broker int32    `json:"broker"`
	ID     dirid.ID `json:"id"`
	// Replicas names all of them, and LastCopies those whose partition is not known to be complete on any working directory.
	Replicas   []string `json:"replicas"`
	LastCopies []string `json:"lastCopies"`
}

// suspect reports whether a partition may have a replica on a failed directory. It errs
// towards yes while registrations are still to come.
func (r registry) suspect(p assignment.Partition) bool {
	for i, broker := range p.Replicas {
		if !p.Dirs[i].Reserved() && !slices.Contains(r[broker].Dirs, p.Dirs[i]) {
			return true
		}
	}
	return false
}

func (r registry) onFailedDir(p assignment.Partition, broker int32) bool {
	dir, _ := r.locate(p, broker)
	_, registered := r[broker]
	return registered && r.dirState(broker, dir) == "offline"
}

// failedDirs sorts the replicas of some partitions into the failed directories that hold them.
func (r registry) failedDirs(suspects []assignment.Partition) []failedDir {
	name := func(p assignment.Partition) layout.TopicPartition {
		return layout.TopicPartition{Topic: p.Topic, Index: p.Index}
	}
	slices.SortFunc(suspects, func(a, b assignment.Partition) int { return name(a).Compare(name(b)) })
	dirs, index := []failedDir{}, map[recordedDir]int{}
	for _, p := range suspects {
		// These have every committed record. If none is known to, any replica may have the most.
		complete := slices.Concat(p.ISR, p.Eligible)
		if len(complete) == 0 {
			complete = p.Replicas
		}
		survives := slices.ContainsFunc(complete, func(broker int32) bool { return !r.onFailedDir(p, broker) })
		for i, broker := range p.Replicas {
			if !r.onFailedDir(p, broker) {
				continue
			}
			at := recordedDir{broker, p.Dirs[i]}
			if _, seen := index[at]; !seen {
				index[at] = len(dirs)
				dirs = append(dirs, failedDir{Broker: broker, ID: at.dir, LastCopies: []string{}})
			}
			d := &dirs[index[at]]
			d.Replicas = append(d.Replicas, p.Name())
			last := !survives && slices.Contains(complete, broker)
			if last || len(p.ISR)+len(p.Eligible) == 0 && slices.Contains(p.LastKnown, broker) {
				d.LastCopies = append(d.LastCopies, p.Name())
			}
		}
	}
	slices.SortFunc(dirs, func(a, b failedDir) int { return cmp.Or(cmp.Compare(a.Broker, b.Broker), a.ID.Compare(b.ID)) })
	return dirs
}

func printFailedDirs(cmd *cobra.Command, dirs []failedDir) {
	for _, d := range dirs {
		say(cmd, "offline directory %s of broker %d: %s, the last copy of %d", d.ID, d.Broker, ondisk.Count(len(d.Replicas), "replica"), len(d.LastCopies))
		last := make(map[string]bool, len(d.LastCopies))
		for _, name := range d.LastCopies {
			last[name] = true
		}
		printNames(cmd, "last copy:", d.LastCopies)
		printNames(cmd, "others:", slices.DeleteFunc(slices.Clone(d.Replicas), func(name string) bool { return last[name] }))
	}
}

func printNames(cmd *cobra.Command, label string, names []string) {
	for line := range slices.Chunk(names, 6) {
		say(cmd, "  %-10s %s", label, strings.Join(line, " "))
		label = ""
	}
}
