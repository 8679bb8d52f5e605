package server

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// maxFrameBytes is the default of Kafka's socket.request.max.bytes. Only records need that
	// much, so any request but Produce is held to maxQueryBytes.
	maxFrameBytes = 100 << 20
	maxQueryBytes = 4 << 20
	// maxProduceEntries bounds the topics and partitions in one Produce request.
	maxProduceEntries = 200_000
)

// served has the versions of each request. A Java follower does not ask, and sends the latest
// that it knows. InitProducerId is left out, since this broker has no idempotence.
var served = []kmsg.ApiVersionsResponseApiKey{
	{ApiKey: int16(kmsg.Produce), MinVersion: 3, MaxVersion: 13},
	{ApiKey: int16(kmsg.Fetch), MinVersion: 4, MaxVersion: 18},
	{ApiKey: int16(kmsg.ListOffsets), MinVersion: 1, MaxVersion: 11},
	{ApiKey: int16(kmsg.Metadata), MinVersion: 1, MaxVersion: 13},
	{ApiKey: int16(kmsg.ApiVersions), MinVersion: 0, MaxVersion: 4},
	{ApiKey: int16(kmsg.CreateTopics), MinVersion: 2, MaxVersion: 7},
	{ApiKey: int16(kmsg.OffsetForLeaderEpoch), MinVersion: 2, MaxVersion: 4},
	{ApiKey: int16(kmsg.DescribeLogDirs), MinVersion: 1, MaxVersion: 5},
	{ApiKey: int16(kmsg.CreatePartitions), MinVersion: 0, MaxVersion: 3},
}

func serves(key, version int16) bool {
	return slices.ContainsFunc(served, func(s kmsg.ApiVersionsResponseApiKey) bool {
		return s.ApiKey == key && s.MinVersion <= version && version <= s.MaxVersion
	})
}

// buffers holds the large slices through which records pass, so that an idle connection has none.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// readFrame reads a length, and then so many bytes into buffer. That grows as they arrive, so
// that a length alone takes little memory.
func readFrame(r io.Reader, buffer *[]byte) error {
	var length [4]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return err
	}
	size := int(binary.BigEndian.Uint32(length[:]))
	if size < 0 || size > maxFrameBytes {
		return fmt.Errorf("a message has %d bytes, and the limit is %d", uint32(size), maxFrameBytes)
	}
	frame := (*buffer)[:0]
	for len(frame) < size {
		have, more := len(frame), min(size-len(frame), max(len(frame), 2<<20))
		frame = slices.Grow(frame, more)[:have+more]
		if _, err := io.ReadFull(r, frame[have:]); err != nil {
			return err
		}
	}
	*buffer = frame
	return nil
}

// parseRequest decodes a frame. The records of a Produce request still point into it.
func parseRequest(frame []byte) (req kmsg.Request, correlationID int32, err error) {
	r := kbin.Reader{Src: frame}
	key, version, correlationID := r.Int16(), r.Int16(), r.Int32()
	r.UnsafeNullableString() // the client ID
	switch {
	case !r.Ok():
		return nil, 0, errors.New("a request has no whole header")
	case kmsg.Key(key) == kmsg.ApiVersions && !serves(key, version):
		// This one is answered all the same, so that the client can step down.
		return &kmsg.ApiVersionsRequest{Version: version}, correlationID, nil
	case !serves(key, version):
		return nil, 0, fmt.Errorf("%s (key %d) is not served in version %d", kmsg.NameForKey(key), key, version)
	case kmsg.Key(key) != kmsg.Produce && len(frame) > maxQueryBytes:
		return nil, 0, fmt.Errorf("%s has %d bytes, and the limit is %d", kmsg.NameForKey(key), len(frame), maxQueryBytes)
	}
	req = kmsg.RequestForKey(key)
	req.SetVersion(version)
	if req.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if kmsg.Key(key) == kmsg.Produce && !fewEntries(r, req) {
		return nil, 0, fmt.Errorf("a Produce request is malformed, or has over %d topics and partitions", maxProduceEntries)
	}
	if err := errors.Join(req.ReadFrom(r.Src), r.Complete()); err != nil {
		return nil, 0, fmt.Errorf("decode %s: %w", kmsg.NameForKey(key), err)
	}
	return req, correlationID, nil
}

// fewEntries counts the topics and partitions of a Produce request. kmsg allocates as many as
// the request claims, which could take a hundred times the request's own size.
func fewEntries(r kbin.Reader, req kmsg.Request) bool {
	text, array, records, tags := r.UnsafeNullableString, r.ArrayLen, r.NullableBytes, func() {}
	if req.IsFlexible() {
		text, array, records, tags = r.UnsafeCompactNullableString, r.CompactArrayLen, r.CompactNullableBytes, func() { kmsg.SkipTags(&r) }
	}
	text()    // the transactional ID
	r.Span(6) // acks and the timeout
	entries := 0
	count := func() int32 {
		n := max(array(), 0)
		entries += int(n)
		if entries > maxProduceEntries {
			return 0
		}
		return n
	}
	for range count() {
		if req.GetVersion() >= 13 {
			r.Uuid()
		} else {
			text()
		}
		for range count() {
			r.Int32()
			records()
			tags()
		}
		tags()
	}
	return r.Ok() && entries <= maxProduceEntries
}

func writeResponse(w io.Writer, correlationID int32, resp kmsg.Response) error {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	frame := kbin.AppendInt32(append((*buffer)[:0], 0, 0, 0, 0), correlationID)
	if resp.IsFlexible() && kmsg.Key(resp.Key()) != kmsg.ApiVersions {
		frame = append(frame, 0) // The header has no tags.
	}
	frame = resp.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	*buffer = frame
	_, err := w.Write(frame)
	return err
}

// exchange sends a request of a flexible version, and decodes the answer, which points into buffer.
func exchange(conn io.ReadWriter, req kmsg.Request, resp kmsg.Response, buffer *[]byte) error {
	*buffer = kmsg.NewRequestFormatter(kmsg.FormatterClientID("logdirs-follower")).AppendRequest((*buffer)[:0], req, 0)
	if _, err := conn.Write(*buffer); err != nil {
		return err
	}
	if err := readFrame(conn, buffer); err != nil {
		return err
	}
	r := kbin.Reader{Src: *buffer}
	r.Int32() // the correlation ID, of the only request that is out
	kmsg.SkipTags(&r)
	resp.SetVersion(req.GetVersion())
	return errors.Join(r.Complete(), resp.ReadFrom(r.Src))
}
