package sim

import (
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/errcode"
)

var errTimeout = errors.Wrap(errcode.RequestTimedOut, "no answer from the controller")

// traffic is a set of kinds of message.
type traffic uint8

const (
	registrations traffic = 1 << iota
	heartbeats
	assignments
	proposals
	metadata
	// fetches go between brokers. allTraffic is all that goes to or from the controller.
	fetches
	allTraffic = fetches - 1
)

func trafficOf(r Request) traffic {
	switch {
	case r.Register != nil:
		return registrations
	case r.Heartbeat != nil:
		return heartbeats
	case r.Assign != nil:
		return assignments
	}
	return proposals
}

// linkFaults is what steps have done to a link.
type linkFaults struct {
	// Dropped traffic is lost both ways, and of muted traffic only the replies are.
	dropped, muted, held traffic
	loss, repeat         int // in percent
	delay                time.Duration
}

// link is one broker's network.
type link struct {
	linkFaults

	sent, arrived uint64 // serial numbers of requests

	waiting  []*exchange // held back
	fetches  []*fetch    // held back too
	late     int         // messages on their way that were delayed
	impaired bool        // as the checker was last told
}

func (l *link) holding() int { return len(l.waiting) + len(l.fetches) }

// update tells the checker whether the link to the controller can be relied on.
func (l *link) update(m *machine) {
	impaired := (l.dropped|l.muted|l.held)&allTraffic != 0 || l.loss+l.repeat > 0 || l.delay > 0 ||
		l.waiting != nil || l.late > 0 || m.cluster.controllers.impaired()
	if impaired == l.impaired {
		return
	}
	kind := Connected
	l.impaired = impaired
	if impaired {
		kind = Impaired
	}
	m.cluster.emit(&Event{Kind: kind, Broker: m.id})
}

func (m *machine) latency() time.Duration {
	c := m.cluster
	if m.link.delay > 0 && c.chance(30) {
		c.fired[faultLate]++
		return c.between(0, m.link.delay)
	}
	return c.between(100*time.Microsecond, time.Millisecond)
}

// travel runs arrive when a message has crossed the link.
func (m *machine) travel(latency time.Duration, arrive func()) {
	if latency <= time.Millisecond {
		m.cluster.after(latency, arrive)
		return
	}
	m.link.late++
	m.link.update(m)
	m.cluster.after(latency, func() {
		arrive()
		m.link.late--
		m.link.update(m)
	})
}

// exchange is a request on its way, and the wait for its answer.
type exchange struct {
	from     *Process
	req      Request
	serial   uint64
	sentAt   time.Duration
	reply    func(Response)
	answered bool
}

// Call sends a request to the controller. It calls reply once, with an error if no answer
// has come in 4.5 s. The request may still arrive after that, or twice.
func (p *Process) Call(req Request, reply func(Response)) {
	if p.dead {
		return
	}
	// The checker must know a disk's ID before a request names it. That is a
	// registration, or for a replaced disk perhaps an assignment.
	if req.Register != nil || req.Assign != nil && p.machine.blanks > 0 {
		p.machine.identify()
	}
	if req.Assign != nil && p.logs != nil {
		req.Assign = p.logs.withReports(*req.Assign)
	}
	p.cluster.emit(&Event{Kind: Sent, Broker: p.ID, Registration: req.Register, Heartbeat: req.Heartbeat, Assign: req.Assign, Alter: req.AlterPartition})
	if req.Assign != nil {
		p.machine.auditReport(req.Assign)
	}
	x := p.send(req, reply)
	if req.AlterPartition == nil || !p.cluster.sys.EventualG1 {
		p.cluster.after(p.Timeouts().request(), func() { x.answer(Response{Err: errTimeout}) })
	}
}

