package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
)

// fetch asks the leader for records, and tells it what the follower has synced.
type fetch struct {
	assignment.Key
	Follower    int32
	LeaderEpoch int32
	// Dir and PartitionEpoch say which copy is speaking. One that has been rebuilt
	// since is empty, even in the same directory.
	Dir            dirid.ID
	PartitionEpoch int32
	// End is the length of the follower's log, and LastEpoch its last record's.
	End       int
	LastEpoch int32
}

// fetched has records, or else says that the two logs have diverged: the leader
// has nothing from after Epoch up to the follower's LastEpoch, and Epoch ends at End.
type fetched struct {
	Records  []byte
	Diverged bool
	Epoch    int32
	End      int
}

// follow brings a log one step nearer to that of the leader in role.
func (b *broker) follow(ctx context.Context, l *log, role assignment.Partition) error {
	p := l.replica.Partition()
	dir, _ := p.Dir(b.id)
	got, err := b.ask(ctx, role.Leader, fetch{
		Key: p.Key, Follower: b.id, LeaderEpoch: role.LeaderEpoch, Dir: dir, PartitionEpoch: p.PartitionEpoch,
		End: l.end(), LastEpoch: l.before(l.end()).epoch,
	})
	switch {
	case err != nil:
		return err
	case got.Diverged:
		return l.write(min(got.End, l.endOf(got.Epoch)), nil)
	case len(got.Records) > 0:
		return l.write(l.end(), got.Records)
	}
	return nil
}

func (b *broker) ask(ctx context.Context, leader int32, f fetch) (got fetched, err error) {
	ctx, cancel := context.WithTimeout(ctx, b.maxLag)
	defer cancel()
	url, err := b.url(leader, "/fetch")
	if err != nil {
		return got, err
	}
	body, _ := json.Marshal(f) // numbers and IDs
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return got, err
	}
	resp, err := b.peers.Do(req)
	if err != nil {
		return got, err
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(resp.Body, 2*maxBatch)); err != nil {
		return got, err
	}
	if resp.StatusCode != http.StatusOK {
		return got, fmt.Errorf("broker %d: %s", leader, bytes.TrimSpace(body))
	}
	err = json.Unmarshal(body, &got)
	return got, err
}
