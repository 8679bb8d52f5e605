//go:build faults && linux

package processes

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/internal/proof/faulttest"
	"github.com/logdirs/logdirs/sim"
)

type target int

const (
	aController target = iota
	aBroker
	aDisk
	aDiskForGood
)

// fault is something that can go wrong. Only a disk's fault gets a slot.
type fault struct {
	name   string
	target target
	begin  func(*machine, *slot) (mend func())
}

var faults = []fault{
	{"kill", aController, kill},
	{"pause", aController, suspend},
	{"cut off", aController, cutFrom("bc")},
	{"cut from the other controllers", aController, cutFrom("c")},

	{"kill", aBroker, kill},
	{"kill and restart at once", aBroker, bounce(syscall.SIGKILL)},
	{"stop and restart at once", aBroker, bounce(syscall.SIGTERM)},
	{"pause", aBroker, impairing(suspend)},
	{"cut from the controllers", aBroker, impairing(cutFrom("c"))},
	{"cut from the other brokers", aBroker, cutFrom("b")},

	{"fill", aDisk, func(_ *machine, s *slot) func() { return s.mount.Fill() }},
	{"freeze", aDisk, func(_ *machine, s *slot) func() { s.mount.Freeze(); return s.mount.Thaw }},
	{"unmount", aDisk, func(_ *machine, s *slot) func() { s.mount.Unmount(); return s.mount.Reattach }},
	{"break and replace", aDiskForGood, destroy(faulttest.Ext4Mount.Shutdown)},
	{"turn read-only and replace", aDiskForGood, destroy(faulttest.Ext4Mount.Abort)},
}

func kill(m *machine, _ *slot) func() {
	m.locked(func() { m.heldDown++ })
	m.signal(syscall.SIGKILL)
	return func() { release([]*machine{m}) }
}

// bounce has a broker start amid the round's other faults.
func bounce(s syscall.Signal) func(*machine, *slot) func() {
	return func(m *machine, _ *slot) func() {
		m.signal(s)
		return func() {}
	}
}

func suspend(m *machine, _ *slot) func() {
	m.signal(syscall.SIGSTOP)
	return func() { m.signal(syscall.SIGCONT) }
}

func cutFrom(kinds string) func(*machine, *slot) func() {
	return func(m *machine, _ *slot) func() { return m.network.cut(cut{m.name, kinds, m.rand.IntN(3) == 0}) }
}

// impairing marks a fault that keeps a broker from hearing the controller.
func impairing(begin func(*machine, *slot) func()) func(*machine, *slot) func() {
	return func(m *machine, s *slot) func() {
		m.impaired++
		m.note(sim.Impaired, "")
		mend := begin(m, s)
		return func() {
			mend()
			m.impaired--
			if m.impaired == 0 {
				m.note(sim.Connected, "")
			}
		}
	}
}

func destroy(how func(faulttest.Ext4Mount)) func(*machine, *slot) func() {
	return func(m *machine, s *slot) func() {
		m.note(sim.Removed, s.disk)
		how(s.mount)
		// Until it knows, the broker could still make this copy the only one in sync.
		eventually(m.T, func() error { return m.expect(failure.Failed, s) })
		return func() { m.insert(s) }
	}
}

// deal returns the faults of a round. They come off a shuffled deck, so that a
// short run sees every kind. No system survives the loss of the only in-sync
// copy: so a round destroys one disk at most, before it harms any broker.
func (p *proof) deal() (hand []fault) {
	for count := 3 + p.rand.IntN(3); len(hand) < count; p.deck = p.deck[1:] {
		if len(p.deck) == 0 {
			p.deck = slices.Clone(faults)
			p.rand.Shuffle(len(p.deck), func(i, j int) { p.deck[i], p.deck[j] = p.deck[j], p.deck[i] })
		}
		next, at := p.deck[0], len(hand)
		if next.target == aDiskForGood {
			if slices.ContainsFunc(hand, fault.destroys) {
				break
			}
			if i := slices.IndexFunc(hand, func(f fault) bool { return f.target != aController }); i >= 0 {
				at = i
			}
		}
		hand = slices.Insert(hand, at, next)
	}
	return hand
}

func (f fault) destroys() bool { return f.target == aDiskForGood }

// round lets a few faults overlap, and mends them in any order.
func (p *proof) round() {
	hand, active := p.deal(), p.activeController()
	// A third of the rounds gang up on one broker, as do all that destroy a disk.
	victim, gang := p.brokers[p.rand.IntN(size)], p.rand.IntN(3) == 0 || slices.ContainsFunc(hand, fault.destroys)
	var mends []func()
	for _, f := range hand {
		switch {
		case f.target == aController: // half the time, the active one
			mends = append(mends, p.inflict(f, p.controllers[(active+max(p.rand.IntN(4)-1, 0))%size]))
		case gang:
			mends = append(mends, p.inflict(f, victim))
		default:
			mends = append(mends, p.inflict(f, p.brokers[p.rand.IntN(size)]))
		}
		p.wait(time.Second)
	}
	time.Sleep(time.Second)
	p.wait(sessionTimeout + time.Second)
	for _, i := range p.rand.Perm(len(mends)) {
		mends[i]()
		p.wait(time.Second)
	}
}

func (p *proof) wait(most time.Duration) { time.Sleep(time.Duration(p.rand.Int64N(int64(most)))) }

func (p *proof) inflict(f fault, m *machine) (mend func()) {
	what, over := m.name+": "+f.name, func() {}
	var s *slot
	switch f.target {
	case aController:
		over = p.interrupt()
	case aBroker:
	case aDisk, aDiskForGood:
		free := slices.DeleteFunc(slices.Clone(m.slots), func(s *slot) bool { return s.troubled })
		if len(free) == 0 {
			return over
		}
		s = free[p.rand.IntN(len(free))]
		what += " disk " + s.path[len(s.path)-2:]
		m.locked(func() { s.troubled = true; m.note(sim.Troubled, s.disk) })
	}
	p.step(what)
	undo := f.begin(m, s)
	return func() {
		p.step("mended, " + what)
		undo()
		over()
	}
}

// interrupt tells the checker, until over, that no controller may be active.
func (p *proof) interrupt() (over func()) {
	ctx, cancel := context.WithCancel(p.Context())
	var ticking sync.WaitGroup
	p.interruptions.Add(1)
	p.trace.record(sim.Event{Kind: sim.Interrupted})
	ticking.Go(func() {
		for ctx.Err() == nil {
			pause(ctx)
			p.trace.record(sim.Event{Kind: sim.Interrupted})
		}
	})
	return func() { cancel(); ticking.Wait(); p.interruptions.Add(-1) }
}

// activeController returns a position in controllers, once all of them answer.
func (p *proof) activeController() (active int) {
	eventually(p.T, func() error {
		members, err := p.client.Members(p.Context())
		for _, member := range members {
			if !member.Reachable {
				return fmt.Errorf("controller %s does not answer", member.Addr)
			} else if member.Role == quorum.Leader {
				active = slices.Index(p.Client().Members, member.Addr)
			}
		}
		return err
	})
	return active
}
