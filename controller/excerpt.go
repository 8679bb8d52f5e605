package controller

import (
	"slices"

	"github.com/logdirs/logdirs/assignment"
)

// minExcerpt is the most partitions that an excerpt describes at once.
const minExcerpt = 4096

// Excerpt is an update whose partitions are handed out a few at a time. Until then
// they take about a sixth of the memory. It does not change when the controller does.
type Excerpt struct {
	// Update has all but the partitions that are still to be described.
	assignment.Update
	rows rows
	next int32 // the first of the rows that is still to be described
}

// FullExcerpt is [Controller.Full] as an excerpt.
func (c *Controller) FullExcerpt(scope assignment.Scope) *Excerpt { return c.excerpt(c.full(scope)) }

// UpdateExcerpt is [Controller.Update] as an excerpt.
func (c *Controller) UpdateExcerpt(scope assignment.Scope, changes Changes) *Excerpt {
	return c.excerpt(c.update(scope, changes))
}

// ExcerptSize estimates the bytes that [Controller.FullExcerpt] takes.
func (c *Controller) ExcerptSize(scope assignment.Scope) int64 {
	const partitionSize, replicaSize, topicSize, siteSize, brokerSize = 28, 8, 112, 64, 128
	factor := c.replicaCount() / max(c.partitionCount(), 1)
	return int64(c.Count(scope))*int64(partitionSize+replicaSize*factor) +
		int64(len(c.topicByID)*topicSize+len(c.sites)*siteSize+len(c.brokers)*brokerSize)
}

func (r *rows) excerpt(update assignment.Update, slots []int32) *Excerpt {
	if len(slots) <= minExcerpt {
		update.Partitions = r.describe(slots)
		return &Excerpt{Update: update}
	}
	replicas := 0
	for _, slot := range slots {
		replicas += int(r.partitions[slot].count)
	}
	own := rows{partitions: make([]partition, len(slots)), replicas: make([]replica, 0, replicas), sites: slices.Clone(r.sites)}
	numbers := make([]int32, len(r.topics)) // each topic's position among own's, from 1
	for i, slot := range slots {
		p := &r.partitions[slot]
		if numbers[p.topic] == 0 {
			own.topics = append(own.topics, r.topics[p.topic])
			numbers[p.topic] = int32(len(own.topics))
		}
		own.partitions[i] = *p
		own.partitions[i].topic, own.partitions[i].first = numbers[p.topic]-1, int32(len(own.replicas))
		own.replicas = append(own.replicas, r.replicasOf(p)...)
	}
	return &Excerpt{Update: update, rows: own}
}

// Left returns the number of partitions that [Excerpt.Take] has yet to return.
func (e *Excerpt) Left() int { return len(e.Partitions) + len(e.rows.partitions) - int(e.next) }

// Take returns the next partitions, at most n.
func (e *Excerpt) Take(n int) []assignment.Partition {
	n = min(n, e.Left())
	if len(e.Partitions) > 0 {
		taken := e.Partitions[:n]
		e.Partitions = e.Partitions[n:]
		return taken
	}
	slots := make([]int32, n)
	for i := range slots {
		slots[i] = e.next + int32(i)
	}
	e.next += int32(n)
	return e.rows.describe(slots)
}

// Rest returns the update, with all the partitions that are left.
func (e *Excerpt) Rest() assignment.Update {
	update := e.Update
	update.Partitions = e.Take(e.Left())
	return update
}
