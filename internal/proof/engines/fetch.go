package engines

import (
	"time"

	"github.com/logdirs/logdirs/replication"
)

const (
	// maxWait is how long a leader holds a fetch for which it has nothing.
	maxWait    = 250 * time.Millisecond
	maxRecords = 256
	retryWait  = 50 * time.Millisecond
)

// Transport carries a follower's fetch to the [Broker.Serve] of its leader. It must time out,
// since a leader on a hung disk may never answer.
type Transport func(leader int32, p Partition, fetch replication.Fetch) (Reply, error)

// Reply is a leader's answer to a fetch.
type Reply struct {
	replication.Answer
	Records []Record
}

// replicate recovers a log, and fetches whenever another broker leads, until the replica ends.
func (b *Broker) replicate(p Partition, l *log) {
	changed := make(chan struct{}, 1)
	defer l.replica.Notify(changed)()
	if l.replica.Attach(l) != nil {
		return // The node hands out a new replica when that can help.
	}
	for l.replica.Err() == nil {
		fetch, leader, err := l.replica.NextFetch()
		if err != nil {
			<-changed
			continue
		}
		reply, err := b.send(leader, p, fetch)
		if err == nil {
			first := fetch.From.Offset
			err = l.replica.Follow(fetch, reply.Answer, endsOf(reply.Records, first), func() error { return l.write(first, reply.Records...) })
		}
		if err != nil {
			time.Sleep(retryWait)
		}
	}
}

// Serve answers a follower's fetch.
func (b *Broker) Serve(p Partition, fetch replication.Fetch) (reply Reply, err error) {
	l, err := b.log(p)
	if err != nil {
		return reply, err
	}
	changed, timeout := make(chan struct{}, 1), time.After(maxWait)
	defer l.replica.Notify(changed)()
	read := func(until int64) (err error) {
		reply.Records, err = l.read(fetch.From.Offset, min(until, fetch.From.Offset+maxRecords))
		return err
	}
	for {
		reply.Answer, err = l.replica.ServeFetch(fetch, read)
		if err != nil || reply.Outcome != replication.Matched || reply.Records != nil {
			return reply, err
		}
		select {
		case <-changed:
		case <-timeout:
			return reply, nil
		}
	}
}
