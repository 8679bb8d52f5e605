package metalog

import (
	"encoding/binary"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
)

// Term names what one active controller wrote in one epoch. The epoch alone does not, because a
// quorum that was restored or formatted again reuses epochs. So a term also names one of its
// batches, the anchor, whose checksum covers the time at which it was written.
type Term struct {
	Epoch int32
	// Anchor is the offset of that batch, or 0 if none has been seen. The batch at offset 0
	// would not do: Kafka stops serving it as soon as there is a snapshot.
	Anchor   int64
	Checksum uint32
}

// ID packs the term for a mark. Nodes store it, so its layout must not change.
func (t Term) ID() (id dirid.ID) {
	binary.BigEndian.PutUint32(id[:], uint32(t.Epoch))
	binary.BigEndian.PutUint64(id[4:], uint64(t.Anchor))
	binary.BigEndian.PutUint32(id[12:], t.Checksum)
	return id
}

// TermOf is the inverse of [Term.ID].
func TermOf(id dirid.ID) Term {
	return Term{
		Epoch:    int32(binary.BigEndian.Uint32(id[:])),
		Anchor:   int64(binary.BigEndian.Uint64(id[4:])),
		Checksum: binary.BigEndian.Uint32(id[12:]),
	}
}

// Then returns the term to go on with when the same log shows next. An epoch keeps its first
// anchor, since each change of term costs a node a write to its journals.
func (t Term) Then(next Term) Term {
	if t.Epoch == next.Epoch && t.Anchor != 0 {
		return t
	}
	return next
}

// AnchoredAt returns the term whose anchor is the first batch in data. It needs only the header.
func AnchoredAt(data []byte) (Term, error) {
	if len(data) < checksumEnd {
		return Term{}, errors.Wrap(ErrCorrupt, "a batch's header is cut short")
	}
	return Term{
		Epoch:    int32(binary.BigEndian.Uint32(data[lengthEnd:])),
		Anchor:   int64(binary.BigEndian.Uint64(data)),
		Checksum: binary.BigEndian.Uint32(data[checksumEnd-4:]),
	}, nil
}

func (b *batch) term() Term {
	return Term{Epoch: b.PartitionLeaderEpoch, Anchor: b.FirstOffset, Checksum: uint32(b.CRC)}
}
