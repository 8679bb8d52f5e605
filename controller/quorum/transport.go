package quorum

import (
	"github.com/hashicorp/raft"
)

// transport is raft's network transport, with cures for two faults of hashicorp/raft.
type transport struct {
	*raft.NetworkTransport
	calls chan raft.RPC
}

func newTransport(streams *raftStreams, snapshots *snapshotFiles, log raftLog) transport {
	t := transport{raft.NewNetworkTransport(streams, 3, raftTimeout, log), make(chan raft.RPC)}
	go func() {
		for {
			var call raft.RPC
			select {
			case call = <-t.NetworkTransport.Consumer():
			case <-streams.ctx.Done():
				return
			}
			if req, ok := call.Command.(*raft.AppendEntriesRequest); ok {
				followSnapshot(req, snapshots.latest.Load())
			}
			select {
			case t.calls <- call:
			case <-streams.ctx.Done():
				return
			}
		}
	}()
	return t
}

func (t transport) Consumer() <-chan raft.RPC { return t.calls }

// SetHeartbeatHandler leaves heartbeats to raft's main loop. On a goroutine of its
// own, a heartbeat can raise a deposed leader's term while that loop still appends.
// The entry then bears the new leader's term, and passes for the new leader's entry.
func (transport) SetHeartbeatHandler(func(raft.RPC)) {}

// followSnapshot spares entries that directly follow the member's snapshot the check
// against its log. Raft makes that check whenever the log is the longer of the two. A
// deposed leader, whose log ends in entries that were never committed, would fail it
// and be sent the same snapshot for ever. The new entries replace those as usual.
func followSnapshot(req *raft.AppendEntriesRequest, snapshot *entryID) {
	if snapshot != nil && *snapshot == (entryID{req.PrevLogEntry, req.PrevLogTerm}) {
		req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))
		req.PrevLogEntry, req.PrevLogTerm = 0, 0
	}
}
