package kraft_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/metalog/logtest"
	"github.com/logdirs/logdirs/kraft"
)

// entry is a batch of one record. Its writer stands for the timestamp, which tells the batches
// of two controllers apart.
type entry struct {
	epoch  int32
	writer byte
	record []byte
}

// fakeLog is a metadata log, all committed.
type fakeLog struct {
	entries []entry
	// snapshot is where the only snapshot ends, and start is the first offset that is kept.
	snapshot, start int64
}

// then returns the log with n more records.
func (l fakeLog) then(n int, epoch int32, writer byte) fakeLog {
	l.entries = slices.Concat(l.entries, slices.Repeat([]entry{{epoch: epoch, writer: writer}}, n))
	return l
}

func (l fakeLog) withSnapshot(end int64) fakeLog { l.snapshot = end; return l }
func (l fakeLog) compacted(end int64) fakeLog    { l.snapshot, l.start = end, end; return l }

// fetch follows the rules of Kafka's leader.
func (l fakeLog) fetch(asked kmsg.FetchRequestTopicPartition, reply *kmsg.FetchResponseTopicPartition) {
	offset, epoch := asked.FetchOffset, asked.LastFetchedEpoch
	if epoch > asked.CurrentLeaderEpoch {
		reply.ErrorCode = kerr.InvalidRequest.Code
		return
	}
	reply.HighWatermark = int64(len(l.entries))
	if l.snapshot > 0 {
		last := l.entries[l.snapshot-1].epoch
		if offset == 0 || offset < l.start || offset == l.start && epoch != last || epoch < last {
			reply.SnapshotID.EndOffset, reply.SnapshotID.Epoch = l.snapshot, last
			return
		}
	}
	end := reply.HighWatermark
	for end > 0 && l.entries[end-1].epoch > epoch {
		end--
	}
	if offset > 0 && (end < offset || l.entries[end-1].epoch != epoch) {
		reply.DivergingEpoch.EndOffset = end
		return
	}
	for i, e := range l.entries[offset:] {
		if e.record == nil {
			e.record = logtest.Record(20, 0, []byte{e.writer})
		}
		reply.RecordBatches = append(reply.RecordBatches, logtest.Batch(offset+int64(i), e.epoch, e.record)...)
	}
}

// quorum is a fake controller with a log, which accepts every request.
type quorum struct {
	t    *testing.T
	addr string

	mu  sync.Mutex
	log fakeLog
	// process counts restarts, and share is the highest share.version that it supports.
	process int
	share   int16
	// brokerEpoch answers every registration.
	brokerEpoch int64
	// spoil, if set, changes the reply to each fetch but a lookup.
	spoil   func(*kmsg.FetchResponseTopicPartition)
	lookups int
	// writes has the requests that are not reads.
	writes []kmsg.Request
}

func startQuorum(t *testing.T, log fakeLog) *quorum {
	q := &quorum{t: t, log: log}
	q.addr = fake{
		epoch:    func() (epoch int32) { q.do(func() { epoch = q.log.entries[len(q.log.entries)-1].epoch }); return epoch },
		process:  func() (n int) { q.do(func() { n = q.process }); return n },
		describe: q.describe,
		serve:    q.serve,
	}.start(t)
	return q
}

func (q *quorum) do(f func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	f()
}

func (q *quorum) grow(log fakeLog)    { q.do(func() { q.log = log }) }
func (q *quorum) restart(log fakeLog) { q.do(func() { q.log = log; q.process++ }) }

func (q *quorum) takeWrites() (writes []kmsg.Request) {
	q.do(func() { writes, q.writes = q.writes, nil })
	return writes
}

func (q *quorum) describe(resp *kmsg.ApiVersionsResponse) {
	q.mu.Lock()
	defer q.mu.Unlock()
	resp.FinalizedFeaturesEpoch = 1
	resp.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: "metadata.version", MaxVersionLevel: 25}}
	resp.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{{Name: "share.version", MaxVersion: q.share}}
}

func (q *quorum) serve(req kmsg.Request, resp kmsg.Response) {
	if fetch, ok := req.(*kmsg.FetchRequest); ok && fetch.MaxWaitMillis > 0 {
		time.Sleep(time.Millisecond) // Kafka holds such a fetch, which keeps a Watch from spinning.
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	switch resp := resp.(type) {
	case *kmsg.FetchResponse:
		reply := &resp.Topics[0].Partitions[0]
		if q.log.entries[len(q.log.entries)-1].epoch != fetched(req).CurrentLeaderEpoch {
			reply.ErrorCode = kerr.FencedLeaderEpoch.Code
			return
		}
		q.log.fetch(fetched(req), reply)
		if isLookup(req) {
			q.lookups++
		} else if q.spoil != nil {
			q.spoil(reply)
		}
	case *kmsg.FetchSnapshotResponse:
		empty := logtest.ControlBatch(0, 1)
		resp.Topics = []kmsg.FetchSnapshotResponseTopic{{Partitions: []kmsg.FetchSnapshotResponseTopicPartition{{Size: int64(len(empty)), Bytes: empty}}}}
	case *kmsg.BrokerRegistrationResponse:
		resp.BrokerEpoch, q.writes = q.brokerEpoch, append(q.writes, req)
	default:
		q.writes = append(q.writes, req)
	}
}

// connect returns a client that at once believes a leader of an earlier epoch.
func (q *quorum) connect() *kraft.Client {
	client := connect(q.t, kraft.Config{ClusterID: "test", Controllers: []string{q.addr}})
	client.SetResignsWithin(0)
	return client
}

// reconnect uses up the connections from before a restart, each of which fails one call. The
// second heartbeat follows a new connection, so its mark is looked up.
func (q *quorum) reconnect(client *kraft.Client) {
	beat := heartbeat.Request{BrokerID: 99, Since: markOf(q.t, backup)}
	for range 2 {
		require.Eventually(q.t, func() bool {
			_, err := client.Heartbeat(q.t.Context(), beat)
			return err == nil
		}, 10*time.Second, time.Millisecond)
	}
	q.takeWrites()
}

// stream is a Watch whose updates are taken one at a time.
type stream struct {
	t       *testing.T
	view    assignment.View
	updates chan assignment.Update
	ended   chan error
	stop    func()
}

func follow(t *testing.T, client *kraft.Client, scope assignment.Scope) *stream {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	s := &stream{t: t, updates: make(chan assignment.Update, 100), ended: make(chan error, 1)}
	var running sync.WaitGroup
	running.Go(func() { s.ended <- client.Watch(ctx, scope, func(u assignment.Update) { s.updates <- u }) })
	s.stop = func() { cancel(); running.Wait() }
	t.Cleanup(s.stop)
	return s
}

func (s *stream) next() (u assignment.Update) {
	s.t.Helper()
	select {
	case u = <-s.updates:
		s.view.Apply(u)
	case err := <-s.ended:
		require.FailNow(s.t, "the watch ended", "%v", err)
	}
	return u
}
