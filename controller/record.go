package controller

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/internal/wire"
	"github.com/logdirs/logdirs/errcode"
)

// Record is one entry of the controller's log: an intent, such as "these
// directories of broker 3 are offline". It is versioned and checksummed.
type Record []byte

// Check returns the error that [Controller.Apply] would, without applying r.
func (r Record) Check() error {
	_, err := decodeRecord(r)
	return err
}

var (
	// ErrDamaged marks a record, snapshot or store that fails its checks.
	ErrDamaged = errors.New("damaged controller data")
	// ErrNewer marks a record, snapshot or store in a later format.
	ErrNewer = errors.New("controller data of a newer version of logdirs")
	// ErrDiskFailed is why a controller stops when it cannot read or write its store.
	ErrDiskFailed = errors.New("the controller has stopped, because its disk has failed or is full")
)

// kind is the second byte of a record or snapshot.
type kind byte

const (
	kindSnapshot kind = iota
	kindRegister
	kindUnregister
	kindHeartbeat
	kindFence
	kindAssign
	kindAlter
	kindCreate
	kindDelete
	kindReassign
	kindElect
	kindRebalance
	// The kinds from here on came with format 2.
	kindUpgrade
	kindConfigure
	kindGrow
	kindTerm
	kindHalt
)

// operation is a decoded record.
type operation interface {
	kind() kind
	code(*wire.Codec)
	apply(*Controller) Result
}

func (*registerOp) kind() kind   { return kindRegister }
func (*unregisterOp) kind() kind { return kindUnregister }
func (*heartbeatOp) kind() kind  { return kindHeartbeat }
func (*fenceOp) kind() kind      { return kindFence }
func (*assignOp) kind() kind     { return kindAssign }
func (*alterOp) kind() kind      { return kindAlter }
func (*createOp) kind() kind     { return kindCreate }
func (*deleteOp) kind() kind     { return kindDelete }
func (*reassignOp) kind() kind   { return kindReassign }
func (*electOp) kind() kind      { return kindElect }
func (*rebalanceOp) kind() kind  { return kindRebalance }
func (*upgradeOp) kind() kind    { return kindUpgrade }
func (*configureOp) kind() kind  { return kindConfigure }
func (*growOp) kind() kind       { return kindGrow }
func (*termOp) kind() kind       { return kindTerm }
func (*haltOp) kind() kind       { return kindHalt }

func (k kind) operation() operation {
	switch k {
	case kindRegister:
		return &registerOp{}
	case kindUnregister:
		return &unregisterOp{}
	case kindHeartbeat:
		return &heartbeatOp{}
	case kindFence:
		return &fenceOp{}
	case kindAssign:
		return &assignOp{}
	case kindAlter:
		return &alterOp{}
	case kindCreate:
		return &createOp{}
	case kindDelete:
		return &deleteOp{}
	case kindReassign:
		return &reassignOp{}
	case kindElect:
		return &electOp{}
	case kindRebalance:
		return &rebalanceOp{}
	case kindUpgrade:
		return &upgradeOp{}
	case kindConfigure:
		return &configureOp{}
	case kindGrow:
		return &growOp{}
	case kindTerm:
		return &termOp{}
	case kindHalt:
		return &haltOp{}
	default:
		return nil
	}
}

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

// seal frames a body of about size bytes.
func seal(format int, k kind, size int, body func(*wire.Codec)) []byte {
	w := wire.Writer(append(make([]byte, 0, size+64), byte(format), byte(k)))
	w.Format = format
	body(w)
	return binary.BigEndian.AppendUint32(w.Bytes(), checksum(w.Bytes()))
}

// unseal checks the sum before the version, so that damage is never taken for
// a newer format. Every version must keep this frame.
func unseal(data []byte) (kind, *wire.Codec, error) {
	end := len(data) - crc32.Size
	switch {
	case end < 2 || checksum(data[:end]) != binary.BigEndian.Uint32(data[end:]):
		return 0, nil, errors.WithMessage(ErrDamaged, "wrong checksum")
	case data[0] > LatestFormat:
		return 0, nil, errors.WithMessagef(ErrNewer, "format %d, and this version reads %d", data[0], LatestFormat)
	case data[0] == 0:
		return 0, nil, errors.WithMessage(ErrDamaged, "format 0")
	}
	r := wire.Reader(data[2:end])
	r.Format = int(data[0])
	return kind(data[1]), r, nil
}

func (c *Controller) propose(op operation) Decision {
	if err := c.halted(); err != nil {
		return refuse(err)
	}
	if err := c.checkRoom(op); err != nil {
		return refuse(err)
	}
	size := 0
	if assign, ok := op.(*assignOp); ok {
		size = len(assign.Assignments) * (assignmentSize + 4)
	}
	record := seal(c.writeFormat(), op.kind(), size, op.code)
	if len(record) > MaxRecordSize {
		return refuse(errors.WithMessagef(errcode.MessageTooLarge, "the request takes %d bytes, and the limit is %d", len(record), MaxRecordSize))
	}
	return Decision{Record: record}
}

