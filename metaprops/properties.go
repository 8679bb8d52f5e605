package metaprops

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
)

const (
	// FileName is the file's name in a log directory.
	FileName = "meta.properties"
	// MaxSize is the most bytes that [Load] reads. A real file has about 130.
	MaxSize = 64 << 10
)

const (
	keyVersion     = "version"
	keyClusterID   = "cluster.id"
	keyDirectoryID = "directory.id"
	keyNodeID      = "node.id"
	keyBrokerID    = "broker.id"
)

// Properties is the content of a meta.properties file.
type Properties struct {
	// Version is 0, from ZooKeeper's days, or 1.
	Version int
	// ClusterID is an opaque string, which may be empty. It is nil if absent,
	// as only version 0 allows.
	ClusterID *string
	// NodeID is node.id, or broker.id in version 0, where it may be absent.
	NodeID *int32
	// DirectoryID is zero if absent. See also [Properties.HasDirectoryID].
	DirectoryID dirid.ID
	// Other holds the keys that mean nothing in this version.
	Other map[string]string

	statesZeroID bool
}

// HasDirectoryID reports whether there is a directory.id, even the zero one.
func (p Properties) HasDirectoryID() bool { return p.DirectoryID != dirid.ID{} || p.statesZeroID }

func (p Properties) nodeKey() string {
	if p.Version == 0 {
		return keyBrokerID
	}
	return keyNodeID
}

// Parse reads a meta.properties file. The error is a [disk.Flaw]. Unlike
// Kafka, it refuses a file that says nothing, such as an empty one, or that
// ends within a line before it has given a version or a broker.id.
func Parse(data []byte) (Properties, error) {
	p, _, err := parse(data)
	return p, err
}

func parse(data []byte) (Properties, []disk.Flaw, error) {
	doc, err := parseDocument(data)
	if err != nil {
		return Properties{}, nil, err
	}
	var p Properties
	keys := len(doc.entries)
	take := func(key string) (entry, bool) {
		e, ok := doc.entries[key]
		delete(doc.entries, key)
		if e.padded && key != keyVersion {
			doc.quirks = append(doc.quirks, e.flaw("ends in white space, which Kafka takes for part of the value"))
		}
		return e, ok
	}

	version, versioned := take(keyVersion)
	if versioned {
		p.Version, err = strconv.Atoi(version.value)
		if err != nil || p.Version < 0 || p.Version > 1 {
			return Properties{}, nil, version.flaw("is %.40q: want 0 or 1", version.value)
		}
	}
	if e, ok := take(keyClusterID); ok {
		p.ClusterID = &e.value
	}
	if e, ok := take(p.nodeKey()); ok {
		id, err := e.int32()
		if err != nil {
			return Properties{}, nil, err
		}
		p.NodeID = &id
	}
	if e, ok := take(keyDirectoryID); ok {
		p.DirectoryID, err = dirid.Parse(e.value)
		if err != nil {
			return Properties{}, nil, e.flaw("is %.40q: %v", e.value, dirid.ErrSyntax)
		}
		p.statesZeroID = p.DirectoryID == dirid.ID{}
	}
	switch {
	case len(doc.entries) == keys:
		return Properties{}, nil, disk.Flaw{Text: "the file holds neither a version nor any ID"}
	// Kafka always writes a version, and ends every line.
	case !versioned && p.NodeID == nil && doc.unfinished > 0:
		return Properties{}, nil, disk.Flaw{Line: doc.unfinished, Text: "the file ends within this line, before its version, so it looks cut short"}
	case p.Version == 1 && p.NodeID == nil:
		return Properties{}, nil, disk.Flaw{Text: "version 1 needs a " + keyNodeID}
	case p.Version == 1 && p.ClusterID == nil:
		return Properties{}, nil, disk.Flaw{Text: "version 1 needs a " + keyClusterID}
	}

	if len(doc.entries) > 0 {
		p.Other = make(map[string]string, len(doc.entries))
		for key, e := range doc.entries {
			p.Other[key] = e.value
		}
	}
	return p, byLine(doc.quirks), nil
}

// salvage returns the IDs that are legible in a damaged file.
func salvage(data []byte) Properties {
	doc, _ := parseDocument(data)
	p := Properties{Version: 1}
	// What is left of a value that was cut short may pass for a whole one.
	maps.DeleteFunc(doc.entries, func(_ string, e entry) bool {
		_, err := dirid.Parse(e.value)
		return e.line == doc.unfinished && err != nil
	})
	// Quotes or a comment may be part of a cluster ID, or part of the damage.
	if e := doc.entries[keyClusterID]; e.value != "" && !strings.ContainsAny(e.value, `"'#`) {
		p.ClusterID = &e.value
	}
	if id, err := cmp.Or(doc.entries[keyNodeID], doc.entries[keyBrokerID]).int32(); err == nil && id >= 0 {
		p.NodeID = &id
	}
	if id, err := dirid.Parse(doc.entries[keyDirectoryID].value); err == nil && !id.Reserved() {
		p.DirectoryID = id
	}
	return p
}

func byLine(flaws []disk.Flaw) []disk.Flaw {
	slices.SortStableFunc(flaws, func(a, b disk.Flaw) int { return cmp.Compare(a.Line, b.Line) })
	return flaws
}

// Marshal returns the file's bytes: ASCII, keys in order, and no date, so the
// same properties always give the same bytes.
func (p Properties) Marshal() []byte {
	values := map[string]string{}
	maps.Copy(values, p.Other)
	values[keyVersion] = strconv.Itoa(p.Version)
	if p.ClusterID != nil {
		values[keyClusterID] = *p.ClusterID
	}
	if p.NodeID != nil {
		values[p.nodeKey()] = strconv.Itoa(int(*p.NodeID))
	}
	if p.HasDirectoryID() {
		values[keyDirectoryID] = p.DirectoryID.String()
	}
	// After a comment, a byte-order mark that an editor adds does no harm.
	data := []byte("#\n")
	for _, key := range slices.Sorted(maps.Keys(values)) {
		data = fmt.Appendf(data, "%s=%s\n", escape(key, " =:#!"), escape(values[key], "=:"))
	}
	return data
}
