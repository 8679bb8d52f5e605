package metalog

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

// When Kafka starts, it truncates its log at the first batch that is not whole.
var (
	// ErrTorn means that nothing follows that batch, as after a crash during a write.
	ErrTorn = errors.New("the last batch is unfinished")
	// ErrBroken means that more follows, which is lost with it.
	ErrBroken = errors.New("a batch is damaged")
)

// The types of the quorum's own records, as far as they matter here.
const (
	snapshotFooter = 4
	votersChange   = 6
)

// Voter is a member of a dynamic quorum.
type Voter struct {
	NodeID int32
	// Dir is the ID of the directory that holds the voter's metadata log.
	Dir dirid.ID
}

// State is what a node's copy of the log says. No file holds the high watermark, so
// the state includes any last records that the quorum has not committed.
type State struct {
	// Update is a full one, with the partitions of which the node is a replica.
	assignment.Update
	// Voters is empty for a static quorum.
	Voters []Voter
	// Cordons is the node's cordoned.log.dirs, or nil unless the admin API has set it.
	Cordons *string
}

// Replay reads a node's own copy of the log: its newest snapshot, if it has one, and
// then its segments in order. After an error only [Replay.State] may be called.
type Replay struct {
	follower *Follower
	voters   []Voter
	next     int64
	// sawFooter says that the last batch ended a snapshot.
	sawFooter bool
}

// NewReplay returns a replay at the start of the log.
func NewReplay(nodeID int32) *Replay {
	f := NewFollower(assignment.Scope{Broker: nodeID}, 0, nil)
	f.Aim(math.MaxInt64) // Nothing is delivered on the way.
	return &Replay{follower: f}
}

// Snapshot reads a whole snapshot, which stands for the log below the offset end.
func (r *Replay) Snapshot(from io.Reader, end int64) error {
	err := eachBatch(from, r.apply)
	switch {
	case errors.Is(err, ErrTorn), errors.Is(err, ErrBroken):
		return errors.Wrapf(ErrCorrupt, "%v", err)
	case err == nil && !r.sawFooter:
		return errors.Wrap(ErrCorrupt, "the snapshot is cut short")
	}
	r.next = end
	return err
}

// Segment reads the next segment. What the snapshot stands for is only checked.
func (r *Replay) Segment(from io.Reader) error {
	return eachBatch(from, func(b *batch) error {
		switch {
		case b.end() <= r.next:
			return nil
		case b.FirstOffset != r.next:
			return errors.Wrapf(ErrCorrupt, "a batch at offset %d where %d is due", b.FirstOffset, r.next)
		}
		r.next = b.end()
		return r.apply(b)
	})
}

// State returns what has been read, without a transaction that is still open.
func (r *Replay) State() State {
	m := r.follower.image
	return State{Update: m.update(r.next - 1), Voters: r.voters, Cordons: m.cordons}
}

func (r *Replay) apply(b *batch) error {
	r.sawFooter = false
	if b.Attributes&controlBit == 0 {
		return b.each(r.follower.apply)
	}
	return b.eachRaw(func(_ int64, key, value []byte) (err error) {
		fields := kbin.Reader{Src: key}
		fields.Int16() // the key's version
		switch fields.Int16() {
		case snapshotFooter:
			r.sawFooter = true
		case votersChange:
			r.voters, err = readVoters(value)
		}
		return err
	})
}

func readVoters(value []byte) (voters []Voter, err error) {
	r := &reader{kbin.Reader{Src: value}}
	r.Int16() // the record's version
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		voters = append(voters, Voter{NodeID: r.Int32(), Dir: r.id()})
		for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
			r.CompactBytes() // an endpoint's name
			r.CompactBytes() // its host
			r.Uint16()       // its port
			r.skipTags()
		}
		r.Span(4) // the range of kraft.version
		r.skipTags()
		r.skipTags()
	}
	if !r.Ok() {
		return nil, errors.Wrap(ErrCorrupt, "the list of voters is cut short")
	}
	return voters, nil
}

// eachBatch visits a file's batches, and holds one at a time.
func eachBatch(from io.Reader, visit func(*batch) error) error {
	in := bufio.NewReaderSize(from, 1<<18)
	for at := 0; ; {
		header, err := in.Peek(lengthEnd)
		switch {
		case errors.Is(err, io.EOF) && len(header) == 0:
			return nil
		case errors.Is(err, io.EOF):
			return errors.WithStack(ErrTorn)
		case err != nil:
			return errors.WithStack(err)
		}
		length := binary.BigEndian.Uint32(header[lengthEnd-4:])
		if length > maxBatchBytes {
			return errors.Wrapf(ErrBroken, "at byte %d", at)
		}
		data := make([]byte, lengthEnd+length)
		if _, err := io.ReadFull(in, data); errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.WithStack(ErrTorn)
		} else if err != nil {
			return errors.WithStack(err)
		}
		batches, _, err := split(data)
		switch {
		case errors.Is(err, ErrCorrupt) && onlyZeros(in):
			return errors.WithStack(ErrTorn)
		case errors.Is(err, ErrCorrupt):
			return errors.Wrapf(ErrBroken, "at byte %d", at)
		case err != nil:
			return err
		}
		if err := visit(&batches[0]); err != nil {
			return err
		}
		at += len(data)
	}
}

// onlyZeros reports whether the rest of a file was never written.
func onlyZeros(in *bufio.Reader) bool {
	for {
		if b, err := in.ReadByte(); err != nil || b != 0 {
			return errors.Is(err, io.EOF)
		}
	}
}
