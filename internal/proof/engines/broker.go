package engines

import (
	"context"
	"io/fs"
	"path/filepath"
	"sync"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// Stores says how many Pebble databases a broker has.
type Stores string

// There is one in each replica's folder, or one in each log directory that its replicas share.
const (
	PerReplica Stores = "per replica"
	PerDisk    Stores = "per disk"
)

// Partition names a partition.
type Partition struct {
	Topic string
	Index int32
}

// Broker is a node with its records in Pebble. Closing the node closes those too.
type Broker struct {
	*logdirs.Node
	stores Stores
	send   Transport

	mu     sync.Mutex
	logs   map[Partition]*log
	shared map[string]*store // by log directory
}

// Open starts a broker, and sets the OnEvent and Layout of cfg for that.
func Open(ctx context.Context, cfg logdirs.Config, stores Stores, send Transport) (b *Broker, err error) {
	b = &Broker{stores: stores, send: send, logs: map[Partition]*log{}, shared: map[string]*store{}}
	cfg.OnEvent = b.onEvent
	if stores == PerDisk {
		cfg.Layout = erasing{layout.Kafka{}, b}
	}
	b.Node, err = logdirs.Open(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// onEvent does no I/O. It closes nothing either, since each store watches its own place.
func (b *Broker) onEvent(e logdirs.Event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p := Partition{e.Partition.Topic, e.Partition.Index}
	switch e.Kind {
	case logdirs.DirChanged:
		if s := b.shared[e.Dir.Path]; e.LogDir != nil && (s == nil || s.place != e.LogDir) {
			b.shared[e.Dir.Path] = &store{place: e.LogDir}
		}
	case logdirs.Created, logdirs.Opened:
		b.logs[p] = b.newLog(e.Replica)
		go b.replicate(p, b.logs[p])
	case logdirs.Offline, logdirs.Removed:
		delete(b.logs, p)
	default:
	}
}

// newLog needs b.mu held.
func (b *Broker) newLog(r *logdirs.Replica) *log {
	if b.stores == PerDisk {
		return newLog(r, b.shared[r.Dir()])
	}
	return newLog(r, &store{place: r})
}

func (b *Broker) log(p Partition) (*log, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.logs[p] == nil {
		return nil, errcode.NotLeaderOrFollower
	}
	return b.logs[p], nil
}

// Produce appends a record on the leader, and returns its offset once it is committed.
func (b *Broker) Produce(ctx context.Context, p Partition, value string) (int64, error) {
	l, err := b.log(p)
	if err != nil {
		return 0, err
	}
	end, err := l.replica.Append(func(at replication.Position) (int64, error) {
		return 1, l.write(at.Offset, Record{at.Epoch, value})
	})
	if err != nil {
		return 0, err
	}
	return end.Offset - 1, l.replica.WaitCommitted(ctx, end)
}

// Consume returns the committed records that this broker has, whether it leads or not.
func (b *Broker) Consume(p Partition) (records []Record, err error) {
	l, err := b.log(p)
	if err != nil {
		return nil, err
	}
	committed := l.replica.Offsets().Committed
	if committed == 0 {
		return nil, nil // The log may not be open yet.
	}
	err = l.replica.Read(func() (err error) { records, err = l.read(0, committed); return err })
	return records, err
}

// MoveTo moves a replica to another log directory.
func (b *Broker) MoveTo(ctx context.Context, p Partition, dir string) error {
	var target *log // It stays open from the first call to the second, and closes when its replica ends.
	return b.Move(ctx, p.Topic, p.Index, dir, func(_ context.Context, from, to *logdirs.Replica) error {
		b.mu.Lock()
		source := b.logs[p]
		known := source != nil && source.replica == from && b.shared[dir] != nil
		if known && target == nil {
			target = b.newLog(to)
		}
		b.mu.Unlock()
		if !known {
			return errors.Wrap(errcode.NotLeaderOrFollower, "the events have yet to show both ends of the move")
		}
		return source.copyTo(target)
	})
}

// erasing is a layout that deletes a copy's keys from the shared store before its folder. The node
// repeats that until it has worked, also after a restart, which no event would do.
type erasing struct {
	layout.Layout
	broker *Broker
}

func (e erasing) Purge(d layout.Dir, c layout.Copy) error {
	prefix, err := readPrefix(d.FS, filepath.Join(d.Path, c.Name))
	if err == nil {
		err = e.broker.erase(d.Path, prefix)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil // It never had keys, or an earlier call got further than this.
	}
	if err != nil {
		return err
	}
	return e.Layout.Purge(d, c)
}

func (b *Broker) erase(dir string, prefix []byte) error {
	b.mu.Lock()
	k := keys{b.shared[dir], prefix}
	b.mu.Unlock()
	if k.store == nil {
		return errClosed
	}
	if err := k.store.open(); err != nil {
		return err
	}
	if err := k.Truncate(0); err != nil {
		return err
	}
	return k.Sync()
}
