package timeline

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/logdirs/logdirs/assignment"
)

// maxNames is how many partitions are named before they are just counted.
const maxNames = 5

// leader is where a partition is led from.
type leader struct {
	name string
	lane *lane
}

// leadership follows the leaders that one record moved.
func (r *Recorder) leadership(u *assignment.Update) {
	touched := map[*lane]bool{}
	var routes [][2]*lane
	moved := map[[2]*lane]map[string]bool{}
	for _, key := range u.RemovedPartitions {
		if last, ok := r.leaders[key]; ok {
			touched[last.lane] = true
			delete(last.lane.leads, last.name)
			delete(r.leaders, key)
		}
	}
	for _, p := range u.Partitions {
		next := leader{p.Name(), r.controller}
		if dir, ok := p.Dir(p.Leader); ok {
			next.lane = r.laneOf(p.Leader, dir)
		}
		last, known := r.leaders[p.Key]
		if last == next {
			continue
		}
		r.leaders[p.Key], next.lane.leads[next.name], touched[next.lane] = next, true, true
		if !known {
			continue
		}
		touched[last.lane] = true
		delete(last.lane.leads, last.name)
		// A new replica's first report says where it is, and moves nothing.
		if last.lane.Kind == "broker" && last.lane.broker == p.Leader {
			continue
		}
		route := [2]*lane{last.lane, next.lane}
		if moved[route] == nil {
			routes, moved[route] = append(routes, route), map[string]bool{}
		}
		moved[route][next.name] = true
	}
	for _, route := range routes {
		r.chart.Moves = append(r.chart.Moves, move{r.now, route[0].ID, route[1].ID, describe(moved[route])})
	}
	for l := range touched {
		l.Levels = append(l.Levels, level{r.now, len(l.leads), describe(l.leads)})
		l.changed = u.Offset
		if l.Kind == "disk" {
			r.watch(l)
		}
	}
	r.items += len(routes) + len(touched)
}

func describe(partitions map[string]bool) string {
	if len(partitions) > maxNames {
		return fmt.Sprintf("%d partitions", len(partitions))
	}
	return strings.Join(slices.Sorted(maps.Keys(partitions)), ", ")
}
