package ondisk

// holder is a filesystem that has a faster way to read the files of one folder.
type holder interface {
	// hold returns a filesystem for one goroutine, which serves until release is called.
	hold(folder string) (fsys FS, release func())
}

// holding returns the faster way to a folder, if there is one.
func holding(fsys FS, folder string) (_ FS, release func()) {
	if h, ok := fsys.(holder); ok {
		return h.hold(folder)
	}
	return fsys, func() {}
}
