package logdirs

import (
	"encoding/binary"
	"os"
	"sync/atomic"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// records is a replicating host's [Log]. A record is its leader epoch and a letter.
type records struct {
	*Replica
	host  *host
	fs    disk.FS
	clean bool // as Recover was told
	syncs atomic.Int32
}

const recordBytes = 5

func appendRecord(data []byte, epoch int32, letter byte) []byte {
	return append(binary.BigEndian.AppendUint32(data, uint32(epoch)), letter)
}

// attach recovers the host's open replica of a partition of the topic t.
func (h *host) attach(index int32) *records {
	h.t.Helper()
	l, err := h.tryAttach(index)
	require.NoError(h.t, err)
	settle()
	return l
}

func (h *host) tryAttach(index int32) (*records, error) {
	l := &records{Replica: h.replica(index), host: h, fs: h.cfg.FS}
	return l, l.Attach(l)
}

func (l *records) with(use func(disk.File) error) error {
	f, err := l.fs.OpenFile(logOf(l.Replica), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(f)
}

func (l *records) bytes() ([]byte, error) {
	if err := l.with(func(disk.File) error { return nil }); err != nil {
		return nil, err
	}
	return disk.ReadFile(l.fs, logOf(l.Replica), diskSize)
}

func ends(data []byte, from int64) (ends []replication.Position) {
	for i := range len(data) / recordBytes {
		ends = append(ends, replication.Position{Epoch: int32(binary.BigEndian.Uint32(data[recordBytes*i:])), Offset: from + int64(i) + 1})
	}
	return ends
}

func (l *records) Recover(clean bool) (replication.Contents, error) {
	l.clean = clean
	data, err := l.bytes()
	if len(data) >= recordBytes && data[recordBytes-1] == '!' {
		err = errors.Wrap(errcode.CorruptMessage, "bad checksum")
	}
	return replication.Contents{Ends: ends(data, 0)}, err
}

func (l *records) Truncate(offset int64) error {
	return l.with(func(f disk.File) error { return f.Truncate(recordBytes * offset) })
}

func (l *records) Sync() error {
	l.syncs.Add(1)
	if err := l.with(disk.File.Sync); err != nil {
		return err
	}
	return l.fs.SyncDir(l.Path())
}

func (l *records) writeAt(offset int64, data []byte) error {
	return l.with(func(f disk.File) error {
		_, err := f.WriteAt(data, recordBytes*offset)
		return err
	})
}

// letters returns the records in the file.
func (l *records) letters() (text string) {
	data, err := l.bytes()
	require.NoError(l.host.t, err)
	for i := recordBytes - 1; i < len(data); i += recordBytes {
		text += string(data[i])
	}
	return text
}

// add appends one record for each letter.
func (l *records) add(letters string) (replication.Position, error) {
	return l.Append(func(at replication.Position) (int64, error) {
		var data []byte
		for _, letter := range []byte(letters) {
			data = appendRecord(data, at.Epoch, letter)
		}
		return int64(len(letters)), l.writeAt(at.Offset, data)
	})
}

// produce appends, and returns a channel that gets the result of waiting for the commit.
func (l *records) produce(letters string) <-chan error {
	l.host.t.Helper()
	end, err := l.add(letters)
	require.NoError(l.host.t, err)
	result := make(chan error, 1)
	go func() { result <- l.WaitCommitted(l.host.t.Context(), end) }()
	settle()
	return result
}

// serve answers a fetch with at most limit records.
func (l *records) serve(fetch replication.Fetch, limit int64) (answer replication.Answer, sent []byte, err error) {
	answer, err = l.ServeFetch(fetch, func(until int64) error {
		data, err := l.bytes()
		if err == nil {
			sent = data[recordBytes*fetch.From.Offset : recordBytes*min(until, fetch.From.Offset+limit)]
		}
		return err
	})
	return answer, sent, err
}

func (l *records) nextFetch() replication.Fetch {
	l.host.t.Helper()
	fetch, _, err := l.NextFetch()
	require.NoError(l.host.t, err)
	return fetch
}

// fetch does one round trip for at most limit records, and reports whether the log changed.
func (l *records) fetch(leader *records, limit int64) bool {
	l.host.t.Helper()
	fetch := l.nextFetch()
	answer, sent, err := leader.serve(fetch, limit)
	require.NoError(l.host.t, err)
	require.NoError(l.host.t, l.Follow(fetch, answer, ends(sent, fetch.From.Offset), func() error { return l.writeAt(fetch.From.Offset, sent) }))
	settle()
	return l.Offsets().End != fetch.From.Offset
}

// level has followers fetch until there is nothing more.
func (l *records) level(followers ...*records) {
	l.host.t.Helper()
	for _, f := range followers {
		for more := true; more; {
			more = f.fetch(l, diskSize)
		}
	}
}

// trio starts brokers 1 to 3 on two disks each, with t-0 on /d1 of all three. Broker 1 leads,
// and has committed "ab".
func (c *rig) trio(durability replication.Durability) (one, two, three *records) {
	var hosts []*host
	for id := range int32(3) {
		h := c.host(id+1, 2)
		h.cfg.Durability = durability
		hosts = append(hosts, h.start())
	}
	c.create("t", 1, 1, 2, 3)
	one, two, three = hosts[0].attach(0), hosts[1].attach(0), hosts[2].attach(0)
	committed := one.produce("ab")
	one.level(two, three)
	require.Len(c.t, committed, 1)
	require.NoError(c.t, <-committed)
	return one, two, three
}
