package failure

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// Monitor passes what each directory's [Gate] has seen on to the parts of a broker that
// must know: its session, its [Watchdog], and the disks that replicas are reconciled
// with. A failure is then told once, to the gate.
//
// It is not safe for concurrent use.
type Monitor struct {
	// Watchdog is armed for each directory that goes offline during the session.
	Watchdog Watchdog

	session *heartbeat.Lifecycle // nil until Join
	dirs    []monitored
	disks   assignment.Disks
}

// monitored is a configured data directory.
type monitored struct {
	assignment.Dir
	// gate is nil while the directory is offline.
	gate *Gate
}

// NewMonitor returns a monitor for a broker with these data directories. Each counts as
// offline until [Monitor.Serve] is called for it.
func NewMonitor(broker int32, paths []string) *Monitor {
	m := &Monitor{disks: assignment.Disks{Broker: broker}}
	for _, path := range paths {
		m.dirs = append(m.dirs, monitored{Dir: assignment.Dir{Path: path}})
	}
	m.refresh()
	return m
}

// Disks returns the state of the directories, which the monitor keeps current. The
// caller may set its Placement, and the Replicas and FreeBytes of a usable directory.
func (m *Monitor) Disks() *assignment.Disks { return &m.disks }

// Serve puts the directory at dir.Path into service behind a gate, for the first time
// or again. Call it also when dir.Cordoned changes.
func (m *Monitor) Serve(dir assignment.Dir, gate *Gate) {
	state, _ := gate.State()
	dir.Full = state == Full
	if i := m.indexOf(dir.Path); i >= 0 {
		dir.Slow = dir.Slow || m.dirs[i].Slow && m.dirs[i].gate == gate
		m.dirs[i] = monitored{dir, gate}
	} else {
		m.dirs = append(m.dirs, monitored{dir, gate})
	}
	m.Watchdog.Cancel(dir.ID)
	m.disks.Retired = slices.DeleteFunc(m.disks.Retired, func(id dirid.ID) bool { return id == dir.ID })
	if m.session != nil {
		m.session.Online(dir.ID, dir.Cordoned)
	}
	m.refresh()
}

// Retire takes the directory at dir.Path out for good, so that its replicas are rebuilt
// elsewhere. dir.ID may be zero if it was never read.
func (m *Monitor) Retire(now time.Time, dir assignment.Dir) {
	if i := m.indexOf(dir.Path); i >= 0 {
		if m.dirs[i].gate != nil {
			m.wentOffline(now, &m.dirs[i])
		}
		m.dirs = slices.Delete(m.dirs, i, i+1)
	}
	if !dir.ID.Reserved() {
		m.disks.Retired = append(m.disks.Retired, dir.ID)
	}
	m.refresh()
}

// SetSlow says whether a directory in service is slow, so that it hands over what other brokers
// can take. Every replica then needs reconciling.
func (m *Monitor) SetSlow(id dirid.ID, slow bool) {
	for i := range m.dirs {
		if m.dirs[i].ID == id {
			m.dirs[i].Slow = slow
		}
	}
	m.refresh()
}

func (m *Monitor) indexOf(path string) int {
	return slices.IndexFunc(m.dirs, func(d monitored) bool { return filepath.Clean(d.Path) == filepath.Clean(path) })
}

// Join starts passing news on to a session, beginning with the directories in service.
func (m *Monitor) Join(session *heartbeat.Lifecycle) {
	m.session = session
	for _, d := range m.disks.Usable {
		session.Online(d.ID, d.Cordoned)
	}
}

// Observe passes what the metadata says of the broker on to the session and the disks.
// Call it after each update, and after [Monitor.Join]. It reports whether the disks have
// changed, in which case every replica needs reconciling.
func (m *Monitor) Observe(view *assignment.View) (changed bool) {
	self, _ := view.Broker(m.disks.Broker)
	if m.session != nil {
		m.session.Observe(view.Offset(), heartbeat.Recorded{
			Epoch: self.Epoch, Incarnation: self.Incarnation, Fenced: self.Fenced, Dirs: self.Dirs,
		})
	}
	changed = self.Fenced != m.disks.Fenced || !slices.Equal(self.Dirs, m.disks.Registered)
	m.disks.Fenced, m.disks.Registered = self.Fenced, self.Dirs
	return changed
}

// Poll reads the gates, and returns the directories that have gone offline, filled or
// resumed since the last call. If there are any, every replica needs reconciling. Call
// it whenever a gate notifies, before polling the session.
func (m *Monitor) Poll(now time.Time) (changed []dirid.ID) {
	for i := range m.dirs {
		d := &m.dirs[i]
		if d.gate == nil {
			continue
		}
		switch state, _ := d.gate.State(); {
		case state.Offline():
			m.wentOffline(now, d)
		case d.Full != (state == Full):
			d.Full = state == Full
		default:
			continue
		}
		changed = append(changed, d.ID)
	}
	if changed != nil {
		m.refresh()
	}
	return changed
}

func (m *Monitor) wentOffline(now time.Time, d *monitored) {
	d.gate = nil
	if m.session != nil {
		m.session.Offline(d.ID)
		m.Watchdog.Arm(d.ID, now)
	}
}

// refresh derives the disks from the directories, and keeps the caller's figures.
func (m *Monitor) refresh() {
	before := m.disks.Usable
	m.disks.Usable = nil
	for _, d := range m.dirs {
		if d.gate == nil {
			continue
		}
		if i := slices.IndexFunc(before, func(old assignment.Dir) bool { return old.ID == d.ID }); i >= 0 {
			d.Replicas, d.FreeBytes = before[i].Replicas, before[i].FreeBytes
		}
		m.disks.Usable = append(m.disks.Usable, d.Dir)
	}
	m.disks.AnyOffline = len(m.disks.Usable) < len(m.dirs)
}
