package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/replication"
)

// Broker is a node with records and a wire.
type Broker struct {
	node   *logdirs.Node
	server http.Server
	client http.Client
}

// Open starts a broker, which takes its sockets from listen and dial.
func Open(ctx context.Context, cfg logdirs.Config, listen func(network, address string) (net.Listener, error),
	dial func(ctx context.Context, network, address string) (net.Conn, error)) (*Broker, error) {
	b := &Broker{client: http.Client{Transport: &http.Transport{DialContext: dial}}}
	cfg.OnEvent = func(e logdirs.Event) {
		if e.Kind == logdirs.Created || e.Kind == logdirs.Opened {
			go b.run(e.Replica)
		}
	}
	listener, err := listen("tcp", cfg.Listeners[0].Addr())
	if err != nil {
		return nil, err
	}
	b.node, err = logdirs.Open(ctx, cfg)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	mux := http.NewServeMux()
	mux.Handle("POST /{topic}/{partition}", b.handle(serveProduce))
	mux.Handle("GET /{topic}/{partition}", b.handle(serveConsume))
	mux.Handle("POST /{topic}/{partition}/fetch", b.handle(serveFetch))
	b.server.Handler = http.MaxBytesHandler(mux, 64<<10)
	go b.server.Serve(listener) //nolint:errcheck // Close ends it.
	return b, nil
}

// Node returns the broker's node.
func (b *Broker) Node() *logdirs.Node { return b.node }

// Close closes the node first, so that followers can fetch while it hands leadership over.
func (b *Broker) Close() error {
	defer b.client.CloseIdleConnections()
	return errors.Join(b.node.Close(), b.server.Close())
}

// run is the whole life of one replica.
func (b *Broker) run(r *logdirs.Replica) {
	release, err := r.Hold() // The node leaves the folder alone until the file is closed.
	if err != nil {
		return
	}
	defer release()
	log := &fileLog{fs: r.FS(), dir: r.Path()}
	defer log.close()
	if r.Attach(log) == nil { // After an error the node ends the replica, and hands over another.
		b.follow(r)
	}
}

// logOf is for use inside the replica's methods, which refuse until the log is recovered.
func logOf(r *logdirs.Replica) *fileLog { return r.Log().(*fileLog) }

// produce returns nil once the value is committed.
func produce(ctx context.Context, r *logdirs.Replica, value []byte) error {
	end, err := r.Append(func(at replication.Position) (int64, error) {
		return 1, logOf(r).append(record{at.Epoch, value})
	})
	if err != nil {
		return err
	}
	return r.WaitCommitted(ctx, end)
}

// consume returns committed values from an offset on, and none at the end of the log.
func consume(r *logdirs.Replica, offset int64) ([]string, error) {
	values := []string{}
	_, err := r.ServeConsumer(replication.NoEpoch, offset, func(until int64) error {
		records, err := logOf(r).read(offset, until)
		for _, record := range records {
			values = append(values, string(record.Value))
		}
		return err
	})
	return values, err
}

func serveProduce(req *http.Request, r *logdirs.Replica) (any, error) {
	value, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, invalid(err)
	}
	return "committed", produce(req.Context(), r, value)
}

func serveConsume(req *http.Request, r *logdirs.Replica) (any, error) {
	offset, err := strconv.ParseInt(cmp.Or(req.FormValue("offset"), "0"), 10, 64)
	if err != nil {
		return nil, invalid(err)
	}
	return consume(r, offset)
}

func invalid(err error) error { return fmt.Errorf("%w: %w", err, errcode.InvalidRequest) }

// handle finds a request's replica, and answers with a result as JSON or with an error alone.
func (b *Broker) handle(serve func(*http.Request, *logdirs.Replica) (any, error)) http.HandlerFunc {
	answer := func(req *http.Request) (any, error) {
		partition, err := strconv.ParseInt(req.PathValue("partition"), 10, 32)
		if err != nil {
			return nil, invalid(err)
		}
		r, err := b.node.Replica(req.PathValue("topic"), int32(partition))
		if err != nil {
			return nil, err
		}
		return serve(req, r)
	}
	return func(w http.ResponseWriter, req *http.Request) {
		switch result, err := answer(req); logdirs.ErrorCode(err) {
		case errcode.None:
			_ = json.NewEncoder(w).Encode(result) // It fails only if the client has gone.
		case errcode.InvalidRequest, errcode.OffsetOutOfRange:
			http.Error(w, err.Error(), http.StatusBadRequest)
		default: // The client is to try again, here or at another broker.
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}
