package nodetest

import (
	"context"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/sim"
)

var errDead = errors.New("the process has ended")

// process is one life of a broker, and its [logdirs.Controller]. Goroutines cannot be
// killed, so those of a dead process run on, cut off from the disks and the network.
type process struct {
	*machine
	fs    *memdisk.FS
	alive context.Context
	die   context.CancelFunc
	// broker is guarded by the cluster's mu. Both are set once Start has returned.
	broker Broker
	close  func() error

	// crashIn counts down the changes to disks until the power fails.
	crashIn            atomic.Int64
	powerCut, stopping atomic.Bool
}

func (m *machine) start() {
	if m.running() {
		return
	}
	m.powerDown()
	c, p := m.cluster, &process{machine: m, fs: memdisk.New()}
	p.alive, p.die = context.WithCancel(c.ctx)
	m.process = p
	c.emit(sim.Event{Kind: sim.Started, Broker: m.id})
	m.identify()
	for _, d := range m.drives {
		p.mount(d)
		if d.troubled || d.blank(c) {
			c.emit(sim.Event{Kind: sim.Troubled, Broker: m.id, Disk: d.name})
		}
	}
	cfg := m.config(p.fs)
	cfg.Controller = p
	go p.live(&Process{Config: cfg, Listen: p.listen, Dial: p.dial})
}

func (d *drive) blank(c *cluster) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return d.id.Reserved()
}

func (p *process) live(world *Process) {
	c := p.cluster
	b, err := c.host.Start(p.alive, world)
	if err != nil {
		c.suspect(err.Error())
		p.end(sim.Event{Kind: sim.Exited, Text: err.Error()})
		return
	}
	c.mu.Lock()
	p.broker, p.close = b, sync.OnceValue(b.Close)
	c.mu.Unlock()
	select {
	case <-p.alive.Done():
	case <-b.Node().Done():
		if p.stopping.Load() {
			return
		}
		p.end(sim.Event{Kind: sim.Exited, Text: b.Node().Err().Error()})
	}
	if !p.stopping.Load() {
		_ = p.close() // It is bound to fail, with no disk left.
	}
}

func (p *process) dead() bool { return p.alive.Err() != nil }

// end ends the process with the given event, unless it is dead.
func (p *process) end(e sim.Event) {
	p.cluster.mu.Lock()
	defer p.cluster.mu.Unlock()
	p.observe(e)
	p.die()
}

// observe passes on an event of a living process. The caller holds the cluster's mu.
func (p *process) observe(e sim.Event) {
	if !p.dead() {
		e.Broker = p.id
		p.cluster.observe(e)
	}
}

func (p *process) emit(e sim.Event) {
	p.cluster.mu.Lock()
	defer p.cluster.mu.Unlock()
	p.observe(e)
}

func (p *process) mount(d *drive) {
	d.Hook = func(op memdisk.Op, path string) error { return p.access(d, op, path) }
	p.fs.Mount(d.path, d.Disk.Disk)
}

// access runs before each of the process's operations on a disk.
func (p *process) access(d *drive, op memdisk.Op, path string) error {
	if op.Mutates() && p.crashIn.Add(-1) == 0 {
		p.powerCut.Store(true)
		p.end(sim.Event{Kind: sim.Killed})
	}
	if p.dead() {
		return errDead
	}
	inReplica := strings.Contains(strings.TrimPrefix(filepath.ToSlash(path), d.path+"/"), "/")
	if inReplica && (op == memdisk.OpCreate || op == memdisk.OpWrite) {
		p.checkGate(d, path)
	}
	err := d.meet(op, p.alive.Done())
	if errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EROFS) {
		p.cluster.mu.Lock()
		defer p.cluster.mu.Unlock()
		if d.failedAt.IsZero() && !p.dead() {
			d.failedAt = time.Now()
			p.observe(sim.Event{Kind: sim.Failed, Disk: d.name})
		}
	}
	return err
}

// checkGate checks G2. On a disk without delays an operation takes no time, so none that the
// gate admitted before a failure is still under way after it.
func (p *process) checkGate(d *drive, path string) {
	c := p.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if !d.failedAt.IsZero() && time.Since(d.failedAt) > latency && !d.delays.Load() && !p.dead() {
		c.fail(c.violation(sim.G2, "b%d wrote to %s, %s after its disk had returned a fatal error: is that write outside the gate?",
			p.id, strings.TrimPrefix(filepath.ToSlash(path), mountRoot), time.Since(d.failedAt)))
	}
}

// call makes a request over the machine's link, unless the process is dead.
func call[Req, Resp any](ctx context.Context, p *process, e sim.Event, req Req, send func(context.Context, Req) (Resp, error)) (none Resp, err error) {
	if p.dead() {
		return none, errDead
	}
	e.Kind = sim.Sent
	p.emit(e)
	return send(ctx, req)
}

func (p *process) Register(ctx context.Context, req heartbeat.Registration) (int64, error) {
	if !p.dead() {
		p.identify()
	}
	return call(ctx, p, sim.Event{Registration: &req}, req, p.link.Register)
}

func (p *process) Heartbeat(ctx context.Context, req heartbeat.Request) (heartbeat.Response, error) {
	return call(ctx, p, sim.Event{Heartbeat: &req}, req, p.link.Heartbeat)
}

func (p *process) AssignReplicasToDirs(ctx context.Context, req assignment.Request) (assignment.Response, error) {
	return call(ctx, p, sim.Event{Assign: &req}, req, p.link.AssignReplicasToDirs)
}

func (p *process) AlterPartition(ctx context.Context, req assignment.ISRRequest) (assignment.ISRResponse, error) {
	return call(ctx, p, sim.Event{Alter: &req}, req, p.link.AlterPartition)
}

func (p *process) Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error {
	return p.link.Watch(ctx, scope, func(u assignment.Update) {
		if !p.dead() {
			p.emit(sim.Event{Kind: sim.Delivered, Update: &u})
			apply(u)
		}
	})
}
