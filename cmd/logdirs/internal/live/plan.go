package live

import (
	"cmp"
	"context"
	stderrors "errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/plan"
	"github.com/logdirs/logdirs/disk/layout"
)

// Tool plans and makes moves on one running broker.
type Tool struct {
	Broker Broker
	// MinFree is the share of a disk that no move may fill.
	MinFree plan.Percent
	// Parallel is how many moves may be under way at once.
	Parallel int
}

// Move is one replica's change of directory. If From is To, it calls off a move under way.
type Move struct {
	Partition layout.TopicPartition
	Bytes     int64
	From, To  string
}

// Plan is a set of moves that has passed every check.
type Plan struct {
	// Moves begins with those that are under way already.
	Moves []Move
	// Remarks is what the operator should know once the moves are made.
	Remarks []string
	// LeftBehind names the replicas that a drain leaves out, since the broker cannot measure them.
	// [Plan.Run] tries them again at the end.
	LeftBehind error

	tool Tool
	// resumed counts the moves that are under way already.
	resumed int
	// drained has the directories that must end up empty.
	drained []string
}

// model is a running broker as the planner sees it: the directories that are
// online, as they will be once the moves under way have ended.
type model struct {
	plan.Broker
	described Description
	// underWay has those moves, by partition.
	underWay map[layout.TopicPartition]Move
}

func (t Tool) model(ctx context.Context) (*model, error) {
	described, err := t.Broker.Describe(ctx)
	if err := cmp.Or(err, described.noMoves); err != nil {
		return nil, err
	}
	m := &model{Broker: t.online(described.Dirs), described: described, underWay: map[layout.TopicPartition]Move{}}
	for _, d := range described.Dirs {
		if d.Offline {
			continue
		}
		from := indexOf(m.Broker, d.Path)
		for _, r := range d.Replicas {
			at, replica := from, plan.Replica{Partition: r.Partition, Bytes: max(r.Bytes, 0), Pinned: r.Bytes == UnknownSize}
			if to := indexOf(m.Broker, r.MovingTo); to >= 0 {
				at, replica.Pinned = to, true
				m.underWay[r.Partition] = Move{r.Partition, replica.Bytes, d.Path, r.MovingTo}
				m.Dirs[from].Leaving += replica.Bytes
				m.Dirs[to].Usage.FreeBytes -= max(replica.Bytes-r.Copied, 0)
			}
			m.Dirs[at].Replicas = append(m.Dirs[at].Replicas, replica)
		}
	}
	return m, nil
}

// online returns the directories that are not offline, without their replicas.
func (t Tool) online(dirs []Dir) plan.Broker {
	b := plan.Broker{MinFree: t.MinFree}
	for _, d := range dirs {
		if !d.Offline {
			b.Dirs = append(b.Dirs, plan.Dir{Path: d.Path, Usage: d.Usage, Cordoned: d.Cordoned})
		}
	}
	return b
}

func indexOf(b plan.Broker, path string) int {
	return slices.IndexFunc(b.Dirs, func(d plan.Dir) bool { return d.Path == path })
}

// find returns the planner's index of a directory that an operator named.
func (m *model) find(name string) (int, error) {
	i, err := m.described.Find(name)
	if err != nil {
		return 0, err
	}
	if d := m.described.Dirs[i]; d.Offline {
		return 0, errors.Errorf("%s is offline, so the broker can move nothing to or from it: %v", d.Path, d.Err)
	}
	return indexOf(m.Broker, m.described.Dirs[i].Path), nil
}

// plan turns the planner's moves into the broker's. It also takes over the moves
// under way that it wants, unless the planner sends their replicas elsewhere.
func (t Tool) plan(m *model, chosen []plan.Move, wanted func(Move) bool) (*Plan, error) {
	var fresh []Move
	for _, c := range chosen {
		move := Move{c.Partition, c.Bytes, m.Dirs[c.From].Path, m.Dirs[c.To].Path}
		if earlier, redirected := m.underWay[c.Partition]; redirected {
			move.From = earlier.From
			delete(m.underWay, c.Partition)
		} else if c.Pinned {
			return nil, errors.WithMessage(unmeasured(c.Partition.String(), move.From), "nothing was moved")
		}
		fresh = append(fresh, move)
	}
	p := &Plan{tool: t}
	for _, move := range m.underWay {
		if wanted(move) {
			p.Moves = append(p.Moves, move)
		}
	}
	slices.SortFunc(p.Moves, func(a, b Move) int { return a.Partition.Compare(b.Partition) })
	p.resumed, p.Moves = len(p.Moves), append(p.Moves, fresh...)
	return p, nil
}

