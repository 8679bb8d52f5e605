package sim

import (
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Step is a line of a scenario as [Parse] has read it, for another runner such as package nodetest.
// A field is zero if the step has no such word.
type Step struct {
	Line int
	// Text is the line without its comment, and Verb its first word.
	Text, Verb string
	// Expect is the > lines below it.
	Expect []string

	// Broker is zero for "all". Disk is the index of the first DISK, unless that is named by a replica.
	Broker int32
	Disk   int
	// Topic and Index are those of the PARTITION, or of the replica in the first DISK or REPLICA.
	Topic string
	Index int32
	// Dir is the index of DIR.
	Dir      int
	Replicas [][]int32
	// Name is the TOPIC, NAME or OPERATION, and Choice a word such as the "syncs" of "fail".
	Name, Choice string
	Number       int
	Duration     time.Duration
	Errno        syscall.Errno
	Options      map[string]int
}

// Steps returns the scenario's steps.
func (s *Scenario) Steps() []Step {
	steps := make([]Step, len(s.steps))
	for i, each := range s.steps {
		partition, disk := each.partition, 0
		if each.disks != nil {
			partition, disk = each.disks[0].holding, each.disks[0].index
		}
		steps[i] = Step{
			Line: each.line, Text: each.text, Verb: strings.Fields(each.text)[0], Expect: slices.Clone(each.expect),
			Broker: each.broker, Disk: disk, Topic: partition.topic, Index: partition.index, Dir: each.target,
			Name: each.name, Choice: each.word, Number: each.number, Duration: each.duration, Errno: each.errno,
			Options: maps.Clone(each.options),
		}
		for _, ids := range each.replicas {
			steps[i].Replicas = append(steps[i].Replicas, slices.Clone(ids))
		}
	}
	return steps
}
