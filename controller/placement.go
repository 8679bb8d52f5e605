package controller

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/errcode"
)

// rack hands out its brokers in turn.
type rack struct {
	brokers []int32
	next    int
}

// take returns chosen with one more of the rack's brokers, if any is left.
func (r *rack) take(chosen []int32) []int32 {
	for range r.brokers {
		id := r.brokers[r.next%len(r.brokers)]
		r.next++
		if !slices.Contains(chosen, id) {
			return append(chosen, id)
		}
	}
	return chosen
}

// spread places new partitions. Leaders go round the active brokers,
// carrying on from topic to topic. Followers go to the other racks first, in an
// order that shifts with each round so that a broker's load fails over to all
// the others. Fenced brokers only make up the numbers.
func (c *Controller) spread(factor int) (layout, error) {
	var (
		active, fenced []int32
		racks          []rack
		rackOf         []int // parallel to active
		named          = map[string]int{}
		start          = c.partitionCount()
	)
	for _, id := range c.brokerIDs {
		switch b := c.brokers[id]; {
		case b.ShuttingDown && !b.Fenced || b.allCordoned():
		case !b.active():
			fenced = append(fenced, id)
		default:
			at, ok := named[b.Rack]
			if !ok || b.Rack == "" { // A broker without a rack is its own.
				at, racks = len(racks), append(racks, rack{next: start})
				named[b.Rack] = at
			}
			racks[at].brokers = append(racks[at].brokers, id)
			active, rackOf = append(active, id), append(rackOf, at)
		}
	}
	if len(active) == 0 || len(active)+len(fenced) < factor {
		return nil, errors.WithMessagef(errcode.InvalidReplicationFactor,
			"%d replicas, and only %d active and %d fenced brokers can take one", factor, len(active), len(fenced))
	}
	spare := rack{brokers: fenced, next: start}
	chosen := make([]int32, 0, factor)
	return func(index int) []int32 {
		round, leader := (start+index)/len(active), (start+index)%len(active)
		chosen = append(chosen[:0], active[leader])
		for step := 1; len(chosen) < min(factor, len(active)); step++ {
			at := rackOf[leader]
			if k := step % len(racks); k != 0 {
				at += 1 + (round+k-1)%(len(racks)-1)
			}
			chosen = racks[at%len(racks)].take(chosen)
		}
		for len(chosen) < factor {
			chosen = spare.take(chosen)
		}
		return chosen
	}, nil
}
