package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/examples/internal/demo"
)

// leader is a leading replica, with its partition as it was at one moment.
type leader struct {
	assignment.Partition
	log *demo.Log
}

// leaders has one entry per partition, which is zero while no node leads it.
type leaders [partitions]leader

func (l leader) disk() string { return filepath.Base(l.log.Dir()) }

func (l leader) String() string {
	return fmt.Sprintf("node %d on %s\t%v", l.Leader, l.disk(), slices.Sorted(slices.Values(l.ISR)))
}

// await returns the leaders once every partition has one that is ok.
func (s *show) await(ctx context.Context, ok func(leader) bool) (found leaders, err error) {
	err = demo.Until(ctx, "every partition has a leader", func() bool {
		found = leaders{}
		for index := range int32(partitions) {
			if log := s.Leader(topic, index); log != nil {
				if l := (leader{log.Partition(), log}); s.Log(l.Leader, topic, index) == log && ok(l) {
					found[index] = l
				}
			}
		}
		return !slices.ContainsFunc(found[:], func(l leader) bool { return l.log == nil })
	})
	return found, err
}

// advance prints who led what before and who does now, and proves that each of
// those commits a record.
func (s *show) advance(ctx context.Context, now leaders) error {
	table := tabwriter.NewWriter(s.out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\n   partition\tleader before\tin sync\tleader after\tin sync")
	for i, l := range now {
		if err := write(ctx, l.log); err != nil {
			return err
		}
		fmt.Fprintf(table, "   %s\t%v\t%v", l.Name(), s.leaders[i], l)
		if l.Leader != s.leaders[i].Leader {
			fmt.Fprint(table, "\t<- moved")
		}
		fmt.Fprintln(table)
	}
	fmt.Fprintln(table, "\n   Every partition takes writes.")
	s.leaders = now
	return table.Flush()
}

func (s *show) say(format string, args ...any) { fmt.Fprintf(s.out, format+"\n", args...) }

func (s *show) event(start time.Time, format string, args ...any) {
	s.say("   %4d ms  %s", time.Since(start).Milliseconds(), fmt.Sprintf(format, args...))
}
