package assignment_test

import (
	"fmt"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
)

// A new replica is placed, made and reported. It takes writes only once the
// metadata shows where it is.
func Example() {
	small, large := dirid.ID{1}, dirid.ID{2}
	disks := assignment.Disks{
		Broker:     1,
		Usable:     []assignment.Dir{{ID: small, FreeBytes: 1 << 30}, {ID: large, FreeBytes: 1 << 40}},
		Registered: []dirid.ID{small, large},
	}
	p := assignment.Partition{Topic: "orders", Replicas: []int32{1}, Dirs: []dirid.ID{dirid.Unknown}, Leader: 1, ISR: []int32{1}}

	var replica assignment.Replica
	if replica.Reconcile(p, &disks).Create {
		dir := replica.Place(p, &disks)
		// Make the folder here.
		replica.Created(assignment.Copy{Dir: dir, Homes: []dirid.ID{dir}})
	}
	plan := replica.Reconcile(p, &disks)
	fmt.Println("report the large disk:", plan.Report == large)
	fmt.Println(plan.Wait)

	p.Dirs = []dirid.ID{plan.Report} // the controller's next update
	fmt.Println("write:", replica.Reconcile(p, &disks).Write)
	// Output:
	// report the large disk: true
	// the controller has not recorded its directory yet
	// write: true
}

// The newest assignment wins, and the reply to an older one does not count for it.
func ExampleQueue() {
	var queue assignment.Queue
	key, now := assignment.Key{TopicID: dirid.ID{7}}, time.Now()
	accepted := assignment.Response{Codes: []errcode.Code{errcode.None}}

	queue.Set(now, assignment.Assignment{Key: key, Dir: dirid.ID{1}}, false)
	queue.Poll(now, 1, 42)
	queue.Set(now, assignment.Assignment{Key: key, Dir: dirid.ID{2}}, false)
	fmt.Println(len(queue.Answered(now, accepted, nil)), "accepted")

	queue.Poll(now, 1, 42)
	fmt.Println(len(queue.Answered(now, accepted, nil)), "accepted")
	queue.Drop(key) // once the metadata shows it
	// Output:
	// 0 accepted
	// 1 accepted
}

func ExampleView() {
	var view assignment.View
	view.Apply(assignment.Update{Offset: 10, Full: true, Partitions: []assignment.Partition{
		{Key: assignment.Key{TopicID: dirid.ID{7}, Index: 3}, Topic: "orders", Leader: 2},
	}})
	p, _ := view.Lookup("orders", 3)
	fmt.Println(p.Name(), "is led by", p.Leader)
	// Output: orders-3 is led by 2
}
