package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/replication"
)

type fetchResponse struct {
	Answer  replication.Answer
	Records []record
}

// serveFetch is the leader's side.
func serveFetch(req *http.Request, r *logdirs.Replica) (any, error) {
	var fetch replication.Fetch
	if err := json.NewDecoder(req.Body).Decode(&fetch); err != nil {
		return nil, invalid(err)
	}
	var records []record
	answer, err := r.WaitFetch(req.Context(), 500*time.Millisecond, fetch, func(until int64) (err error) {
		records, err = logOf(r).read(fetch.From.Offset, until)
		return err
	})
	return fetchResponse{answer, records}, err
}

// follow is the follower's side. It rests while this broker leads, and returns when r has ended.
func (b *Broker) follow(r *logdirs.Replica) {
	p := r.Partition()
	r.KeepFetching(func(ctx context.Context, leader assignment.Broker, fetch replication.Fetch) error {
		var got fetchResponse
		url := fmt.Sprintf("http://%s/%s/%d/fetch", leader.Listeners[0].Addr(), p.Topic, p.Index)
		if err := b.post(ctx, url, fetch, &got); err != nil {
			return err
		}
		return r.Follow(fetch, got.Answer, ends(fetch.From.Offset, got.Records), func() error {
			return logOf(r).append(got.Records...)
		})
	})
}

func (b *Broker) post(ctx context.Context, url string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := b.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		cause, _ := io.ReadAll(resp.Body)
		return fmt.Errorf("%s: %s", url, bytes.TrimSpace(cause))
	}
	return json.NewDecoder(resp.Body).Decode(out)
}
