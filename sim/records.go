package sim

import (
	"encoding/binary"
	"io/fs"
	"os"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/replication"
)

// A replica's log is one file of records. Each is eight bytes: its leader epoch, and a
// number above zero that no other record of the run has.
const (
	recordsFile = "records"
	recordSize  = 8
)

func (c *Cluster) newRecord(leaderEpoch int32) uint64 {
	c.records++
	return uint64(leaderEpoch)<<32 | uint64(c.records)
}

// appendEnds adds the end of each leader epoch among records, the first of which is at offset.
func appendEnds(ends []replication.Position, offset int64, records []uint64) []replication.Position {
	for i, record := range records {
		if i+1 == len(records) || records[i+1]>>32 != record>>32 {
			ends = append(ends, replication.Position{Epoch: int32(record >> 32), Offset: offset + int64(i) + 1})
		}
	}
	return ends
}

// appendSums continues a log's running checksum, which is how the checker sees records.
func appendSums(sums, records []uint64) []uint64 {
	var sum uint64
	if len(sums) > 0 {
		sum = sums[len(sums)-1]
	}
	sums = slices.Grow(sums, len(records))
	for _, record := range records {
		sum = (sum ^ sum>>29 ^ record) * 0x9e3779b97f4a7c15
		sums = append(sums, sum)
	}
	return sums
}

// readLog returns the records in a folder, and whether the file goes on after them: with
// part of a record, or with the zeros of one that never reached the disk.
func readLog(fsys disk.FS, folder string) (records []uint64, torn bool, err error) {
	data, err := disk.ReadFile(fsys, folder+"/"+recordsFile, 1<<30)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = fsys.Stat(folder) // A folder without the file is an empty log.
	}
	if err != nil {
		return nil, false, err
	}
	records = make([]uint64, 0, len(data)/recordSize)
	for ; len(data) >= recordSize && binary.BigEndian.Uint64(data) != 0; data = data[recordSize:] {
		records = append(records, binary.BigEndian.Uint64(data))
	}
	return records, len(data) > 0, nil
}

func writeRecords(f disk.File, offset int, records []uint64) error {
	data := make([]byte, 0, len(records)*recordSize)
	for _, record := range records {
		data = binary.BigEndian.AppendUint64(data, record)
	}
	_, err := f.WriteAt(data, int64(offset)*recordSize)
	return err
}

// ReadRecords returns the records in a replica's folder, for a move.
func (p *Process) ReadRecords(folder string) ([]uint64, error) {
	records, _, err := readLog(p.FS, folder)
	return records, err
}

// WriteRecords durably makes a replica's folder hold exactly these records.
func (p *Process) WriteRecords(folder string, records []uint64) error {
	old, torn, err := readLog(p.FS, folder)
	if err != nil {
		return err
	}
	common := 0
	for common < min(len(old), len(records)) && old[common] == records[common] {
		common++
	}
	f, err := p.FS.OpenFile(folder+"/"+recordsFile, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer f.Close()
	if torn || common < len(old) {
		if err := f.Truncate(int64(common) * recordSize); err != nil {
			return err
		}
	}
	if err := writeRecords(f, common, records[common:]); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return p.FS.SyncDir(folder)
}
