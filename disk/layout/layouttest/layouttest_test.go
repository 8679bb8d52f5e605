package layouttest

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
)

var kafka layout.Kafka

func TestKafkasLayoutPasses(t *testing.T) {
	require.NoError(t, Check(func() layout.Layout { return kafka }))
}

// flawed is Kafka's layout with some of its calls replaced.
type flawed struct {
	layout.Kafka
	fs     func(disk.FS) disk.FS
	scan   func(layout.Dir) ([]layout.Copy, error)
	create func(layout.Dir, layout.Copy) (layout.Copy, error)
	mark   func(layout.Dir, layout.Copy, layout.State) (layout.Copy, error)
	purge  func(layout.Dir, layout.Copy) error
}

func (l flawed) Scan(d layout.Dir) ([]layout.Copy, error) {
	if l.scan != nil {
		return l.scan(d)
	}
	return kafka.Scan(d)
}

func (l flawed) Create(d layout.Dir, r layout.Copy) (layout.Copy, error) {
	if l.fs != nil {
		d.FS = l.fs(d.FS)
	}
	if l.create != nil {
		return l.create(d, r)
	}
	return kafka.Create(d, r)
}

func (l flawed) Mark(d layout.Dir, r layout.Copy, to layout.State) (layout.Copy, error) {
	if l.mark != nil {
		return l.mark(d, r, to)
	}
	return kafka.Mark(d, r, to)
}

func (l flawed) Purge(d layout.Dir, r layout.Copy) error {
	if l.purge != nil {
		return l.purge(d, r)
	}
	return kafka.Purge(d, r)
}

type syncingBy struct {
	disk.FS
	sync func(disk.FS, string) error
}

func (s syncingBy) SyncDir(name string) error { return s.sync(s.FS, name) }

func syncs(sync func(disk.FS, string) error) flawed {
	return flawed{fs: func(fsys disk.FS) disk.FS { return syncingBy{fsys, sync} }}
}

// beforeCreate does something more at the start of each Create.
func beforeCreate(do func(layout.Dir, layout.Copy) error) flawed {
	return flawed{create: func(d layout.Dir, r layout.Copy) (layout.Copy, error) {
		if err := do(d, r); err != nil {
			return r, err
		}
		return kafka.Create(d, r)
	}}
}

// lazyBatcher's batches never sync.
type lazyBatcher struct{ layout.Kafka }

func (lazyBatcher) Batch(d layout.Dir) layout.Batch {
	d.FS = syncingBy{d.FS, func(disk.FS, string) error { return nil }}
	return layout.BatcherOf(kafka).Batch(d)
}

func TestAWrongLayoutFailsWithTheRuleThatItBreaks(t *testing.T) {
	for name, c := range map[string]struct {
		breaks rule
		layout layout.Layout
	}{
		"never syncs":            {durable, syncs(func(disk.FS, string) error { return nil })},
		"never syncs in a batch": {durable, lazyBatcher{}},
		"ignores a failed sync":  {honest, syncs(func(fsys disk.FS, name string) error { _ = fsys.SyncDir(name); return nil })},
		"shows the folder before it is filled": {whole, beforeCreate(func(d layout.Dir, r layout.Copy) error {
			_ = d.FS.Mkdir(filepath.Join(d.Path, r.TopicPartition().String()), 0o755)
			return nil
		})},
		"refuses what it has made": {repeats, beforeCreate(func(d layout.Dir, r layout.Copy) error {
			if _, err := d.FS.Stat(filepath.Join(d.Path, r.TopicPartition().String())); err == nil {
				return fs.ErrExist
			}
			return nil
		})},
		"trips over a stray": {outOfWay, beforeCreate(func(d layout.Dir, _ layout.Copy) error {
			found, _ := kafka.Scan(d)
			if slices.ContainsFunc(found, func(r layout.Copy) bool { return r.State == layout.Stray }) {
				return fs.ErrExist
			}
			return nil
		})},
		"makes the directory": {noMkdir, beforeCreate(func(d layout.Dir, _ layout.Copy) error { return disk.MkdirAll(d.FS, d.Path) })},
		"removes the lock": {handsOff, beforeCreate(func(d layout.Dir, _ layout.Copy) error {
			return disk.RemoveAll(d.FS, filepath.Join(d.Path, disk.LockFile))
		})},
		"skips what it cannot read": {complete, flawed{scan: func(d layout.Dir) ([]layout.Copy, error) {
			found, _ := kafka.Scan(d)
			return slices.DeleteFunc(found, func(r layout.Copy) bool { return r.Err != nil }), nil
		}}},
		"hides strays": {listed, flawed{scan: func(d layout.Dir) ([]layout.Copy, error) {
			found, err := kafka.Scan(d)
			return slices.DeleteFunc(found, func(r layout.Copy) bool { return strings.HasSuffix(r.Name, "-stray") }), err
		}}},
		"purges nothing": {listed, flawed{purge: func(layout.Dir, layout.Copy) error { return nil }}},
		"empties a stray": {keepsData, flawed{mark: func(d layout.Dir, r layout.Copy, to layout.State) (layout.Copy, error) {
			if to == layout.Stray {
				_ = d.FS.Remove(filepath.Join(d.Path, r.Name, recordsFile))
			}
			return kafka.Mark(d, r, to)
		}}},
		"keeps the old home": {homed, flawed{mark: func(d layout.Dir, r layout.Copy, to layout.State) (layout.Copy, error) {
			r.Homes = nil
			return kafka.Mark(d, r, to)
		}}},
		"does not say that a copy is gone": {gone, flawed{mark: func(d layout.Dir, r layout.Copy, to layout.State) (layout.Copy, error) {
			marked, err := kafka.Mark(d, r, to)
			if err != nil {
				err = errors.New(err.Error())
			}
			return marked, err
		}}},
	} {
		t.Run(name, func(t *testing.T) {
			err := Check(func() layout.Layout { return c.layout })
			require.ErrorContains(t, err, string(c.breaks))
			t.Log(err)
		})
	}
}
