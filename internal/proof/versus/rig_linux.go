package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/logdirs/logdirs/internal/proof/faulttest"
)

func (r *rig) mount(kind medium) (d breakable, err error) {
	tried := func(fault func()) func() error { return func() error { return r.try(fault) } }
	err = r.try(func() {
		if kind == fuse {
			m := faulttest.FUSE(r)
			d = breakable{dir: m.Dir, slow: tried(func() { m.Delay(faulttest.All, slowOperation) }), heal: tried(m.Heal)}
			return
		}
		m := faulttest.Ext4(r, 32<<20)
		d = breakable{dir: m.Dir, kill: tried(m.Shutdown), hang: tried(m.Freeze), fill: tried(func() { m.Fill() }), heal: tried(m.Thaw)}
	})
	if err != nil {
		return d, fmt.Errorf("%w: %w", errNoMounts, err)
	}
	return d, nil
}

// start runs a command, which ends with the experiment, as do the processes that it starts.
func (r *rig) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if err := cmd.Start(); err != nil {
		return errors.WithStack(err)
	}
	r.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // They may have ended already.
		_ = cmd.Wait()
	})
	return nil
}

// flush writes out the filesystem that holds a folder, so that a turn does not pay for the last one.
func flush(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return errors.WithStack(err)
	}
	defer f.Close()
	return errors.WithStack(unix.Syncfs(int(f.Fd())))
}
