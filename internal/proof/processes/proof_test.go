//go:build faults && linux

package processes

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/examples/broker/cluster"
	"github.com/logdirs/logdirs/internal/proof/processes/ledger"
	"github.com/logdirs/logdirs/replication"
	"github.com/logdirs/logdirs/sim"
)

var (
	duration = flag.Duration("proof.duration", 50*time.Second, "how long to spend on rounds of faults, apart from the mishaps between them")
	seed     = flag.Uint64("proof.seed", 1, "picks the faults, their victims and their lengths")
	keep     = flag.String("proof.dir", "", "a new `folder` in which to keep the trace and the processes' logs")
)

const partitions = 6

// proof is three controllers and three brokers, as processes, on six real disks.
type proof struct {
	*testing.T
	cluster.Cluster
	controllers, brokers []*machine
	network              *network
	lives                []*lifetime
	client               *quorum.Client
	trace                *trace
	judge                *judge
	rand                 *rand.Rand
	deck                 []fault
	interruptions        atomic.Int32 // how many are under way
	command              string       // the path of logdirs

	topic  [partitions]assignment.Key
	ledger *ledger.Ledger
	copies map[assignment.Key][]string // the replicas' folders, as last found
	// ends were acknowledged before the cluster last settled, so even a deposed leader has them.
	ends map[int32]int64

	// mishaps counts those that have begun, and held is what the disks had before the last.
	mishaps   int
	held      map[brokerCopy]string
	newer     []*ledger.Ledger // the topics that were made after a backup
	endsHeard atomic.Int64
}

// TestNoAcknowledgedRecordIsLost writes without a break through rounds of faults, and mishaps
// of the controllers' stores. After each, the cluster must heal and the checker must pass. For a long run:
//
//	go test -tags faults ./internal/proof/processes -run Lost -v -timeout 30m -proof.duration 20m -proof.seed 2
func TestNoAcknowledgedRecordIsLost(t *testing.T) {
	command := build(t, "cmd/logdirs")
	for _, durability := range []replication.Durability{replication.Synced, replication.Unsynced} {
		t.Run(durability.String(), func(t *testing.T) {
			t.Parallel()
			newProof(t, durability, command).run()
		})
	}
}

func (p *proof) run() {
	t := p.T
	ctx, stopWriting := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stopWriting()
	// A client stays with a broker until that fails it, so deposed leaders get records too.
	for range 2 {
		writing.Go(func() { assert.NoError(t, p.ledger.WriteWithFranzGo(ctx, partitions, 40*time.Millisecond)) })
	}
	writing.Go(func() { assert.NoError(t, p.ledger.WriteWithKcat(ctx, partitions, 100*time.Millisecond)) })
	p.settle(true)
	rounds := 0
	for left := *duration; (left > 0 || p.mishaps < len(mishaps)) && !t.Failed(); {
		if began := time.Now(); left > 0 {
			p.round()
			p.settle(true)
			left, rounds = left-time.Since(began), rounds+1
		}
		if p.mishaps < len(mishaps) || rounds%4 == 0 { // Once each has happened, they grow rarer.
			p.nextMishap()
		}
	}
	stopWriting()
	writing.Wait()
	p.settle(false)

	reading, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	acked := map[ledger.Client]int{}
	for i := range int32(partitions) {
		_, err := p.ledger.Verify(reading, i)
		require.NoError(t, err)
		for _, client := range clients {
			acked[client] += p.ledger.Count(client, i)
		}
		eventually(t, func() error { return identical(p.copies[p.topic[i]]) })
	}
	for _, l := range p.newer {
		_, err := l.Verify(reading, 0)
		require.NoError(t, err)
	}
	assert.Positive(t, p.endsHeard.Load(), "no broker said where a partition ends")
	require.NoError(t, p.judge.catchUp())
	for _, kind := range []sim.EventKind{sim.Committed, sim.Delivered, sim.Sent, sim.Identified, sim.Admitted, sim.Counted, sim.Acknowledged} {
		assert.Positive(t, p.judge.counts[kind], "the checker saw no event of the kind %q", kind)
	}
	assert.LessOrEqual(t, p.judge.torn, p.judge.counts[sim.Killed], "only a kill excuses an illegible event")
	t.Logf("seed %d, %d rounds, %d mishaps, acknowledged: %v, events: %v", *seed, rounds, p.mishaps, acked, p.judge.counts)
}