func (p *Process) send(req Request, reply func(Response)) *exchange {
	c, m, kind := p.cluster, p.machine, trafficOf(req)
	m.link.sent++
	x := &exchange{from: p, req: req, serial: m.link.sent, sentAt: c.now, reply: reply}
	switch l := &m.link; {
	case l.dropped&kind != 0:
		c.fired[faultLost]++
		if l.dropped&allTraffic != allTraffic {
			c.fired[faultLostKind]++
		}
		x.lost()
	case c.chance(l.loss):
		c.fired[faultLost]++
		x.lost()
	case l.held&kind != 0:
		l.waiting = append(l.waiting, x)
	default:
		m.travel(m.latency(), x.arrive)
		if kind != proposals && c.chance(l.repeat) {
			c.fired[faultRepeated]++
			m.travel(m.latency(), x.arrive)
		}
	}
	return x
}

// lost ends the wait for an ISR proposal that will never be answered. Under a controller
// like Kafka's, which cannot keep the original from landing after its repeat, no other
// proposal times out.
func (x *exchange) lost() {
	if x.req.AlterPartition != nil {
		x.from.cluster.after(time.Second, func() { x.answer(Response{Err: errTimeout}) })
	}
}

func (x *exchange) answer(resp Response) {
	if !x.answered && !x.from.dead {
		x.answered = true
		if x.req.Heartbeat != nil && x.from.core != nil {
			e := Event{Kind: Answered, Broker: x.from.ID, Offset: resp.Heartbeat.Offset}
			if resp.Err != nil {
				e.Text = errcode.Of(resp.Err).Error()
			}
			x.from.cluster.emit(&e)
		}
		x.reply(resp)
		x.from.Notify()
	}
}

// arrive hands a request to the controller, even if its sender has died.
func (x *exchange) arrive() {
	c, m := x.from.cluster, x.from.machine
	q, req := c.controllers.active, x.req
	if req.AlterPartition != nil && x.answered {
		c.fired[faultSuperseded]++
	}
	if x.serial < m.link.arrived {
		c.fired[faultReordered]++
	}
	m.link.arrived = max(m.link.arrived, x.serial)
	switch {
	case !c.controllers.talksTo(x.from), x.from.dead && x.sentAt <= c.controllers.restarted:
		x.lost()
		return
	case c.controllers.paused:
		c.fired[faultPause]++
		x.lost()
		return
	case c.controllers.overloaded:
		c.fired[faultOverload]++
		x.lost()
		// As in Kafka, a heartbeat still keeps the session alive, but what it says is ignored.
		if b := c.checker.broker(m.id).registration; req.Heartbeat != nil && b != nil && c.controllers.wrong == nil {
			bare := *req.Heartbeat
			bare.OfflineDirs, bare.CordonedDirs, bare.WantFence, bare.WantShutDown = nil, b.CordonedDirs, b.Fenced, false
			c.serve(Request{Heartbeat: &bare}, func(Response) {})
		}
		return
	case req.AlterPartition != nil:
		q.abort = append(q.abort, x)
	}
	c.serve(req, func(resp Response) {
		if q.current() && c.controllers.testifies(x) {
			c.heardWitness()
		}
		if i := slices.Index(q.abort, x); i >= 0 {
			q.abort = slices.Delete(q.abort, i, i+1)
		}
		if l := &m.link; (l.muted|l.dropped)&trafficOf(req) != 0 || c.chance(l.loss) {
			c.fired[faultLostReply]++
			x.lost()
		} else if q.current() {
			m.travel(m.latency(), func() { x.answer(resp) })
		}
	})
}

// release lets the held messages go, in their order or at random.
func (m *machine) release(shuffle bool) {
	c := m.cluster
	latency := func(i int) time.Duration {
		if shuffle {
			return c.between(2*time.Millisecond, 50*time.Millisecond)
		}
		return 2*time.Millisecond + time.Duration(i)*time.Microsecond
	}
	requests, held := m.link.waiting, m.link.fetches
	m.link.waiting, m.link.fetches = nil, nil
	for i, x := range requests {
		c.fired[faultLate]++
		m.travel(latency(i), x.arrive)
	}
	for i, f := range held {
		c.schedule(latency(i), f)
	}
}

// relink acts on a change to the link's faults.
func (m *machine) relink() {
	m.link.update(m)
	if m.running() {
		m.process.connect()
	}
}

func (c *Cluster) relinkAll() {
	for _, m := range c.machines {
		m.relink()
	}
}
