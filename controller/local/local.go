// Package local runs the controller inside the program, with its state in one
// directory. It suits nodes that share a process; package quorum serves nodes
// on several machines.
//
// Every call returns only when its effect is on disk, so the next run finds the
// topics and each replica's directory.
package local

import (
	"cmp"
	"context"
	stderrors "errors"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/engine"
	"github.com/logdirs/logdirs/controller/internal/store"
)

// ErrClosed is the error of calls on a closed [Controller].
var ErrClosed = errors.New("the controller is closed")

// Config holds the settings of a [Controller].
type Config struct {
	// ClusterID is required. A store remembers it and refuses another.
	ClusterID string
	// BrokerSessionTimeout and PreferredElectionInterval are as in [controller.Config].
	BrokerSessionTimeout, PreferredElectionInterval time.Duration
	// Logger defaults to [slog.Default]. The controller never waits for it.
	Logger *slog.Logger
}

func (cfg Config) machine() *engine.Machine {
	return engine.NewMachine(controller.Config{
		ClusterID: cfg.ClusterID, BrokerSessionTimeout: cfg.BrokerSessionTimeout, PreferredElectionInterval: cfg.PreferredElectionInterval,
	})
}

// Controller is a durable controller in this process. Its methods are those of
// [controller.Service], which makes it a logdirs.Controller.
type Controller struct {
	controller.Service
	close func() error
	done  chan struct{}
}

// Open starts the controller whose state is in the directory path, or a new
// one, creating the directory if need be. Every broker starts fenced, since the
// nodes of the last run ended with it.
//
// A store that cannot be used is left as it is. The error then wraps
// [controller.ErrDamaged], [controller.ErrNewer], errcode.InconsistentClusterID
// or, if it is open already, disk.ErrLocked.
func Open(path string, cfg Config) (*Controller, error) {
	c, err := open(path, cfg)
	return c, errors.WithMessagef(err, "open the controller in %q", path)
}

func open(dir string, cfg Config) (*Controller, error) {
	if cfg.ClusterID == "" {
		return nil, errors.New("Config.ClusterID is empty")
	}
	lock, err := store.Lock(dir, store.QuorumFile)
	if err != nil {
		return nil, err
	}
	logger := engine.NewLogger(cfg.Logger)
	machine := cfg.machine()
	log, err := openLog(filepath.Join(dir, store.LocalFile), machine, logger.Logger)
	if err != nil {
		logger.Flush()
		return nil, stderrors.Join(err, lock.Close())
	}
	active := engine.Activate(machine, log, logger.Logger, false)
	c := &Controller{Service: engine.API(active), done: make(chan struct{})}
	c.close = sync.OnceValue(func() error {
		defer close(c.done)
		defer logger.Flush()
		failure := context.Cause(log.ctx)
		if failure != nil {
			logger.Error("the controller has stopped", "error", failure)
		}
		active.Stop(cmp.Or(failure, ErrClosed))
		return errors.WithStack(stderrors.Join(failure, log.close(), lock.Close()))
	})
	context.AfterFunc(log.ctx, func() {
		if !errors.Is(context.Cause(log.ctx), ErrClosed) {
			_ = c.close()
		}
	})
	return c, nil
}

// Done is closed once the controller has stopped and released its directory: after
// [Controller.Close], or by itself when its disk has failed or is full. Watches and
// calls then return [controller.ErrDiskFailed], and nodes keep serving as they are.
func (c *Controller) Done() <-chan struct{} { return c.done }

// Close stops the controller and releases its directory. Watches and later calls
// return [ErrClosed]. If the controller had stopped by itself, the error says why.
// Closing again does nothing.
func (c *Controller) Close() error { return c.close() }
