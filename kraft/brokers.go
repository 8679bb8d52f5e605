package kraft

import (
	"context"
	"slices"
	"sync"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/metalog"
)

// brokers is what a client remembers of registrations. An outdated epoch is safe to
// send, because Kafka compares it with the one on record.
type brokers struct {
	// unread is cancelled by the first update of any Watch.
	unread   context.Context
	markRead context.CancelFunc

	mu sync.Mutex
	// nodeEpochs has each broker's last epoch that any node registered.
	nodeEpochs map[int32]int64
	own        map[int32]*ownBroker
}

// ownBroker is the last registration that this client made for a broker.
type ownBroker struct {
	// The Dirs follow the metadata, which drops each directory that fails. Since follows the heartbeats.
	heartbeat.Registration
	epoch      int64
	acceptedBy *leader
	// faulted says that the controller has failed on a heartbeat with offline
	// directories since this registration.
	faulted bool
	// reported has the directories that a heartbeat has called offline since this registration.
	reported []dirid.ID
	// features are the ranges that were offered, and offeredTo the last leader that needs no new offer.
	features  []feature
	offeredTo *leader
}

func newBrokers() *brokers {
	b := &brokers{nodeEpochs: map[int32]int64{}, own: map[int32]*ownBroker{}}
	b.unread, b.markRead = context.WithCancel(context.Background())
	return b
}

func (b *brokers) noteUpdate(u assignment.Update, log *metalog.Follower) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, recorded := range u.Brokers {
		if log.IsNode(recorded.ID) {
			b.nodeEpochs[recorded.ID] = max(b.nodeEpochs[recorded.ID], recorded.Epoch)
		}
		if own := b.ownAt(recorded.ID, recorded.Epoch); own != nil {
			own.Dirs = recorded.Dirs
		}
	}
	b.markRead()
}

func (b *brokers) noteRegistered(own ownBroker) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// One leader's epochs only rise. The next may have another log, and give out lower ones.
	if last := b.own[own.BrokerID]; last == nil || last.acceptedBy != own.acceptedBy || own.epoch >= last.epoch {
		b.own[own.BrokerID], b.nodeEpochs[own.BrokerID] = &own, own.epoch
	}
}

func (b *brokers) noteHeartbeat(beat heartbeat.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	own := b.ownAt(beat.BrokerID, beat.BrokerEpoch)
	if own == nil {
		return
	}
	own.Since = beat.Since
	for _, dir := range beat.OfflineDirs {
		if !slices.Contains(own.reported, dir) {
			own.reported = append(own.reported, dir)
		}
	}
}

func (b *brokers) noteOffered(id int32, epoch int64, l *leader) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if own := b.ownAt(id, epoch); own != nil {
		own.offeredTo = l
	}
}

// since returns the mark that a broker last named, for its requests that name none.
func (b *brokers) since(id int32) heartbeat.Mark {
	b.mu.Lock()
	defer b.mu.Unlock()
	if own := b.own[id]; own != nil {
		return own.Since
	}
	return heartbeat.Mark{}
}

// settled returns the registration behind an epoch, if the metadata shows that the controller
// has dropped every directory that was reported as offline.
func (b *brokers) settled(id int32, epoch int64) (ownBroker, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	own := b.ownAt(id, epoch)
	if own == nil || slices.ContainsFunc(own.reported, func(dir dirid.ID) bool { return slices.Contains(own.Dirs, dir) }) {
		return ownBroker{}, false
	}
	return *own, true
}

func (b *brokers) setFaulted(id int32, epoch int64, faulted bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if own := b.ownAt(id, epoch); own != nil {
		own.faulted = faulted
	}
}

// ownAt returns nil unless this client registered the epoch. The caller holds mu.
func (b *brokers) ownAt(id int32, epoch int64) *ownBroker {
	if own := b.own[id]; own != nil && own.epoch == epoch {
		return own
	}
	return nil
}

func (b *brokers) nodeEpoch(id int32) (epoch int64, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	epoch, ok = b.nodeEpochs[id]
	return epoch, ok
}

func (b *brokers) ownEpoch(id int32) (epoch int64, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if own := b.own[id]; own != nil {
		return own.epoch, true
	}
	return 0, false
}

// faultedRegistration returns the registration behind an epoch, if it is marked as faulted.
func (b *brokers) faultedRegistration(id int32, epoch int64) (heartbeat.Registration, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if own := b.ownAt(id, epoch); own != nil && own.faulted {
		return own.Registration, true
	}
	return heartbeat.Registration{}, false
}
