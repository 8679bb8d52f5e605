package disk

import "io"

// Flusher makes all changes to one filesystem durable at once. That is much
// faster than a sync for each of many files, but it also waits for whatever else
// has been written there, so it does not pay for a few.
type Flusher interface {
	// Flush fails if any write to the filesystem has failed since the Flusher
	// was opened.
	Flush() error
	io.Closer
}

// FlushFS is an [FS] that can sync a whole filesystem. It is optional.
type FlushFS interface {
	FS
	// Flusher returns a Flusher for the filesystem that holds dir, or nil if each
	// file there must be synced by itself.
	Flusher(dir string) Flusher
}

// OpenFlusher returns a [Flusher] for the filesystem that holds dir, or nil if
// there is none. Open it before the writes that it is to cover.
//
// [OS] has one for ext4, XFS, Btrfs and tmpfs, from Linux 5.8 on. A type that
// embeds OS does not inherit it, since its paths and syncs may be its own.
func OpenFlusher(fsys FS, dir string) Flusher {
	switch fsys := fsys.(type) {
	case OS, *OS:
		return openFlusher(dir)
	case FlushFS:
		return fsys.Flusher(dir)
	}
	return nil
}
