package controller_test

import (
	"fmt"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// Two brokers hold a partition, and the leader's directory fails.
func Example() {
	now := time.Now()
	c := controller.New(controller.Config{ClusterID: "demo"}, now)

	beats := map[int32]heartbeat.Request{}
	for _, id := range []int32{1, 2} {
		epoch := c.Commit(c.Register(now, heartbeat.Registration{
			BrokerID: id, ClusterID: "demo", Incarnation: dirid.ID{byte(id)},
			Dirs: []dirid.ID{{byte(id), 'a'}, {byte(id), 'b'}},
		})).Epoch
		beats[id] = heartbeat.Request{BrokerID: id, BrokerEpoch: epoch, MetadataOffset: c.Offset()}
		c.Commit(c.Heartbeat(now, beats[id]))
	}

	key, disk := assignment.Key{TopicID: dirid.ID{'t'}}, dirid.ID{1, 'a'}
	c.Commit(c.CreateTopic(controller.Topic{ID: key.TopicID, Name: "orders", Replicas: [][]int32{{1, 2}}}))
	c.Commit(c.AssignReplicasToDirs(assignment.Request{
		BrokerID: 1, BrokerEpoch: beats[1].BrokerEpoch,
		Assignments: []assignment.Assignment{{Key: key, Dir: disk}},
	}))

	report := beats[1]
	report.OfflineDirs = []dirid.ID{disk}
	result := c.Commit(c.Heartbeat(now, report))

	for _, p := range c.Update(assignment.Scope{Broker: 2}, result.Changes).Partitions {
		fmt.Println(p.Name(), "leader", p.Leader, "in sync", p.ISR)
	}
	restored, err := controller.Restore(controller.Config{ClusterID: "demo"}, c.Snapshot().Encode(), now)
	fmt.Println(restored.Offset() == c.Offset(), err)
	// Output:
	// orders-0 leader 2 in sync [2]
	// true <nil>
}
