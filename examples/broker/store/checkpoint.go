package store

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/logdirs/logdirs/disk"
)

// recoveryPointFile holds an offset below which all records are synced, in 8 bytes, and their
// CRC. It tells a torn tail from damage: a crash can tear only what lies past it. It is not
// synced itself, since an earlier value or none is true as well.
const recoveryPointFile = "recovery-point"

func encodeRecoveryPoint(offset int64) []byte {
	data := binary.BigEndian.AppendUint64(nil, uint64(offset))
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

// recoveryPoint returns zero if the file is missing or torn.
func (l *Log) recoveryPoint() (int64, error) {
	data, err := disk.ReadFile(l.fs, filepath.Join(l.path, recoveryPointFile), 64)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, disk.ErrTooLarge) {
		return 0, err
	}
	if len(data) >= 8 {
		if offset := int64(binary.BigEndian.Uint64(data)); slices.Equal(data, encodeRecoveryPoint(offset)) {
			return offset, nil
		}
	}
	return 0, nil
}

// raiseRecoveryPoint may fail, as on a full disk, which leaves an earlier value or none.
func (l *Log) raiseRecoveryPoint(offset int64) {
	if f, err := l.fs.OpenFile(filepath.Join(l.path, recoveryPointFile), os.O_WRONLY|os.O_CREATE, 0o644); err == nil {
		_, _ = f.Write(encodeRecoveryPoint(offset))
		f.Close()
	}
}

// dropRecoveryPoint durably forgets the recovery point, which a truncation would make untrue.
func (l *Log) dropRecoveryPoint() error {
	if err := l.fs.Remove(filepath.Join(l.path, recoveryPointFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return l.fs.SyncDir(l.path)
}
