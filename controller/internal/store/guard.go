package store

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/controller"
)

// closeTimeout is how long a bolt file gets to close after a memory fault.
const closeTimeout = time.Second

// errFault marks a panic that [catch] has recovered from.
var errFault = errors.New("a page cannot be read")

// catch calls f. Bolt reads through a memory map and trusts its pages, so a dead
// disk is a memory fault and a damaged page is a panic. Both become errors.
func catch(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = errors.WithStack(fmt.Errorf("%w: %v", errFault, fault))
		}
	}()
	return f()
}

// Failed returns the error with which a controller stops when it cannot use a file.
func Failed(file string, cause error) error {
	return errors.WithStack(fmt.Errorf("%w: %s: %w", controller.ErrDiskFailed, file, cause))
}

// Guarded is an open bolt file whose faults cannot end the process.
type Guarded[DB io.Closer] struct {
	db     DB
	header *os.File
	// faulted ends at the first fault, which may leave bolt's locks held for good.
	faulted context.Context
	fault   context.CancelCauseFunc
}

// Guard calls open, which opens file.
func Guard[DB io.Closer](file string, open func() (DB, error)) (*Guarded[DB], error) {
	header, err := os.Open(file)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	g := &Guarded[DB]{header: header}
	g.faulted, g.fault = context.WithCancelCause(context.Background())
	err = catch(func() (err error) {
		g.db, err = open()
		return err
	})
	if err != nil {
		_ = header.Close()
		return nil, errors.WithStack(err)
	}
	return g, nil
}

// Do calls use. It abandons a call that is under way when another meets a fault, so
// the caller may read what use has set only if the error is nil.
func (g *Guarded[DB]) Do(use func(DB) error) error {
	if err := context.Cause(g.faulted); err != nil {
		return err
	}
	// Bolt looks at its two header pages while it holds its locks. Reading them here
	// finds most dead disks before that, so that the file can still be closed.
	for _, offset := range [...]int64{0, int64(os.Getpagesize())} {
		if _, err := g.header.ReadAt(make([]byte, 1), offset); err != nil {
			return errors.Wrap(err, "read the header")
		}
	}
	done := make(chan error, 1)
	go func() { done <- catch(func() error { return use(g.db) }) }()
	select {
	case err := <-done:
		if errors.Is(err, errFault) {
			g.fault(err)
		}
		return err
	case <-g.faulted.Done():
		return context.Cause(g.faulted)
	}
}

// Close closes the file. No call of Do may be under way.
func (g *Guarded[DB]) Close() error {
	defer g.header.Close()
	if g.faulted.Err() == nil {
		return errors.WithStack(g.db.Close())
	}
	done := make(chan error, 1)
	go func() { done <- g.db.Close() }()
	select {
	case err := <-done:
		return errors.WithStack(err)
	case <-time.After(closeTimeout):
		return errors.Errorf("%s stays open until the process ends", g.header.Name())
	}
}
