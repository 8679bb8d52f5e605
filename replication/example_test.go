package replication_test

import (
	"fmt"
	"log"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/replication"
)

// Two brokers with a runtime of their own commit a record. Each also passes new metadata to
// Log.Update, and sends the requests of Set.Poll to the controller.
func Example() {
	partition := assignment.Partition{Replicas: []int32{1, 2}, ISR: []int32{1, 2}, Leader: 1, LeaderEpoch: 7, MinISR: 2}
	open := func(broker int32) *replication.Log {
		const brokerEpoch = 100 // It comes from the broker's registration.
		l := replication.NewSet(replication.Config{Broker: broker}).Open(&partition, brokerEpoch, nil, replication.OtherCopy)
		must(l.Recovered(replication.Contents{}))
		return l
	}
	sync := func(l *replication.Log) {
		for l.BeginSync() {
			l.EndSync() // The broker syncs its files before this.
		}
	}
	leader, follower := open(1), open(2)
	var leaders, followers []string

	change, err := leader.BeginAppend()
	must(err)
	leaders = append(leaders, "hello")
	fmt.Println("the leader writes offset", change.At.Offset, "in epoch", change.At.Epoch)
	leader.OnCommit(leader.End(1), func(err error) { fmt.Println("the producer is told", err) })
	sync(leader)

	// The first fetch gets the record, and the second says that the follower holds it.
	for range 2 {
		fetch, _, err := follower.NextFetch()
		must(err)
		fmt.Println("the follower has", followers, "and fetches from", fetch.From.Offset)
		answer, err := leader.ServeFetch(fetch)
		must(err)
		var batches []replication.Position
		if answer.Until > fetch.From.Offset {
			batches = []replication.Position{{Epoch: change.At.Epoch, Offset: answer.Until}}
		}
		todo, err := follower.BeginFollow(fetch, answer, batches)
		must(err)
		switch todo.Kind {
		case replication.Replicate:
			followers = append(followers, leaders[todo.At.Offset:answer.Until]...)
		case replication.Truncate:
			followers = followers[:todo.At.Offset]
		default:
			continue
		}
		follower.End(0)
		sync(follower)
	}
	// Output:
	// the leader writes offset 0 in epoch 7
	// the follower has [] and fetches from 0
	// the follower has [hello] and fetches from 1
	// the producer is told <nil>
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
