package heartbeat

import (
	"slices"
	"time"

	"github.com/logdirs/logdirs/dirid"
)

type dir struct {
	id       dirid.ID
	offline  bool
	cordoned bool
	// A reply proves nothing about a directory that went offline after its
	// request was made. firstCall is the first call that can report this one.
	firstCall uint64
	reported  bool
}

func usable(d *dir) bool   { return !d.offline }
func offline(d *dir) bool  { return d.offline }
func cordoned(d *dir) bool { return d.cordoned && !d.offline }

// Online says that a directory is usable, newly or again, and whether it is
// cordoned. The broker registers anew if its registration lacks it.
func (l *Lifecycle) Online(id dirid.ID, cordoned bool) {
	d := l.dir(id)
	if d.cordoned != cordoned {
		l.Hurry()
	}
	*d = dir{id: id, cordoned: cordoned}
	l.register.At = time.Time{}
}

// Offline says that a directory has stalled or failed. A heartbeat is due at
// once, and every later one names the directory too. Saying it again discards
// what earlier replies confirmed.
func (l *Lifecycle) Offline(id dirid.ID) {
	*l.dir(id) = dir{id: id, offline: true, firstCall: l.serial + 1}
	l.Hurry()
}

// Reported reports whether a directory is offline and the controller has
// answered a heartbeat that named it.
func (l *Lifecycle) Reported(id dirid.ID) bool {
	return slices.ContainsFunc(l.dirs, func(d *dir) bool { return d.id == id && d.reported })
}

// reportAgain reports those of ids anew that are offline.
func (l *Lifecycle) reportAgain(ids []dirid.ID) {
	for _, d := range l.dirs {
		if d.offline && slices.Contains(ids, d.id) {
			l.Offline(d.id)
		}
	}
}

func (l *Lifecycle) dir(id dirid.ID) *dir {
	for _, d := range l.dirs {
		if d.id == id {
			return d
		}
	}
	l.dirs = append(l.dirs, &dir{id: id})
	return l.dirs[len(l.dirs)-1]
}

func (l *Lifecycle) listed(d *dir) bool { return slices.Contains(l.recorded.Dirs, d.id) }

func (l *Lifecycle) ids(match func(*dir) bool) []dirid.ID {
	var ids []dirid.ID
	for _, d := range l.dirs {
		if match(d) {
			ids = append(ids, d.id)
		}
	}
	return ids
}
