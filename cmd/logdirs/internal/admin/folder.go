package admin

import "io/fs"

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

// permissions are a file's mode and owners.
type permissions struct {
	mode     fs.FileMode
	uid, gid int
}

// permitter is a filesystem that gives a file's permissions faster than all of its attributes.
type permitter interface {
	permissions(name string) (permissions, error)
}

func permissionsOf(fsys FS, name string) (permissions, error) {
	if p, ok := fsys.(permitter); ok {
		return p.permissions(name)
	}
	info, err := fsys.Stat(name)
	if err != nil {
		return permissions{}, err
	}
	a := attributesOf(info)
	return permissions{info.Mode().Perm(), a.uid, a.gid}, nil
}
