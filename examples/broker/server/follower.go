package server

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/examples/broker/store"
	"github.com/logdirs/logdirs/replication"
)

const (
	// followerVersion is the first version of Fetch that carries the replica epoch.
	followerVersion = 15
	// followerWait is the default of Kafka's replica.fetch.wait.max.ms.
	followerWait = 500 * time.Millisecond
	// followerTimeout is how long a leader may take over a fetch.
	followerTimeout = 10 * time.Second
	// firstRetry is the wait after a failure. It doubles with each, up to followerWait.
	firstRetry = 5 * time.Millisecond
)

// route is the way that records take, from a disk of the leader to one of this broker. Each
// route has its own fetcher and connection, so that a hung disk delays only its own partitions.
type route struct {
	leader    int32
	leaderDir dirid.ID
	dir       string
}

// fetcher copies the records of all the partitions on a route, one request at a time.
type fetcher struct {
	broker *Broker
	route  route
	stop   context.CancelFunc
	// joined has a value if a partition has been added since the last request was made.
	joined chan struct{}

	mu      sync.Mutex
	members map[*partition]*member

	// Only run uses these.
	conn   net.Conn
	buffer []byte
}

// member is a partition of a fetcher. Only run uses its fields.
type member struct {
	*partition
	key   assignment.Key
	asked replication.Fetch
	retry retry
}

// retry spaces out the tries of something that keeps failing.
type retry struct {
	wait time.Duration
	due  time.Time
}

func (r *retry) after(err error) {
	if err == nil {
		*r = retry{}
		return
	}
	r.wait = min(max(2*r.wait, firstRetry), followerWait)
	r.due = time.Now().Add(r.wait)
}

// follow puts a partition on the fetcher for its leader.
func (b *Broker) follow(p *partition, now assignment.Partition) {
	leaderDir, _ := now.Dir(now.Leader)
	way := route{now.Leader, leaderDir, p.Dir()}
	if p.fetcher != nil && p.fetcher.route == way {
		return
	}
	b.stopFollowing(p)
	if now.Leader == assignment.NoLeader {
		return
	}
	f := b.fetchers[way]
	if f == nil {
		ctx, stop := context.WithCancel(b.ctx)
		f = &fetcher{broker: b, route: way, stop: stop, joined: make(chan struct{}, 1), members: map[*partition]*member{}}
		b.fetchers[way] = f
		go f.run(ctx)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	p.fetcher, f.members[p] = f, &member{partition: p, key: now.Key}
	select {
	case f.joined <- struct{}{}:
	default:
	}
}

func (b *Broker) stopFollowing(p *partition) {
	f := p.fetcher
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	p.fetcher = nil
	delete(f.members, p)
	if len(f.members) == 0 {
		f.stop()
		delete(b.fetchers, f.route)
	}
}

func (f *fetcher) run(ctx context.Context) {
	defer f.hangUp()
	select {
	case <-f.broker.opened:
	case <-ctx.Done():
	}
	var link retry
	for round := 0; ctx.Err() == nil; round++ {
		req, asked := f.request(round)
		if len(asked) == 0 {
			select {
			case <-time.After(time.Duration(req.MaxWaitMillis) * time.Millisecond):
			case <-f.joined:
			case <-ctx.Done():
			}
			continue
		}
		resp, err := f.send(ctx, req)
		waited := link.wait
		link.after(err)
		if err == nil {
			f.apply(resp, asked)
			continue
		}
		if waited < followerWait && link.wait == followerWait {
			f.broker.logger.Warn("fetches keep failing", "leader", f.route.leader, "cause", err)
		}
		f.hangUp()
		sleep(ctx, link.wait)
	}
}

// request asks for every member that is due. It lets the leader wait only until the next one is.
func (f *fetcher) request(round int) (*kmsg.FetchRequest, map[assignment.Key]*member) {
	f.mu.Lock()
	members := slices.Collect(maps.Values(f.members))
	select {
	case <-f.joined:
	default:
	}
	f.mu.Unlock()
	slices.SortFunc(members, func(a, b *member) int { return a.key.Compare(b.key) })

	req, asked := kmsg.NewPtrFetchRequest(), make(map[assignment.Key]*member, len(members))
	req.Version, req.MinBytes, req.MaxBytes = followerVersion, 1, maxFetchBytes
	now, wait := time.Now(), followerWait
	for i := range members {
		m := members[(i+round)%len(members)] // Each gets to be first, so that none is crowded out.
		if !m.retry.due.After(now) {
			fetch, leader, err := m.NextFetch()
			if err == nil && leader == f.route.leader {
				m.asked, asked[m.key] = fetch, m
				m.addTo(req)
				continue
			}
			m.retry.after(errcode.LeaderNotAvailable)
		}
		wait = min(wait, m.retry.due.Sub(now))
	}
	req.MaxWaitMillis = int32(wait.Milliseconds()) + 1
	return req, asked
}

func (m *member) addTo(req *kmsg.FetchRequest) {
	req.ReplicaState.ID, req.ReplicaState.Epoch = m.asked.Follower, m.asked.BrokerEpoch
	if len(req.Topics) == 0 || req.Topics[len(req.Topics)-1].TopicID != m.key.TopicID {
		add(&req.Topics).TopicID = m.key.TopicID
	}
	p := add(&req.Topics[len(req.Topics)-1].Partitions)
	p.Partition, p.CurrentLeaderEpoch, p.PartitionMaxBytes = m.key.Index, m.asked.LeaderEpoch, maxFetchBytes/4
	p.LastFetchedEpoch, p.FetchOffset, p.LogStartOffset = m.asked.From.Epoch, m.asked.From.Offset, m.Offsets().Start
}

// send carries a fetch to the leader. The answer is good until the next call.
func (f *fetcher) send(ctx context.Context, req *kmsg.FetchRequest) (*kmsg.FetchResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, followerTimeout)
	defer cancel()
	if f.conn == nil {
		listener, known := f.broker.listenerOf(f.route.leader)
		if !known {
			return nil, fmt.Errorf("the leader has no listener named %s", f.broker.cfg.Node.Listeners[0].Name)
		}
		conn, err := f.broker.cfg.Dial(ctx, "tcp", listener.Addr())
		if err != nil {
			return nil, err
		}
		f.conn = conn
	}
	resp, conn, result := kmsg.NewPtrFetchResponse(), f.conn, make(chan error, 1)
	go func() { result <- exchange(conn, req, resp, &f.buffer) }()
	// A partition that joins has writes waiting for it, and must not sit out a long poll.
	var grace <-chan time.Time
	for joined := f.joined; ; joined = nil {
		select {
		case err := <-result:
			if err == nil {
				err = errcode.Code(resp.ErrorCode).Err()
			}
			return resp, err
		case <-joined:
			grace = time.After(4 * firstRetry)
			continue
		case <-grace:
		case <-ctx.Done():
		}
		f.hangUp()
		if <-result == nil {
			return resp, nil // The answer came just in time.
		}
		return kmsg.NewPtrFetchResponse(), ctx.Err()
	}
}

