package ondisk

import (
	"cmp"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/paths"
	"github.com/logdirs/logdirs/metaprops"
)

// patience is how long a disk may take over one call before it counts as hung or frozen.
const patience = 10 * time.Second

var (
	errHung   = errors.Errorf("the disk gave no answer within %s", patience)
	errFrozen = errors.Errorf("the disk can be read, but has taken no write for %s", patience)
)

// Watched runs look, which must only read, so that no disk can hold it up. The
// directories at stake are those named, or else the configured ones.
//
// A call to a hung disk cannot be interrupted. So look is abandoned, and runs again with
// a tool for which every call below that directory fails at once.
func Watched[T any](t Tool, named []string, look func(Tool) (T, error)) (T, error) {
	dirs := slices.Clone(named)
	if t.Config != nil {
		dirs = append(dirs, t.Config.AllDirs()...)
	}
	if len(named) == 0 {
		named = dirs
	}
	prober, probes := t.FS.(prober)
	if probes {
		t.frozen = probeWrites(prober, named)
	}
	type result struct {
		value T
		err   error
	}
	var hung []string
	for {
		w := &watchedFS{t.FS, &callsUnderWay{hung: slices.Clone(hung)}}
		tool, done := t, make(chan result, 1)
		tool.FS = w
		go func() {
			w.touch(dirs, prober)
			value, err := look(tool)
			done <- result{value, err}
		}()
		for len(hung) == len(w.hung) {
			select {
			case r := <-done:
				return r.value, r.err
			case <-time.After(patience / 20):
				hung = append(hung, w.overdue(dirs)...)
			}
		}
	}
}

// prober is a filesystem that can test its disks without changing them.
type prober interface {
	// Uncache has the next read of a file come from the disk.
	Uncache(name string)
	// TakesWrites reports whether a write below dir would begin within a time.
	TakesWrites(dir string, within time.Duration) bool
}

// probeWrites starts to test every directory, and returns a function that waits for one.
func probeWrites(p prober, dirs []string) (frozen func(dir string) bool) {
	results := map[string]func() bool{}
	for _, dir := range dirs {
		results[dir] = sync.OnceValue(func() bool { return !p.TakesWrites(dir, patience) })
		go results[dir]()
	}
	return func(dir string) bool { return results[dir] != nil && results[dir]() }
}

func (t Tool) isFrozen(dir string) bool { return t.frozen != nil && t.frozen(dir) }

// watchedFS keeps track of the reading calls that are under way.
type watchedFS struct {
	FS
	*callsUnderWay
}

type callsUnderWay struct {
	// hung has the folders and files below which every call fails.
	hung []string

	mu sync.Mutex
	// calls has a slot for each call under way, and idle the numbers of the other slots.
	// There are millions of calls, so none allocates or reads the clock.
	calls []call
	idle  []int
}

type call struct {
	name string
	// noticed is when [watchedFS.overdue] first saw the call.
	noticed time.Time
}

func (w *callsUnderWay) begin(name string) (slot int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.idle) == 0 {
		w.calls = append(w.calls, call{name: name})
		return len(w.calls) - 1
	}
	slot, w.idle = w.idle[len(w.idle)-1], w.idle[:len(w.idle)-1]
	w.calls[slot].name = name
	return slot
}

func (w *callsUnderWay) end(slot int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls[slot], w.idle = call{}, append(w.idle, slot)
}

// touch reaches past the cache to every disk at once. So the hung ones are found in one
// wait, and a dead one does not pass for formatted. The prober may be nil.
func (w *watchedFS) touch(dirs []string, p prober) {
	var group sync.WaitGroup
	for _, dir := range dirs {
		group.Go(func() {
			if p != nil {
				_, _ = watch(w, dir, func(dir string) (struct{}, error) {
					p.Uncache(filepath.Join(dir, metaprops.FileName))
					return struct{}{}, nil
				})
			}
			metaprops.Load(w, dir)
		})
	}
	group.Wait()
}

// overdue returns the innermost directory of each call that has outlasted all patience,
// or the call's own path if it lies in none.
func (w *watchedFS) overdue(dirs []string) (hung []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, c := range w.calls {
		if c.name != "" && c.noticed.IsZero() {
			w.calls[i].noticed = time.Now()
		}
		if c.noticed.IsZero() || time.Since(c.noticed) < patience {
			continue
		}
		innermost := ""
		for _, dir := range dirs {
			if within(dir, c.name) && (innermost == "" || within(innermost, dir)) {
				innermost = dir
			}
		}
		hung = append(hung, cmp.Or(innermost, c.name))
	}
	return hung
}

func within(folder, name string) bool {
	folder, name = absolute(folder), absolute(name)
	_, below := paths.Below(folder, name)
	return below || folder == name
}

func watch[T any](w *watchedFS, name string, do func(name string) (T, error)) (T, error) {
	if slices.ContainsFunc(w.hung, func(folder string) bool { return within(folder, name) }) {
		var none T
		return none, errHung
	}
	defer w.end(w.begin(name))
	return do(name)
}

func (w *watchedFS) Stat(name string) (fs.FileInfo, error)  { return watch(w, name, w.FS.Stat) }
func (w *watchedFS) Lstat(name string) (fs.FileInfo, error) { return watch(w, name, w.FS.Lstat) }
func (w *watchedFS) Readlink(name string) (string, error)   { return watch(w, name, w.FS.Readlink) }
func (w *watchedFS) Device(name string) (string, error)     { return watch(w, name, w.FS.Device) }
func (w *watchedFS) Usage(name string) (disk.Usage, error)  { return watch(w, name, w.FS.Usage) }

func (w *watchedFS) ReadDir(name string) ([]fs.DirEntry, error) { return watch(w, name, w.FS.ReadDir) }

func (w *watchedFS) Writable(name string) error {
	_, err := watch(w, name, func(name string) (struct{}, error) { return struct{}{}, w.FS.Writable(name) })
	return err
}

func (w *watchedFS) permissions(name string) (permissions, error) {
	return watch(w, name, func(name string) (permissions, error) { return permissionsOf(w.FS, name) })
}

func (w *watchedFS) acl(name string) acl {
	list, _ := watch(w, name, func(name string) (acl, error) { return aclOf(w.FS, name), nil })
	return list
}

func (w *watchedFS) hold(folder string) (FS, func()) {
	held, release := w.FS, func() {}
	_, _ = watch(w, folder, func(string) (struct{}, error) { // On a hung disk each later call fails too.
		held, release = holding(w.FS, folder)
		return struct{}{}, nil
	})
	return &watchedFS{held, w.callsUnderWay}, release
}

func (w *watchedFS) Resolve(name string) string {
	resolved, _ := watch(w, name, func(name string) (string, error) { return w.FS.Resolve(name), nil })
	return cmp.Or(resolved, absolute(name))
}

func (w *watchedFS) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	f, err := watch(w, name, func(name string) (disk.File, error) { return w.FS.OpenFile(name, flag, perm) })
	if err != nil {
		return nil, err
	}
	return &watchedFile{f, w, name}, nil
}

type watchedFile struct {
	disk.File
	fs   *watchedFS
	name string
}

func (f *watchedFile) Read(p []byte) (int, error) {
	return watch(f.fs, f.name, func(string) (int, error) { return f.File.Read(p) })
}

func (f *watchedFile) Stat() (fs.FileInfo, error) {
	return watch(f.fs, f.name, func(string) (fs.FileInfo, error) { return f.File.Stat() })
}

func (f *watchedFile) Close() error {
	_, err := watch(f.fs, f.name, func(string) (struct{}, error) { return struct{}{}, f.File.Close() })
	return err
}
