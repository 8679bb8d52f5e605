package engines

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/replication"
)

// prefixFile, in a replica's folder, holds the random prefix of that copy's keys. The node tells
// copies apart by their folders, so an empty folder must never find an older copy's records.
const prefixFile = "prefix"

// Record is one entry of a log.
type Record struct {
	Epoch int32
	Value string
}

// keys is a copy's part of a store. A key is the prefix and an offset.
type keys struct {
	store  *store
	prefix []byte
}

func readPrefix(fsys disk.FS, folder string) ([]byte, error) {
	return disk.ReadFile(fsys, filepath.Join(folder, prefixFile), 64)
}

func (k *keys) key(offset int64) []byte {
	return binary.BigEndian.AppendUint64(slices.Clone(k.prefix), uint64(offset))
}

func (k *keys) write(offset int64, records ...Record) error {
	return k.store.use(func(db *pebble.DB) error {
		batch := db.NewBatch()
		defer batch.Close()
		for i, r := range records {
			value := append(binary.BigEndian.AppendUint32(nil, uint32(r.Epoch)), r.Value...)
			if err := batch.Set(k.key(offset+int64(i)), value, nil); err != nil {
				return err
			}
		}
		return batch.Commit(pebble.NoSync)
	})
}

func (k *keys) read(from, until int64) (records []Record, err error) {
	err = k.store.use(func(db *pebble.DB) error {
		it, err := db.NewIter(&pebble.IterOptions{LowerBound: k.key(from), UpperBound: k.key(until)})
		if err != nil {
			return err
		}
		for it.First(); it.Valid(); it.Next() {
			value := it.Value()
			records = append(records, Record{int32(binary.BigEndian.Uint32(value)), string(value[4:])})
		}
		return it.Close()
	})
	return records, err
}

// Truncate implements [logdirs.Log].
func (k *keys) Truncate(offset int64) error {
	return k.store.use(func(db *pebble.DB) error { return db.DeleteRange(k.key(offset), k.key(math.MaxInt64), pebble.NoSync) })
}

// Sync implements [logdirs.Log]. Syncing an empty entry syncs all that came before it.
func (k *keys) Sync() error {
	return k.store.use(func(db *pebble.DB) error { return db.LogData(nil, pebble.Sync) })
}

// log is a [logdirs.Log]. It never deletes old records, and reads them all to recover or move.
type log struct {
	keys
	replica *logdirs.Replica
	// open finds the prefix and opens the store, once.
	open func() error
}

func newLog(r *logdirs.Replica, s *store) *log {
	l := &log{keys: keys{store: s}, replica: r}
	l.open = sync.OnceValue(func() (err error) {
		l.prefix, err = readPrefix(r.FS(), r.Path())
		if errors.Is(err, fs.ErrNotExist) {
			l.prefix = []byte(rand.Text())
			err = disk.WriteFile(r.FS(), filepath.Join(r.Path(), prefixFile), l.prefix)
		}
		if err != nil {
			return err
		}
		return s.open()
	})
	return l
}

func (l *log) all() ([]Record, error) {
	if err := l.open(); err != nil {
		return nil, err
	}
	return l.read(0, math.MaxInt64)
}

// Recover implements [logdirs.Log]. Pebble cuts off a torn tail by itself.
func (l *log) Recover(bool) (replication.Contents, error) {
	records, err := l.all()
	return replication.Contents{Ends: endsOf(records, 0)}, err
}

// endsOf returns where each record ends, if the first has the given offset.
func endsOf(records []Record, first int64) []replication.Position {
	ends := make([]replication.Position, len(records))
	for i, r := range records {
		ends[i] = replication.Position{Epoch: r.Epoch, Offset: first + int64(i) + 1}
	}
	return ends
}

// copyTo makes the target of a move level with l. It copies records and not files, because
// Pebble goes on compacting those.
func (l *log) copyTo(target *log) error {
	var want []Record
	if err := l.replica.Read(func() (err error) { want, err = l.all(); return err }); err != nil {
		return err
	}
	return target.replica.Write(func() error {
		have, err := target.all()
		if err != nil {
			return err
		}
		// A follower may have truncated its log since the last call.
		same := 0
		for same < min(len(have), len(want)) && have[same] == want[same] {
			same++
		}
		return cmp.Or(target.Truncate(int64(same)), target.write(int64(same), want[same:]...), target.Sync())
	})
}
