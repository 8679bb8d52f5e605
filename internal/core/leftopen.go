package core

import (
	"io"
	"io/fs"
	"sync"
)

// openFiles has the files and locks that the host has open through a copy's FS. An engine that
// fails halfway can forget one, which would keep the disk from being unmounted and checked.
type openFiles struct {
	mu   sync.Mutex
	open map[*openFile]struct{}
}

// openFile is closed once, by the host or else by the node.
type openFile struct {
	among *openFiles
	file  io.Closer
}

// track remembers a file until the result is closed. The caller has a hold.
func (c *Copy) track(file io.Closer) io.Closer {
	if c.files.Load() == nil {
		c.files.CompareAndSwap(nil, &openFiles{open: map[*openFile]struct{}{}})
	}
	f := &openFile{c.files.Load(), file}
	f.among.mu.Lock()
	defer f.among.mu.Unlock()
	f.among.open[f] = struct{}{}
	return f
}

func (f *openFile) Close() error {
	f.among.mu.Lock()
	_, open := f.among.open[f]
	delete(f.among.open, f)
	f.among.mu.Unlock()
	if !open {
		return fs.ErrClosed
	}
	return f.file.Close()
}

// closeForgotten closes what is still open when the host has let go, and so can no longer be used.
// It does not wait, since closing can hang with the disk.
func (o *openFiles) closeForgotten() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for f := range o.open {
		go f.Close()
	}
}
