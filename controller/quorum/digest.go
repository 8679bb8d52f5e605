package quorum

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"github.com/pkg/errors"
)

// ErrDiverged is why a member stops, and does not open again, if a majority of the
// members agree on another state than its own.
var ErrDiverged = errors.New("this member's state differs from the majority's: remove it, and add it again on a new directory")

const (
	// compareInterval is how often a member asks the others for their digests.
	compareInterval = 5 * time.Second
	// digestInterval is how often a state that never rests is digested.
	digestInterval = time.Minute
	keptDigests    = 8
)

// digest is the SHA-256 of the snapshot that follows the raft entry at Index.
type digest struct {
	Index uint64
	Sum   string
}

// digester is a member's state machine as raft sees it. It takes digests at entries
// that every member picks alike: the last before a rest, and the last that the leader
// stamped in each digestInterval. Applying waits at most for a copy of the state.
type digester struct {
	*StateMachine
	hashing sync.WaitGroup

	mu sync.Mutex
	// applied is the index of the last record, and stamped its leader's time. They are
	// zero from a restore until the next record.
	applied uint64
	stamped time.Time
	// started is the index of the last digest that was begun, and finished of the last
	// that is among digests. They differ while one is being taken.
	started, finished uint64
	digests           []digest
}

func (d *digester) Apply(entry *raft.Log) any {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !entry.AppendedAt.Truncate(digestInterval).Equal(d.stamped.Truncate(digestInterval)) {
		d.start()
	}
	d.applied, d.stamped = entry.Index, entry.AppendedAt
	return d.StateMachine.Apply(entry)
}

func (d *digester) Restore(source io.ReadCloser) error {
	d.mu.Lock()
	d.applied, d.stamped = 0, time.Time{}
	d.mu.Unlock()
	err := d.StateMachine.Restore(source)
	if err != nil { // Raft has already saved it in place of the last one.
		d.halt(errors.WithMessage(err, "install the leader's snapshot"))
	}
	return err
}

// start begins a digest of the present state, unless there is one or another is
// being taken. The caller holds mu.
func (d *digester) start() {
	if d.applied <= d.started || d.started != d.finished || d.Err() != nil {
		return
	}
	d.started = d.applied
	state := d.machine.Snapshot()
	d.hashing.Go(func() {
		sum := sha256.Sum256(state.Encode())
		d.mu.Lock()
		defer d.mu.Unlock()
		d.finished = d.started
		d.digests = append(d.digests[max(len(d.digests)+1-keptDigests, 0):], digest{d.finished, hex.EncodeToString(sum[:])})
	})
}

// startIfAt begins a digest if the last record is still the one at index. It returns
// the index of the last record.
func (d *digester) startIfAt(index uint64) uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.applied == index {
		d.start()
	}
	return d.applied
}

func (d *digester) latest() []digest {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.digests)
}

// keepComparing stops this member if its state differs from the majority's. Each
// member judges only itself, so a leader that differs stops nobody else.
func (m *Member) keepComparing(ctx context.Context) {
	var applied, reported uint64
	for {
		pause(ctx, compareInterval)
		if ctx.Err() != nil {
			return
		}
		applied = m.digester.startIfAt(applied)
		voters := slices.DeleteFunc(m.listed(), func(s MemberStatus) bool { return s.Role == Joining })
		others := m.askForDigests(ctx, voters)
		for _, own := range m.digester.latest() {
			for other, holders := range others {
				switch {
				case other.Index != own.Index || other == own:
				case len(holders) > len(voters)/2:
					_ = m.stable.Set([]byte(divergedKey), []byte{1}) // A failure stops the member too.
					m.machine.halt(errors.WithMessagef(ErrDiverged, "after raft entry %d its digest is %.16s, and %v have %.16s", own.Index, own.Sum, holders, other.Sum))
					return
				case own.Index > reported:
					reported = own.Index
					m.cfg.Logger.Error("another member's state differs from this one's", "members", holders, "entry", own.Index)
				}
			}
		}
	}
}

// askForDigests returns the other members that hold each digest.
func (m *Member) askForDigests(ctx context.Context, members []MemberStatus) map[digest][]string {
	holders := map[digest][]string{}
	for _, member := range members {
		if member.Addr == m.cfg.Self.Addr {
			continue
		}
		p, err := m.probe(ctx, member.Addr)
		if err != nil || p.ClusterID != m.cfg.ClusterID {
			continue
		}
		for _, d := range p.Digests {
			holders[d] = append(holders[d], member.Addr)
		}
	}
	return holders
}
