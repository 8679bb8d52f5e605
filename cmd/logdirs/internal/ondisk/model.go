package ondisk

import (
	stderrors "errors"
	"slices"
	"strconv"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/plan"
	"github.com/logdirs/logdirs/disk/layout"
)

// model is a stopped broker as the planner sees it.
type model struct {
	plan.Broker
	broker *broker
	// log is what the broker's metadata log says. It is read only if there is a Config.
	log metadataLog
	// measured has, for each directory, a move without a target for each replica whose size is known.
	measured []map[layout.TopicPartition]*Move
}

// model lists no replicas until [model.measure] or [model.count] adds them.
func (b *broker) model() *model {
	// A target also takes backups and new versions of the checkpoints.
	var paperwork int64
	for _, d := range b.dirs {
		for _, offsets := range d.offsets {
			size := int64(block)
			for tp := range offsets {
				size += int64(len(tp.Topic)) + 32
			}
			paperwork += 2 * size
		}
	}
	var paths []string
	for _, d := range slices.Concat(b.dirs, b.bystanders) {
		paths = append(paths, d.Path)
	}
	stored := b.rosterOf(paths)
	m := &model{Broker: plan.Broker{MinFree: b.MinFree}, broker: b, measured: make([]map[layout.TopicPartition]*Move, len(b.dirs))}
	if b.Config != nil {
		m.log = b.localMetadata(b.load(paths))
	}
	for _, d := range b.dirs {
		mount := slices.IndexFunc(b.dirs, func(other *logDir) bool { return other == d || b.FS.SameMount(other.Path, d.Path) })
		dir := plan.Dir{Path: d.Path, Filesystem: d.device, Mount: strconv.Itoa(mount), Usage: d.usage, Cordoned: b.cordoned(stored, d.meta) || m.log.cordons(d.meta)}
		dir.Usage.FreeBytes -= paperwork
		dir.Usage.FreeInodes -= 16
		m.Dirs = append(m.Dirs, dir)
	}
	return m
}

// measure adds replicas to a directory with their sizes, which takes a look at each file.
func (m *model) measure(dir int, replicas []layout.Copy) {
	moves := m.broker.measure(m.broker.dirs[dir], replicas)
	m.Dirs[dir].Replicas = slices.Grow(m.Dirs[dir].Replicas, len(moves))
	m.measured[dir] = make(map[layout.TopicPartition]*Move, len(moves))
	for i, move := range moves {
		r := plan.Replica{Partition: move.replica.TopicPartition(), Bytes: move.space, Inodes: move.inodes, Pinned: move.immovable != nil || move.unreadable != nil}
		for _, other := range m.broker.dirs {
			if _, moving := other.future[r.Partition]; moving {
				r.Avoid = other.Path
			}
		}
		m.measured[dir][r.Partition] = &moves[i]
		m.Dirs[dir].Replicas = append(m.Dirs[dir].Replicas, r)
	}
}

// leaveUnreadable takes the replicas that could not be measured out of some directories,
// so that one bad folder on a failing disk does not hold up the rest. It says which they are.
func (m *model) leaveUnreadable(dirs []int) error {
	var reasons []error
	for _, dir := range dirs {
		m.Dirs[dir].Replicas = slices.DeleteFunc(m.Dirs[dir].Replicas, func(r plan.Replica) bool {
			move := m.measured[dir][r.Partition]
			if move.unreadable != nil {
				reasons = append(reasons, errors.WithMessagef(move.unreadable, "%s remains, since it cannot be read", move.source()))
			}
			return move.unreadable != nil
		})
	}
	return stderrors.Join(reasons...)
}

// count adds a directory's replicas without their sizes.
func (m *model) count(dir int) {
	for tp := range m.broker.dirs[dir].current {
		m.Dirs[dir].Replicas = append(m.Dirs[dir].Replicas, plan.Replica{Partition: tp})
	}
}

// move returns the steps on disk behind one of the planner's moves.
func (m *model) move(planned plan.Move) Move {
	move := *m.measured[planned.From][planned.Partition]
	move.to, move.Copies = m.broker.dirs[planned.To], m.Dirs[planned.From].Mount != m.Dirs[planned.To].Mount
	return move
}

// replicas returns the current copies.
func (d *logDir) replicas() []layout.Copy {
	return slices.DeleteFunc(slices.Clone(d.list.Copies), func(r layout.Copy) bool {
		return d.current[r.TopicPartition()].Name != r.Name
	})
}
