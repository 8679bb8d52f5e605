package logdirs_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/replication"
)

// recordSize is that of a leader epoch and 12 bytes of text. A real record has a checksum too.
const recordSize = 16

// fileLog is a [logdirs.Log] in one file.
type fileLog struct {
	*logdirs.Replica
	file *os.File
}

// endsOf returns where each whole record ends, if the first has the given offset.
func endsOf(records []byte, offset int64) (ends []replication.Position) {
	for ; len(records) >= recordSize; records = records[recordSize:] {
		offset++
		ends = append(ends, replication.Position{Epoch: int32(binary.BigEndian.Uint32(records)), Offset: offset})
	}
	return ends
}

func (l *fileLog) Recover(bool) (contents replication.Contents, err error) {
	l.file, err = os.OpenFile(filepath.Join(l.Path(), "log"), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return contents, err
	}
	records, err := io.ReadAll(l.file)
	if err != nil {
		return contents, err
	}
	return replication.Contents{Ends: endsOf(records, 0)}, disk.OS{}.SyncDir(l.Path())
}

func (l *fileLog) Truncate(offset int64) error { return l.file.Truncate(offset * recordSize) }
func (l *fileLog) Sync() error                 { return l.file.Sync() }

func (l *fileLog) write(offset int64, records []byte) error {
	_, err := l.file.WriteAt(records, offset*recordSize)
	return err
}

// produce returns nil once the record is committed.
func (l *fileLog) produce(ctx context.Context, text string) error {
	end, err := l.Append(func(at replication.Position) (int64, error) {
		record := binary.BigEndian.AppendUint32(nil, uint32(at.Epoch))
		return 1, l.write(at.Offset, fmt.Appendf(record, "%-12s", text)[:recordSize])
	})
	if err != nil {
		return err
	}
	return l.WaitCommitted(ctx, end)
}

// fetch makes one round trip to the leader. A broker does that over the network.
func (l *fileLog) fetch(ctx context.Context, leader *fileLog, fetch replication.Fetch) error {
	var records []byte
	from := fetch.From.Offset
	answer, err := leader.WaitFetch(ctx, 500*time.Millisecond, fetch, func(until int64) error {
		records = make([]byte, (until-from)*recordSize)
		_, err := leader.file.ReadAt(records, from*recordSize)
		return err
	})
	if err != nil {
		return err
	}
	return l.Follow(fetch, answer, endsOf(records, from), func() error { return l.write(from, records) })
}

// A whole replicated log. Three nodes commit a record, the leader stops, and the next one
// carries on.
func ExampleReplica_Append() {
	ctx, quiet := context.Background(), slog.New(slog.DiscardHandler)
	root, err := os.MkdirTemp("", "example")
	must(err)
	defer os.RemoveAll(root)
	controller, err := local.Open(filepath.Join(root, "controller"), local.Config{ClusterID: "demo", Logger: quiet})
	must(err)
	defer controller.Close()

	nodes, logs, attached := make([]*logdirs.Node, 3), make([]*fileLog, 3), make(chan error, 3)
	for id := range int32(3) {
		cfg := logdirs.Config{
			ClusterID: "demo", NodeID: id, LogDirs: []string{filepath.Join(root, fmt.Sprint(id))}, Controller: controller, Logger: quiet,
			OnEvent: func(e logdirs.Event) {
				switch e.Kind {
				case logdirs.Created, logdirs.Opened:
					logs[id] = &fileLog{Replica: e.Replica}
					attached <- e.Replica.Attach(logs[id])
				case logdirs.Offline, logdirs.Removed, logdirs.Stopped:
					logs[id].file.Close()
				default:
				}
			},
		}
		must(logdirs.FormatOnce(ctx, cfg))
		nodes[id], err = logdirs.Open(ctx, cfg)
		must(err)
		defer nodes[id].Close()
	}
	_, err = controller.CreateTopicOn(ctx, "orders", [][]int32{{0, 1, 2}})
	must(err)
	for range logs {
		must(<-attached)
	}
	for _, l := range logs {
		go l.KeepFetching(func(ctx context.Context, leader assignment.Broker, fetch replication.Fetch) error {
			return l.fetch(ctx, logs[leader.ID], fetch)
		})
	}

	for id, text := range []string{"one pizza", "two pizzas"} {
		leader, err := nodes[id].WaitLeader(ctx, "orders", 0)
		must(err)
		must(logs[id].produce(ctx, text))
		fmt.Println("node", id, "has committed", leader.Offsets().Committed, "on", slices.Sorted(slices.Values(leader.Partition().ISR)))
		must(nodes[id].Close())
	}
	// Output:
	// node 0 has committed 1 on [0 1 2]
	// node 1 has committed 2 on [1 2]
}
