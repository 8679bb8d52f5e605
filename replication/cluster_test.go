package replication_test

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/replication"
)

const (
	tick = replication.DefaultLagTime / 4
	// all is a limit on records that no fetch reaches.
	all = math.MaxInt32
)

var (
	errIO      = errors.New("the disk has failed")
	errWaiting = errors.New("the write is still waiting")
)

// cluster is the real controller, and brokers that keep one partition in memory. Nothing happens
// by itself. Broker 1 leads at first.
type cluster struct {
	*controller.Controller
	t          require.TestingT
	now        time.Time
	durability replication.Durability
	key        assignment.Key
	brokers    []*broker
	serial     int // It numbers records and incarnations.
	// kafkaWire leaves out of requests what Kafka's wire cannot carry.
	kafkaWire bool
}

type record struct {
	epoch  int32
	serial int
}

type broker struct {
	*cluster
	id    int32
	epoch int64
	dir   dirid.ID
	// givenUp says that the copy is a replacement which the controller has yet to record.
	givenUp bool

	view    assignment.View
	set     *replication.Set
	log     *replication.Log
	request *assignment.ISRRequest // It is out, and has not reached the controller.

	// records begin at the offset first, and are durable before the offset synced.
	records       []record
	first, synced int64
	// change is under way with the records incoming, and a sync is if syncing is not zero.
	change   replication.Change
	incoming []record
	syncing  int64
}

func newCluster(t require.TestingT, brokers, minISR int, durability replication.Durability) *cluster {
	c := &cluster{t: t, now: time.Unix(1e9, 0), durability: durability, key: assignment.Key{TopicID: dirid.ID{0: 1}}}
	c.Controller = controller.New(controller.Config{ClusterID: "test"}, c.now)
	var ids []int32
	for i := range int32(brokers) {
		b := &broker{cluster: c, id: i + 1, dir: dirid.ID{0: 2, 1: byte(i)}}
		b.register(false)
		b.beat(false)
		c.brokers, ids = append(c.brokers, b), append(ids, b.id)
	}
	require.NoError(t, c.Commit(c.CreateTopic(controller.Topic{
		Name: "t", ID: c.key.TopicID, Replicas: [][]int32{ids}, Settings: map[string]string{controller.MinInSyncReplicas: strconv.Itoa(minISR)},
	})).Err)
	for _, b := range c.brokers {
		b.assign(b.dir)
	}
	for _, b := range c.brokers {
		b.boot()
		b.recover()
		b.poll()
	}
	return c
}

func (c *cluster) broker(id int32) *broker { return c.brokers[id-1] }

func (c *cluster) partition() assignment.Partition {
	p, _ := c.Partition(c.key)
	return p
}

// publish brings every broker's metadata up to date.
func (c *cluster) publish() {
	for _, b := range c.brokers {
		b.hear()
	}
}

func (b *broker) register(unclean bool) {
	b.serial++
	// The controller lets a new process in only once the last one's session has run out.
	b.now = b.now.Add(10 * time.Second)
	result := b.Commit(b.Register(b.now, heartbeat.Registration{
		BrokerID: b.id, ClusterID: "test", Dirs: []dirid.ID{b.dir}, Unclean: unclean,
		Incarnation: dirid.ID{0: 3, 1: byte(b.serial), 2: byte(b.serial >> 8)},
	}))
	require.NoError(b.t, result.Err)
	b.epoch = result.Epoch
}

func (b *broker) beat(fence bool) {
	req := heartbeat.Request{BrokerID: b.id, BrokerEpoch: b.epoch, MetadataOffset: b.Offset(), WantFence: fence}
	require.NoError(b.t, b.Commit(b.Heartbeat(b.now, req)).Err)
}

func (b *broker) assign(dir dirid.ID) {
	req := assignment.Request{BrokerID: b.id, BrokerEpoch: b.epoch, Assignments: []assignment.Assignment{{Key: b.key, Dir: dir}}}
	result := b.Commit(b.AssignReplicasToDirs(req))
	require.NoError(b.t, result.Err)
	require.NoError(b.t, result.Codes[0].Err())
}

// start runs a new process, which is fenced and has yet to recover its log.
func (b *broker) start(unclean bool) {
	b.register(unclean)
	b.boot()
}

func (b *broker) boot() {
	b.set, b.request = replication.NewSet(replication.Config{Broker: b.id, Durability: b.durability}), nil
	b.view.Apply(b.Full(assignment.Scope{All: true}))
	b.open(nil, replication.OtherCopy)
}

func (b *broker) open(previous *replication.Log, origin replication.Origin) {
	b.change, b.syncing = replication.Change{}, 0
	b.log = b.set.Open(b.view.Shared(b.key), b.epoch, previous, origin)
}

func (b *broker) contents() replication.Contents {
	return replication.Contents{Start: b.first, Ends: endsOf(b.records, b.first)}
}

func (b *broker) recover() {
	if state, _ := b.log.State(); state == replication.Recovering {
		b.synced = b.end()
		require.NoError(b.t, b.log.Recovered(b.contents()))
	}
}

// rebuild reports the copy as lost, and opens an empty one.
func (b *broker) rebuild() {
	b.log.Close(errIO)
	b.assign(dirid.Lost)
	b.view.Apply(b.Full(assignment.Scope{All: true}))
	b.records, b.first, b.synced, b.givenUp = nil, 0, 0, true
	b.open(b.log, replication.OtherCopy)
}

