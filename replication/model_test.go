package replication_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	_ "github.com/logdirs/logdirs/internal/proof/rapidtest"
	"github.com/logdirs/logdirs/replication"
)

// model is one partition on three to five brokers, under the real controller. Any message may be
// late, lost or repeated, and anything may happen between the start of some I/O and its end.
type model struct {
	*cluster
	rand *rand.Rand

	fetches   []sentFetch
	answers   []sentAnswer
	proposals []assignment.ISRRequest // Those that timed out, and may yet arrive.

	// committed has every record that any log has called committed, by offset.
	committed map[int64]record
	watermark int64
}

type sentFetch struct {
	replication.Fetch
	to int32
}

type sentAnswer struct {
	fetch   replication.Fetch
	answer  replication.Answer
	records []record
	to      *replication.Log
}

// steps lists what can happen to a broker. The faults have the weight 1. Each run scales the
// weights anew.
var steps = []struct {
	name   string
	weight int
	run    func(*model, *broker)
}{
	{"hears the metadata", 8, func(_ *model, b *broker) { b.hear() }},
	{"begins an append", 8, (*model).produce},
	{"ends its change", 8, func(m *model, b *broker) { m.await(b, b.endChange()) }},
	{"begins or ends a sync", 8, func(_ *model, b *broker) { b.stepSync() }},
	{"sends a fetch", 5, (*model).sendFetch},
	{"any fetch arrives", 5, func(m *model, _ *broker) { arrive(m, &m.fetches, m.serve) }},
	{"any answer arrives", 5, func(m *model, _ *broker) { arrive(m, &m.answers, m.follow) }},
	{"fetches without delay", 12, (*model).roundTrip},
	{"polls", 8, func(_ *model, b *broker) { b.poll() }},
	{"is answered", 5, func(_ *model, b *broker) { b.answer() }},
	{"times out", 2, (*model).timeOut},
	{"any late proposal arrives", 1, func(m *model, _ *broker) {
		arrive(m, &m.proposals, func(req assignment.ISRRequest) { m.Commit(m.AlterPartition(req)) })
	}},
	{"sees a tick pass", 3, func(m *model, b *broker) { m.now = m.now.Add(tick); b.poll() }},
	{"is fenced", 1, func(_ *model, b *broker) { b.beat(true) }},
	{"is unfenced", 4, func(_ *model, b *broker) { b.beat(false) }},
	{"sees a preferred election", 1, func(m *model, _ *broker) { m.Commit(m.Elect(controller.Election{Key: m.key})) }},
	{"pauses", 1, func(_ *model, b *broker) { b.log.Pause(nil) }},
	{"resumes", 4, func(_ *model, b *broker) { b.log.Resume() }},
	{"trims", 1, (*model).trim},
	{"reopens its copy", 1, (*model).reopen},
	{"recovers", 6, func(_ *model, b *broker) { b.recover() }},
	{"loses its copy", 1, (*model).rebuild},
	{"records its new copy", 5, func(_ *model, b *broker) { b.record() }},
	{"restarts", 1, (*model).restart},
}

func TestCommittedRecordsAreKeptAndTheISRFillsAgain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		durability := rapid.SampledFrom([]replication.Durability{replication.Synced, replication.Unsynced}).Draw(t, "durability")
		brokers, minISR := rapid.IntRange(3, 5).Draw(t, "brokers"), rapid.IntRange(1, 3).Draw(t, "minimum")
		// One seed gives far more even choices than a draw for each, and the length still shrinks.
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		length := 6000 - rapid.IntRange(0, 6000).Draw(t, "steps left out")
		m := &model{cluster: newCluster(t, brokers, minISR, durability), rand: random, committed: map[int64]record{}}
		// On Kafka's wire a leader that commits alone cannot void a proposal, however late that is.
		m.kafkaWire = minISR > 1 && rapid.Bool().Draw(t, "Kafka's wire")

		var urn []int
		for i, step := range steps {
			// Squaring keeps the faults rare enough for records to commit, and some runs have none of a kind.
			count := step.weight * step.weight * (1 + random.IntN(4))
			if step.weight == 1 {
				count = random.IntN(3) * random.IntN(8)
			}
			urn = append(urn, slices.Repeat([]int{i}, count)...)
		}
		var trace []func()
		defer func() {
			for _, say := range trace[max(len(trace)-150, 0):] {
				say()
			}
		}()
		for range length {
			step, b := steps[urn[random.IntN(len(urn))]], m.brokers[random.IntN(brokers)]
			step.run(m, b)
			p, offsets := m.partition(), b.log.Offsets()
			trace = append(trace, func() {
				t.Logf("%d %s: %+v; leader %d in epoch %d, ISR %v, eligible %v", b.id, step.name, offsets, p.Leader, p.LeaderEpoch, p.ISR, p.Eligible)
			})
			m.check()
		}
		m.heal()
	})
}

// arrive delivers any one message, and may leave it to be delivered again.
func arrive[T any](m *model, messages *[]T, deliver func(T)) {
	if len(*messages) == 0 {
		return
	}
	i := m.rand.IntN(len(*messages))
	message := (*messages)[i]
	if m.rand.IntN(2) == 0 || len(*messages) > 20 {
		*messages = slices.Delete(*messages, i, i+1)
	}
	deliver(message)
}

func (m *model) produce(b *broker) { _ = b.beginAppend(1 + m.rand.IntN(2)) }

// await has the checker hear when the records of an append are acknowledged.
func (m *model) await(b *broker, end *replication.Position) {
	if end == nil {
		return
	}
	last := b.at(end.Offset - 1)
	b.log.OnCommit(*end, func(err error) {
		if err == nil {
			m.commit(end.Offset-1, last)
		}
	})
}

