package admin

import (
	"cmp"
	stderrors "errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pkg/errors"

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

	broker *broker
	dryRun bool
}

// Close releases the locks.
func (p *Plan) Close() { p.broker.locks.release() }

func (t Tool) plan(paths []string, dryRun bool, choose func(*broker, *Plan) error) (*Plan, error) {
	b, err := t.open(paths, dryRun)
	if err != nil {
		return nil, err
	}
	p := &Plan{broker: b, dryRun: dryRun}
	if err = choose(b, p); err == nil {
		err = b.check(p.Moves)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	p.remarkOnDamage()
	slices.SortFunc(p.Moves, func(x, y Move) int {
		return cmp.Or(strings.Compare(x.From(), y.From()), strings.Compare(x.To(), y.To()),
			x.replica.TopicPartition().Compare(y.replica.TopicPartition()))
	})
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
	return t.plan([]string{from, to}, dryRun, func(b *broker, p *Plan) error {
		from, to := b.dirs[0], b.dirs[1]
		var (
			replicas []layout.Copy
			reasons  []error
			seen     = make(map[layout.TopicPartition]bool, len(names))
		)
		for _, name := range names {
			parent, folder := filepath.Split(filepath.Clean(name))
			named, ok := layout.ParseName(folder)
			tp := named.TopicPartition()
			r, inSource := from.current[tp]
			_, inTarget := to.current[tp]
			switch {
			case !ok || named.State != layout.Current:
				reasons = append(reasons, errors.Errorf("%q is not a partition: name one as TOPIC-NUMBER, such as orders-0", name))
			case parent != "" && !t.samePath(parent, from.Path):
				reasons = append(reasons, errors.Errorf("%q is not a partition in %s: check the name and --from", name, from.Path))
			case tp.Topic == layout.MetadataTopic:
				reasons = append(reasons, errors.Errorf("%s is the metadata log, not a replica: it belongs in metadata.log.dir", name))
			case seen[tp]:
			case inSource:
				replicas = append(replicas, r)
			case inTarget:
				p.Remarks = append(p.Remarks, folder+" is already in "+to.Path)
			default:
				reasons = append(reasons, errors.Errorf("%s has no replica %s: check the name and --from", from.Path, folder))
			}
			seen[tp] = true
		}
		switch {
		case len(replicas) == 0:
		case t.Config == nil && len(to.list.Metadata) > 0 && len(to.list.Copies) == 0:
			reasons = append(reasons, errors.Errorf("%s holds only a metadata log, so it may be a metadata.log.dir, where no replica is served: add -c to show that it is in log.dirs", to.Path))
		case b.cordoned(to):
			reasons = append(reasons, errors.Errorf("%s is cordoned, so it takes no replicas: choose another directory, or take it out of cordoned.log.dirs in %s", to.Path, t.ConfigPath))
		}
		if err := stderrors.Join(reasons...); err != nil {
			return err
		}
		var err error
		p.Moves, err = b.measure(from, replicas)
		for i := range p.Moves {
			p.Moves[i].to = to
		}
		return err
	})
}

func (t Tool) notConfigured(path string) error {
	return errors.Errorf("%s is not among the log.dirs of %s, which are %s", path, t.ConfigPath, strings.Join(t.Config.LogDirs, ", "))
}

// measure returns a move, as yet without a target, for each replica.
func (b *broker) measure(from *logDir, replicas []layout.Copy) ([]Move, error) {
	moves := make([]Move, len(replicas))
	return moves, b.each(len(moves), func(i int) error {
		r, _, err := layout.Inspect(from.Dir, replicas[i])
		if errors.Is(err, layout.ErrLogDir) {
			moves[i] = Move{Name: replicas[i].Name, replica: replicas[i], from: from, immovable: notAReplica(err)}
			return nil
		} else if err != nil {
			return err
		}
		m := Move{Name: r.Name, replica: r, from: from}
		items, err := b.walk(m.source())
		if err != nil {
			return err
		}
		m.Bytes, m.space = items.size()
		m.inodes, m.immovable = int64(len(items))+1, b.checkCopyable(m.source(), items)
		moves[i] = m
		return nil
	})
}

func (b *broker) measureAll(d *logDir) ([]Move, error) {
	return b.measure(d, slices.DeleteFunc(slices.Clone(d.list.Copies), func(r layout.Copy) bool {
		return d.current[r.TopicPartition()].Name != r.Name
	}))
}

// check refuses moves that would collide or not fit, and decides which copy.
func (b *broker) check(moves []Move) error {
	var (
		reasons []error
		room    = b.room()
		targets []*logDir
	)
	for i := range moves {
		m := &moves[i]
		m.Copies = !room.sameMount(m.from, m.to)
		room.take(*m, m.to)
		if !slices.Contains(targets, m.to) {
			targets = append(targets, m.to)
		}
		if err := cmp.Or(m.immovable, b.collision(*m)); err != nil {
			reasons = append(reasons, err)
		}
	}
	for _, to := range targets {
		reasons = append(reasons, b.checkTarget(to))
		switch left := room.left[to.device]; {
		case left.FreeBytes < 0:
			reasons = append(reasons, errors.Errorf("not enough space in %s: the move needs %s and %s is free; move less, or choose another directory",
				to.Path, Size(to.usage.FreeBytes-left.FreeBytes), Size(to.usage.FreeBytes)))
		case left.Inodes > 0 && left.FreeInodes < 0:
			reasons = append(reasons, errors.Errorf("not enough space in %s: the move needs %d inodes and %d are free; move less, or choose another directory",
				to.Path, to.usage.FreeInodes-left.FreeInodes, to.usage.FreeInodes))
		}
	}
	return stderrors.Join(reasons...)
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
	taken, err := b.exists(m.target())
	if taken {
		return errors.Errorf("%s is in the way: remove or rename it", m.target())
	}
	return err
}

// usableDirs returns the configured data directories that can be opened, and
// keep among them whatever its state.
func (t Tool) usableDirs(keep int) []string {
	var paths []string
	for i, d := range t.load(t.Config.LogDirs) {
		if d.State == metaprops.Formatted || i == keep {
			paths = append(paths, d.Path)
		} else {
			t.notef("leaving out %s, which is %s", d.Path, d.State)
		}
	}
	return paths
}

func (b *broker) cordoned(d *logDir) bool {
	return b.Config != nil && b.indexOf(b.Config.CordonedLogDirs, d.Path) >= 0
}

// PlanDrain plans to move every current replica out of a configured directory,
// the largest first, each to where most space is left.
func (t Tool) PlanDrain(path string, dryRun bool) (*Plan, error) {
	index := t.indexOf(t.Config.LogDirs, path)
	if index < 0 {
		return nil, t.notConfigured(path)
	}
	paths := t.usableDirs(index)
	return t.plan(paths, dryRun, func(b *broker, p *Plan) (err error) {
		from := b.dirs[slices.Index(paths, t.Config.LogDirs[index])]
		p.Moves, err = b.measureAll(from)
		if err != nil {
			return err
		}
		if err := b.spread(from, p.Moves); err != nil {
			return err
		}
		for _, name := range from.list.Metadata {
			p.Remarks = append(p.Remarks, name+" remains in "+from.Path+": it is the metadata log, so the broker still needs this directory")
		}
		for _, state := range []layout.State{layout.Future, layout.Stray} {
			if n := countState(from.list.Copies, state); n > 0 {
				p.Remarks = append(p.Remarks, "left in "+from.Path+": "+Count(n, state.String()+" folder"))
			}
		}
		for _, name := range from.list.Dangling {
			p.Remarks = append(p.Remarks, "left in "+from.Path+": "+name+", a link that leads nowhere")
		}
		return nil
	})
}

// PlanBalance plans the moves after which replicas take about the same share,
// in each configured directory, of the space open to them: what they hold plus
// what is free. Cordoned directories take no part.
func (t Tool) PlanBalance(dryRun bool) (*Plan, error) {
	paths := t.usableDirs(-1)
	if len(paths) == 0 {
		return nil, errors.New("no directory is usable; for remedies, run: " + command("verify", "-c", t.ConfigPath))
	}
	return t.plan(paths, dryRun, func(b *broker, p *Plan) error {
		var piles []*pile
		for _, d := range b.dirs {
			if b.cordoned(d) {
				continue
			}
			moves, err := b.measureAll(d)
			if err != nil {
				return err
			}
			piles = append(piles, newPile(d, moves))
		}
		p.Moves = level(piles, b.room())
		for _, d := range b.dirs {
			relieved := slices.ContainsFunc(p.Moves, func(m Move) bool { return m.from.device == d.device })
			if !relieved && d.usage.FreeBytes < d.usage.Bytes/20 {
				p.Remarks = append(p.Remarks, d.Path+" has only "+Size(d.usage.FreeBytes)+" free, and stays so: "+b.whyNoRelief(d))
			}
		}
		return nil
	})
}

func (b *broker) whyNoRelief(d *logDir) string {
	switch {
	case b.cordoned(d):
		return "it is cordoned; use logdirs drain or logdirs move"
	case len(d.current) == 0:
		return "it holds no replicas; look for strays and other files on its filesystem"
	case !slices.ContainsFunc(b.dirs, func(other *logDir) bool { return other.device != d.device && !b.cordoned(other) }):
		return "no directory on another filesystem can take replicas; add a disk"
	}
	return "none of its replicas can go where that would even things out; add a disk, or choose for yourself with logdirs move"
}

func countState(replicas []layout.Copy, state layout.State) (n int) {
	for _, r := range replicas {
		if r.State == state {
			n++
		}
	}
	return n
}
