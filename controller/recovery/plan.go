package recovery

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
)

// The new state starts this far above the highest numbers in any source, to pass those that only
// a missing broker has seen. Broker epochs are offsets. Epochs last for 511 rebuilds.
const (
	offsetGap = 1 << 32
	epochGap  = 1 << 22
)

// Options holds what a plan needs besides the surveys.
type Options struct {
	// Term is the ID of the new history's first term. Draw it with [dirid.NewV4].
	Term dirid.ID
	// Stores holds the full metadata of old controllers: backups, halted ones, or the survivors
	// of a quorum. Each is used where the disks know nothing newer.
	Stores []assignment.Update
	// GoneBrokers and GoneDirs are not coming back, so no partition waits for them. Records
	// that only they hold are lost.
	GoneBrokers []int32
	GoneDirs    []dirid.ID
	// Prefer names the broker whose history wins if there are several. See [ErrForked].
	Prefer *int32
}

// Plan is a new state for the controller, and what an operator should know before using it.
type Plan struct {
	ClusterID string
	// Surveyed lists the brokers whose disks were read, and Missing the others that are known.
	Surveyed, Missing []int32
	// Notes say what is wrong or cannot be known, apart from single partitions.
	Notes []string
	// Topics are in order of name, and Partitions in the order of their topics.
	Topics     []assignment.Topic
	Partitions []Partition
	// Snapshot is the new state. Its encoding is what [controller.Restore] takes.
	Snapshot *controller.Snapshot `json:"-"`
}

// Partition is a partition's new state. Its LastKnown replicas are those whose logs the
// controller will compare.
type Partition struct {
	assignment.Partition
	Outlook Outlook
	// Notes give the reasons. Partitions in the same situation have the same text.
	Notes []string `json:",omitzero"`
}

// Outlook is what will become of a partition once the surveyed brokers are running.
type Outlook string

// The outlooks.
const (
	// Ready gets the best of its copies as its leader.
	Ready Outlook = "ready"
	// AtRisk gets a leader too, but passes over a copy that may have more records: one that is
	// gone, or one from another history.
	AtRisk Outlook = "at risk"
	// Waiting has no leader until a broker or a disk that was not surveyed is back.
	Waiting Outlook = "waiting"
	// Held has no leader until an operator holds an election, or deletes its topic.
	Held Outlook = "held"
)

// NewPlan works out a controller's state from one survey of each broker. Equal inputs give equal
// plans, in whatever order the surveys come.
func NewPlan(surveys []Survey, opts Options) (*Plan, error) {
	if opts.Term.Reserved() {
		return nil, errors.New("Options.Term is zero or reserved")
	}
	pl, err := gather(surveys, opts)
	if err != nil {
		return nil, err
	}
	if pl.highestEpoch > math.MaxInt32-2*epochGap || pl.highestOffset > math.MaxInt64-2*offsetGap {
		return nil, errors.Errorf("epoch %d or offset %d leaves no room for higher ones", pl.highestEpoch, pl.highestOffset)
	}
	topics, err := pl.chooseTopics()
	if err != nil {
		return nil, err
	}
	offset := pl.highestOffset + offsetGap
	// The term with no ID takes in whatever the nodes have acted on, surveyed or not. If all were
	// surveyed at rest, a later mark shows that a survey was outdated, and must halt the controller.
	begins := offset
	if pl.sawAll {
		begins = pl.highestOffset + 1
	}
	state := assignment.Update{ClusterID: pl.ClusterID, Offset: offset, History: assignment.History{
		Origin: cmp.Or(pl.origin, opts.Term), Terms: []assignment.Term{{}, {ID: opts.Term, Start: begins}},
	}}
	for _, t := range topics {
		pl.Topics = append(pl.Topics, t.Topic)
		for index := range t.Partitions {
			p := pl.planPartition(t, assignment.Key{TopicID: t.ID, Index: index})
			pl.Partitions, state.Partitions = append(pl.Partitions, p), append(state.Partitions, p.Partition)
		}
	}
	state.Topics = pl.Topics
	pl.Snapshot, err = controller.Rebuild(state)
	if err != nil {
		return nil, errors.WithMessage(err, "the disks describe a state that no controller can have")
	}
	return pl.Plan, nil
}

func (p *Plan) notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *Partition) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.Notes, note) {
		p.Notes = append(p.Notes, note)
	}
}
