package journal

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// encoder writes a frame's body. docs/files.md has the format.
type encoder []byte

func (e *encoder) number(n int64) { *e = binary.AppendVarint(*e, n) }
func (e *encoder) id(id dirid.ID) { *e = append(*e, id[:]...) }

func (e *encoder) text(s string) {
	e.number(int64(len(s)))
	*e = append(*e, s...)
}

func (e *encoder) mark(m heartbeat.Mark) {
	e.id(m.Origin)
	e.id(m.Term)
	e.number(m.Offset)
}

func (e *encoder) terms(terms []assignment.Term) {
	e.number(int64(len(terms)))
	for _, t := range terms {
		e.id(t.ID)
		e.number(t.Start)
	}
}

func (e *encoder) brokers(list []int32) {
	e.number(int64(len(list)))
	for _, id := range list {
		e.number(int64(id))
	}
}

func (e *encoder) ids(list []dirid.ID) {
	e.number(int64(len(list)))
	for _, id := range list {
		e.id(id)
	}
}

func (e *encoder) topic(t assignment.Topic) {
	e.id(t.ID)
	e.text(t.Name)
	e.number(int64(t.Partitions))
	e.number(int64(len(t.Settings)))
	for _, name := range slices.Sorted(maps.Keys(t.Settings)) {
		e.text(name)
		e.text(t.Settings[name])
	}
}

// fields lists a partition's numbers and its lists of brokers, in the order of the format.
func fields(p *assignment.Partition) (numbers [5]*int32, lists [6]*[]int32) {
	return [...]*int32{&p.Index, &p.Leader, &p.LeaderEpoch, &p.PartitionEpoch, &p.MinISR},
		[...]*[]int32{&p.Replicas, &p.ISR, &p.Eligible, &p.LastKnown, &p.Adding, &p.Removing}
}

func (e *encoder) partition(p *assignment.Partition) {
	e.id(p.TopicID)
	numbers, lists := fields(p)
	for _, n := range numbers {
		e.number(int64(*n))
	}
	for _, list := range lists {
		e.brokers(*list)
	}
	e.ids(p.Dirs)
}

// decoder reads a frame's body. After an error it returns zeros.
type decoder struct {
	body *bytes.Buffer
	err  error
}

var errMalformed = errors.New("a frame has the right checksum, but makes no sense")

func (d *decoder) fail() {
	d.err = cmp.Or(d.err, errMalformed)
	d.body.Reset()
}

func (d *decoder) number() int64 {
	n, err := binary.ReadVarint(d.body)
	if err != nil {
		d.fail()
		return 0
	}
	return n
}

// count reads the length of something whose items take a byte at least.
func (d *decoder) count() int {
	n := d.number()
	if n < 0 || n > int64(d.body.Len()) {
		d.fail()
		return 0
	}
	return int(n)
}

func (d *decoder) id() (id dirid.ID) {
	if copy(id[:], d.body.Next(len(id))) < len(id) {
		d.fail()
	}
	return id
}

func (d *decoder) text() string { return string(d.body.Next(d.count())) }

func (d *decoder) mark() heartbeat.Mark {
	return heartbeat.Mark{Origin: d.id(), Term: d.id(), Offset: d.number()}
}

func (d *decoder) terms() (terms []assignment.Term) {
	for range d.count() {
		terms = append(terms, assignment.Term{ID: d.id(), Start: d.number()})
	}
	return terms
}

func (d *decoder) brokers() (list []int32) {
	for range d.count() {
		list = append(list, int32(d.number()))
	}
	return list
}

func (d *decoder) ids() (list []dirid.ID) {
	for range d.count() {
		list = append(list, d.id())
	}
	return list
}

func (d *decoder) topic() assignment.Topic {
	t := assignment.Topic{ID: d.id(), Name: d.text(), Partitions: int32(d.number())}
	for range d.count() {
		if t.Settings == nil {
			t.Settings = map[string]string{}
		}
		name := d.text()
		t.Settings[name] = d.text()
	}
	return t
}

func (d *decoder) partition() (p assignment.Partition) {
	p.TopicID = d.id()
	numbers, lists := fields(&p)
	for _, n := range numbers {
		*n = int32(d.number())
	}
	for _, list := range lists {
		*list = d.brokers()
	}
	p.Dirs = d.ids()
	return p
}
