package disk

// DropCache drops a file's clean pages from the cache, so that it is next read from the disk.
// After a sync has failed, Linux keeps the pages that were not written, and takes them for clean.
//
// A [File] that wraps another or has a cache of its own provides a method DropCache() error. For
// any other that is not the operating system's, and outside Linux, this does nothing.
func DropCache(f File) error {
	if own, ok := f.(interface{ DropCache() error }); ok {
		return own.DropCache()
	}
	return dropCache(f)
}
