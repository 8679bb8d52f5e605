// Package dirid is the identity of a log directory: sixteen bytes that stay
// with a disk whatever path it is mounted on.
//
// An [ID] has the bytes, text form, ordering and reserved values of Kafka's
// Uuid, so it also serves for topic and incarnation IDs.
package dirid

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"io"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/pkg/errors"
)

// ID identifies a directory. The zero value is [Migrating], which counts as
// online: check [ID.Reserved] wherever a real ID is due.
type ID [16]byte

// The sentinels stand in metadata where a replica's directory is not known.
var (
	// Migrating marks a replica placed before directories were tracked.
	Migrating = ID{}
	// Unknown marks a replica whose broker has not reported a directory yet.
	// Kafka calls it UNASSIGNED.
	Unknown = ID{15: 1}
	// Lost marks a replica in some offline directory.
	Lost = ID{15: 2}
)

// ErrSyntax is wrapped by every error of [Parse].
var ErrSyntax = errors.New("want 22 characters of URL-safe base64")

const textLen = 22

// Parse reads Kafka's text form: 22 characters of URL-safe base64, with or
// without "==" after them. It accepts reserved values.
func Parse(s string) (ID, error) {
	var id ID
	// The decoder skips line breaks, which then shows as a short result.
	if text := strings.TrimSuffix(s, "=="); len(text) == textLen {
		if n, err := base64.RawURLEncoding.Decode(id[:], []byte(text)); err == nil && n == len(id) {
			return id, nil
		}
	}
	return ID{}, errors.Wrapf(ErrSyntax, "invalid ID %.40q", s)
}

// New draws an ID from random, such as crypto/rand.Reader. The result is not
// reserved, is none of taken, and does not start with a dash, which a command
// line would take for a flag.
func New(random io.Reader, taken ...ID) (ID, error) {
	// One draw in 64 is unusable, so only a broken source runs out of tries.
	for range 100 {
		var id ID
		if _, err := io.ReadFull(random, id[:]); err != nil {
			return ID{}, errors.Wrap(err, "draw an ID")
		}
		if !id.Reserved() && id.String()[0] != '-' && !slices.Contains(taken, id) {
			return id, nil
		}
	}
	return ID{}, errors.New("draw an ID: the random source keeps returning unusable values")
}

// NewV4 is like [New] but returns a version 4 UUID, as Kafka uses for
// clusters, topics and incarnations.
func NewV4(random io.Reader) (ID, error) {
	id, err := New(random)
	if err != nil {
		return ID{}, err
	}
	id[6] = id[6]&0x0f | 0x40
	id[8] = id[8]&0x3f | 0x80
	return id, nil
}

// FromUUID returns the ID with the bytes of u.
func FromUUID(u uuid.UUID) ID { return ID(u) }

// UUID returns the UUID with the bytes of id. Its text form is not Kafka's.
func (id ID) UUID() uuid.UUID { return uuid.UUID(id) }

// String returns Kafka's text form.
func (id ID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// MarshalText returns Kafka's text form, which JSON uses too.
func (id ID) MarshalText() ([]byte, error) {
	return base64.RawURLEncoding.AppendEncode(nil, id[:]), nil
}

// UnmarshalText is [Parse]. It leaves id alone on an error.
func (id *ID) UnmarshalText(text []byte) error {
	parsed, err := Parse(string(text))
	if err == nil {
		*id = parsed
	}
	return err
}

func (id ID) words() (high, low int64) {
	return int64(binary.BigEndian.Uint64(id[:8])), int64(binary.BigEndian.Uint64(id[8:]))
}

// Reserved reports whether no directory may have this ID: its high word is 0
// and its low word, read as a signed number, is below 100.
func (id ID) Reserved() bool {
	high, low := id.words()
	return high == 0 && low < 100
}

// Compare orders IDs as Kafka does, by two signed words. That is neither byte
// order nor text order.
func (id ID) Compare(other ID) int {
	high, low := id.words()
	otherHigh, otherLow := other.words()
	return cmp.Or(cmp.Compare(high, otherHigh), cmp.Compare(low, otherLow))
}

// Online reports whether a replica recorded under id counts as online on a
// broker that registered the given directories. [Unknown] and [Migrating]
// always do and [Lost] never does. An empty list comes from a broker that
// does not track directories, and makes every other ID online.
func (id ID) Online(registered []ID) bool {
	switch id {
	case Unknown, Migrating:
		return true
	case Lost:
		return false
	}
	return len(registered) == 0 || slices.Contains(registered, id)
}
