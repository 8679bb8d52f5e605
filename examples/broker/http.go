package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
)

const requestTimeout = 30 * time.Second

var errNoLeader = fmt.Errorf("the partition has no leader: %w", errcode.LeaderNotAvailable)

func (b *broker) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("PUT /topics/{topic}", handler(b.serveCreate))
	mux.Handle("POST /topics/{topic}/{index}", b.onLeader(serveAppend))
	mux.Handle("GET /topics/{topic}/{index}", b.onLeader(serveRead))
	mux.Handle("POST /fetch", handler(b.serveFetch))
	mux.Handle("POST /dirs/restore", onDir(b.node.RestoreDir))
	mux.Handle("POST /dirs/replace", onDir(b.node.ReplaceDir))
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		writeMetrics(w, b.node.Status())
	})
	return http.NewCrossOriginProtection().Handler(mux)
}

// handler answers an error with 503 if trying again may help.
type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
	defer cancel()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	err := h(w, r.WithContext(ctx))
	switch logdirs.ErrorCode(err) {
	case errcode.None:
	case errcode.UnknownTopicOrPartition:
		http.Error(w, err.Error(), http.StatusNotFound)
	case errcode.NotLeaderOrFollower, errcode.LeaderNotAvailable, errcode.FencedLeaderEpoch,
		errcode.KafkaStorageError, errcode.RequestTimedOut, errcode.UnknownServerError:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

func invalid(want string) error { return fmt.Errorf("want %s: %w", want, errcode.InvalidRequest) }

func number(name, text string) (int, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, invalid("a number for " + name)
	}
	return int(n), nil
}

func (b *broker) serveCreate(_ http.ResponseWriter, r *http.Request) error {
	partitions, err := number("partitions", cmp.Or(r.URL.Query().Get("partitions"), "1"))
	if err == nil {
		_, err = b.controller.CreateTopic(r.Context(), r.PathValue("topic"), partitions, size)
	}
	return err
}

func onDir(change func(ctx context.Context, path string) error) handler {
	return func(_ http.ResponseWriter, r *http.Request) error { return change(r.Context(), r.FormValue("path")) }
}

func (b *broker) leaderOf(key assignment.Key) (*leader, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p := b.partitions[key]; p != nil {
		if l := p.leader.Load(); l != nil {
			return l, nil
		}
	}
	return nil, errcode.NotLeaderOrFollower
}

// onLeader serves a partition that this broker leads, and redirects otherwise.
func (b *broker) onLeader(serve func(*leader, http.ResponseWriter, *http.Request) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		index, err := number("the partition", r.PathValue("index"))
		p, known := b.node.Partition(r.PathValue("topic"), int32(index))
		switch {
		case err != nil || !known:
			return cmp.Or[error](err, errcode.UnknownTopicOrPartition)
		case p.Leader != b.id:
			url, err := b.url(p.Leader, r.URL.RequestURI())
			if err == nil {
				http.Redirect(w, r, url, http.StatusTemporaryRedirect)
			}
			return err
		}
		l, err := b.leaderOf(p.Key)
		if err != nil {
			return err
		}
		return serve(l, w, r)
	}
}

func serveAppend(l *leader, w http.ResponseWriter, r *http.Request) error {
	// The budget bounds the memory that waits for a slow disk or follower.
	grant, err := l.log.replica.Acquire(r.Context(), maxValue)
	if err != nil {
		return err
	}
	defer grant.Release()
	value, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxValue))
	value = bytes.TrimSuffix(value, []byte("\n"))
	if errors.As(err, new(*http.MaxBytesError)) || bytes.Contains(value, []byte("\n")) {
		return invalid(fmt.Sprintf("one line of up to %d bytes", maxValue))
	} else if err != nil {
		return err
	}
	receipt, err := l.append(r.Context(), value)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(receipt)
}

// serveRead answers with a batch of records, one a line. There are none at the end.
func serveRead(l *leader, w http.ResponseWriter, r *http.Request) error {
	from, err := number("from", cmp.Or(r.URL.Query().Get("from"), "0"))
	if err != nil {
		return err
	}
	lines, err := l.read(r.Context(), from)
	if err != nil {
		return err
	}
	for line := range bytes.Lines(lines) {
		_, _ = w.Write(line[headerSize:]) // The client sees a broken reply.
	}
	return nil
}

func (b *broker) serveFetch(w http.ResponseWriter, r *http.Request) error {
	var f fetch
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, maxValue)).Decode(&f) != nil {
		return invalid("a fetch in JSON")
	}
	l, err := b.leaderOf(f.Key)
	if err != nil {
		return err
	}
	got, err := l.fetch(r.Context(), f)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(got)
}