func (f *fetcher) hangUp() {
	if f.conn != nil {
		f.conn.Close()
		f.conn = nil
	}
}

// apply hands each partition its answer. Those with records write and sync side by side.
func (f *fetcher) apply(resp *kmsg.FetchResponse, asked map[assignment.Key]*member) {
	var writing sync.WaitGroup
	defer writing.Wait()
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			got := &topic.Partitions[i]
			key := assignment.Key{TopicID: topic.TopicID, Index: got.Partition}
			m := asked[key]
			delete(asked, key)
			switch {
			case m == nil:
			case len(got.RecordBatches) == 0:
				f.settle(m, m.take(got))
			default:
				writing.Go(func() { f.settle(m, m.take(got)) })
			}
		}
	}
}

// settle notes how a member's fetch ended. A few failures are usual while a new leader takes over.
func (f *fetcher) settle(m *member, err error) {
	waited := m.retry.wait
	m.retry.after(err)
	if waited < followerWait && m.retry.wait == followerWait {
		f.broker.logger.Warn("a replica cannot follow its leader", "partition", m.Partition().Name(), "cause", err)
	}
}

func (m *member) take(got *kmsg.FetchResponseTopicPartition) error {
	answer := replication.Answer{Start: got.LogStartOffset, Committed: got.HighWatermark, Outcome: replication.Matched}
	switch code := errcode.Code(got.ErrorCode); {
	case code == errcode.OffsetOutOfRange:
		answer.Outcome = replication.OutOfRange
	case code != errcode.None:
		return code
	case got.DivergingEpoch.EndOffset >= 0:
		answer.Outcome = replication.Diverged
		answer.Diverging = replication.Position{Epoch: got.DivergingEpoch.Epoch, Offset: got.DivergingEpoch.EndOffset}
	}
	batches, ends, err := store.Split(got.RecordBatches)
	if err != nil {
		return err
	}
	return m.Follow(m.asked, answer, ends, func() error { return m.log.Append(batches) })
}
