//go:build kafka

package differential

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

var (
	requests = flag.Int("requests", 8000, "the least number of requests to compare")
	seed     = flag.Uint64("seed", 1, "selects the sequences")
)

const (
	// A sequence avoids every deliberate difference for its first steps, and then
	// looks for one of them until it is found or the sequence is too long.
	avoidingSteps = 120
	longest       = 300
	// searchTries is how many steps are drawn in search of one that risks a difference.
	searchTries = 300
)

// outcome is what a step did on one side.
type outcome struct {
	reply
	state
}

// session is what Kafka's controller remembers of a broker outside the metadata.
type session struct {
	// heard is set by a heartbeat under the broker's epoch.
	heard bool
	// registered is set from a registration until the next heartbeat.
	registered bool
	// changed is set while the last request changed the registration.
	changed bool
	// interrupted is set by a registration during a controlled shutdown.
	interrupted bool
}

// trial is a step in its setting.
type trial struct {
	step step
	// before is our controller's state, as it writes it.
	before state
	// predict returns what the step would make of before.
	predict func() state
	// recovering holds the partitions that have had an unclean election and no
	// ISR change since.
	recovering map[ref]bool
	// lastLeaders has Kafka's last known leader of each partition without a leader.
	lastLeaders map[ref]int32
	// cleared has the brokers that were eligible when a minimum was set.
	cleared []int32
	// orphans has the directories of partitions that were deleted without a leader.
	orphans  []dirid.ID
	sessions map[int32]session
	// kafka and ours are translated into common terms, and must be equal.
	kafka, ours outcome
}

type run struct {
	t        *testing.T
	kafka    *theirs
	compared int
	// seen counts the differences by name, and kinds the steps by type and result.
	seen, kinds map[string]int
}

func TestControllerAgreesWithKafkas(t *testing.T) {
	if !kafkatest.AtLeast(4, 4) {
		t.Skip("the differences are those from Kafka 4.4") //nolint:forbidigo // Only KAFKA_VERSION selects an older one.
	}
	r := &run{t: t, kafka: newTheirs(t), seen: map[string]int{}, kinds: map[string]int{}}
	sequences := 0
	for round := 0; r.compared < *requests || len(r.seen) < len(differences) && round < 20; round++ {
		for _, target := range differences {
			if r.compared < *requests || r.seen[target.name] == 0 {
				r.sequence(rand.New(rand.NewPCG(*seed, uint64(sequences))), target)
				sequences++
			}
		}
	}
	t.Logf("%d requests in %d sequences", r.compared, sequences)
	for _, kind := range slices.Sorted(maps.Keys(r.kinds)) {
		t.Logf("%6d %s", r.kinds[kind], kind)
	}
	docs, err := os.ReadFile("../../../docs/differences.md")
	assert.NoError(t, err)
	requireRow := func(name string, times int) {
		assert.Positive(t, times, "never happened: %s", name)
		assert.True(t, strings.Contains(string(docs), "| "+name+" |"), "not in the docs: %s", name)
	}
	for _, d := range differences {
		t.Logf("%6d %s", r.seen[d.name], d.name)
		requireRow(d.name, r.seen[d.name])
	}
	requireRow(lastMemberRow, r.kinds[lastMemberRow])
	requireRow(lastKnownRow, r.kinds[lastKnownRow])
	for name := range agreements {
		assert.Positive(t, r.kinds[name], "never compared: %s", name)
	}
}

func (r *run) sequence(random *rand.Rand, target difference) {
	r.kafka.reset()
	mine := newOurs()
	tr := trial{recovering: map[ref]bool{}, sessions: map[int32]session{}}
	var history []string
	for n := range longest {
		var due *difference
		if n >= avoidingSteps || target.opening != nil {
			due = &target
		}
		sought := n == len(target.opening)-1
		if n < len(target.opening) {
			tr.step = target.opening[n]
		} else {
			sought = tr.draw(newGenerator(random, tr.before), mine.predictor(r.t), due)
		}
		var kafkas, our state
		tr.kafka.reply, kafkas = r.kafka.do(tr.step)
		tr.ours.reply, our = mine.do(tr.step)
		tr.kafka.state = kafkas.withLastKnown(tr.before, tr.electedUncleanly)
		tr.ours.state = our.withEmptyISRs()
		history = append(history, fmt.Sprintf("%s%+v: %+v", reflect.TypeOf(tr.step).Name(), tr.step, tr.kafka.reply))
		r.compared++
		r.count(tr, kafkas, our)

		if !reflect.DeepEqual(tr.kafka, tr.ours) {
			if sought && target.shows(tr) {
				r.seen[target.name]++
				return
			}
			r.t.Fatalf("an unlisted difference (sought %v: %s) after:\n%s\n%s", sought, target.name,
				strings.Join(history, "\n"), tr.explain())
		}
		tr.advance(kafkas, our)
	}
}

// draw picks the next step. It returns true if that risks the difference which
// is due. No step risks any other.
func (tr *trial) draw(g generator, predict func(step) state, due *difference) bool {
	for tries := 0; ; tries++ {
		st := g.step()
		tr.step, tr.predict = st, sync.OnceValue(func() state { return predict(st) })
		if due != nil && tries < searchTries && !due.risk(*tr) {
			continue
		}
		var risks []string
		for _, d := range differences {
			if d.risk(*tr) {
				risks = append(risks, d.name)
			}
		}
		switch {
		case due != nil && slices.Equal(risks, []string{due.name}):
			return true
		case risks == nil && (due == nil || tries >= searchTries):
			return false
		}
	}
}

