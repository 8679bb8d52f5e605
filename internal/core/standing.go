package core

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/backoff"
	"github.com/logdirs/logdirs/internal/roster"
)

// standings makes cordoning and retiring outlast the process. A call takes effect at once, and the
// roster that records it is then written to every directory that serves.
type standings struct {
	roster roster.Roster
	// revision counts this process's changes to the roster.
	revision int
	storing  []storing
	// leftOut lists the configured paths that the roster has kept out of service.
	leftOut []string
}

// storing is a caller who waits for a revision to be durable.
type storing struct {
	revision int
	done     func(error)
}

// dirRoster is the state of a directory's copy of the roster.
type dirRoster struct {
	// found is the copy that the last inspection read. unused says that it saw no probe file.
	found  roster.Roster
	unused bool
	// stored is the revision that is durable there, and err why the last write failed.
	stored   int
	err      error
	writing  bool
	retry    backoff.Timer
	farewell farewell
}

// farewell is the last write to a disk that is retired in good health. With it, the disk stays retired
// even if all the others are lost.
type farewell uint8

const (
	noFarewell farewell = iota
	farewellDue
	farewellBegun
)

func (d *Dir) listed() roster.Dir {
	return roster.Dir{ID: d.id, Path: d.path, Unused: d.roster.unused}
}

// readRoster is part of an inspection. A copy that cannot be used is replaced once the directory serves.
func (c *Core) readRoster(d layout.Dir) (found dirRoster, warning, err error) {
	_, err = d.FS.Stat(filepath.Join(d.Path, ProbeFile))
	found.unused = errors.Is(err, fs.ErrNotExist)
	found.found, err = roster.Read(d.FS, d.Path)
	pathErr := new(fs.PathError)
	if errors.Is(err, roster.ErrDamaged) || errors.As(err, &pathErr) && c.cfg.Classify(err) == failure.Suspect {
		return found, err, nil
	}
	return found, nil, err
}

// learn takes in the copy of a directory that has proved to be this broker's.
func (c *Core) learn(found roster.Roster) {
	if c.roster.Merge(found) {
		c.revision++
	}
}

func (c *Core) setStanding(d *Dir, s roster.Standing) {
	c.roster.Set(c.now, d.listed(), s)
	c.revision++
	c.applyRoster()
}

// applyRoster brings the directories into line with the roster.
func (c *Core) applyRoster() {
	if c.roster.Empty() || c.stage == identifying {
		return
	}
	dirs := c.Dirs()
	for _, d := range dirs {
		if c.roster.See(c.now, d.listed()) {
			c.revision++
		}
	}
	for _, d := range dirs {
		c.applyStanding(d)
	}
	retired := c.roster.RetiredIDs()
	slices.SortFunc(retired, dirid.ID.Compare)
	for _, id := range retired {
		if c.dirOf(id) == nil && !slices.Contains(c.disks.Retired, id) {
			c.monitor.Retire(c.now, assignment.Dir{ID: id})
			c.touchAll()
		}
	}
}

func (c *Core) applyStanding(d *Dir) {
	standing := c.roster.Standing(d.listed())
	switch {
	case standing != roster.Retired:
	case d.id.Reserved() && (d.phase != down || d.request != nil):
		return // It may yet prove to be another disk.
	case d.served || d.is(holdsMetadata):
		// The news has come late, and the directory may have the only copy of something by now.
		c.cfg.Host.Warn(fmt.Sprintf("log directory %s is in use, so it is cordoned instead: drain it and retire it again", d.path), errRetired)
		standing = roster.Cordoned
		c.roster.Set(c.now, d.listed(), standing)
		c.revision++
	default:
		c.cfg.Host.Warn(fmt.Sprintf("log directory %s stays out of service: take it out of log.dirs, or add it again", d.path), errRetired)
		c.leftOut = append(c.leftOut, d.path)
		c.retire(d)
		return
	}
	c.setCordon(d, standing == roster.Cordoned || d.cordonConfigured)
}

func (c *Core) setCordon(d *Dir, cordoned bool) {
	if d.cordoned == cordoned {
		return
	}
	d.cordoned = cordoned
	if d.phase == serving && d.is(holdsReplicas) {
		c.monitor.Serve(d.entry(), d.gate)
	}
	if d.phase >= serving {
		c.dirChanged(d)
	}
}

