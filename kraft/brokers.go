package kraft

import (
	"context"
	"sync"

	"github.com/logdirs/logdirs/assignment"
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
	// The Dirs follow the metadata, which drops each directory that fails.
	heartbeat.Registration
	epoch int64
	// faulted says that the controller has failed on a heartbeat with offline
	// directories since this registration.
	faulted bool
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

func (b *brokers) noteRegistered(reg heartbeat.Registration, epoch int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if epoch >= b.nodeEpochs[reg.BrokerID] {
		b.own[reg.BrokerID], b.nodeEpochs[reg.BrokerID] = &ownBroker{Registration: reg, epoch: epoch}, epoch
	}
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
