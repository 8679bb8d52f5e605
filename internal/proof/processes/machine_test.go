//go:build faults && linux

package processes

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/internal/proof/faulttest"
	"github.com/logdirs/logdirs/sim"
)

// machine keeps a controller or a broker running, as a service manager would.
type machine struct {
	*proof
	name  string
	id    int
	slots []*slot // none for a controller

	mu       sync.Mutex
	process  *os.Process // nil while it is down
	ending   bool        // the process has been told to
	heldDown int
	impaired int
}

// slot is a log directory: a link to the mount of whichever disk is in it.
type slot struct {
	path, disk string
	mount      faulttest.Ext4Mount
	life       *lifetime
	troubled   bool
	blank      bool
}

// lifetime lets a mount end before the test does, which frees its loop device.
type lifetime struct {
	testing.TB
	cleanups []func()
}

func (l *lifetime) Cleanup(f func()) { l.cleanups = append(l.cleanups, f) }

func (l *lifetime) end() {
	for _, f := range slices.Backward(l.cleanups) {
		f()
	}
	l.cleanups = nil
}

// note records an event about a broker. The checker has none about controllers.
func (m *machine) note(kind sim.EventKind, disk string) {
	if m.slots != nil {
		m.trace.record(sim.Event{Kind: kind, Broker: int32(m.id), Disk: disk})
	}
}

// insert puts a blank disk into a slot.
func (m *machine) insert(s *slot) {
	old, life := s.life, &lifetime{TB: m.T}
	m.lives = append(m.lives, life)
	mount := faulttest.Ext4(life, 32<<20)
	require.NoError(m, os.Symlink(mount.Dir, s.path+".new"))
	m.mu.Lock()
	_, s.disk = diskAt(s.path + ".new")
	s.mount, s.life, s.blank = mount, life, true
	m.note(sim.Formatted, s.disk)
	if s.troubled {
		m.note(sim.Troubled, s.disk)
	}
	m.mu.Unlock()
	require.NoError(m, os.Rename(s.path+".new", s.path))
	if old != nil {
		old.end()
	}
}

// supervise runs one process after another until the test ends.
func (m *machine) supervise() {
	runtime.LockOSThread() // Pdeathsig follows the thread that started the child.
	defer runtime.UnlockOSThread()
	output := must(os.Create(filepath.Join(m.Dir, m.name+".log")))
	defer output.Close()
	told := must(json.Marshal(child{Name: m.name, ID: m.id, Cluster: m.Cluster, Proxy: m.network.addr, Start: m.trace.start}))
	for ctx := m.Context(); ctx.Err() == nil; pause(ctx) {
		cmd := exec.CommandContext(ctx, must(os.Executable()))
		cmd.Env, cmd.Stderr = append(os.Environ(), childEnv+"="+string(told)), output
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		if !m.start(cmd) {
			continue
		}
		_ = cmd.Wait() // The state tells a signal from a crash.
		assert.LessOrEqual(m, cmd.ProcessState.ExitCode(), 0, "%s has crashed", m.name)
		m.mu.Lock()
		m.process, m.ending = nil, false
		m.note(sim.Killed, "")
		m.mu.Unlock()
		time.Sleep(200 * time.Millisecond)
	}
}

func (m *machine) start(cmd *exec.Cmd) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.heldDown > 0 {
		return false
	}
	m.note(sim.Started, "")
	if m.interruptions.Load() > 0 { // The process may come and go between two of interrupt's events.
		m.trace.record(sim.Event{Kind: sim.Interrupted})
	}
	for _, s := range m.slots {
		if s.troubled {
			m.note(sim.Troubled, s.disk)
		}
	}
	if err := cmd.Start(); err != nil {
		assert.Error(m, m.Context().Err(), "start %s: %v", m.name, err)
		return false
	}
	m.process = cmd.Process
	return true
}

func (m *machine) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *machine) signal(s syscall.Signal) {
	m.locked(func() {
		if m.process == nil {
			return
		}
		m.ending = m.ending || s == syscall.SIGKILL || s == syscall.SIGTERM
		if s == syscall.SIGKILL {
			m.note(sim.Killed, "")
		}
		_ = m.process.Signal(s) // It may have just ended.
	})
}

// holdDown ends the processes of some machines, and keeps them down until they are released.
func (p *proof) holdDown(machines []*machine, s syscall.Signal) {
	for _, m := range machines {
		m.locked(func() { m.heldDown++ })
		m.signal(s)
	}
	for _, m := range machines {
		eventually(p.T, func() (err error) {
			m.locked(func() {
				if m.process != nil {
					err = fmt.Errorf("%s has not ended", m.name)
				}
			})
			return err
		})
	}
}

func release(machines []*machine) {
	for _, m := range machines {
		m.locked(func() { m.heldDown-- })
	}
}

func (m *machine) running() (ok bool) {
	m.locked(func() { ok = m.process != nil && !m.ending })
	return ok
}
