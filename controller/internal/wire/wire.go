// Package wire is the binary encoding of records, snapshots and updates. One
// function describes a layout for both directions, so they cannot drift apart.
package wire

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// Codec writes the values that it is pointed at, or reads into them. After an
// error it reads only zeros.
type Codec struct {
	// Format is the version of the layout, for the functions that describe it.
	Format int

	buf     []byte
	reading bool
	err     error
}

// Writer returns a codec that appends to buf. It modifies no value.
func Writer(buf []byte) *Codec { return &Codec{buf: buf} }

// Reader returns a codec that reads data. Values do not point into data.
func Reader(data []byte) *Codec { return &Codec{buf: data, reading: true} }

// Bytes returns what was written, or what is left to read.
func (c *Codec) Bytes() []byte { return c.buf }

// End returns the first error in reading, or one if bytes are left over.
func (c *Codec) End() error {
	if len(c.buf) > 0 {
		c.Fail("bytes are left over")
	}
	return c.err
}

// Fail stops a reader.
func (c *Codec) Fail(why string) {
	if c.err == nil {
		c.err, c.buf = errors.New(why), nil
	}
}

// Int codes a number as a zigzag varint.
func Int[T ~int | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16](c *Codec, v *T) {
	if !c.reading {
		c.buf = binary.AppendVarint(c.buf, int64(*v))
		return
	}
	x, n := binary.Varint(c.buf)
	if n <= 0 || int64(T(x)) != x {
		c.Fail("a number is cut short or out of range")
		x, n = 0, 0
	}
	*v, c.buf = T(x), c.buf[n:]
}

// Flags codes up to eight booleans as one byte, the first in the lowest bit.
func (c *Codec) Flags(flags ...*bool) {
	var set byte
	if !c.reading {
		for i, flag := range flags {
			if *flag {
				set |= 1 << i
			}
		}
		c.buf = append(c.buf, set)
		return
	}
	if len(c.buf) == 0 || c.buf[0]>>len(flags) != 0 {
		c.Fail("flags are missing or unknown")
	} else {
		set, c.buf = c.buf[0], c.buf[1:]
	}
	for i, flag := range flags {
		*flag = set&(1<<i) != 0
	}
}

// ID codes an ID as its 16 bytes.
func (c *Codec) ID(id *dirid.ID) {
	switch {
	case !c.reading:
		c.buf = append(c.buf, id[:]...)
	case len(c.buf) < len(id):
		c.Fail("an ID is cut short")
		*id = dirid.ID{}
	default:
		*id, c.buf = dirid.ID(c.buf), c.buf[len(id):]
	}
}

// Len codes the length of a list whose items take at least size bytes each. A
// length that the rest of the input cannot hold is an error.
func (c *Codec) Len(n, size int) int {
	Int(c, &n)
	if c.reading && (n < 0 || n > len(c.buf)/size) {
		c.Fail("a list is longer than the input")
		return 0
	}
	return n
}

// String codes a length and that many bytes.
func (c *Codec) String(s *string) {
	if n := c.Len(len(*s), 1); c.reading {
		*s, c.buf = string(c.buf[:n]), c.buf[n:]
	} else {
		c.buf = append(c.buf, *s...)
	}
}

// List codes a length and returns the list, for the caller to code each item.
// Items take at least size bytes. An empty list reads as nil.
func List[T any](c *Codec, list *[]T, size int) []T {
	if n := c.Len(len(*list), size); c.reading {
		*list = nil
		if n > 0 {
			*list = make([]T, n)
		}
	}
	return *list
}

// Ints codes a list of numbers.
func Ints[T int32 | int64](c *Codec, list *[]T) {
	for i := range List(c, list, 1) {
		Int(c, &(*list)[i])
	}
}

// Settings codes a list of names and values, in rising order of name. An empty map
// reads as nil.
func (c *Codec) Settings(settings *map[string]string) {
	n := c.Len(len(*settings), 2)
	if !c.reading {
		for _, name := range slices.Sorted(maps.Keys(*settings)) {
			c.String(&name)
			c.String(new((*settings)[name]))
		}
		return
	}
	*settings = nil
	if n > 0 {
		*settings = map[string]string{}
	}
	var previous string
	for i := range n {
		var name, value string
		c.String(&name)
		c.String(&value)
		if i > 0 && name <= previous {
			c.Fail("settings are out of order")
			return
		}
		(*settings)[name], previous = value, name
	}
}

// Position codes a leader epoch and an offset.
func (c *Codec) Position(p *assignment.Position) {
	Int(c, &p.Epoch)
	Int(c, &p.Offset)
}

// IDs codes a list of IDs.
func (c *Codec) IDs(list *[]dirid.ID) {
	for i := range List(c, list, len(dirid.ID{})) {
		c.ID(&(*list)[i])
	}
}

// KeySize is the least that a key takes.
const KeySize = 17

// Key codes a topic ID and an index.
func (c *Codec) Key(key *assignment.Key) {
	c.ID(&key.TopicID)
	Int(c, &key.Index)
}

// Listeners codes a list of names, hosts, ports and protocols.
func (c *Codec) Listeners(list *[]heartbeat.Listener) {
	for i := range List(c, list, 4) {
		e := &(*list)[i]
		c.String(&e.Name)
		c.String(&e.Host)
		Int(c, &e.Port)
		Int(c, &e.Protocol)
	}
}

// BrokerSize is the least that a registration takes.
const BrokerSize = 23

// Broker codes a registration.
func (c *Codec) Broker(b *assignment.Broker) {
	Int(c, &b.ID)
	Int(c, &b.Epoch)
	c.ID(&b.Incarnation)
	c.Flags(&b.Fenced, &b.ShuttingDown)
	c.IDs(&b.Dirs)
	c.IDs(&b.CordonedDirs)
	c.Listeners(&b.Listeners)
	c.String(&b.Rack)
}
