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
	step  step

	steps, controller *lane
	brokers           map[int32]*broker
	disks             map[string]*lane
	byID              map[dirid.ID]*lane
	partitions        map[assignment.Key]*partition
}

type broker struct {
	*lane
	disks      []*lane // made for it
	registered []dirid.ID
	// Its process last started during the step of this number.
	startStep int
}

func (r *Recorder) init() {
	if r.steps != nil {
		return
	}
	r.brokers, r.disks, r.byID, r.partitions = map[int32]*broker{}, map[string]*lane{}, map[dirid.ID]*lane{}, map[assignment.Key]*partition{}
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
		r.scripted(e.Text)
	case sim.Acknowledged:
		r.acknowledged(e.Key)
	case sim.Committed:
		r.registrations(e.Update.Brokers)
		for _, id := range e.Update.RemovedBrokers {
			r.set(r.broker(id).lane, "fenced", true)
			r.mark(r.broker(id).lane, "note", "unregistered")
		}
		r.leadership(e.Update)
	case sim.Displaced:
		r.markFault(r.controller)
		r.set(r.controller, "displaced", true)
	case sim.Reinstated:
		r.set(r.controller, "displaced", false)
	case sim.Rebuilt:
		r.set(r.controller, "displaced", false)
		r.mark(r.controller, "note", "rebuilt from the brokers' disks")
		r.rebuilt(e.Update)
	case sim.Sent:
		r.sent(e)
	case sim.Impaired, sim.Connected:
		r.set(r.broker(e.Broker).lane, "impaired", e.Kind == sim.Impaired)
	case sim.Started, sim.Killed, sim.Exited:
		r.lifecycle(e)
	case sim.Attached, sim.Identified, sim.Troubled, sim.Slowed, sim.Removed:
		r.diskEvent(e)
	default:
	}
}

// ObserveDisk takes a change of a disk's status, as [sim.System.Status] gives it.
func (r *Recorder) ObserveDisk(at time.Duration, disk string, status sim.DiskStatus) {
	d := r.disks[disk]
	if d == nil || r.full() {
		return
	}
	r.now = at
	r.describe(d, "faulty", status.Fault)
	if r.set(d, "failed", status.Offline) && status.Offline {
		// The status comes at the end of the instant in which the broker sent its report.
		i := len(d.Marks)
		for i > 0 && d.Marks[i-1].At == at && d.Marks[i-1].Class == "report" {
			i--
		}
		d.Marks, r.items = slices.Insert(d.Marks, i, mark{Class: "note", At: at, Text: "taken offline by its broker"}), r.items+1
	}
	if armed := d.open["watchdog"]; armed == nil || armed.Deadline != status.Deadline {
		r.set(d, "watchdog", false)
		if r.set(d, "watchdog", status.Deadline != 0) {
			d.open["watchdog"].Deadline = status.Deadline
		}
	}
}

func (r *Recorder) lifecycle(e sim.Event) {
	b := r.broker(e.Broker)
	r.set(b.lane, "down", e.Kind != sim.Started)
	cause := strings.TrimPrefix(e.Text, "exit: ")
	switch e.Kind {
	case sim.Started:
		b.startStep = r.step.number
	case sim.Killed:
		r.mark(b.lane, "fault", "killed")
	case sim.Exited:
		r.mark(b.lane, "exit", "exits: "+cause)
	default:
	}
	for _, d := range b.disks {
		armed := d.open["watchdog"]
		if e.Kind != sim.Exited || armed == nil || !d.firedBy(cause) {
			continue
		}
		text := "watchdog fires"
		if late := (r.now - armed.Deadline).Round(time.Millisecond); late > 0 {
			text = fmt.Sprintf("watchdog fires: the broker leads from here %v past the deadline", late)
		}
		r.mark(d, "fired", text)
	}
}

// firedBy reports whether the cause of an exit is this disk's watchdog.
func (l *lane) firedBy(cause string) bool {
	// The text ends with the timeout, which a scenario may set.
	fired := strings.TrimSuffix((&failure.TimeoutError{Dir: l.dir}).Error(), "(0s)")
	return strings.Contains(cause, fired)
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
	case sim.Troubled, sim.Slowed:
		// A broker that starts meets its old faults again, and retiring a disk is no fault.
		if r.broker(e.Broker).startStep != r.step.number && !strings.HasPrefix(r.step.text, "retire ") && !strings.HasPrefix(r.step.text, "run ") {
			r.markFault(d)
		}
	case sim.Removed:
		r.set(d, "gone", true)
	default:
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
				r.mark(l, "lost", fmt.Sprintf("gives up replicas: %d", n))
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
	l := &lane{ID: len(r.chart.Lanes), Name: name, Kind: kind, broker: broker, open: map[string]*span{}}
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
	if m := (mark{Class: class, At: r.now, Text: text}); len(l.Marks) == 0 || l.Marks[len(l.Marks)-1] != m {
		l.Marks, r.items = append(l.Marks, m), r.items+1
	}
}

// describe keeps a span that has a text open until the text changes or is empty.
func (r *Recorder) describe(l *lane, class, text string) {
	if s := l.open[class]; s != nil && s.Text != text {
		r.set(l, class, false)
	}
	if r.set(l, class, text != "") {
		l.open[class].Text = text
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
