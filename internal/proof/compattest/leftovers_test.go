//go:build kafka && linux

package compattest

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
)

// stuck is a filesystem on which a batch gets no further than its drafts, as if it were killed.
type stuck struct{ disk.OS }

func (stuck) Rename(string, string) error { return errors.New("killed") }
func (stuck) Remove(string) error         { return errors.New("killed") }

func TestKafkaPurgesWhatALongMoveAndABatchLeave(t *testing.T) {
	c, command, dirs := newCluster(t, quickRestarts), build(t, "cmd/logdirs"), tempDirs(t, 2)
	b := c.newBroker(t, 1, dirs...)
	b.Settings["log.segment.delete.delay.ms"] = "100"
	b.Settings["log.initial.task.delay.ms"] = "0"
	require.NoError(t, b.Format(t.Context()))
	b.start(t)
	topic := strings.Repeat("x", 249)
	b.fill(t, topic, 1)
	b.requireRecorded(t)
	b.stop(t)

	name := topic + "-0"
	from, to := dirs[0], dirs[1]
	if b.holders(name)[0] == to {
		from, to = to, from
	}
	command.run(t, 0, "move", "--from", from, "--to", to, name)
	require.Equal(t, []string{to}, b.holders(name))

	back := layout.Dir{FS: disk.OS{}, Path: from, ID: idOf(from)}
	_, err := layout.Kafka{}.Create(back, layout.Copy{Topic: topic, TopicID: c.partition(name).TopicID, State: layout.Future})
	require.NoError(t, err)
	back.FS = stuck{}
	batch := layout.BatcherOf(layout.Kafka{}).Batch(back)
	batch.Create(layout.Copy{Topic: "new", TopicID: dirid.ID{7}})
	require.Error(t, batch.Commit()[0].Err)
	leftovers := func() []string {
		found, _ := filepath.Glob(filepath.Join(from, "*-delete"))
		return found
	}
	require.Len(t, leftovers(), 2)

	command.run(t, 0, "verify", "-c", b.ConfigPath())
	b.start(t)
	until(t, "Kafka has purged both", func() bool { return len(leftovers()) == 0 })
	b.requireIntact(t)
}
