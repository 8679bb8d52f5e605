package timeline

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/sim"
)

// Recorder keeps what a page shows of a run's events. The zero value is ready to
// use.
type Recorder struct {
	chart chart
	now   time.Duration
	items int
	step  string // the one in progress

	steps, controller *lane
	brokers           map[int32]*broker
	disks             map[string]*lane
	byID              map[dirid.ID]*lane
	leaders           map[assignment.Key]leader
}

type broker struct {
	*lane
	disks      []*lane // made for it
	registered []dirid.ID
	seen       int64 // the offset of its metadata
}

func (r *Recorder) init() {
	if r.steps != nil {
		return
	}
	r.brokers, r.disks, r.byID, r.leaders = map[int32]*broker{}, map[string]*lane{}, map[dirid.ID]*lane{}, map[assignment.Key]leader{}
	r.steps = r.newLane("steps", "steps", 0)
	r.newLane("writes/s", "writes", 0)
	r.controller = r.newLane("controller", "controller", 0)
}

func (r *Recorder) full() bool { return r.items >= maxItems }

// Observe takes a run's next event.
func (r *Recorder) Observe(e sim.Event) {
	r.init()
	if r.full() {
		return
	}
	r.now = e.At
	switch e.Kind {
	case sim.Scripted:
		r.step = e.Text
		if !strings.HasPrefix(e.Text, "run ") && !strings.HasPrefix(e.Text, "show") {
			r.mark(r.steps, "step", e.Text)
		}
	case sim.Acknowledged:
		second := int64(e.At / time.Second)
		if n := len(r.chart.Writes); n == 0 || r.chart.Writes[n-1][0] != second {
			r.chart.Writes, r.items = append(r.chart.Writes, [2]int64{second}), r.items+1
		}
		r.chart.Writes[len(r.chart.Writes)-1][1]++
	case sim.Interrupted:
		r.mark(r.controller, "fault", "interrupted")
	case sim.Committed:
		r.registrations(e.Update.Brokers)
		r.leadership(e.Update)
	case sim.Delivered:
		b := r.broker(e.Broker)
		b.seen = e.Update.Offset
		for _, d := range b.disks {
			r.watch(d)
		}
	case sim.Sent:
		r.sent(e)
	case sim.Impaired, sim.Connected:
		r.set(r.broker(e.Broker).lane, "impaired", e.Kind == sim.Impaired)
	case sim.Started, sim.Killed, sim.Exited:
		r.lifecycle(e)
	case sim.Attached, sim.Identified, sim.Slowed, sim.Troubled, sim.Failed, sim.Returned, sim.Removed:
		r.diskEvent(e)
	default:
	}
}

func (r *Recorder) lifecycle(e sim.Event) {
	b := r.broker(e.Broker)
	r.set(b.lane, "down", e.Kind != sim.Started)
	cause := strings.TrimPrefix(e.Text, "exit: ")
	switch e.Kind {
	case sim.Killed:
		r.mark(b.lane, "fault", "killed")
	case sim.Exited:
		r.mark(b.lane, "exit", "exits: "+cause)
	default:
	}
	for _, d := range b.disks {
		if e.Kind == sim.Exited && d.firedBy(cause) {
			if armed := d.open["watchdog"]; armed != nil {
				armed.Deadline = min(armed.Deadline, r.now)
			}
			r.mark(d, "fired", "watchdog fires")
		}
		r.set(d, "failed", false)
		r.set(d, "watchdog", false)
	}
}

// firedBy reports whether the cause of an exit is this disk's watchdog.
func (l *lane) firedBy(cause string) bool {
	return strings.Contains(cause, (&failure.TimeoutError{Dir: l.dir, Timeout: failure.DefaultTimeout}).Error())
}

