package live

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
)

func TestMovesThatArrivedAreReportedWhenAnotherFails(t *testing.T) {
	node := NewNode(nil)
	var moved []Move
	r := runner{Tool: Tool{Broker: node}, Observer: Observer{Progress: func(_, _ int64) {}, Moved: func(m Move) { moved = append(moved, m) }}}
	for i, err := range []error{nil, io.ErrUnexpectedEOF, nil} {
		f := &flight{Move: Move{Partition: layout.TopicPartition{Topic: "t", Index: int32(i)}}}
		r.flights, node.calls[f] = append(r.flights, f), &moveCall{returned: true, err: err}
	}
	want := []Move{r.flights[0].Move, r.flights[2].Move}
	require.ErrorIs(t, r.run(context.Background(), &Plan{}), io.ErrUnexpectedEOF)
	assert.Equal(t, want, moved)
}

// described is a broker that can only be looked at.
type described struct {
	Broker
	dirs []Dir
}

func (d described) Describe(context.Context) (Description, error) {
	return Description{Dirs: d.dirs}, nil
}

func TestADrainLeavesOutWhatTheBrokerCannotMeasure(t *testing.T) {
	sound, offline := layout.TopicPartition{Topic: "t"}, layout.TopicPartition{Topic: "t", Index: 1}
	dirs := []Dir{
		{Path: "/a", Replicas: []Replica{{Partition: sound, Bytes: 5}, {Partition: offline, Bytes: UnknownSize}}},
		{Path: "/b", Usage: disk.Usage{Bytes: 100, FreeBytes: 100}},
	}
	tool := Tool{Broker: described{dirs: dirs}}
	p, err := tool.PlanDrain(t.Context(), []string{"/a"})
	require.NoError(t, err)
	assert.Equal(t, []Move{{sound, 5, "/a", "/b"}}, p.Moves)
	require.ErrorContains(t, p.LeftBehind, "t-1 in /a")

	// A drain plans again until nothing is left, so it ends with this error.
	dirs[0].Replicas = dirs[0].Replicas[1:]
	_, err = tool.PlanDrain(t.Context(), []string{"/a"})
	require.ErrorContains(t, err, "t-1 in /a")
}
