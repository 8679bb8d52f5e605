package logdirs

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/layout/layouttest"
	"github.com/logdirs/logdirs/failure"
)

// namesOnly is a host's own layout, which keeps all it knows of a copy in the
// name of its folder, and no homes.
type namesOnly struct{}

// folderFormat ends in a serial number, which keeps the copies of a replica apart.
const folderFormat = "%s %d %s %d #%d"

func (namesOnly) named(r layout.Copy, serial int) layout.Copy {
	r.Name, r.Homes = fmt.Sprintf(folderFormat, r.Topic, r.Index, r.TopicID, r.State, serial), nil
	return r
}

func (namesOnly) parse(name string) (r layout.Copy, serial int, err error) {
	r.Name = name
	var id string
	if _, err := fmt.Sscanf(name, folderFormat, &r.Topic, &r.Index, &id, &r.State, &serial); err != nil {
		return r, 0, err
	}
	r.TopicID, err = dirid.Parse(id)
	return r, serial, err
}

func (l namesOnly) Scan(d layout.Dir) ([]layout.Copy, error) {
	entries, err := d.FS.ReadDir(d.Path)
	var found []layout.Copy
	for _, e := range entries {
		if r, _, err := l.parse(e.Name()); err == nil {
			found = append(found, r)
		}
	}
	return found, err
}

func (l namesOnly) Create(d layout.Dir, r layout.Copy) (layout.Copy, error) {
	found, err := l.Scan(d)
	if err != nil {
		return r, err
	}
	next := 0
	for _, other := range found {
		_, serial, _ := l.parse(other.Name)
		if l.named(r, serial).Name == other.Name { // An earlier call got this far.
			return other, d.FS.SyncDir(d.Path)
		}
		next = max(next, serial+1)
	}
	r = l.named(r, next)
	if err := d.FS.Mkdir(filepath.Join(d.Path, r.Name), 0o755); err != nil {
		return r, err
	}
	return r, d.FS.SyncDir(d.Path)
}

func (l namesOnly) Mark(d layout.Dir, r layout.Copy, to layout.State) (layout.Copy, error) {
	_, serial, err := l.parse(r.Name)
	if err != nil {
		return r, err
	}
	from := filepath.Join(d.Path, r.Name)
	r.State = to
	r = l.named(r, serial)
	_, err = d.FS.Stat(filepath.Join(d.Path, r.Name))
	if errors.Is(err, fs.ErrNotExist) {
		err = d.FS.Rename(from, filepath.Join(d.Path, r.Name))
	}
	if err != nil {
		return r, err
	}
	return r, d.FS.SyncDir(d.Path)
}

func (namesOnly) Purge(d layout.Dir, r layout.Copy) error {
	return disk.RemoveAll(d.FS, filepath.Join(d.Path, r.Name))
}

func TestOwnLayoutKeepsTheRules(t *testing.T) {
	require.NoError(t, layouttest.Check(func() layout.Layout { return namesOnly{} }))
}

func TestOwnLayoutCreatesMovesFindsAndDeletes(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 2)
		h.cfg.Layout = namesOnly{}
		h.start()
		c.create("t", 1, 1)
		h.put(0, "old")
		name := fmt.Sprintf("t 0 %s 0 #0", c.partition(0).TopicID)
		assert.Equal(t, filepath.Join(d1, name), h.replica(0).Path())
		require.NoError(t, h.Move(t.Context(), "t", 0, d2, h.level))
		settle()
		h.crash()
		c.restart()
		h.start().serves(d2, "old")
		assert.Equal(t, []string{name}, append(h.folders(d1), h.folders(d2)...))
		c.deleteTopic()
		assert.Empty(t, h.folders(d2))
	})
}

func TestOwnPlacementChoosesAmongHealthyDirectories(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h := c.host(1, 3)
		h.cfg.Placement = func(p assignment.Partition, dirs []assignment.Dir) int {
			if p.Topic == "wild" {
				return 99
			}
			return len(dirs) - 1
		}
		h.drives[d3].fail(syscall.EIO)
		h.start()
		c.create("t", 2, 1)
		c.create("wild", 1, 1)
		assert.Equal(t, []string{"wild-0"}, h.folders(d1))
		assert.Equal(t, []string{"t-0", "t-1"}, h.folders(d2))
	})
}

func TestOwnClassifierDecidesWhatFailsADirectory(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		errChecksum := errors.New("checksum mismatch")
		h := c.host(1, 2)
		h.cfg.Classify = func(err error) failure.Verdict {
			switch {
			case errors.Is(err, errChecksum):
				return failure.Fatal
			case errors.Is(err, syscall.EIO):
				return failure.Harmless
			}
			return failure.Classify(err)
		}
		h.start()
		c.create("t", 2, 1)
		h.drives[d2].fail(syscall.EIO)
		assert.ErrorIs(t, h.write(h.replica(1), "x"), syscall.EIO)
		assert.ErrorIs(t, h.replica(0).Read(func() error { return errChecksum }), failure.ErrOffline)
		pass(time.Minute)
		assert.Equal(t, []failure.State{failure.Failed, failure.Online}, []failure.State{h.dir(d1).State, h.dir(d2).State})
	})
}

func TestWriteAndLookupAllocateNothing(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *rig) {
		h, written := c.single(1), 0
		assert.Zero(t, testing.AllocsPerRun(100, func() {
			r, _ := h.Replica("t", 0)
			grant, _ := r.Acquire(t.Context(), 1)
			_ = r.Write(func() error { written++; return nil }) // counted below
			grant.Release()
		}))
		assert.Equal(t, 101, written)
	})
}
