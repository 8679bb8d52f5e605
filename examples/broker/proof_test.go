//go:build faults && linux

package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/sim"
)

var (
	duration = flag.Duration("proof.duration", 50*time.Second, "how long to start new rounds of faults")
	seed     = flag.Uint64("proof.seed", 1, "picks the faults, their victims and their lengths")
	keep     = flag.String("proof.dir", "", "a new `folder` in which to keep the trace and the processes' logs")
)

const (
	partitions = 6
	writers    = 2 // for each partition
)

// proof is three controllers and three brokers, as processes, on six real disks.
type proof struct {
	*testing.T
	cluster
	controllers, brokers []*machine
	network              *network
	lives                []*lifetime
	client               *quorum.Client
	trace                *trace
	judge                *judge
	rand                 *rand.Rand
	deck                 []fault

	topic  [partitions]assignment.Key
	ackMu  sync.Mutex
	acked  [partitions][]ack
	copies map[assignment.Key][]string // log files, as last found
}

type ack struct {
	offset int
	value  string
}

// TestNoAcknowledgedRecordIsLost writes without a break through rounds of faults.
// After each, the cluster must heal and the checker must pass. For a long run:
//
//	go test -tags faults ./examples/broker -run Lost -v -timeout 30m -proof.duration 20m -proof.seed 2
func TestNoAcknowledgedRecordIsLost(t *testing.T) {
	p := newProof(t)
	ctx, stopWriting := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stopWriting()
	for i := range partitions * writers {
		writing.Go(func() { p.write(ctx, i) })
	}
	p.settle(true)
	rounds := 0
	for end := time.Now().Add(*duration); time.Now().Before(end) && !t.Failed(); rounds++ {
		p.round()
		p.settle(true)
	}
	stopWriting()
	writing.Wait()
	p.settle(false)

	for i, acked := range p.acked {
		values := p.consume(t, i)
		for _, a := range acked {
			if a.offset >= len(values) || values[a.offset] != a.value {
				require.Failf(t, "an acknowledged record is lost", "%q, at offset %d of partition %d", a.value, a.offset, i)
			}
		}
		eventually(t, func() error { return identical(p.copies[p.topic[i]]) })
	}
	require.NoError(t, p.judge.catchUp())
	for _, kind := range []sim.EventKind{sim.Committed, sim.Delivered, sim.Sent, sim.Identified, sim.Admitted, sim.Counted, sim.Acknowledged} {
		assert.Positive(t, p.judge.counts[kind], "the checker saw no event of the kind %q", kind)
	}
	assert.LessOrEqual(t, p.judge.torn, p.judge.counts[sim.Killed], "only a kill excuses an illegible event")
	t.Logf("seed %d, %d rounds, events: %v", *seed, rounds, p.judge.counts)
}

func newProof(t *testing.T) *proof {
	p := &proof{T: t, cluster: newCluster(t), rand: rand.New(rand.NewPCG(*seed, 0))}
	if *keep != "" {
		p.dir = must(filepath.Abs(*keep))
		require.NoError(t, os.Mkdir(p.dir, 0o755))
	}
	p.network, p.trace, p.client = newNetwork(t, p.cluster), openTrace(p.dir, uptime()), must(quorum.NewClient(p.clientConfig()))
	p.judge = &judge{
		// "At once" has to allow for a busy machine, yet be shorter than a session.
		Checker: sim.Checker{LogDirFailureTimeout: failureTimeout, BrokerSessionTimeout: sessionTimeout, Prompt: sessionTimeout / 2},
		lines:   bufio.NewReader(must(os.Open(tracePath(p.dir)))), counts: map[sim.EventKind]int{},
	}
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
		for _, path := range p.nodeConfig(id).LogDirs {
			b.slots = append(b.slots, &slot{path: path})
			b.insert(b.slots[len(b.slots)-1])
		}
		p.brokers, p.controllers = append(p.brokers, b), append(p.controllers, &machine{proof: p, name: controllerName(id), id: id})
	}
	require.NoError(t, p.format())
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
	for id := 1; id <= size; id++ {
		p.insist(t, id, http.MethodGet, "/metrics", "")
	}
	topicID, err := p.client.CreateTopic(t.Context(), "orders", partitions, size)
	require.NoError(t, err)
	for i := range p.topic {
		p.topic[i] = assignment.Key{TopicID: topicID, Index: int32(i)}
	}
	return p
}

func (p *proof) step(what string) {
	p.Logf("%6.1fs %s", p.trace.now().Seconds(), what)
	p.trace.record(sim.Event{Kind: sim.Scripted, Text: what})
}

// write stays with a broker until that fails it, so deposed leaders get records too.
func (p *proof) write(ctx context.Context, writer int) {
	partition := writer % partitions
	for n, broker := 0, writer/2; ctx.Err() == nil; n++ {
		value := fmt.Sprintf("writer %d, record %d", writer, n)
		if r, err := p.produce(ctx, 1+broker%size, partition, value); err != nil {
			broker++
		} else {
			p.trace.record(sim.Event{
				Kind: sim.Acknowledged, Key: p.topic[partition], LeaderEpoch: r.Epoch, Offset: int64(r.Offset), Log: []uint64{uint64(r.Checksum)},
			})
			p.ackMu.Lock()
			p.acked[partition] = append(p.acked[partition], ack{r.Offset, value})
			p.ackMu.Unlock()
		}
		time.Sleep(40 * time.Millisecond)
	}
}

func (p *proof) ackCounts() (counts [partitions]int) {
	p.ackMu.Lock()
	defer p.ackMu.Unlock()
	for i := range counts {
		counts[i] = len(p.acked[i])
	}
	return counts
}

// settle waits until the cluster is whole again, and every partition takes writes.
func (p *proof) settle(writing bool) {
	before := p.ackCounts()
	eventually(p.T, func() error {
		require.NoError(p, p.judge.catchUp())
		err := p.whole()
		for i, count := range p.ackCounts() {
			if err == nil && writing && count == before[i] {
				err = fmt.Errorf("partition %d acknowledges nothing", i)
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
					p.copies[key] = append(p.copies[key], filepath.Join(s.path, r.Name, logName))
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

// is reports whether a broker's metrics show a directory in a state.
func (m *machine) is(state string, s *slot) (bool, error) {
	metrics, err := m.call(m.Context(), m.id, http.MethodGet, "/metrics", "")
	return strings.Contains(metrics, fmt.Sprintf("logdirs_directory_%s{logdirectory=%q} 1", state, s.path)), err
}

// tend is the operator, who tells a broker of a disk that is back or new.
func (m *machine) tend(s *slot) error {
	if !m.running() {
		return fmt.Errorf("%s is down", m.name)
	}
	if online, err := m.is("online", s); err != nil {
		return err
	} else if online {
		m.locked(func() { s.troubled, s.blank = false, false })
		return nil
	}
	failed, err := m.is("failed", s)
	if verb := map[bool]string{false: "restore", true: "replace"}[s.blank]; failed {
		_, err = m.call(m.Context(), m.id, http.MethodPost, "/dirs/"+verb+"?path="+url.QueryEscape(s.path), "")
	}
	return fmt.Errorf("%s is not online (%v)", s.path, err) //nolint:errorlint // it may be nil
}

func identical(files []string) error {
	contents := map[string]bool{}
	for _, name := range files {
		contents[string(must(os.ReadFile(name)))] = true
	}
	if len(files) != size || len(contents) != 1 {
		return fmt.Errorf("want %d identical copies, but %q hold %d different logs", size, files, len(contents))
	}
	return nil
}
