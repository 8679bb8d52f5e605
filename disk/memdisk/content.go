package memdisk

import (
	"maps"
	"slices"
)

// maxIdleUndo is the most room, in bytes or in writes, that a closed and synced
// file keeps for its next writes.
const maxIdleUndo = 64

// maxDoubled is the size up to which a file that grows gets twice the room.
const maxDoubled = 4 << 10

// content is a file's bytes, as they are now. Without an undo log it is
// frozen: it never changes, and any number of files may share it.
type content struct {
	data []byte
	undo *undoLog
}

// noContent is what folders and new files hold.
var noContent = &content{}

// undoLog says how to get back to what is durable, so a sync only has to
// forget it.
type undoLog struct {
	writes []write
	saved  []byte // what writes overwrote or cut off, end to end
	// unwritten has what the disk holds at each offset where a failed sync left other bytes cached.
	unwritten map[int]byte
}

// write is an unsynced write or truncation.
type write struct {
	offset, saved int // where its saved bytes came from, and how many
	oldSize       int
}

func (c *content) frozen() bool { return c.undo == nil }

// unsynced counts the writes that a crash could undo.
func (c *content) unsynced() int {
	if c.frozen() {
		return 0
	}
	return len(c.undo.writes)
}

// edit readies n for a change to the bytes from start up to end, and notes how
// to undo it.
func (n *node) edit(start, end int) {
	if n.content.frozen() {
		n.content = &content{slices.Clone(n.content.data), &undoLog{}}
	}
	data, undo := n.content.data, n.content.undo
	start, end = min(start, len(data)), min(end, len(data))
	undo.saved = append(undo.saved, data[start:end]...)
	undo.writes = append(undo.writes, write{start, end - start, len(data)})
}

func (c *content) resize(size int) {
	if size <= len(c.data) {
		c.data = c.data[:size]
		return
	}
	old := len(c.data)
	if size > cap(c.data) {
		// A small log doubles, so that it is seldom copied. A large file leaves less room unused.
		c.data = append(make([]byte, 0, max(size, old+max(min(old, maxDoubled), old/8))), c.data...)
	}
	c.data = c.data[:size]
	clear(c.data[old:])
}

// undoAfter undoes all but the first k writes.
func (c *content) undoAfter(k int) {
	undo := c.undo
	for _, w := range slices.Backward(undo.writes[k:]) {
		rest := len(undo.saved) - w.saved
		c.resize(w.oldSize)
		copy(c.data[w.offset:], undo.saved[rest:])
		undo.saved = undo.saved[:rest]
	}
	undo.writes = undo.writes[:k]
}

// keepWrites undoes all but the first k writes, and makes those durable.
func (c *content) keepWrites(k int) {
	if c.frozen() {
		return
	}
	c.undoAfter(k)
	c.undo.written(c.undo.writes)
	c.undo.writes, c.undo.saved = c.undo.writes[:0], c.undo.saved[:0]
}

const sectorSize = 512

// tear undoes the writes after the one at index i, and as much of the end of that one as keep says.
func (c *content) tear(i int, keep func(n int) int) {
	c.undoAfter(i + 1)
	w := &c.undo.writes[i]
	end, cut := w.offset+w.saved, w.offset
	if len(c.data) > w.oldSize {
		end = len(c.data)
	}
	if len(c.data) >= w.oldSize { // A truncation that shortens the file is lost whole.
		cut += keep(max(end-w.offset-1, 0))
	}
	if cut < w.oldSize {
		cut = max(cut-cut%sectorSize, w.offset)
	}
	saved := c.undo.saved[len(c.undo.saved)-w.saved:]
	w.saved = min(w.saved, cut-w.offset)
	c.resize(max(w.oldSize, cut))
	copy(c.data[w.offset+w.saved:], saved[w.saved:])
}

// trim lets go of an undo log that is large and empty.
func (c *content) trim() {
	if !c.frozen() && c.unsynced() == 0 && max(cap(c.undo.writes), cap(c.undo.saved)) > maxIdleUndo {
		c.undo.writes, c.undo.saved = nil, nil
	}
}

func (c *content) clone() *content {
	if c.frozen() {
		return c
	}
	return &content{slices.Clone(c.data), &undoLog{slices.Clone(c.undo.writes), slices.Clone(c.undo.saved), maps.Clone(c.undo.unwritten)}}
}
