// Package ondisk is what the logdirs command does to log directories: it
// describes, verifies, rearranges and repairs them.
//
// Whatever writes holds Kafka's locks, so the broker must be stopped. It can be
// killed at any step, and the same call then finishes the job.
package ondisk

import (
	stderrors "errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/pkg/errors"
	"golang.org/x/sync/errgroup"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/plan"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

// Tool works on one machine's directories.
type Tool struct {
	FS FS
	// Config is the broker's server.properties, or nil if none was given.
	Config *metaprops.ServerConfig
	// ConfigPath is where Config came from.
	ConfigPath string
	// Overrides are the settings, each key=value, that replaced the file's in Config.
	Overrides []string
	// Note, if set, is told what the operator should know along the way.
	Note func(string)
	// MinFree is the share of a disk that no move may fill.
	MinFree plan.Percent
	// AllowUnmounted has the directories to format although their volume seems not to be mounted.
	AllowUnmounted []string
	// StateDir, if set, is a folder outside the log directories for what must be known when all of them are missing.
	StateDir string

	// formatting is whom [Tool.Format] is giving the directories to.
	formatting metaprops.Identity
	// frozen, if set, says whether a directory takes no writes. See [Watched].
	frozen func(dir string) bool
	// progress, if set, is told of each run of bytes that has been copied or compared.
	progress func(bytes int64)
	// workers bounds parallel work. 0 picks a number for the machine.
	workers int
	// batchBytes is how much a move carries at a time. 0 means a gibibyte.
	batchBytes int64
	// fewReplicas is the largest batch whose files are synced one by one. 0 means 16.
	fewReplicas int
}

func (t Tool) notef(format string, args ...any) {
	if t.Note != nil {
		t.Note(fmt.Sprintf(format, args...))
	}
}

func (t Tool) identity() metaprops.Identity {
	if t.Config == nil {
		return metaprops.Identity{}
	}
	return metaprops.Identity{NodeID: t.Config.NodeID}
}

func (t Tool) load(paths []string) []metaprops.Dir {
	dirs := make([]metaprops.Dir, len(paths))
	for i, path := range paths {
		dirs[i] = metaprops.Load(t.FS, path)
	}
	return dirs
}

func (t Tool) layoutOf(d metaprops.Dir) layout.Dir {
	return layout.Dir{FS: t.FS, Path: d.Path, ID: d.Props.DirectoryID}
}

// each calls do for 0 to n-1, several at once, and stops at the first error.
func (t Tool) each(n int, do func(i int) error) error {
	workers := t.workers
	if workers == 0 {
		workers = min(2*runtime.GOMAXPROCS(0), 16)
	}
	var (
		group errgroup.Group
		next  atomic.Int64
	)
	for range min(workers, n) {
		group.Go(func() error {
			for i := next.Add(1) - 1; i < int64(n); i = next.Add(1) - 1 {
				if err := do(int(i)); err != nil {
					next.Store(int64(n))
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

type locks []io.Closer

func (l locks) release() {
	for _, lock := range l {
		lock.Close()
	}
}

// lock takes the lock of every directory, or of none.
func (t Tool) lock(paths ...string) (locks, error) {
	var (
		held     locks
		noRoom   error
		failures []error
	)
	for _, path := range paths {
		lock, err := t.FS.Lock(filepath.Join(path, disk.LockFile))
		switch {
		case err == nil:
			held = append(held, lock)
		case errors.Is(err, disk.ErrLocked):
			failures = append(failures, errors.Wrapf(disk.ErrLocked, "%s is in use, so stop its broker first", path))
		case isFull(err):
			// Nobody holds a lock file that cannot even be created, and any
			// other directory's lock keeps the broker from starting.
			noRoom = err
		default:
			failures = append(failures, errors.Wrapf(err, "cannot lock %s%s", path, t.whoOwns(path, err)))
		}
	}
	if len(held) == 0 {
		failures = append(failures, noRoom)
	}
	if err := stderrors.Join(failures...); err != nil {
		held.release()
		return nil, err
	}
	return held, nil
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

func (t Tool) exists(path string) (bool, error) {
	_, err := t.FS.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, errors.WithStack(err)
}

func (t Tool) syncDirs(paths ...string) error {
	for _, path := range paths {
		if err := t.FS.SyncDir(path); err != nil {
			return errors.WithStack(err)
		}
	}
	return nil
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellQuote makes text one word for a POSIX shell.
func ShellQuote(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// command returns a logdirs command line that is safe to paste into a shell.
func command(args ...string) string {
	line := "logdirs"
	for _, arg := range args {
		line += " " + ShellQuote(arg)
	}
	return line
}

// directorySetting matches the settings that say which node has which directories.
var directorySetting = regexp.MustCompile(`(^|\.)log\.dirs?$|^(node|broker)\.id$|^process\.roles$|^controller\.quorum\.|^config\.providers(\.[^.]+\.class)?$`)

// configured returns a command line that passes the configuration on.
func (t Tool) configured(args ...string) string {
	if t.Config != nil {
		args = append(args, "-c", t.ConfigPath)
	}
	for _, override := range t.Overrides {
		// The others may be secrets, and no command that is suggested reads them.
		if key, _, _ := strings.Cut(override, "="); directorySetting.MatchString(key) {
			args = append(args, "--override", override)
		}
	}
	return command(args...)
}

func (t Tool) repairCommand(args ...string) string {
	return t.configured(append([]string{"repair"}, args...)...)
}

// formatCommand returns the command line that formats the blank directories. The cluster's ID may be unknown.
func (t Tool) formatCommand(clusterID *string, flags ...string) string {
	args := append([]string{"format", "-g", "-t", clusterIDWord(clusterID)}, flags...)
	if t.Config == nil {
		args = append(args, "-c", "FILE")
	}
	return t.configured(args...)
}

// Count writes n with a noun that takes an s in the plural.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
