package nodetest

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/replication"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/internal/stage"
)

var errDead = errors.New("the process has ended")

// process is one life of a broker, and its [Controller]. Goroutines cannot be
// killed, so those of a dead process run on, cut off from the disks and the network.
type process struct {
	*machine
	fs    *memdisk.FS
	alive context.Context
	die   context.CancelFunc
	// The cluster's mu guards these, which are set once Start has returned.
	broker Broker
	node   *logdirs.Node
	close  func()
	// moves belongs to the playing goroutine.
	moves []*move

	// crashIn counts down the changes to disks until the power fails.
	crashIn            atomic.Int64
	powerCut, stopping atomic.Bool
}

func (m *machine) start() stage.Reason {
	if m.running() {
		return stage.Running
	}
	m.bury()
	c, p := m.cluster, &process{machine: m, fs: memdisk.New()}
	p.alive, p.die = context.WithCancel(c.ctx)
	m.process = p
	c.emit(sim.Event{Kind: sim.Started, Broker: m.id})
	for _, d := range m.drives {
		p.hook(d)
		p.fs.Mount(d.path, d.Disk.Disk)
		if d.view == unmounted {
			p.fs.Unmount(d.path) // The mount point stays.
		}
		if !d.sound() {
			d.emit(sim.Troubled)
		}
	}
	world := &Process{Config: m.config(p), Controller: p, Listen: p.listen, Dial: p.dial}
	go c.guarded(p.alive, func() { p.live(world) })
	return stage.Applied
}

func (p *process) live(world *Process) {
	c := p.cluster
	b, err := c.host.Start(p.alive, world)
	if err != nil {
		c.suspect(err.Error())
		p.end(sim.Event{Kind: sim.Exited, Text: err.Error()})
		return
	}
	node := b.Node()
	c.locked(func() {
		p.broker, p.node = b, node
		p.close = sync.OnceFunc(func() {
			c.guarded(p.alive, func() {
				_ = b.Close() // The checker judges how it went.
			})
		})
	})
	select {
	case <-p.alive.Done():
	case <-node.Done():
		if p.stopping.Load() {
			return
		}
		p.end(sim.Event{Kind: sim.Exited, Text: node.Err().Error()})
	}
	if !p.stopping.Load() {
		p.close()
	}
}

// lists reports whether the node has a directory at the disk's path, online or not.
func (p *process) lists(d *drive) bool {
	return slices.ContainsFunc(p.node.Summary().Dirs, func(dir logdirs.DirStatus) bool { return mountedAt(dir.Path, d.path) })
}

// mountedAt reports whether a path of the node's is that of a bay.
func mountedAt(dir, path string) bool { return filepath.ToSlash(dir) == path }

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

func (p *process) hook(d *drive) {
	root := d.path + "/"
	d.Hook = func(op memdisk.Op, path string) error {
		return p.access(d, op, strings.TrimPrefix(filepath.ToSlash(path), root))
	}
}

// access runs before each of the process's operations on a disk. name is relative to the disk,
// unless it is the disk's own path.
func (p *process) access(d *drive, op memdisk.Op, name string) error {
	if op.Mutates() && p.crashIn.Add(-1) == 0 {
		p.powerCut.Store(true)
		p.end(sim.Event{Kind: sim.Killed})
	}
	if p.dead() {
		return errDead
	}
	folder, _, inReplica := strings.Cut(name, "/")
	inReplica = inReplica && folder != ""
	if inReplica && (op == memdisk.OpCreate || op == memdisk.OpWrite) {
		p.checkGate(d, name)
	}
	hangs := inReplica && op == memdisk.OpWrite && !nodesOwn(name) && d.hangOne.CompareAndSwap(true, false)
	err := d.meet(op, hangs, p.alive.Done())
	if p.dead() {
		return errDead
	}
	if err != nil {
		p.cluster.locked(func() { p.failing(d, op, folder, err) })
	}
	return err
}

// failing tells the checker what an operation's error means. It needs the cluster's mu.
func (p *process) failing(d *drive, op memdisk.Op, folder string, err error) {
	c := p.cluster
	if d.failedAt.IsZero() && (errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EROFS)) {
		d.failedAt = time.Now()
		p.observe(sim.Event{Kind: sim.Failed, Disk: d.name})
	}
	// A failed sync drops what was not synced, which may have been committed.
	if f, ok := layout.ParseName(folder); ok && op == memdisk.OpSync && c.shape.Durability == replication.Unsynced {
		if partition, ok := c.view.Lookup(f.Topic, f.Index); ok {
			d.lose(sim.Shortened, partition.Key)
		}
	}
}

// checkGate checks G2. On a disk without delays an operation takes no time, so none that the
// gate admitted before a failure is still under way after it.
func (p *process) checkGate(d *drive, name string) {
	c := p.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if !d.failedAt.IsZero() && time.Since(d.failedAt) > latency && !d.delays.Load() && !p.dead() {
		c.fail(c.violation(sim.G2, "b%d wrote to %s on %s, %s after that disk had returned a fatal error: is that write outside the gate, or was the error swallowed?",
			p.id, name, d.name, time.Since(d.failedAt)))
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

func (p *process) CreateTopic(_ context.Context, name string, partitions, replicationFactor int, options ...controller.TopicOption) (dirid.ID, error) {
	topic := controller.Topic{Name: name, Partitions: partitions, ReplicationFactor: replicationFactor}
	p.cluster.locked(func() { topic.ID = p.cluster.newID() })
	for _, option := range options {
		option(&topic)
	}
	return topic.ID, p.order(controller.Request{CreateTopic: &topic})
}

func (p *process) CreatePartitions(_ context.Context, name string, total int, replicas ...[]int32) error {
	return p.order(controller.Request{CreatePartitions: &controller.Growth{Topic: name, Total: total, Replicas: replicas}})
}

func (p *process) order(req controller.Request) error {
	if p.dead() {
		return errDead
	}
	return p.cluster.order(req)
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