// electedUncleanly reports whether the step was an operator's unclean election of a
// partition's leader.
func (tr *trial) electedUncleanly(r ref) bool {
	st, ok := tr.step.(elect)
	return ok && st == elect{r, true} && tr.kafka.Code == errcode.None
}

// advance takes each side's state, as that side writes it.
func (tr *trial) advance(kafkas, ours state) {
	tr.lastLeaders = map[ref]int32{}
	for r, p := range kafkas.Partitions {
		if len(p.LastKnown) > 0 {
			tr.lastLeaders[r] = p.LastKnown[0]
		}
		if old := tr.before.Partitions[r]; tr.electedUncleanly(r) || old.Leader != p.Leader && complete(old) == nil && old.Topic != "" {
			tr.recovering[r] = true
		}
	}
	switch st := tr.step.(type) {
	case register:
		if b := tr.ours.Brokers[st.broker]; tr.ours.Code == errcode.None {
			heard := tr.sessions[b.ID].heard && tr.before.Brokers[b.ID].Incarnation == st.incarnation
			tr.sessions[b.ID] = session{heard: heard, registered: true, changed: true, interrupted: b.ShuttingDown && !b.Fenced}
		}
	case beat:
		if b, old := tr.ours.Brokers[st.broker], tr.sessions[st.broker]; tr.ours.Code == errcode.None {
			// A first heartbeat turns "unknown" into a list of cordoned directories.
			changed := old.registered || !reflect.DeepEqual(b, tr.before.Brokers[b.ID])
			tr.sessions[b.ID] = session{heard: true, changed: changed, interrupted: old.interrupted && !b.Fenced}
		}
	case setMinimum:
		for r, p := range tr.before.Partitions {
			if r.topic == st.topic {
				tr.cleared = append(tr.cleared, p.Eligible...)
			}
		}
	case alter:
		for i, code := range tr.ours.Codes {
			if code == errcode.None || code == errcode.NewLeaderElected {
				delete(tr.recovering, st.proposals[i].ref)
			}
		}
	}
	for r, p := range tr.before.Partitions {
		if _, kept := ours.Partitions[r]; !kept && p.Leader == assignment.NoLeader {
			tr.orphans = append(tr.orphans, p.Dirs...)
		}
	}
	tr.before = ours
	maps.DeleteFunc(tr.recovering, func(r ref, _ bool) bool { _, ok := tr.before.Partitions[r]; return !ok })
}

func (r *run) count(tr trial, kafkas, ours state) {
	codes := tr.kafka.Codes
	if codes == nil {
		codes = []errcode.Code{tr.kafka.Code}
	}
	for _, code := range codes {
		r.kinds[reflect.TypeOf(tr.step).Name()+" "+code.Error()]++
	}
	if !reflect.DeepEqual(tr.kafka, tr.ours) {
		return
	}
	for ref, old := range tr.before.Partitions {
		kafka, our := kafkas.Partitions[ref], ours.Partitions[ref]
		if our.Topic == "" || reflect.DeepEqual(old, our) {
			continue
		}
		for name, happened := range agreements {
			if happened(tr, old, our) {
				r.kinds[name]++
			}
		}
		if !slices.Equal(kafka.ISR, our.ISR) {
			r.kinds[lastMemberRow]++
		}
		if our.LastKnown != nil && !slices.Equal(kafka.LastKnown, our.LastKnown) {
			r.kinds[lastKnownRow]++
		}
	}
}

// agreements are changes to a partition on which a run must have compared the two
// controllers, so that avoiding the differences cannot empty the test.
var agreements = map[string]func(tr trial, old, next assignment.Partition) bool{
	"the leader changes":         func(_ trial, old, next assignment.Partition) bool { return old.Leader != next.Leader },
	"the minimum changes":        func(_ trial, old, next assignment.Partition) bool { return old.MinISR != next.MinISR },
	"a reassignment ends":        func(_ trial, old, next assignment.Partition) bool { return moving(old) && !moving(next) },
	"a replica becomes eligible": func(_ trial, old, next assignment.Partition) bool { return without(next.Eligible, old.Eligible) != nil },
	"an eligible replica is elected": func(_ trial, old, next assignment.Partition) bool {
		return slices.Contains(old.Eligible, next.Leader)
	},
	"the ISR regains its minimum": func(_ trial, old, next assignment.Partition) bool {
		return old.Eligible != nil && len(liveISR(next)) >= int(next.MinISR)
	},
	"an unclean restart ends eligibility": func(tr trial, old, next assignment.Partition) bool {
		_, restart := tr.step.(register)
		return restart && without(next.LastKnown, old.LastKnown) != nil
	},
	"the only last known replica is elected": func(tr trial, old, next assignment.Partition) bool {
		return slices.Contains(old.LastKnown, next.Leader) && !tr.electedUncleanly(refOf(next))
	},
}

// explain lists what differs.
func (tr trial) explain() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Kafka replied %+v\nours replied  %+v\n", tr.kafka.reply, tr.ours.reply)
	explainMap(&text, tr.before.Brokers, tr.kafka.Brokers, tr.ours.Brokers)
	explainMap(&text, tr.before.Topics, tr.kafka.Topics, tr.ours.Topics)
	explainMap(&text, tr.before.Partitions, tr.kafka.Partitions, tr.ours.Partitions)
	return text.String()
}

func explainMap[K comparable, V any](text *strings.Builder, before, kafka, ours map[K]V) {
	all := maps.Clone(kafka)
	maps.Copy(all, ours)
	for key := range all {
		if !reflect.DeepEqual(kafka[key], ours[key]) {
			fmt.Fprintf(text, "before %+v\nKafka  %+v\nours   %+v\n", before[key], kafka[key], ours[key])
		}
	}
}
