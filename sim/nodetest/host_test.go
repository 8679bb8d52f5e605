package nodetest_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
	"github.com/logdirs/logdirs/sim/nodetest"
)

// flaw is the one thing that a test's host does wrong.
type flaw string

const (
	sound         flaw = ""
	earlySync     flaw = "reports a sync too early"
	earlyAck      flaw = "acknowledges before the commit"
	noTruncation  flaw = "skips truncation"
	outsideGate   flaw = "writes outside the gate"
	noDirSync     flaw = "does not sync a new file's directory"
	tornTail      flaw = "trusts a torn tail"
	shortCopy     flaw = "copies too little in a move"
	swallowsError flaw = "swallows a write error"
	dirtyRead     flaw = "reads past the high watermark"
	uncutFile     flaw = "leaves a truncated file uncut"
	lastEpochOnly flaw = "recovers only the last epoch"
	swallowsSync  flaw = "swallows a sync error"
	noAttach      flaw = "attaches no log"
	holdsMutex    flaw = "holds a mutex across a sync"
	realFiles     flaw = "uses package os"
	panics        flaw = "panics in a read"
)

// broker is a small replicating host. Its log is a file with a leader epoch and a record on each line.
type broker struct {
	*nodetest.Process
	flaw flaw
	node *logdirs.Node
	mu   sync.Mutex
}

func hostWith(f flaw) nodetest.Host {
	host := nodetest.Host{Start: func(ctx context.Context, p *nodetest.Process) (nodetest.Broker, error) {
		b := &broker{Process: p, flaw: f}
		cfg := p.Config
		cfg.OnEvent = func(e logdirs.Event) {
			if e.Kind == logdirs.Created || e.Kind == logdirs.Opened {
				go b.keep(ctx, e.Replica)
			}
		}
		listener, err := p.Listen("tcp", p.Config.Listeners[0].Host+":9092")
		if err != nil {
			return nil, err
		}
		b.node, err = logdirs.Open(ctx, cfg)
		if err == nil {
			go b.accept(ctx, listener)
		}
		return b, err
	}}
	if f == shortCopy {
		var begun sync.Map
		host.Copy = func(ctx context.Context, from, to *logdirs.Replica) error {
			if _, second := begun.LoadOrStore(to, true); second {
				return nil
			}
			return logdirs.CopyFiles(ctx, from, to)
		}
	}
	return host
}

func (b *broker) Node() *logdirs.Node { return b.node }
func (b *broker) Close() error        { return b.node.Close() }

func (b *broker) log(topic string, partition int32) (*lineLog, error) {
	r, err := b.node.Replica(topic, partition)
	if err != nil {
		return nil, err
	}
	if l, ok := r.Log().(*lineLog); ok {
		return l, nil
	}
	return nil, errcode.NotLeaderOrFollower
}

func (b *broker) Write(ctx context.Context, topic string, partition int32, record string) error {
	l, err := b.log(topic, partition)
	if err != nil {
		return err
	}
	end, err := l.Append(func(at replication.Position) (int64, error) { return 1, l.write(fmt.Sprint(at.Epoch, " ", record)) })
	if err != nil || b.flaw == earlyAck {
		return err
	}
	return l.WaitCommitted(ctx, end)
}

func (b *broker) Read(_ context.Context, topic string, partition int32) (records []string, err error) {
	if b.flaw == panics {
		panic("no reads today")
	}
	l, err := b.log(topic, partition)
	if err != nil {
		return nil, err
	}
	_, err = l.ServeConsumer(replication.NoEpoch, 0, func(until int64) error {
		if b.flaw == dirtyRead {
			until = l.Offsets().End
		}
		lines, err := l.between(0, until)
		for _, line := range lines {
			_, record, _ := strings.Cut(line, " ")
			records = append(records, record)
		}
		return err
	})
	return records, err
}

type request struct {
	Topic string
	Fetch replication.Fetch
}

type reply struct {
	Answer replication.Answer
	Lines  []string
}

func (b *broker) accept(ctx context.Context, listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go func() {
			defer conn.Close()
			var req request
			if json.NewDecoder(conn).Decode(&req) != nil {
				return
			}
			if r, err := b.serve(ctx, req); err == nil {
				_ = json.NewEncoder(conn).Encode(r) // The follower asks again.
			}
		}()
	}
}

func (b *broker) serve(ctx context.Context, req request) (r reply, err error) {
	l, err := b.log(req.Topic, req.Fetch.Partition.Index)
	if err != nil {
		return r, err
	}
	r.Answer, err = l.WaitFetch(ctx, time.Second, req.Fetch, func(until int64) (err error) {
		r.Lines, err = l.between(req.Fetch.From.Offset, until)
		return err
	})
	return r, err
}

