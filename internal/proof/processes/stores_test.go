//go:build faults && linux

package processes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/controller/recovery"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/examples/broker/cluster"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/proof/processes/ledger"
)

// mishap is something that befalls the stores of all three controllers. It is given stopped
// controllers with no stores, and ends with the right ones or rebuilt ones running.
type mishap struct {
	name   string
	befall func(p *proof, brokers brokerState)
}

// mishaps come in this order, since the first leaves the stores that the next two use.
var mishaps = []mishap{
	{"blank", (*proof).blank},
	{"restore", (*proof).restore},
	{"swap", (*proof).swap},
	{"recover", (*proof).rebuild},
}

// brokerState says whether the brokers run through a mishap, or start amid it.
type brokerState string

const (
	keptRunning brokerState = "running"
	restarted   brokerState = "restarted"
)

// These are the shelves, on each of which lie the stores of a quorum that is not running.
const (
	rightShelf   = "right"
	backupShelf  = "backup"
	foreignShelf = "foreign"
	usedShelf    = "used"
)

// shelf returns a cluster whose members' folders are those on a shelf.
func (p *proof) shelf(name string) cluster.Cluster {
	return cluster.Cluster{Dir: filepath.Join(p.Dir, name), Port: p.Port}
}

// shelve moves the stores of stopped controllers to a shelf.
func (p *proof) shelve(name string) {
	to := p.shelf(name)
	require.NoError(p, os.RemoveAll(to.Dir))
	require.NoError(p, os.Mkdir(to.Dir, 0o755))
	for id := 1; id <= size; id++ {
		require.NoError(p, os.Rename(p.MemberDir(id), to.MemberDir(id)))
	}
}

// startOn starts the controllers on copies of the stores on a shelf.
func (p *proof) startOn(name string) {
	for id := 1; id <= size; id++ {
		require.NoError(p, os.CopyFS(p.MemberDir(id), os.DirFS(p.shelf(name).MemberDir(id))))
	}
	release(p.controllers)
}

// nextMishap lets one happen to a settled cluster. The brokers take turns at running through it
// and restarting, and the two durabilities are out of step, so that a short run has every pair.
func (p *proof) nextMishap() {
	turn := p.mishaps
	m, brokers := mishaps[turn%len(mishaps)], keptRunning
	if (turn+turn/len(mishaps)+int(p.Durability))%2 == 1 {
		brokers = restarted
	}
	p.mishaps++
	p.step(fmt.Sprintf("%s the controllers' stores, with the brokers %s", m.name, brokers))

	p.held = p.holdings()
	stopAsking := p.askForEnds(p.ends)
	defer stopAsking()
	over := sync.OnceFunc(p.interrupt())
	defer over()
	if brokers == restarted {
		p.holdDown(p.brokers, syscall.SIGTERM)
	}
	p.holdDown(p.controllers, syscall.SIGKILL)
	p.shelve(rightShelf)
	m.befall(p, brokers)
	p.activeController()
	over()
	p.settle(true)
	p.requireKept()
}

// blank founds a new quorum at the same addresses, as a program would that lost its volumes. It
// also takes the backup, and afterwards writes a topic that the backup lacks.
func (p *proof) blank(brokers brokerState) {
	require.NoError(p, os.RemoveAll(p.shelf(backupShelf).Dir))
	require.NoError(p, os.CopyFS(p.shelf(backupShelf).Dir, os.DirFS(p.shelf(rightShelf).Dir)))
	require.NoError(p, os.RemoveAll(p.shelf(foreignShelf).Dir))
	require.NoError(p, p.shelf(foreignShelf).Format(p.Context(), cluster.Quorum))
	p.mislead(foreignShelf, brokers)
	p.requireNotHalted()
	p.populate()
	p.bringBack(foreignShelf)
	p.writeNewerTopic()
}

func (p *proof) restore(brokers brokerState) {
	p.mislead(backupShelf, brokers)
	eventually(p.T, func() error {
		status, err := p.logdirs("status", "--controllers", strings.Join(p.Client().Members, ","))
		if err == nil && !strings.HasPrefix(status, "HALTED:") {
			err = fmt.Errorf("the restored controller has not halted:\n%s", status)
		}
		return err
	})
	p.bringBack(usedShelf)
}

// swap puts in the stores of another cluster, with the same cluster ID, broker IDs and topic name.
func (p *proof) swap(brokers brokerState) {
	p.mislead(foreignShelf, brokers)
	p.requireNotHalted()
	p.bringBack(usedShelf)
}

// mislead runs the controllers on wrong stores, until every broker has met and refused them.
func (p *proof) mislead(shelf string, brokers brokerState) {
	require.NoError(p, p.judge.catchUp())
	clear(p.judge.misled)
	clear(p.judge.refusedToStart)
	p.startOn(shelf)
	if brokers == restarted {
		release(p.brokers)
	}
	for _, b := range p.brokers {
		eventually(p.T, func() error {
			require.NoError(p, p.judge.catchUp())
			p.requireKept()
			return b.hasRefused()
		})
	}
	acked := len(p.ledger.Acks())
	time.Sleep(time.Second) // A broker that was taken in gets the time to do harm.
	if brokers == keptRunning {
		eventually(p.T, func() error {
			if len(p.ledger.Acks()) == acked {
				return errors.New("the brokers have stopped serving")
			}
			return nil
		})
	}
	p.requireKept()
}