// displaced returns an error if a retired disk is mounted where another is expected. The directory then
// stays offline instead of leaving, since the missing disk may hold any replica.
func (c *Core) displaced(d *Dir) error {
	found, expected := d.meta.Props.DirectoryID, c.roster.LastAt(d.path)
	retired := func(id dirid.ID) bool { return c.roster.Standing(roster.Dir{ID: id}) == roster.Retired }
	elsewhere := c.findDir(func(other *Dir) bool { return other.meta.Props.DirectoryID == expected })
	if d.beingAdded() || expected.Reserved() || !retired(found) || retired(expected) || elsewhere != nil {
		return nil
	}
	return errors.Errorf("%s holds the retired directory %s in place of %s", d.path, found, expected)
}

// enlisting returns what the mount of a directory that is being added does to its copy of the roster,
// or nil. Storing that before the directory serves keeps a crash from retiring it again.
func (c *Core) enlisting(d *Dir) func(id dirid.ID) roster.Roster {
	if !d.beingAdded() || c.roster.Empty() && d.request.kind == addDir {
		return nil
	}
	next, now, path, standing := c.roster.Clone(), c.now, d.path, roster.Active
	if old := d.request.replaces; old != nil {
		if next.Standing(old.listed()) == roster.Cordoned {
			standing = roster.Cordoned
		}
		next.Set(now, old.listed(), roster.Retired)
	}
	return func(id dirid.ID) roster.Roster {
		next.Set(now, roster.Dir{ID: id, Path: path}, standing)
		return next
	}
}

// tendRoster starts a write to a serving directory's copy, if that is behind.
func (c *Core) tendRoster(d *Dir) {
	r := &d.roster
	if r.stored == c.revision || r.writing || !r.retry.Due(c.now) {
		return
	}
	r.writing = true
	content, revision := c.roster.Clone(), c.revision
	c.runEach(d, 1, func(gated layout.Dir, _ int) error { return content.Write(gated.FS, gated.Path) }, func(errs []error) {
		r.writing, r.err = false, errs[0]
		if r.err != nil {
			r.retry.Failed(c.now, c.cfg.ProbeInterval, c.cfg.StallTimeout)
			return
		}
		r.stored, r.retry = revision, backoff.Timer{}
	})
}

// sayFarewell writes the roster to a retired directory whose other I/O has returned. Its gate is shut,
// so this takes one of its own. If it fails, the other copies remain.
func (c *Core) sayFarewell(d *Dir) {
	d.roster.farewell = farewellBegun
	content, known := c.roster.Clone(), d.metaFile
	fsys := &gatedFS{fs: c.cfg.FS, gate: &failure.Gate{Classify: c.cfg.Classify}, handle: d.own.Open()}
	gated := layout.Dir{FS: fsys, Path: d.path, ID: d.id}
	c.startTask(&Task{Dir: d.path, dir: d, Run: func() {
		if checkID(gated, known) == nil {
			_ = content.Write(fsys, gated.Path)
		}
	}})
}

// WhenStored calls done once the operator's calls so far will survive a restart: when every directory
// that serves has them, other than one that is stuck or refuses. It fails if that leaves none.
func (c *Core) WhenStored(done func(error)) { c.storing = append(c.storing, storing{c.revision, done}) }

var errNoneServes = errors.New("no directory is online")

// answerStored ends the waits that are over.
func (c *Core) answerStored() {
	c.storing = slices.DeleteFunc(c.storing, func(s storing) bool {
		stored, awaited, stuck, cause := s.revision == 0, false, false, c.err
		for _, d := range c.dirs {
			switch {
			case d.phase == leaving:
				// A disk that was retired is free to be unmounted when the call returns, unless it hangs.
				awaited = awaited || d.roster.farewell != noFarewell && c.now.Before(d.pollUntil)
			case d.phase != serving:
			case d.roster.stored >= s.revision:
				stored = true
			case d.roster.err != nil:
				cause = d.roster.err
			case d.oldest > 0:
				stuck = true
			default:
				awaited = true
			}
		}
		switch {
		case awaited, stuck && !stored:
			return false
		case stored:
			s.done(nil)
		default:
			s.done(errors.WithMessage(cmp.Or(cause, errNoneServes), "it has taken effect, but will not survive a restart until a directory can store it"))
		}
		return true
	})
}
