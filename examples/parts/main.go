// Parts does a failover without logdirs.Node. Its broker is put together from
// the packages dirid, metaprops, assignment, heartbeat and failure, and talks to
// the state machine of package controller. All of it runs on one goroutine.
//
//	go run ./examples/parts
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/examples/internal/demo"
)

const clusterID = "demo"

func main() { demo.Main(run) }

func run(_ context.Context, root string, out io.Writer) error {
	c := controller.New(controller.Config{ClusterID: clusterID}, time.Now())

	fmt.Fprintln(out, "Two brokers format two directories each, and register.")
	var brokers []*broker
	for id := int32(1); id <= 2; id++ {
		prefix := filepath.Join(root, fmt.Sprint("disk-", id))
		b, err := newBroker(id, []string{prefix + "a", prefix + "b"}, out)
		if err != nil {
			return err
		}
		brokers = append(brokers, b)
	}
	if err := settle(c, brokers, out); err != nil {
		return err
	}

	fmt.Fprintln(out, "\nA topic is created. Each broker places its replicas and reports where.")
	topicID, err := dirid.NewV4(rand.Reader)
	if err != nil {
		return err
	}
	topic := controller.Topic{ID: topicID, Name: "orders", Replicas: [][]int32{{1, 2}, {1, 2}}}
	if err := c.Commit(c.CreateTopic(topic)).Err; err != nil {
		return err
	}
	if err := settle(c, brokers, out); err != nil {
		return err
	}

	first, second := assignment.Key{TopicID: topicID}, assignment.Key{TopicID: topicID, Index: 1}
	brokers[0].write(first)
	victim := brokers[0].dirs[brokers[0].replicas[first].Dir()]
	fmt.Fprintf(out, "\n%v is removed.\n", victim)
	if err := demo.Destroy(victim.path); err != nil {
		return err
	}
	brokers[0].write(first)
	if err := settle(c, brokers, out); err != nil {
		return err
	}
	brokers[1].write(first)
	brokers[0].write(second)
	return nil
}

// settle steps the brokers until the controller has nothing more to record, and
// prints its partitions. A real broker steps on every event and on a timer.
func settle(c *controller.Controller, brokers []*broker, out io.Writer) error {
	for offset := int64(-1); offset != c.Offset(); {
		offset = c.Offset()
		for _, b := range brokers {
			if err := b.step(time.Now(), c); err != nil {
				return err
			}
		}
	}
	for _, p := range c.Full(assignment.Scope{All: true}).Partitions {
		fmt.Fprintf(out, "  controller: %s has leader %d, in sync %v\n", p.Name(), p.Leader, p.ISR)
	}
	return nil
}