func unmeasured(what, dir string) error {
	return errors.Errorf("the broker cannot measure %s in %s: such a replica is offline, or its disk hangs", what, dir)
}

// leaveUnmeasured takes the replicas of unknown size out of a directory, and says which they are.
func (m *model) leaveUnmeasured(dir int) error {
	const named = 10
	var names []string
	d := &m.Dirs[dir]
	d.Replicas = slices.DeleteFunc(d.Replicas, func(r plan.Replica) bool {
		_, moving := m.underWay[r.Partition]
		if r.Pinned && !moving {
			names = append(names, r.Partition.String())
		}
		return r.Pinned && !moving
	})
	switch {
	case len(names) == 0:
		return nil
	case len(names) > named:
		names = append(names[:named], fmt.Sprintf("and %d more", len(names)-named))
	}
	return errors.WithMessage(unmeasured(strings.Join(names, ", "), d.Path), "the drain is not complete")
}

// PlanMove plans to move the named replicas, such as orders-0 or from/orders-0.
// It passes over those that are in the target already. With no names, it only
// waits for the moves that are under way between the two.
func (t Tool) PlanMove(ctx context.Context, from, to string, names []string) (*Plan, error) {
	m, err := t.model(ctx)
	if err != nil {
		return nil, err
	}
	source, sourceErr := m.find(from)
	target, targetErr := m.find(to)
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return nil, err
	}
	if source == target {
		return nil, errors.Errorf("%s and %s are the same directory", from, to)
	}
	from, to = m.Dirs[source].Path, m.Dirs[target].Path
	var (
		chosen  []plan.Move
		remarks []string
		reasons []error
		named   = make(map[layout.TopicPartition]bool, len(names))
	)
	isFrom := func(parent string) bool {
		i, err := m.find(parent)
		return err == nil && i == source
	}
	for _, name := range names {
		tp, err := plan.ParseReplica(name, from, isFrom)
		r, holder, _ := locate(m.described.Dirs, tp)
		switch {
		case err != nil:
			reasons = append(reasons, err)
		case named[tp] || holder == from && r.MovingTo == to:
		case holder == to && r.MovingTo == "":
			remarks = append(remarks, tp.String()+" is already in "+to)
		case holder == from || holder == to && r.MovingTo == from:
			replica := plan.Replica{Partition: tp, Bytes: max(r.Bytes, 0), Pinned: r.Bytes == UnknownSize}
			chosen = append(chosen, plan.Move{Replica: replica, From: source, To: target})
		default:
			reasons = append(reasons, errors.Errorf("%s has no replica %s: check the name and --from", from, tp))
		}
		named[tp] = true
	}
	if err := stderrors.Join(append(reasons, m.Check(chosen))...); err != nil {
		return nil, err
	}
	p, err := t.plan(m, chosen, func(move Move) bool {
		return move.From == from && move.To == to && (len(names) == 0 || named[move.Partition])
	})
	if err != nil {
		return nil, err
	}
	p.Remarks = remarks
	return p, nil
}

// PlanDrain plans to move every replica out of some directories.
func (t Tool) PlanDrain(ctx context.Context, dirs []string) (*Plan, error) {
	m, err := t.model(ctx)
	if err != nil {
		return nil, err
	}
	var (
		sources []int
		drained []string
		left    error
	)
	for _, name := range dirs {
		i, err := m.find(name)
		if err != nil {
			return nil, err
		}
		sources, drained = append(sources, i), append(drained, m.Dirs[i].Path)
		left = stderrors.Join(left, m.leaveUnmeasured(i))
	}
	chosen, err := m.Drain(sources...)
	if err != nil {
		return nil, err
	}
	p, err := t.plan(m, chosen, func(move Move) bool { return slices.Contains(drained, move.From) })
	if err != nil {
		return nil, err
	}
	if left != nil && len(p.Moves) == 0 {
		return nil, left
	}
	p.drained, p.LeftBehind = drained, left
	return p, nil
}

// PlanBalance plans to even out the directories, as [plan.Broker.Balance] does.
func (t Tool) PlanBalance(ctx context.Context, threshold plan.Percent) (*Plan, error) {
	m, err := t.model(ctx)
	if err != nil {
		return nil, err
	}
	chosen := m.Balance(threshold)
	p, err := t.plan(m, chosen, func(Move) bool { return true })
	if err != nil {
		return nil, err
	}
	for _, d := range m.described.Dirs {
		if d.Offline {
			p.Remarks = append(p.Remarks, d.Path+" is offline, and took no part")
		}
	}
	p.Remarks = append(p.Remarks, m.StaysFull(chosen)...)
	return p, nil
}