// hasRefused returns an error until the broker has been told of a wrong history, and has said so.
func (m *machine) hasRefused() error {
	if m.judge.refusedToStart[int32(m.id)] {
		return nil
	}
	result, err := m.order(order{})
	if err == nil && (!m.judge.misled[int32(m.id)] || !result.Mismatch) {
		err = fmt.Errorf("%s has not refused the wrong controller", m.name)
	}
	if err != nil {
		pause(m.Context())
	}
	return err
}

// requireNotHalted checks that the brokers of one cluster cannot halt another's controller.
func (p *proof) requireNotHalted() {
	eventually(p.T, func() error {
		reason, err := p.client.Halted(p.Context())
		require.Empty(p, reason)
		return err
	})
}

// populate gives a blank quorum brokers and a topic of its own, under the names of the real ones.
func (p *proof) populate() {
	eventually(p.T, func() error {
		for id := int32(1); id <= size; id++ {
			epoch, err := p.client.Register(p.Context(), heartbeat.Registration{
				ClusterID: cluster.ID, BrokerID: id, Incarnation: dirid.ID{1}, Dirs: []dirid.ID{{1, byte(id)}},
			})
			if err == nil {
				_, err = p.client.Heartbeat(p.Context(), heartbeat.Request{BrokerID: id, BrokerEpoch: epoch, MetadataOffset: math.MaxInt32})
			}
			if err != nil {
				return err
			}
		}
		return p.createTopic(p.ledger.Topic, partitions)
	})
}

// createTopic can be called again after an answer was lost.
func (p *proof) createTopic(name string, partitions int) error {
	_, err := p.client.CreateTopic(p.Context(), name, partitions, size)
	if errors.Is(err, errcode.TopicAlreadyExists) {
		return nil
	}
	return err
}

// bringBack stops the wrong controllers, shelves their stores, and starts the right ones.
func (p *proof) bringBack(shelf string) {
	p.holdDown(p.controllers, syscall.SIGKILL)
	p.shelve(shelf)
	p.step("the right stores are back")
	p.startOn(rightShelf)
}

// writeNewerTopic makes a topic of one partition, which holds a few acknowledged records.
func (p *proof) writeNewerTopic() {
	l := &ledger.Ledger{Seeds: p.ledger.Seeds, Topic: fmt.Sprint("newer-", p.mishaps)}
	eventually(p.T, func() error { return p.createTopic(l.Topic, 1) })
	ctx, written := context.WithTimeout(p.Context(), time.Minute)
	defer written()
	l.OnAck = func(ledger.Ack) { written() }
	require.NoError(p, l.WriteWithFranzGo(ctx, 1, 40*time.Millisecond))
	require.ErrorIs(p, ctx.Err(), context.Canceled, "%s acknowledges nothing", l.Topic)
	p.newer = append(p.newer, l)
}

// rebuild follows the runbook, with the real command. Running brokers are surveyed one by one, and
// one member survives. Stopped ones leave nothing but their disks.
func (p *proof) rebuild(brokers brokerState) {
	first := p.Member(1).Self
	args := []string{"recover", "--into", p.MemberDir(1), "--addr", first.Addr, "--raft-addr", first.RaftAddr, "--yes", "--json"}
	for _, b := range p.brokers {
		sources := p.Broker(b.id, nil).Node.LogDirs
		if brokers == keptRunning {
			survey := filepath.Join(p.shelf(rightShelf).Dir, b.name+".survey")
			_, err := p.logdirs(slices.Concat([]string{"survey", "-o", survey}, sources)...)
			require.NoError(p, err)
			sources = []string{survey}
		}
		args = append(args, sources...)
	}
	if brokers == keptRunning {
		args = append(args, "--store", p.shelf(rightShelf).MemberDir(1+p.rand.IntN(size)))
	}
	shown, err := p.logdirs(args...)
	require.NoError(p, err)
	var plan recovery.Plan
	require.NoError(p, json.Unmarshal([]byte(shown), &plan))
	require.Len(p, plan.Partitions, partitions+len(p.newer))
	for _, partition := range plan.Partitions {
		require.Equal(p, recovery.Ready, partition.Outlook, "%+v", partition)
	}

	release(p.controllers)
	if brokers == restarted {
		release(p.brokers)
	}
	for id := 2; id <= size; id++ {
		eventually(p.T, func() error { return p.client.AddMember(p.Context(), p.Member(id).Self) })
	}
}

// logdirs runs the command, and returns what it prints.
func (p *proof) logdirs(args ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.CommandContext(p.Context(), p.command, args...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("logdirs %s: %w: %s", args[0], err, &complaint)
	}
	return string(out), err
}