func newProof(t *testing.T, durability replication.Durability, command string) *proof {
	p := &proof{T: t, Cluster: newCluster(t), rand: rand.New(rand.NewPCG(*seed, uint64(durability)))}
	p.Durability = durability
	if *keep != "" {
		p.Dir = must(filepath.Abs(filepath.Join(*keep, durability.String())))
		require.NoError(t, os.MkdirAll(*keep, 0o755))
		require.NoError(t, os.Mkdir(p.Dir, 0o755))
	}
	p.network, p.trace, p.client = newNetwork(t, p.Cluster), openTrace(p.Dir, uptime()), must(quorum.NewClient(p.Client()))
	p.judge, p.command = newJudge(p.Dir), command
	var running sync.WaitGroup
	t.Cleanup(func() {
		for _, life := range p.lives { // first, since a frozen disk keeps a process from dying
			life.end()
		}
		running.Wait()
		_ = p.client.Close()
	})
	for id := 1; id <= size; id++ {
		b := &machine{proof: p, name: brokerName(id), id: id}
		for _, path := range p.Broker(id, nil).Node.LogDirs {
			b.slots = append(b.slots, &slot{path: path})
			b.insert(b.slots[len(b.slots)-1])
		}
		p.brokers, p.controllers = append(p.brokers, b), append(p.controllers, &machine{proof: p, name: controllerName(id), id: id})
	}
	require.NoError(t, p.Format(t.Context(), cluster.Quorum))
	p.trace.record(sim.Event{Kind: sim.Interrupted})
	for i := range size {
		running.Go(p.controllers[i].supervise)
		running.Go(p.brokers[i].supervise)
	}
	running.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; pause(ctx) {
			_ = p.client.Watch(ctx, assignment.Scope{All: true}, func(u assignment.Update) {
				p.trace.record(sim.Event{Kind: sim.Committed, Update: &u})
			})
		}
	})
	for _, b := range p.brokers {
		eventually(t, func() error { return b.tend(b.slots[0]) })
	}
	topicID, err := p.client.CreateTopic(t.Context(), "orders", partitions, size)
	require.NoError(t, err)
	for i := range p.topic {
		p.topic[i] = assignment.Key{TopicID: topicID, Index: int32(i)}
	}
	p.ledger = &ledger.Ledger{Seeds: seeds(p.Cluster), Topic: "orders", OnAck: func(a ledger.Ack) {
		if a.Offset >= 0 {
			p.trace.record(sim.Event{Kind: sim.Acknowledged, Key: p.topic[a.Partition], Offset: a.Offset, Log: []uint64{sum([]byte(a.Value))}})
		}
	}}
	return p
}

func (p *proof) step(what string) {
	p.Logf("%6.1fs %s", p.trace.now().Seconds(), what)
	p.trace.record(sim.Event{Kind: sim.Scripted, Text: what})
}

var clients = []ledger.Client{ledger.FranzGo, ledger.Kcat}

// flow is the records of one client to one partition.
type flow struct {
	client    ledger.Client
	partition int32
}

func (p *proof) ackCounts() map[flow]int {
	counts := map[flow]int{}
	for _, client := range clients {
		for i := range int32(partitions) {
			counts[flow{client, i}] = p.ledger.Count(client, i)
		}
	}
	return counts
}

// settle waits until the cluster is whole again, and every partition takes writes from each client.
func (p *proof) settle(writing bool) {
	before := p.ackCounts()
	p.ends = p.ledger.Ends()
	eventually(p.T, func() error {
		require.NoError(p, p.judge.catchUp())
		err := p.whole()
		for f, count := range p.ackCounts() {
			if err == nil && writing && count == before[f] {
				err = fmt.Errorf("partition %d acknowledges nothing to %s", f.partition, f.client)
			}
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond)
		}
		return err
	})
	p.step("settled")
}

func (p *proof) whole() error {
	var found []sim.Copy
	p.copies = map[assignment.Key][]string{}
	for _, m := range p.brokers {
		for _, s := range m.slots {
			if err := m.tend(s); err != nil {
				return err
			}
			replicas, err := layout.Kafka{}.Scan(layout.Dir{FS: disk.OS{}, Path: s.path})
			if err != nil {
				return err
			}
			for _, r := range replicas {
				if key := (assignment.Key{TopicID: r.TopicID, Index: r.Index}); r.State == layout.Current {
					found = append(found, sim.Copy{Broker: int32(m.id), Disk: s.disk, Key: key})
					p.copies[key] = append(p.copies[key], filepath.Join(s.path, r.Name))
				}
			}
		}
	}
	metadata, err := p.client.Metadata(p.Context())
	if err != nil {
		return err
	}
	for _, partition := range metadata.Partitions {
		if len(partition.ISR) < size {
			return fmt.Errorf("not all replicas are in sync: %+v", partition)
		}
	}
	return p.judge.Converged(found)
}

// identical compares the copies byte for byte. Their segments may end at different offsets.
func identical(folders []string) error {
	contents := map[string]bool{}
	for _, folder := range folders {
		var log []byte
		for _, name := range must(filepath.Glob(filepath.Join(folder, "*.log"))) {
			log = append(log, must(os.ReadFile(name))...)
		}
		contents[string(log)] = true
	}
	if len(folders) != size || len(contents) != 1 || contents[""] {
		return fmt.Errorf("want %d identical copies, but %q hold %d different logs", size, folders, len(contents))
	}
	return nil
}
