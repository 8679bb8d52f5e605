package memdisk_test

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/disk"
	_ "github.com/logdirs/logdirs/internal/proof/rapidtest"
)

// actor runs steps below a folder of one filesystem.
type actor struct {
	fs    disk.FS
	root  string
	files []disk.File
	locks []io.Closer
}

func (a *actor) closeAll() {
	for _, f := range a.files {
		_ = f.Close()
	}
	for _, l := range a.locks {
		_ = l.Close()
	}
}

// step is one random operation. It returns what the caller got to see.
type step struct {
	name string
	run  func(*actor) (string, error)
}

func (s step) GoString() string { return s.name }

var paths = rapid.SampledFrom(strings.Fields("/a /b /f /g /a/f /a/g /b/f /a/b /a/b/f /b/a /b/a/b"))

func drawSteps(t *rapid.T) []step {
	mkdir := func(name string) step {
		return step{"mkdir " + name, func(a *actor) (string, error) { return "", a.fs.Mkdir(a.root+name, 0o755) }}
	}
	steps := rapid.SliceOfN(rapid.OneOf(rapid.Custom(pathStep), rapid.Custom(fileStep)), 80, 120).Draw(t, "steps")
	return append([]step{mkdir("/a"), mkdir("/b")}, steps...)
}

func pathStep(t *rapid.T) step {
	kind := rapid.SampledFrom(strings.Fields("open rename open mkdir remove syncdir rename stat readdir lock unlock")).Draw(t, "kind")
	path, other := paths.Draw(t, "path"), paths.Draw(t, "other")
	flag := rapid.SampledFrom([]int{os.O_RDWR, os.O_WRONLY, os.O_RDONLY}).Draw(t, "access") |
		rapid.SampledFrom([]int{os.O_CREATE, os.O_CREATE | os.O_APPEND, 0, os.O_CREATE | os.O_EXCL, os.O_CREATE | os.O_TRUNC, os.O_TRUNC}).Draw(t, "flag")
	return step{fmt.Sprintf("%s %s %s %#x", kind, path, other, flag), func(a *actor) (string, error) {
		name := a.root + path
		switch kind {
		case "open":
			f, err := a.fs.OpenFile(name, flag, 0o644)
			if err == nil {
				a.files = append(a.files, f)
			}
			return "", err
		case "rename":
			return "", a.fs.Rename(name, a.root+other)
		case "mkdir":
			return "", a.fs.Mkdir(name, 0o755)
		case "remove":
			return "", a.fs.Remove(name)
		case "syncdir":
			return "", a.fs.SyncDir(a.root + path[:strings.LastIndex(path, "/")] + "/.")
		case "stat":
			return showInfo(a.fs.Stat(name))
		case "readdir":
			entries, err := a.fs.ReadDir(name)
			var seen []string
			for _, e := range entries {
				seen = append(seen, fmt.Sprint(e.Name(), e.Type()))
			}
			return fmt.Sprint(seen), err
		case "lock":
			lock, err := a.fs.Lock(name)
			if err == nil {
				a.locks = append(a.locks, lock)
			}
			return "", err
		}
		if len(a.locks) == 0 {
			return "", nil
		}
		lock := a.locks[0]
		a.locks = a.locks[1:]
		return "", lock.Close()
	}}
}

func fileStep(t *rapid.T) step {
	kind := rapid.SampledFrom(strings.Fields("write writeat read readat truncate write stat close")).Draw(t, "kind")
	which, offset := rapid.IntRange(0, 5).Draw(t, "file"), rapid.Int64Range(-1, 24).Draw(t, "offset")
	data := rapid.StringOfN(rapid.RuneFrom([]rune("xyz")), 1, 12, -1).Draw(t, "data")
	return step{fmt.Sprint(kind, " ", which, offset, " ", data), func(a *actor) (string, error) {
		if len(a.files) == 0 {
			return "", nil
		}
		f, buf := a.files[len(a.files)-1-which%len(a.files)], []byte(data)
		var n int
		var err error
		switch kind {
		case "write":
			n, err = f.Write(buf)
		case "writeat":
			n, err = f.WriteAt(buf, offset)
		case "read":
			n, err = f.Read(buf)
		case "readat":
			n, err = f.ReadAt(buf, offset)
		case "truncate":
			err = f.Truncate(offset)
		case "stat":
			return showInfo(f.Stat())
		case "close":
			err = f.Close()
		}
		return string(buf[:n]), err
	}}
}

func showInfo(info os.FileInfo, err error) (string, error) {
	switch {
	case err != nil:
		return "", err
	case info.IsDir():
		return info.Name() + "/", nil
	}
	return fmt.Sprint(info.Name(), info.Size()), nil
}

// tree maps each path below dir to its content, or to "/" for a folder.
func tree(t require.TestingT, fsys disk.FS, dir string) map[string]string {
	found := map[string]string{}
	entries, err := fsys.ReadDir(dir + "/")
	require.NoError(t, err)
	for _, e := range entries {
		if !e.IsDir() {
			data, err := disk.ReadFile(fsys, dir+"/"+e.Name(), 1<<20)
			require.NoError(t, err)
			found[e.Name()] = string(data)
			continue
		}
		found[e.Name()] = "/"
		for name, content := range tree(t, fsys, dir+"/"+e.Name()) {
			found[e.Name()+"/"+name] = content
		}
	}
	return found
}
