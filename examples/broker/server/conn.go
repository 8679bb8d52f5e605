package server

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/errcode"
)

const (
	maxConnections = 10_000
	// maxPipelined is how many Produce requests of one connection may wait for their commit.
	maxPipelined = 64
	// idleTimeout is the default of Kafka's connections.max.idle.ms.
	idleTimeout = 10 * time.Minute
	// maxWait bounds the time for which a request may ask the broker to wait.
	maxWait = time.Minute
)

func (b *Broker) accept(listener net.Listener) {
	b.running.Go(func() {
		<-b.ctx.Done()
		listener.Close()
	})
	open := make(chan struct{}, maxConnections)
	for b.ctx.Err() == nil {
		conn, err := listener.Accept()
		switch {
		case err != nil:
			sleep(b.ctx, 100*time.Millisecond) // The process may be out of descriptors for now.
		case len(open) == cap(open):
			b.logger.Warn("refusing a connection", "limit", maxConnections)
			conn.Close()
		default:
			open <- struct{}{}
			go func() {
				defer func() { <-open }()
				if err := b.serve(conn); !errors.Is(err, io.EOF) && !errors.As(err, new(net.Error)) {
					b.logger.Warn("closing a connection", "client", conn.RemoteAddr(), "cause", err)
				}
			}()
		}
	}
}

// serve answers a connection's requests in order. It reads on while Produce requests wait for
// their commit, so that they share one. Any other request waits for those before it.
func (b *Broker) serve(conn net.Conn) error {
	ctx, hangUp := context.WithCancel(b.ctx)
	context.AfterFunc(ctx, func() { conn.Close() })
	var unanswered sync.WaitGroup
	answers := make(chan func() error, maxPipelined)
	defer close(answers)
	go func() {
		defer hangUp()
		for answer := range answers {
			if answer() != nil {
				hangUp()
			}
			unanswered.Done()
		}
	}()

	for reader := bufio.NewReader(conn); ; {
		if err := conn.SetDeadline(time.Now().Add(idleTimeout)); err != nil {
			return err
		}
		if _, err := reader.Peek(1); err != nil { // An idle connection holds no buffer.
			return err
		}
		frame := buffers.Get().(*[]byte)
		if err := readFrame(reader, frame); err != nil {
			return err
		}
		req, correlationID, err := parseRequest(*frame)
		if err != nil {
			return err
		}
		respond := func(resp kmsg.Response) error { return writeResponse(conn, correlationID, resp) }
		if produce, ok := req.(*kmsg.ProduceRequest); ok {
			unanswered.Add(1)
			answers <- b.produce(ctx, produce, frame, respond)
			continue
		}
		unanswered.Wait()
		if err := b.answer(ctx, req, respond); err != nil {
			return err
		}
		buffers.Put(frame)
	}
}

func (b *Broker) answer(ctx context.Context, req kmsg.Request, respond func(kmsg.Response) error) error {
	switch req := req.(type) {
	case *kmsg.FetchRequest:
		records := buffers.Get().(*[]byte)
		defer buffers.Put(records)
		return respond(b.fetch(ctx, req, records))
	case *kmsg.ListOffsetsRequest:
		return respond(b.listOffsets(ctx, req))
	case *kmsg.OffsetForLeaderEpochRequest:
		return respond(b.offsetForLeaderEpoch(req))
	case *kmsg.MetadataRequest:
		return respond(b.metadata(ctx, req))
	case *kmsg.CreateTopicsRequest:
		return respond(b.createTopics(ctx, req))
	case *kmsg.CreatePartitionsRequest:
		return respond(b.createPartitions(ctx, req))
	case *kmsg.DescribeLogDirsRequest:
		return respond(b.describeLogDirs(req))
	default:
		return respond(apiVersions(req.GetVersion()))
	}
}

func apiVersions(version int16) kmsg.Response {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.Version, resp.ApiKeys = version, served
	if !serves(int16(kmsg.ApiVersions), version) {
		resp.Version, resp.ErrorCode = 0, int16(errcode.UnsupportedVersion)
	}
	return resp
}

// within bounds ctx by a request's timeout.
func within(ctx context.Context, millis int32) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, min(time.Duration(millis)*time.Millisecond, maxWait))
}

// add appends an element with the protocol's defaults to a list in a message, and returns it.
func add[T any, P interface {
	*T
	Default()
}](list *[]T) P {
	*list = append(*list, *new(T))
	element := P(&(*list)[len(*list)-1])
	element.Default()
	return element
}
