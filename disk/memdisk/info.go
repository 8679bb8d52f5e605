package memdisk

import (
	"io/fs"
	"time"
)

// attrs is all of an fs.FileInfo but the name.
type attrs struct {
	length int32
	mode   fs.FileMode
}

func (n *node) attrs() attrs {
	a := attrs{int32(n.size()), fs.FileMode(n.perm)}
	if n.isFolder() {
		a.mode |= fs.ModeDir
	}
	return a
}

func (a attrs) Size() int64        { return int64(a.length) }
func (a attrs) Mode() fs.FileMode  { return a.mode }
func (a attrs) IsDir() bool        { return a.mode.IsDir() }
func (a attrs) ModTime() time.Time { return time.Time{} }
func (a attrs) Sys() any           { return nil }

// entryInfo is the fs.FileInfo and fs.DirEntry of a name in a folder.
type entryInfo struct {
	name string
	attrs
}

func (i *entryInfo) Name() string               { return i.name }
func (i *entryInfo) Type() fs.FileMode          { return i.mode.Type() }
func (i *entryInfo) Info() (fs.FileInfo, error) { return i, nil }

// fileInfo is the fs.FileInfo of an open file.
type fileInfo struct {
	target
	attrs
}

func (i *fileInfo) Name() string { return i.base() }
