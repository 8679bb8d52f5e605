package guard

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/space"
)

// These default marks have no cap, unlike a log directory's: the guard acts
// seconds late, and the server behind it needs room to merge and recover.
const (
	defaultFullPercent = 5
	// Elasticsearch and OpenSearch make a node's indices read-only at 5% free,
	// so the guard has to act before that.
	defaultNodeFullPercent = 10
)

type state string

const (
	stateOK      state = "ok"
	stateFull    state = "full"
	stateStale   state = "stale"
	stateMissing state = "missing"
)

// reading is what is known of a source. After a failed measurement, err is set
// and the disks are those of the last that worked.
type reading struct {
	disks []diskReading
	// These two decide the state, so that a request need not look at every disk.
	oldest, fullest diskReading
	err             error
}

// diskReading is the last figure of one disk. Outside a cluster it has no names.
type diskReading struct {
	nodeID, node, path string
	usage              disk.Usage
	time               time.Time
	full               bool
}

// update returns the reading that follows r. On an error, that is r itself.
func (r *reading) update(figure Figure, marks space.Watermarks) (reading, error) {
	nodes, percent := figure.Nodes, float64(defaultNodeFullPercent)
	if len(nodes) == 0 {
		nodes, percent = []Node{{Disks: map[string]disk.Usage{"": figure.Usage}}}, defaultFullPercent
	}
	if marks.FullBytes == 0 && marks.FullPercent == 0 {
		marks.FullPercent = percent
	}
	before := map[string][]diskReading{}
	for _, d := range r.disks {
		before[d.nodeID] = append(before[d.nodeID], d)
	}
	var disks []diskReading
	for _, node := range nodes {
		judged, err := judge(node, before[node.ID], figure.Time, marks)
		if err != nil {
			if name := cmp.Or(node.Name, node.ID); name != "" {
				err = errors.WithMessage(err, "node "+name)
			}
			return *r, err
		}
		disks = append(disks, judged...)
	}
	return reading{
		disks:   disks,
		oldest:  slices.MinFunc(disks, func(a, b diskReading) int { return a.time.Compare(b.time) }),
		fullest: slices.MinFunc(disks, func(a, b diskReading) int { return cmp.Compare(a.room(), b.room()) }),
	}, nil
}

// judge returns the readings of a node's disks, given the ones before.
func judge(node Node, before []diskReading, at time.Time, marks space.Watermarks) ([]diskReading, error) {
	if len(node.Disks) == 0 {
		if len(before) == 0 {
			return nil, errNoFigureYet
		}
		return before, nil
	}
	var disks []diskReading
	for _, path := range slices.Sorted(maps.Keys(node.Disks)) {
		usage := node.Disks[path]
		if err := validateUsage(usage); err != nil {
			return nil, err
		}
		wasFull := slices.ContainsFunc(before, func(d diskReading) bool { return d.path == path && d.full })
		disks = append(disks, diskReading{node.ID, cmp.Or(node.Name, node.ID), path, usage, at, marks.Full(usage, wasFull)})
	}
	return disks, nil
}

// room orders disks by their free share, with the full ones first.
func (d diskReading) room() float64 {
	share := float64(d.usage.FreeBytes) / float64(d.usage.Bytes)
	if d.full {
		return share - 2
	}
	return share
}

func (d diskReading) state(now time.Time, maxAge time.Duration) state {
	switch {
	case now.Sub(d.time) > maxAge:
		return stateStale
	case d.full:
		return stateFull
	}
	return stateOK
}

// worst returns the disk that decides the source's state.
func (r *reading) worst(now time.Time, maxAge time.Duration) diskReading {
	if r.oldest.state(now, maxAge) == stateStale {
		return r.oldest
	}
	return r.fullest
}

func (r *reading) state(now time.Time, maxAge time.Duration) state {
	if r.err != nil {
		return stateMissing
	}
	return r.worst(now, maxAge).state(now, maxAge)
}
