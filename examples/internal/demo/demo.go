// Package demo holds what the examples share: a temporary folder, a cluster in
// one process that replicates its logs, and a way to lose a disk.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/logdirs/logdirs/metaprops"
)

// Main runs an example in a temporary folder, which it removes afterwards, also
// on Ctrl-C or when the reader of the output goes away.
func Main(run func(ctx context.Context, root string, out io.Writer) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	root, err := os.MkdirTemp("", "logdirs-")
	if err == nil {
		err = errors.Join(run(ctx, root, os.Stdout), os.RemoveAll(root))
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Destroy removes a log directory from under its node.
func Destroy(dir string) error {
	// A disk goes all at once, where the system lets an open folder be renamed.
	if gone := dir + ".gone"; os.Rename(dir, gone) == nil {
		dir = gone
	}
	err := os.RemoveAll(dir)
	if _, statErr := os.Stat(filepath.Join(dir, metaprops.FileName)); statErr != nil {
		return nil // the rest may stay, as the lock file does on Windows
	}
	return err
}

// Append adds data to the end of a file, durably.
func Append(name string, data []byte) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// Until waits for done to report true, and gives up after ten seconds.
func Until(ctx context.Context, what string, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	for !done() {
		select {
		case <-time.After(time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("wait until %s: %w", what, ctx.Err())
		}
	}
	return nil
}