func (m *model) sendFetch(b *broker) {
	if fetch, leader, err := b.log.NextFetch(); err == nil {
		m.fetches = append(m.fetches, sentFetch{fetch, leader})
	}
}

func (m *model) serve(f sentFetch) {
	if answer, records, err := m.broker(f.to).serve(f.Fetch, 1+m.rand.Int64N(8)); err == nil {
		m.answers = append(m.answers, sentAnswer{f.Fetch, answer, records, m.broker(f.Follower).log})
	}
}

func (m *model) follow(a sentAnswer) {
	if b := m.broker(a.fetch.Follower); b.log == a.to {
		_ = b.beginFollow(a.fetch, a.answer, a.records)
	}
}

func (m *model) roundTrip(b *broker) { _ = b.fetch(1 + m.rand.Int64N(8)) }

func (m *model) timeOut(b *broker) {
	if b.request == nil {
		return
	}
	if m.rand.IntN(2) == 0 {
		m.Commit(m.AlterPartition(*b.request))
	} else {
		m.proposals = append(m.proposals, *b.request)
	}
	b.timeOut()
}

func (m *model) trim(b *broker) {
	o := b.log.Offsets()
	_ = b.trim(o.Committed - m.rand.Int64N(min(o.Committed, 3)+1))
}

// interrupt ends a broker's log with an I/O error. The change under way may have been done.
func (m *model) interrupt(b *broker, loseUnsynced bool) {
	b.log.Close(errIO)
	if m.rand.IntN(2) == 0 {
		b.endChange()
	}
	if loseUnsynced {
		b.cut(b.synced + m.rand.Int64N(b.end()-b.synced+1))
	}
}

func (m *model) reopen(b *broker) {
	m.interrupt(b, m.durability == replication.Synced)
	b.open(b.log, replication.SameCopy)
}

// expendable reports whether the controller knows of a complete copy on another broker.
func (m *model) expendable(b *broker) bool {
	p := m.partition()
	return slices.ContainsFunc(slices.Concat(p.ISR, p.Eligible), func(id int32) bool { return id != b.id && !m.broker(id).givenUp })
}

func (m *model) rebuild(b *broker) {
	if m.expendable(b) {
		b.rebuild()
	}
}

func (m *model) restart(b *broker) {
	unclean := m.durability == replication.Unsynced && m.expendable(b) && m.rand.IntN(2) == 0
	m.interrupt(b, m.durability == replication.Synced || unclean)
	if b.request != nil {
		m.proposals = append(m.proposals, *b.request)
	}
	b.beat(true)
	b.start(unclean)
}

func (m *model) commit(offset int64, r record) {
	if known, ok := m.committed[offset]; ok && known != r {
		m.fail("offset %d is committed as %v and as %v", offset, known, r)
	}
	m.committed[offset], m.watermark = r, max(m.watermark, offset+1)
}

func (m *model) fail(format string, args ...any) {
	m.t.Errorf(format, args...)
	m.t.FailNow()
}

func (m *model) check() {
	for _, b := range m.brokers {
		if state, _ := b.log.State(); state != replication.Ready {
			continue
		}
		o := b.log.Offsets()
		if o.Start != b.first || o.End != b.end() || !slices.IsSorted([]int64{o.Start, o.Committed, o.Held, o.End}) {
			m.fail("broker %d says %+v of the records from %d to %d", b.id, o, b.first, b.end())
		}
		for offset := o.Start; offset < o.Committed; offset++ {
			m.commit(offset, b.at(offset))
		}
	}
	// Whoever may be elected holds all that is committed. That covers every later leader.
	p := m.partition()
	for _, id := range slices.Concat(p.ISR, p.Eligible) {
		b := m.broker(id)
		if dir, _ := p.Dir(id); dir == dirid.Lost {
			continue
		}
		if b.end() < m.watermark || m.durability == replication.Synced && b.synced < m.watermark {
			m.fail("%d is committed, and broker %d ends at %d and has synced %d", m.watermark, id, b.end(), b.synced)
		}
		for offset := b.first; offset < m.watermark; offset++ {
			if want, ok := m.committed[offset]; ok && b.at(offset) != want {
				m.fail("broker %d has %v at offset %d, where %v is committed", id, b.at(offset), offset, want)
			}
		}
	}
	for i, a := range m.brokers {
		for _, b := range m.brokers[:i] {
			m.checkMatch(a, b)
		}
	}
}

// checkMatch checks that two logs with the same epoch at an offset agree up to there.
func (m *model) checkMatch(a, b *broker) {
	matched := false
	for offset := min(a.end(), b.end()) - 1; offset >= max(a.first, b.first); offset-- {
		matched = matched || a.at(offset).epoch == b.at(offset).epoch
		if matched && a.at(offset) != b.at(offset) {
			m.fail("brokers %d and %d have %v and %v at offset %d", a.id, b.id, a.at(offset), b.at(offset), offset)
		}
	}
}

// heal ends the faults. Within two lag times the ISR must be full, and commit a record.
func (m *model) heal() {
	for deadline := m.now.Add(2 * replication.DefaultLagTime); m.now.Before(deadline); m.now = m.now.Add(time.Second) {
		for _, b := range m.brokers {
			b.beat(false)
			b.hear()
			b.recover()
			b.log.Resume()
			m.await(b, b.endChange())
			b.sync()
			_ = b.fetch(all)
			b.record()
			b.poll()
			b.answer()
			m.check()
		}
	}
	require.Len(m.t, m.partition().ISR, len(m.brokers))
	leader := m.broker(m.partition().Leader)
	done := leader.produce(1)
	leader.level(m.brokers...)
	require.NoError(m.t, *done)
	m.check()
}
