package core

import (
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/failure"
)

// Task is disk I/O. Run it once, away from the core, then hand it to
// [Core.Finish]. Tasks may run concurrently, and one may never return.
type Task struct {
	// Dir is the path of the only directory that the task touches.
	Dir string
	Run func()

	dir  *Dir
	gate *failure.Gate // The directory's when the task began.
	done func()
}

// Finish hands back a task that has run.
func (c *Core) Finish(t *Task) { c.finished = append(c.finished, t) }

// finishTasks takes the results of tasks whose directory has not gone down since they
// began.
func (c *Core) finishTasks() {
	for _, t := range c.finished {
		t.dir.tasks--
		if t.done != nil && t.gate == t.dir.gate && t.dir.phase < down {
			t.done()
		}
	}
	c.finished = reset(c.finished)
}

func (c *Core) startTask(t *Task) {
	t.dir.tasks++
	out := c.effects()
	out.Tasks = append(out.Tasks, t)
}

var errTaskDone = errors.New("the filesystem was used after the layout had returned")

// run starts a task whose I/O passes the directory's gate. It calls done afterwards,
// unless the directory has gone down.
func (c *Core) run(d *Dir, io func(layout.Dir), done func()) {
	fsys := c.gatedFS(d)
	gated := layout.Dir{FS: fsys, Path: d.path, ID: d.id}
	c.startTask(&Task{Dir: d.path, dir: d, gate: d.gate, done: done, Run: func() {
		defer fsys.handle.Close(errTaskDone)
		io(gated)
	}})
}

// runEach is like run for n operations on folders, and gives done the error of each.
// Before and after each one it makes sure that the path still leads to the disk: work
// on a bare mount point must neither go on nor count.
func (c *Core) runEach(d *Dir, n int, io func(layout.Dir, int) error, done func([]error)) {
	errs := make([]error, n)
	gate, known := d.gate, d.metaFile
	c.run(d, func(gated layout.Dir) {
		err := checkID(gated, known)
		for i := range errs {
			if state, refusal := gate.State(); state.Offline() {
				err = refusal
			}
			if err != nil {
				errs[i] = err
				continue
			}
			errs[i] = io(gated, i)
			// A host's layout may have done its I/O past the gate.
			gate.Report(errs[i])
			err = checkID(gated, known)
		}
	}, func() { done(errs) })
}

// drained reports whether all I/O in a directory has returned.
func (d *Dir) drained() bool { return d.tasks == 0 && d.gate.Idle() }