// keep attaches a log, and follows its leader until the replica ends.
func (b *broker) keep(ctx context.Context, r *logdirs.Replica) {
	l := &lineLog{Replica: r, broker: b, fs: b.Config.FS}
	if b.flaw == realFiles {
		l.fs = disk.OS{}
	}
	if b.flaw == noAttach {
		b.Config.Logger.With("partition", r.Partition().Name()).Warn("no log is attached")
		return
	}
	if r.Attach(l) != nil {
		return
	}
	if b.flaw == outsideGate {
		go func() {
			for ; ctx.Err() == nil; time.Sleep(time.Second) {
				_ = disk.WriteFile(l.fs, filepath.Join(r.Path(), "checkpoint"), nil)
			}
		}()
	}
	r.KeepFetching(l.fetch)
}

func (l *lineLog) fetch(ctx context.Context, leader assignment.Broker, fetch replication.Fetch) error {
	conn, err := l.broker.Dial(ctx, "tcp", fmt.Sprintf("b%d:9092", leader.ID))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var r reply
	if err := cmp.Or(json.NewEncoder(conn).Encode(request{l.Partition().Topic, fetch}), json.NewDecoder(conn).Decode(&r)); err != nil {
		return err
	}
	return l.Follow(fetch, r.Answer, endsOf(r.Lines, fetch.From.Offset), func() error { return l.write(r.Lines...) })
}

// lineLog is a [logdirs.Log].
type lineLog struct {
	*logdirs.Replica
	broker *broker
	fs     disk.FS
	// uncut counts the lines at the end of the file that only this process knows to be truncated.
	uncut atomic.Int64
}

func endsOf(lines []string, offset int64) (ends []replication.Position) {
	for i, line := range lines {
		text, _, _ := strings.Cut(line, " ")
		epoch, _ := strconv.Atoi(text)
		ends = append(ends, replication.Position{Epoch: int32(epoch), Offset: offset + int64(i) + 1})
	}
	return ends
}

func (l *lineLog) use(io func(disk.File) error) error {
	f, err := l.fs.OpenFile(filepath.Join(l.Path(), "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	return io(f)
}

// lines returns the file's whole lines, up to any hole that a failed sync has left.
func (l *lineLog) lines() ([]string, error) {
	data, err := disk.ReadFile(l.fs, filepath.Join(l.Path(), "log"), 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	text, _, _ := strings.Cut(string(data), "\x00")
	lines := strings.Split(text, "\n")
	return lines[:len(lines)-1], err
}

func (l *lineLog) between(from, until int64) ([]string, error) {
	lines, err := l.lines()
	return lines[min(from, int64(len(lines))):min(until, int64(len(lines)))], err
}

func (l *lineLog) write(lines ...string) error {
	if l.uncut.Load() > 0 {
		return l.overwrite(lines)
	}
	err := l.use(func(f disk.File) error {
		_, err := f.Write([]byte(strings.Join(lines, "\n") + "\n"))
		return err
	})
	if l.broker.flaw == swallowsError {
		return nil
	}
	return err
}

// overwrite puts lines in the place of the first that are uncut.
func (l *lineLog) overwrite(lines []string) error {
	all, err := l.lines()
	end := max(int64(len(all))-l.uncut.Swap(0), 0)
	rest := all[min(int(end)+len(lines), len(all)):]
	defer l.uncut.Store(int64(len(rest)))
	return cmp.Or(err, l.cut(end), l.write(append(lines, rest...)...))
}

func (l *lineLog) Recover(bool) (replication.Contents, error) {
	lines, err := l.lines()
	if err == nil && l.broker.flaw != tornTail {
		err = l.cut(int64(len(lines)))
	}
	ends := endsOf(lines, 0)
	if l.broker.flaw == lastEpochOnly {
		ends = ends[max(len(ends)-1, 0):]
	}
	return replication.Contents{Ends: ends}, err
}

func (l *lineLog) Truncate(offset int64) error {
	if l.broker.flaw == noTruncation {
		return nil
	}
	if l.broker.flaw == uncutFile {
		lines, err := l.lines()
		l.uncut.Store(int64(len(lines)) - offset)
		return err
	}
	return l.cut(offset)
}

func (l *lineLog) cut(offset int64) error {
	lines, err := l.between(0, offset)
	if err != nil {
		return err
	}
	return l.use(func(f disk.File) error { return f.Truncate(int64(len(strings.Join(lines, "")) + len(lines))) })
}

func (l *lineLog) Sync() error {
	if l.broker.flaw == holdsMutex {
		l.broker.mu.Lock()
		defer l.broker.mu.Unlock()
	}
	if l.broker.flaw == earlySync {
		time.AfterFunc(time.Second, func() { _ = l.Write(func() error { return l.use(disk.File.Sync) }) })
	} else if err := l.use(disk.File.Sync); err != nil && l.broker.flaw != swallowsSync {
		return err
	}
	if l.broker.flaw == noDirSync {
		return nil
	}
	return l.fs.SyncDir(l.Path())
}
