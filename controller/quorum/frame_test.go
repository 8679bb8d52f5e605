package quorum

import (
	"bytes"
	"encoding/gob"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
)

func sampleUpdate(partitions int) assignment.Update {
	u := assignment.Update{Offset: 7, Full: true, RemovedBrokers: []int32{4}, RemovedPartitions: []assignment.Key{{TopicID: dirid.ID{9}, Index: 1}}}
	for i := range int32(partitions) {
		if i%20 == 0 {
			u.Brokers = append(u.Brokers, assignment.Broker{ID: i, Fenced: true, Dirs: []dirid.ID{dirOf(i, 0)}})
		}
		p := assignment.Partition{
			Key: assignment.Key{TopicID: dirid.ID{byte(i / 100)}, Index: i % 100}, Topic: string('A' + i/100),
			Replicas: []int32{i, 1}, Dirs: []dirid.ID{dirOf(i, 1), dirid.Lost}, ISR: []int32{1}, Leader: -1, LeaderEpoch: 2, PartitionEpoch: i,
		}
		if i%3 == 0 {
			p.Adding, p.Removing = []int32{i}, []int32{1}
		}
		if i%2 == 0 {
			p.MinISR, p.Eligible = 2, []int32{i}
		}
		if i%5 == 0 {
			p.LastKnown = []int32{7, 8}
			u.Topics = append(u.Topics, assignment.Topic{ID: dirid.ID{byte(i)}, Name: p.Topic, Partitions: i, Settings: map[string]string{"a": "b"}})
			u.RemovedTopics = append(u.RemovedTopics, p.TopicID)
		}
		u.Partitions = append(u.Partitions, p)
	}
	return u
}

func encode(t require.TestingT, u assignment.Update) []byte {
	var buf bytes.Buffer
	encoder := gob.NewEncoder(&buf)
	require.NoError(t, sendUpdate(&controller.Excerpt{Update: u}, func(f *frame) error { return encoder.Encode(f) }))
	return buf.Bytes()
}

func decodeUpdate(data []byte) (u assignment.Update, err error) {
	for decoder := gob.NewDecoder(bytes.NewReader(data)); ; {
		var f frame
		err = decoder.Decode(&f)
		if err == nil {
			err = f.addTo(&u)
		}
		if err != nil || f.Last {
			return u, err
		}
	}
}

func TestAnUpdateSurvivesBeingCutIntoFrames(t *testing.T) {
	for _, partitions := range []int{0, 1, framePartitions, 2*framePartitions + 1} {
		want := sampleUpdate(partitions)
		got, err := decodeUpdate(encode(t, want))
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(encode(f, sampleUpdate(4)))
	f.Fuzz(func(t *testing.T, data []byte) {
		u, _ := decodeUpdate(data)
		for _, p := range u.Partitions {
			require.Len(t, p.Dirs, len(p.Replicas))
		}
	})
}
