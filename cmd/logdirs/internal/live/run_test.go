package live

import (
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
