package ondisk

import (
	"cmp"
	stderrors "errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/plan"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

// Move is one replica's change of directory.
type Move struct {
	// Name is the replica's folder.
	Name string
	// Bytes is its data, without holes.
	Bytes int64
	// Copies says that it crosses filesystems, so a rename will not do.
	Copies bool

	replica       layout.Copy
	from, to      *logDir
	space, inodes int64
	// immovable says why the replica cannot be moved, if it cannot.
	immovable error
	// unreadable says why it could not be measured, if it could not.
	unreadable error
}

// From returns the directory that the replica leaves.
func (m Move) From() string { return m.from.Path }

// To returns the directory that it goes to.
func (m Move) To() string { return m.to.Path }

func (m Move) source() string { return filepath.Join(m.from.Path, m.Name) }
func (m Move) target() string { return filepath.Join(m.to.Path, m.Name) }

// Plan is a set of moves that has passed every check. Unless it is a dry run,
// it holds the directories' locks until it is closed.
type Plan struct {
	Moves []Move
	// Remarks is what the operator should know once the moves are made.
	Remarks []string
	// LeftBehind names the replicas that a drain cannot read, and so leaves where they are.
	LeftBehind error

	broker *broker
	// metadata is nil unless the metadata log moves too, after the replicas.
	metadata *metadataMove
}

// Close releases the locks.
func (p *Plan) Close() { p.broker.locks.release() }

// chooser picks the moves of a plan, and may add remarks to it.
type chooser func(*model, *Plan) ([]plan.Move, error)

func (t Tool) plan(paths []string, dryRun bool, choose chooser) (*Plan, error) {
	b, err := t.open(paths, dryRun)
	if err != nil {
		return nil, err
	}
	p, m := &Plan{broker: b}, b.model()
	chosen, err := choose(m, p)
	if err == nil {
		plan.Sort(chosen)
		for _, planned := range chosen {
			p.Moves = append(p.Moves, m.move(planned))
		}
		err = stderrors.Join(b.check(p.Moves), m.Check(chosen))
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	p.remarkOnDamage()
	return p, nil
}

func (p *Plan) remarkOnDamage() {
	for _, d := range p.broker.dirs {
		gives := slices.ContainsFunc(p.Moves, func(m Move) bool { return m.from == d })
		for i, c := range layout.Checkpoints() {
			if d.damage[i] == nil {
				continue
			}
			p.Remarks = append(p.Remarks, "damaged: "+d.damage[i].Error())
			if gives {
				p.Remarks = append(p.Remarks, "  a move carries its legible entries and backs it up in the target; if a partition's was lost, "+lossOf[c])
			}
			p.Remarks = append(p.Remarks, "  before the broker starts, run: "+p.broker.checkpointRepair(d, i))
		}
	}
}

// PlanMove plans to move the named replicas, such as orders-0 or from/orders-0.
// It passes over those that are in the target already. With no names, it only
// finishes an interrupted move.
func (t Tool) PlanMove(from, to string, names []string, dryRun bool) (*Plan, error) {
	switch {
	case !t.serves(from) && !t.onlyMetadata(from):
		return nil, t.notConfigured(from)
	case !t.serves(to):
		return nil, t.notConfigured(to)
	}
	return t.plan([]string{from, to}, dryRun, func(m *model, p *Plan) ([]plan.Move, error) {
		from, to := m.broker.dirs[0], m.broker.dirs[1]
		var (
			replicas []layout.Copy
			reasons  []error
			seen     = make(map[layout.TopicPartition]bool, len(names))
		)
		for _, name := range names {
			tp, err := plan.ParseReplica(name, from.Path, func(parent string) bool { return t.samePath(parent, from.Path) })
			r, inSource := from.current[tp]
			_, inTarget := to.current[tp]
			switch {
			case err != nil:
				reasons = append(reasons, err)
			case seen[tp]:
			case inSource:
				replicas = append(replicas, r)
			case inTarget:
				p.Remarks = append(p.Remarks, tp.String()+" is already in "+to.Path)
			default:
				reasons = append(reasons, errors.Errorf("%s has no replica %s: check the name and --from", from.Path, tp))
			}
			seen[tp] = true
		}
		if len(replicas) > 0 && t.Config == nil && len(to.list.Metadata) > 0 && len(to.list.Copies) == 0 {
			reasons = append(reasons, errors.Errorf("%s holds only a metadata log, so it may be a metadata.log.dir, where no replica is served: add -c to show that it is in log.dirs", to.Path))
		}
		if err := stderrors.Join(reasons...); err != nil {
			return nil, err
		}
		m.measure(0, replicas)
		var moves []plan.Move
		for _, r := range m.Dirs[0].Replicas {
			moves = append(moves, plan.Move{Replica: r, From: 0, To: 1})
		}
		return moves, nil
	})
}

func (t Tool) notConfigured(path string) error {
	return errors.Errorf("%s is not among the log.dirs of %s, which are %s", path, t.ConfigPath, strings.Join(t.Config.LogDirs, ", "))
}

// measure returns a move, as yet without a target, for each replica.
func (b *broker) measure(from *logDir, replicas []layout.Copy) []Move {
	moves := make([]Move, len(replicas))
	_ = b.each(len(moves), func(i int) error {
		m := Move{Name: replicas[i].Name, replica: replicas[i], from: from}
		source := m.source()
		items, err := b.walk(source)
		// Only the journal needs the topic ID, and a dry run writes none.
		if err != nil || !b.dryRun {
			if inspected, _, failure := layout.Inspect(from.Dir, m.replica); failure == nil {
				m.replica = inspected
			} else {
				err = failure
			}
		}
		switch {
		case errors.Is(err, layout.ErrLogDir):
			m.immovable = notAReplica(err)
		case err != nil:
			m.unreadable = err
		default:
			m.immovable = b.checkCopyable(source, items)
		}
		if err == nil && !errors.Is(m.immovable, layout.ErrLogDir) {
			m.Bytes, m.space = items.size()
			m.inodes = int64(len(items)) + 1
		}
		moves[i] = m
		return nil
	})
	return moves
}

// check refuses moves that the files themselves rule out.
func (b *broker) check(moves []Move) error {
	var (
		reasons []error
		targets []*logDir
	)
	for _, m := range moves {
		if !slices.Contains(targets, m.to) {
			targets = append(targets, m.to)
			if err := m.to.listNames(); err != nil {
				return err
			}
		}
		if err := cmp.Or(m.immovable, m.unreadable, b.collision(m)); err != nil {
			reasons = append(reasons, err)
		}
	}
	var metas []metaprops.Dir
	for _, d := range slices.Concat(b.dirs, b.bystanders) {
		metas = append(metas, metaprops.Load(b.FS, d.Path))
	}
	for _, to := range targets {
		reasons = append(reasons, b.checkTarget(to), b.refuseHidden(to.meta, metas))
	}
	return stderrors.Join(reasons...)
}

// listNames saves a look at the target for each replica.
func (d *logDir) listNames() error {
	entries, err := d.FS.ReadDir(d.Path)
	d.names = make(map[string]bool, len(entries))
	for _, entry := range entries {
		d.names[strings.ToLower(entry.Name())] = true
	}
	return errors.WithStack(err)
}

func (b *broker) collision(m Move) error {
	tp := m.replica.TopicPartition()
	for _, d := range slices.Concat(b.dirs, b.bystanders) {
		if other, ok := d.current[tp]; ok && d != m.from {
			return b.duplicateError(m.source(), filepath.Join(d.Path, other.Name))
		}
	}
	if future, ok := m.to.future[tp]; ok {
		return errors.Errorf("the broker was itself moving %s to %s: let it finish, or first run: %s",
			m.Name, m.to.Path, b.repairCommand("set-aside", filepath.Join(m.to.Path, future.Name)))
	}
	if m.to.names != nil && !m.to.names[strings.ToLower(m.Name)] {
		return nil
	}
	taken, err := b.exists(m.target())
	if taken {
		return errors.Errorf("%s is in the way: remove or rename it", m.target())
	}
	return err
}

// usableDirs returns the configured data directories that can be opened, and
// those in keep whatever their state.
func (t Tool) usableDirs(keep ...string) []string {
	var paths []string
	for _, d := range t.load(t.Config.LogDirs) {
		if d.State == metaprops.Formatted || slices.Contains(keep, d.Path) {
			paths = append(paths, d.Path)
		} else {
			t.notef("leaving out %s, which is %s", d.Path, d.State)
		}
	}
	return paths
}

// PlanDrain plans to move every current replica out of some configured directories.
func (t Tool) PlanDrain(dirs []string, dryRun bool) (*Plan, error) {
	var drained []string
	for _, path := range dirs {
		index := t.indexOf(t.Config.LogDirs, path)
		if index < 0 {
			return nil, t.notConfigured(path)
		}
		drained = append(drained, t.Config.LogDirs[index])
	}
	return t.plan(t.usableDirs(drained...), dryRun, func(m *model, p *Plan) ([]plan.Move, error) {
		var sources []int
		for i, d := range m.broker.dirs {
			isSource := slices.Contains(drained, d.Path)
			if isSource {
				sources = append(sources, i)
				if err := p.planMetadataLog(m, d, drained); err != nil {
					return nil, err
				}
				p.remarkOnLeftovers(d)
			}
			// Free space tells targets apart, unless they share it.
			sharesSpace := slices.ContainsFunc(m.broker.dirs, func(other *logDir) bool {
				return other != d && other.device == d.device && !slices.Contains(drained, other.Path)
			})
			if isSource || sharesSpace {
				m.measure(i, d.replicas())
			} else {
				m.count(i)
			}
		}
		p.LeftBehind = m.leaveUnreadable(sources)
		moves, err := m.Drain(sources...)
		if blocked, ok := stderrors.AsType[plan.Blocked](err); ok {
			return nil, m.broker.collision(m.move(blocked.Move))
		}
		if t.Config.Controller && len(moves) > 0 {
			p.Remarks = append(p.Remarks, "if partitions have no leader once the node has started, run: kafka-leader-election --bootstrap-server HOST:PORT --election-type preferred --all-topic-partitions")
		}
		return moves, err
	})
}

func (p *Plan) remarkOnLeftovers(d *logDir) {
	for _, state := range []layout.State{layout.Future, layout.Stray} {
		if n := countState(d.list.Copies, state); n > 0 {
			p.Remarks = append(p.Remarks, "left in "+d.Path+": "+Count(n, state.String()+" folder"))
		}
	}
	for _, name := range d.list.Dangling {
		p.Remarks = append(p.Remarks, "left in "+d.Path+": "+name+", a link that leads nowhere")
	}
}

// PlanBalance plans to even out the configured directories, as [plan.Broker.Balance] does.
func (t Tool) PlanBalance(threshold plan.Percent, dryRun bool) (*Plan, error) {
	paths := t.usableDirs()
	if len(paths) == 0 {
		return nil, errors.New("no directory is usable; for remedies, run: " + command("verify", "-c", t.ConfigPath))
	}
	return t.plan(paths, dryRun, func(m *model, p *Plan) ([]plan.Move, error) {
		for i, d := range m.broker.dirs {
			if m.Dirs[i].Cordoned {
				m.count(i)
			} else {
				m.measure(i, d.replicas())
			}
		}
		moves := m.Balance(threshold)
		p.Remarks = m.StaysFull(moves)
		return moves, nil
	})
}

func countState(replicas []layout.Copy, state layout.State) (n int) {
	for _, r := range replicas {
		if r.State == state {
			n++
		}
	}
	return n
}
