package local

import (
	"context"
	"sync"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/engine"
)

// InMemory starts a controller that stores nothing, for tests whose disks are in memory too.
func InMemory(cfg Config) *Controller {
	logger := engine.NewLogger(cfg.Logger)
	machine := cfg.machine()
	machine.Restart()
	active := engine.Activate(machine, memoryLog{machine}, logger.Logger, false)
	c := &Controller{Service: engine.API(active), done: make(chan struct{})}
	c.close = sync.OnceValue(func() error {
		active.Stop(ErrClosed)
		logger.Flush()
		close(c.done)
		return nil
	})
	return c
}

// memoryLog commits a record by applying it.
type memoryLog struct{ machine *engine.Machine }

func (memoryLog) Confirm(context.Context) error { return nil }

func (l memoryLog) Commit(_ context.Context, record controller.Record) (controller.Result, error) {
	return l.machine.Apply(record)
}
