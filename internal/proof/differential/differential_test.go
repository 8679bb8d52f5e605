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
	"testing"

	"github.com/stretchr/testify/assert"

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
	step   step
	before state
	// recovering holds the partitions that have had an unclean election and no
	// ISR change since.
	recovering  map[ref]bool
	sessions    map[int32]session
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
	for _, d := range differences {
		t.Logf("%6d %s", r.seen[d.name], d.name)
		assert.Positive(t, r.seen[d.name], "never happened: %s", d.name)
		assert.True(t, strings.Contains(string(docs), "| "+d.name+" |"), "not in the docs: %s", d.name)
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
		sought := false
		if n < len(target.opening) {
			tr.step = target.opening[n]
		} else {
			sought = tr.draw(newGenerator(random, tr.before), due)
		}
		tr.kafka.reply, tr.kafka.state = r.kafka.do(tr.step)
		tr.ours.reply, tr.ours.state = mine.do(tr.step)
		history = append(history, fmt.Sprintf("%s%+v: %+v", reflect.TypeOf(tr.step).Name(), tr.step, tr.kafka.reply))
		r.compared++
		r.count(tr)

		if !reflect.DeepEqual(tr.kafka, tr.ours) {
			if sought && target.shows(tr) {
				r.seen[target.name]++
				return
			}
			r.t.Fatalf("an unlisted difference (sought %v: %s) after:\n%s\n%s", sought, target.name,
				strings.Join(history, "\n"), tr.explain())
		}
		tr.advance()
	}
}

// draw picks the next step. It returns true if that risks the difference which
// is due. No step risks any other.
func (tr *trial) draw(g generator, due *difference) bool {
	for tries := 0; ; tries++ {
		tr.step = g.step()
		var risks []string
		for _, d := range differences {
			if d.risk(*tr) {
				risks = append(risks, d.name)
			}
		}
		switch {
		case due != nil && slices.Equal(risks, []string{due.name}):
			return true
		case risks == nil && (due == nil || tries >= 300):
			return false
		}
	}
}

func (tr *trial) advance() {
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
	case elect:
		if st.unclean && tr.ours.Code == errcode.None {
			tr.recovering[st.ref] = true
		}
	case alter:
		for i, code := range tr.ours.Codes {
			if code == errcode.None || code == errcode.NewLeaderElected {
				delete(tr.recovering, st.proposals[i].ref)
			}
		}
	}
	tr.before = tr.ours.state
	maps.DeleteFunc(tr.recovering, func(r ref, _ bool) bool { _, ok := tr.before.Partitions[r]; return !ok })
}

func (r *run) count(tr trial) {
	codes := tr.kafka.Codes
	if codes == nil {
		codes = []errcode.Code{tr.kafka.Code}
	}
	for _, code := range codes {
		r.kinds[reflect.TypeOf(tr.step).Name()+" "+code.Error()]++
	}
	for ref, p := range tr.kafka.Partitions {
		if old, ok := tr.before.Partitions[ref]; ok && old.Leader != p.Leader {
			r.kinds["changes of leader"]++
		}
	}
}

// explain lists what differs.
func (tr trial) explain() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Kafka replied %+v\nours replied  %+v\n", tr.kafka.reply, tr.ours.reply)
	explainMap(&text, tr.before.Brokers, tr.kafka.Brokers, tr.ours.Brokers)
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