func decodeRecord(record Record) (operation, error) {
	k, r, err := unseal(record)
	if err != nil {
		return nil, errors.WithMessage(err, "read a record")
	}
	op := k.operation()
	if op == nil || r.Format < 2 && k >= kindUpgrade {
		return nil, errors.WithMessagef(ErrDamaged, "read a record: unknown kind %d", k)
	}
	op.code(r)
	if err := r.End(); err != nil {
		return nil, errors.WithMessagef(ErrDamaged, "read a record: %v", err)
	}
	return op, nil
}

func (op *registerOp) code(c *wire.Codec) {
	wire.Int(c, &op.id)
	c.ID(&op.incarnation)
	c.IDs(&op.dirs)
	c.Listeners(&op.listeners)
	c.String(&op.rack)
	wire.Int(c, &op.priorEpoch)
	if c.Format < 2 {
		c.Flags(&op.priorExpired)
	} else {
		c.Flags(&op.priorExpired, &op.unclean)
	}
}

func (op *unregisterOp) code(c *wire.Codec) {
	wire.Int(c, &op.id)
	wire.Int(c, &op.epoch)
}

func (op *heartbeatOp) code(c *wire.Codec) {
	wire.Int(c, &op.BrokerID)
	wire.Int(c, &op.BrokerEpoch)
	wire.Int(c, &op.MetadataOffset)
	c.Flags(&op.WantFence, &op.WantShutDown, &op.drained)
	c.IDs(&op.OfflineDirs)
	c.IDs(&op.CordonedDirs)
}

func (op *fenceOp) code(c *wire.Codec) {
	for i := range wire.List(c, &op.brokers, 2) {
		wire.Int(c, &op.brokers[i].id)
		wire.Int(c, &op.brokers[i].epoch)
	}
}

const assignmentSize = wire.KeySize + 16

func (op *assignOp) code(c *wire.Codec) {
	wire.Int(c, &op.BrokerID)
	wire.Int(c, &op.BrokerEpoch)
	wire.Int(c, &op.Sequence)
	for i := range wire.List(c, &op.Assignments, assignmentSize) {
		a := &op.Assignments[i]
		c.Key(&a.Key)
		c.ID(&a.Dir)
		if c.Format < 2 {
			continue
		}
		c.Flags(&a.IfSpare)
		wire.Int(c, &a.Log.State)
		if a.Log.State != assignment.LogUnreported {
			wire.Int(c, &a.Log.LeaderEpoch)
			c.Position(&a.Log.End)
		}
	}
}

func (op *alterOp) code(c *wire.Codec) {
	wire.Int(c, &op.BrokerID)
	wire.Int(c, &op.BrokerEpoch)
	for i := range wire.List(c, &op.Changes, wire.KeySize+5) {
		change := &op.Changes[i]
		c.Key(&change.Key)
		wire.Int(c, &change.LeaderEpoch)
		wire.Int(c, &change.PartitionEpoch)
		wire.Ints(c, &change.ISR)
		wire.Ints(c, &change.BrokerEpochs)
		c.Flags(&change.Supersedes)
	}
}

func (op *createOp) code(c *wire.Codec) {
	c.ID(&op.ID)
	c.String(&op.Name)
	wire.Int(c, &op.Partitions)
	wire.Int(c, &op.ReplicationFactor)
	codeReplicaLists(c, &op.Replicas)
	if c.Format >= 2 {
		c.Settings(&op.Settings)
	}
}

func codeReplicaLists(c *wire.Codec, lists *[][]int32) {
	for i := range wire.List(c, lists, 1) {
		wire.Ints(c, &(*lists)[i])
	}
}

func (op *growOp) code(c *wire.Codec) {
	c.ID(&op.id)
	wire.Int(c, &op.total)
	codeReplicaLists(c, &op.replicas)
}

func (op *configureOp) code(c *wire.Codec) {
	c.ID(&op.id)
	c.Settings(&op.set)
	for i := range wire.List(c, &op.remove, 1) {
		c.String(&op.remove[i])
	}
}

func (op *deleteOp) code(c *wire.Codec) { c.ID(&op.id) }

func (op *reassignOp) code(c *wire.Codec) {
	c.Key(&op.key)
	c.Flags(&op.cancel)
	wire.Ints(c, &op.target)
}

func (op *electOp) code(c *wire.Codec) {
	for i := range wire.List(c, &op.elections, wire.KeySize+4) {
		e := &op.elections[i]
		c.Key(&e.Key)
		wire.Int(c, &e.Kind)
		c.Flags(&e.Pinned)
		wire.Int(c, &e.PartitionEpoch)
		wire.Int(c, &e.Leader)
	}
}

func (*rebalanceOp) code(*wire.Codec) {}

func (*upgradeOp) code(*wire.Codec) {}