func (r *Recorder) diskEvent(e sim.Event) {
	d := r.disks[e.Disk]
	if d == nil {
		b := r.broker(e.Broker)
		d = r.newLane(e.Disk, "disk", e.Broker)
		r.disks[e.Disk], b.disks = d, append(b.disks, d)
	}
	switch e.Kind {
	case sim.Identified:
		d.dir = e.ID
		if r.byID[e.ID] == nil {
			r.byID[e.ID] = d
		}
	case sim.Slowed, sim.Troubled:
		// A broker that starts meets its old faults again, which is no news.
		if !r.broker(e.Broker).startedAt(r.now) {
			r.mark(d, "fault", "fault from "+r.step)
		}
	case sim.Failed, sim.Returned:
		if e.Kind == sim.Failed && d.open["failed"] == nil {
			r.mark(d, "note", "known to have failed")
		}
		r.set(d, "failed", e.Kind == sim.Failed)
		r.watch(d)
	case sim.Removed:
		r.set(d, "gone", true)
	default:
	}
}

func (b *broker) startedAt(now time.Duration) bool {
	for _, s := range slices.Backward(b.Spans) {
		if s.Class == "down" {
			return s.To == now
		}
	}
	return false
}

// watch shows a watchdog's deadline for as long as the broker's metadata has
// it lead from a failed disk.
func (r *Recorder) watch(d *lane) {
	r.set(d, "watchdog", d.open["failed"] != nil && (len(d.leads) > 0 || r.broker(d.broker).seen < d.changed))
	if s := d.open["watchdog"]; s != nil {
		s.Deadline = s.From + failure.DefaultTimeout
	}
}

func (r *Recorder) sent(e sim.Event) {
	b := r.broker(e.Broker)
	switch {
	case e.Registration != nil:
		r.mark(b.lane, "request", "asks to register")
	case e.Heartbeat != nil:
		// Every heartbeat repeats the report, which matters until it has had effect.
		for _, id := range e.Heartbeat.OfflineDirs {
			if d := r.byID[id]; d != nil && slices.Contains(b.registered, id) {
				r.mark(d, "report", "reported offline")
			}
		}
	case e.Assign != nil:
		counts := map[*lane]int{}
		for _, a := range e.Assign.Assignments {
			counts[r.laneOf(e.Broker, a.Dir)]++
		}
		for l, n := range counts {
			if l == b.lane {
				r.mark(l, "request", fmt.Sprintf("gives up replicas: %d", n))
			} else {
				r.mark(l, "request", fmt.Sprintf("reports replicas here: %d", n))
			}
		}
	}
}

func (r *Recorder) registrations(changed []assignment.Broker) {
	for _, next := range changed {
		b := r.broker(next.ID)
		b.registered = next.Dirs
		if r.set(b.lane, "fenced", next.Fenced) {
			r.mark(b.lane, "note", map[bool]string{true: "fenced", false: "unfenced"}[next.Fenced])
		}
		for _, d := range b.disks {
			if offline := !slices.Contains(next.Dirs, d.dir); r.set(d, "offline", offline) {
				r.mark(d, "note", map[bool]string{true: "recorded as offline", false: "recorded as online"}[offline])
			}
		}
	}
}

func (r *Recorder) newLane(name, kind string, broker int32) *lane {
	l := &lane{ID: len(r.chart.Lanes), Name: name, Kind: kind, broker: broker, open: map[string]*span{}, leads: map[string]bool{}}
	r.chart.Lanes = append(r.chart.Lanes, l)
	return l
}

func (r *Recorder) broker(id int32) *broker {
	if r.brokers[id] == nil {
		r.brokers[id] = &broker{lane: r.newLane(fmt.Sprint("b", id), "broker", id)}
	}
	return r.brokers[id]
}

// laneOf returns a directory's lane, or its broker's if no disk has the ID.
func (r *Recorder) laneOf(broker int32, dir dirid.ID) *lane {
	if d := r.byID[dir]; d != nil {
		return d
	}
	return r.broker(broker).lane
}

func (r *Recorder) mark(l *lane, class, text string) {
	if m := (mark{class, r.now, text}); len(l.Marks) == 0 || l.Marks[len(l.Marks)-1] != m {
		l.Marks, r.items = append(l.Marks, m), r.items+1
	}
}

// set begins or ends a span, and reports whether that changed anything.
func (r *Recorder) set(l *lane, class string, on bool) bool {
	switch s := l.open[class]; {
	case on && s == nil:
		l.open[class] = &span{Class: class, From: r.now}
		l.Spans, r.items = append(l.Spans, l.open[class]), r.items+1
	case !on && s != nil:
		s.To = r.now
		delete(l.open, class)
	default:
		return false
	}
	return true
}
