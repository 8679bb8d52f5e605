package memdisk

import "io/fs"

// Op is a kind of operation, as a [Disk.Hook] sees it.
type Op uint8

// The operations, named after the methods of disk.FS and disk.File.
const (
	OpOpen Op = iota // OpenFile, for reading only
	OpRead
	OpStat
	OpReadDir
	OpUsage
	OpClose
	OpCreate // OpenFile, for writing or creating
	OpWrite
	OpTruncate
	OpSync
	OpMkdir
	OpRename // the hook gets the old path
	OpRemove
	OpSyncDir
	OpLock
)

var opNames = [...]struct{ own, os string }{
	OpOpen:     {"open", "open"},
	OpRead:     {"read", "read"},
	OpStat:     {"stat", "stat"},
	OpReadDir:  {"readdir", "open"},
	OpUsage:    {"usage", "statfs"},
	OpClose:    {"close", "close"},
	OpCreate:   {"create", "open"},
	OpWrite:    {"write", "write"},
	OpTruncate: {"truncate", "truncate"},
	OpSync:     {"sync", "sync"},
	OpMkdir:    {"mkdir", "mkdir"},
	OpRename:   {"rename", "rename"},
	OpRemove:   {"remove", "remove"},
	OpSyncDir:  {"syncdir", "sync"},
	OpLock:     {"lock", "open"},
}

// String returns a lower-case name that no other Op has.
func (op Op) String() string { return opNames[op].own }

// Mutates reports whether op can change the disk or what survives a crash.
func (op Op) Mutates() bool { return op >= OpCreate }

// wrap dresses err as package os would.
func (op Op) wrap(path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: opNames[op].os, Path: path, Err: err}
}
