package memdisk

import "github.com/logdirs/logdirs/disk"

var _ disk.FlushFS = (*FS)(nil)

// Flusher implements disk.FlushFS. A hook sees each flush as an [OpSyncDir] of dir.
func (m *FS) Flusher(dir string) disk.Flusher { return flusher{m.route(dir)} }

// flusher stays with its disk, whatever is mounted at the path later.
type flusher struct{ route }

func (flusher) Close() error { return nil }

func (f flusher) Flush() error {
	if err := f.enter(OpSyncDir); err != nil {
		return err
	}
	defer f.leave()
	f.disk.sync(f.disk.root)
	f.disk.root.walk(func(_, n *node) { f.disk.sync(n) })
	return nil
}
