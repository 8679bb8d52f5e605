package core

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/replication"
)

const (
	// stopFile holds a [stopNote].
	stopFile    = "logdirs.stop"
	stopVersion = 1
	maxStopFile = 64 << 20
	// unsyncedFile is empty. It is there if the last process acknowledged unsynced records,
	// so that its crash is noticed even by a process that does not.
	unsyncedFile = "logdirs.unsynced"
)

// stopNote is what a clean stop leaves in each directory. It counts
// only while the controller's last registration of the broker is that of the process which
// wrote it, since no other process, not even Kafka, changes a record without registering.
type stopNote struct {
	Version     int      `json:"version"`
	Incarnation dirid.ID `json:"incarnation"`
	// Complete says that all the broker's records were synced, in every directory.
	Complete bool `json:"complete"`
	// Doubtful says that a write in this directory had failed, so the page cache may be wrong.
	Doubtful bool `json:"doubtful,omitzero"`
	// Clean lists, by topic ID, the partitions whose copy in this directory needs no recovery.
	Clean map[dirid.ID][]int32 `json:"clean"`
	// Committed has the high watermarks of those copies, unless they are zero.
	Committed map[dirid.ID]map[int32]int64 `json:"committed,omitempty"`
}

func newStopNote(incarnation dirid.ID, complete bool) *stopNote {
	return &stopNote{
		Version: stopVersion, Incarnation: incarnation, Complete: complete,
		Clean: map[dirid.ID][]int32{}, Committed: map[dirid.ID]map[int32]int64{},
	}
}

func (n *stopNote) add(key assignment.Key, committed int64) {
	n.Clean[key.TopicID] = append(n.Clean[key.TopicID], key.Index)
	if committed == 0 {
		return
	}
	if n.Committed[key.TopicID] == nil {
		n.Committed[key.TopicID] = map[int32]int64{}
	}
	n.Committed[key.TopicID][key.Index] = committed
}

func (n *stopNote) write(d layout.Dir) error {
	data, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return disk.WriteFile(d.FS, filepath.Join(d.Path, stopFile), data)
}

// lastRun is what a directory says of the process that used it last.
type lastRun struct {
	// note is nil if there is none that can be read. That is never wrong, only cautious.
	note     *stopNote
	unsynced bool
	// removed means that the files have been removed since, or are about to be.
	removed bool
}

// readLastRun also leaves this process's mark, if it is to acknowledge unsynced records.
func (m *mounter) readLastRun(d layout.Dir) error {
	var note stopNote
	data, err := disk.ReadFile(d.FS, filepath.Join(d.Path, stopFile), maxStopFile)
	if err == nil && json.Unmarshal(data, &note) == nil && note.Version == stopVersion {
		for _, indexes := range note.Clean {
			slices.Sort(indexes)
		}
		m.lastRun.note = &note
	}
	mark := filepath.Join(d.Path, unsyncedFile)
	_, err = d.FS.Stat(mark)
	m.lastRun.unsynced = err == nil
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case m.cfg.Durability == replication.Synced:
		return nil
	}
	err = m.makingRoom(d, func() error {
		f, err := d.FS.OpenFile(mark, os.O_WRONLY|os.O_CREATE, 0o644)
		if err != nil {
			return err
		}
		_ = f.Close() // Nothing was written.
		return d.FS.SyncDir(d.Path)
	})
	if err != nil && outOfSpace(m.cfg.Classify(err)) {
		return nil // A full directory must open, and the mark in any other will do.
	}
	return err
}

// awaitsPredecessor reports whether registering must wait for the first metadata, which
// says whether the directories' notes count.
func (c *Core) awaitsPredecessor() bool {
	return c.view.Offset() < 0 && slices.ContainsFunc(c.dirs, func(d *Dir) bool { return d.lastRun.note != nil })
}

// stoppedUncleanly reports whether the broker may have lost records that it acknowledged.
func (c *Core) stoppedUncleanly() bool {
	unsynced := c.cfg.Durability == replication.Unsynced
	for _, d := range c.dirs {
		if note := c.noteOf(d); note != nil && note.Complete {
			return false
		}
		unsynced = unsynced || d.lastRun.unsynced
	}
	return unsynced
}

// noteOf returns a directory's note if it counts.
func (c *Core) noteOf(d *Dir) *stopNote {
	if note := d.lastRun.note; note != nil && note.Incarnation == c.predecessor && !c.predecessor.Reserved() {
		return note
	}
	return nil
}

// leftClean reports whether the last process left a partition's copy in d clean, and with
// what high watermark.
func (c *Core) leftClean(d *Dir, key assignment.Key) (clean bool, committed int64) {
	note := c.noteOf(d)
	if note == nil {
		return false, 0
	}
	_, clean = slices.BinarySearch(note.Clean[key.TopicID], key.Index)
	return clean, note.Committed[key.TopicID][key.Index]
}

// removeLastRun removes the files that tell of an earlier process, once the controller has heard
// how that stopped. If it fails, the next start is only more cautious.
func (c *Core) removeLastRun(d *Dir) {
	if d.lastRun.removed || !c.tracking() {
		return
	}
	d.lastRun.removed = true
	var names []string
	if d.lastRun.note != nil {
		names = append(names, stopFile) // While it is there, a mount trusts the page cache.
	}
	if d.lastRun.unsynced && c.cfg.Durability == replication.Synced {
		names = append(names, unsyncedFile)
	}
	if names == nil {
		return
	}
	c.runEach(d, 1, func(gated layout.Dir, _ int) error {
		for _, name := range names {
			if err := disk.RemoveAll(gated.FS, filepath.Join(gated.Path, name)); err != nil {
				return err
			}
		}
		return gated.FS.SyncDir(gated.Path)
	}, func([]error) {})
}