func (b *broker) behind() bool { return b.log.Behind(b.view.Shared(b.key).LeaderEpoch) }

// record has the controller record a replacement copy, if that is allowed yet.
func (b *broker) record() {
	if p := b.partition(); b.givenUp && !b.behind() && !p.InSync(b.id) && !slices.Contains(p.Eligible, b.id) && p.Leader != assignment.NoLeader {
		b.assign(b.dir)
		b.givenUp = false
	}
}

func (b *broker) hear() {
	if b.view.Offset() < b.Offset() {
		b.view.Apply(b.Full(assignment.Scope{All: true}))
		b.log.Update(b.view.Shared(b.key))
		b.set.BrokersChanged()
	}
}

func (b *broker) poll() {
	if req, due := b.set.Poll(b.now, &b.view, b.epoch); due {
		require.Nil(b.t, b.request, "one request is out at a time")
		for i := range req.Changes {
			req.Changes[i].Supersedes = req.Changes[i].Supersedes && !b.kafkaWire
		}
		b.request = &req
	}
}

// answer takes the request that is out to the controller, and brings the answer back.
func (b *broker) answer() {
	if b.request != nil {
		result := b.Commit(b.AlterPartition(*b.request))
		b.request = nil
		b.set.Answered(b.now, assignment.ISRResponse{Codes: result.Codes}, result.Err)
	}
}

func (b *broker) timeOut() {
	b.request = nil
	b.set.Answered(b.now, assignment.ISRResponse{}, errors.New("timed out"))
}

// propose lets the leader make any change to the ISR that it wants, and tells everyone.
func (b *broker) propose() {
	b.poll()
	b.answer()
	b.publish()
}

func (b *broker) end() int64             { return b.first + int64(len(b.records)) }
func (b *broker) at(offset int64) record { return b.records[offset-b.first] }

func (b *broker) cut(offset int64) {
	if offset < b.first || offset > b.end() {
		b.records, b.first = nil, offset
	}
	b.records, b.synced = b.records[:offset-b.first], offset
}

func (b *broker) trim(start int64) error {
	err := b.log.Trim(start)
	if err == nil && start > b.first {
		b.records, b.first, b.synced = b.records[start-b.first:], start, max(b.synced, start)
	}
	return err
}

func endsOf(records []record, offset int64) (ends []replication.Position) {
	for i, r := range records {
		ends = append(ends, replication.Position{Epoch: r.epoch, Offset: offset + int64(i) + 1})
	}
	return ends
}

func (b *broker) beginAppend(count int) error {
	change, err := b.log.BeginAppend()
	if err != nil {
		return err
	}
	b.change, b.incoming = change, nil
	for range count {
		b.serial++
		b.incoming = append(b.incoming, record{change.At.Epoch, b.serial})
	}
	return nil
}

// endChange does the I/O of the change under way. It returns the end of a client's records.
func (b *broker) endChange() *replication.Position {
	change := b.change
	b.change = replication.Change{}
	switch change.Kind {
	case replication.Nothing:
		return nil
	case replication.Truncate:
		b.cut(change.At.Offset)
	default:
		require.Equal(b.t, b.end(), change.At.Offset)
		b.records = append(b.records, b.incoming...)
	}
	if end := b.log.End(int64(len(b.incoming))); change.Kind == replication.Append {
		return &end
	}
	return nil
}

// stepSync ends the sync that is under way, or begins one.
func (b *broker) stepSync() {
	if b.syncing != 0 {
		b.synced, b.syncing = b.syncing, 0
		b.log.EndSync()
	} else if b.log.BeginSync() {
		b.syncing = b.end()
	}
}

func (b *broker) sync() {
	for range 3 {
		b.stepSync()
	}
}

// produce appends and syncs. Its result points to errWaiting until the records' fate is known.
func (b *broker) produce(count int) *error {
	require.NoError(b.t, b.beginAppend(count))
	result := errWaiting
	b.log.OnCommit(*b.endChange(), func(err error) { result = err })
	b.sync()
	return &result
}

func (b *broker) serve(fetch replication.Fetch, limit int64) (replication.Answer, []record, error) {
	answer, err := b.log.ServeFetch(fetch)
	if from := fetch.From.Offset; err == nil && answer.Until > from {
		return answer, slices.Clone(b.records[from-b.first : min(answer.Until, from+limit)-b.first]), nil
	}
	return answer, nil, err
}

func (b *broker) beginFollow(fetch replication.Fetch, answer replication.Answer, records []record) error {
	change, err := b.log.BeginFollow(fetch, answer, endsOf(records, fetch.From.Offset))
	if err == nil {
		b.change, b.incoming = change, records
	}
	return err
}

// fetch makes one round trip for at most limit records, and syncs them.
func (b *broker) fetch(limit int64) error {
	fetch, leader, err := b.log.NextFetch()
	if err != nil {
		return err
	}
	answer, records, err := b.broker(leader).serve(fetch, limit)
	if err == nil {
		err = b.beginFollow(fetch, answer, records)
	}
	if err == nil {
		b.endChange()
		b.sync()
	}
	return err
}

// level has followers fetch until they have everything, and the leader knows it.
func (b *broker) level(followers ...*broker) {
	for range 6 {
		for _, f := range followers {
			if f != b {
				require.NoError(b.t, f.fetch(all))
			}
		}
	}
}
