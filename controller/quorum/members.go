package quorum

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/controller/internal/engine"
	"github.com/logdirs/logdirs/errcode"
)

const (
	// maxMembers leaves room to replace members of a quorum of five.
	maxMembers = 9
	// probeTimeout is how long a member gets to say that it is there.
	probeTimeout = time.Second
)

// Role is what a member does in the quorum.
type Role string

const (
	// Leader is the active controller.
	Leader Role = "leader"
	// Follower votes, and can take over.
	Follower Role = "follower"
	// Joining has not caught up yet, and has no vote.
	Joining Role = "joining"
)

// MemberStatus describes a member, as the active one sees it.
type MemberStatus struct {
	Peer
	Role Role
	// Reachable says that the member has just answered, with Offset as the last
	// record that it has applied.
	Reachable bool
	Offset    int64
}

// Members lists the quorum's members.
func (c *Client) Members(ctx context.Context) (members []MemberStatus, err error) {
	err = c.route.post(ctx, true, c.route.cfg.Timeout+probeTimeout, pathMembers, membersRequest{}, &members)
	return members, err
}

// AddMember adds a member that is running with an empty Config.Bootstrap. It gets
// its vote once it has caught up. Repeat the call if it fails midway.
func (c *Client) AddMember(ctx context.Context, peer Peer) error {
	return c.route.operate(ctx, pathMembers, membersRequest{Add: &peer}, new([]MemberStatus))
}

// RemoveMember removes the member with this Peer.Addr, running or not. It is
// refused if fewer than a majority of the rest answer.
func (c *Client) RemoveMember(ctx context.Context, addr string) error {
	return c.route.operate(ctx, pathMembers, membersRequest{Remove: &addr}, new([]MemberStatus))
}

type membersRequest struct {
	Add    *Peer   `json:",omitempty"`
	Remove *string `json:",omitempty"`
}

// progress is what any member says of itself.
type progress struct {
	ClusterID string
	Self      Peer
	Offset    int64
	Index     uint64 // the last in its raft log
}

func (m *Member) progress(context.Context, struct{}) (progress, error) {
	return progress{m.cfg.ClusterID, m.cfg.Self, m.machine.machine.Offset(), m.raft.LastIndex()}, nil
}

func (m *Member) probe(ctx context.Context, addr string) (p progress, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err = m.peers.post(ctx, addr, pathProgress, []byte("{}"), &p)
	return p, err
}

func (m *Member) listed() (members []MemberStatus) {
	for _, server := range m.raft.GetConfiguration().Configuration().Servers {
		status := MemberStatus{Peer: Peer{string(server.ID), string(server.Address)}, Role: Follower}
		if server.Suffrage != raft.Voter {
			status.Role = Joining
		} else if status.Addr == m.cfg.Self.Addr {
			status.Role = Leader
		}
		members = append(members, status)
	}
	return members
}

func (m *Member) survey(ctx context.Context) []MemberStatus {
	members := m.listed()
	var probes sync.WaitGroup
	for i := range members {
		probes.Go(func() {
			p, err := m.probe(ctx, members[i].Addr)
			members[i].Reachable, members[i].Offset = err == nil && p.ClusterID == m.cfg.ClusterID, p.Offset
		})
	}
	probes.Wait()
	return members
}

func (m *Member) members(ctx context.Context, req membersRequest) ([]MemberStatus, error) {
	if _, err := m.mount.call(ctx, engine.Request{}); err != nil {
		return nil, err
	}
	if req == (membersRequest{}) {
		return m.survey(ctx), nil
	}
	select {
	case m.changing <- struct{}{}:
		defer func() { <-m.changing }()
	default:
		return nil, errors.WithMessage(errcode.InvalidRequest, "another change of members is under way")
	}
	if req.Add != nil {
		return nil, m.add(ctx, *req.Add)
	}
	return nil, m.remove(ctx, *req.Remove)
}

// add gives no vote to a member that could not use it, which would stop a
// quorum of one for good.
func (m *Member) add(ctx context.Context, peer Peer) error {
	refuse := func(format string, args ...any) error {
		return errors.WithMessagef(errors.WithMessagef(errcode.InvalidRequest, format, args...), "add member %.300s", peer.Addr)
	}
	if err := checkAddrs(m.cfg.TLS, peer.Addr, peer.RaftAddr); err != nil {
		return refuse("%v", err)
	}
	members := m.listed()
	known := slices.ContainsFunc(members, func(s MemberStatus) bool { return s.Addr == peer.Addr })
	switch p, err := m.probe(ctx, peer.Addr); {
	case err != nil:
		return refuse("it does not answer: %v", err)
	case p.ClusterID != m.cfg.ClusterID:
		return errors.WithMessagef(errcode.InconsistentClusterID, "%s belongs to cluster %q", peer.Addr, p.ClusterID)
	case p.Self != peer:
		return refuse("it calls itself %+v", p.Self)
	case !known && p.Index > 0:
		return refuse("it has a log already, and must start on a new directory with no Bootstrap")
	case !known && len(members) >= maxMembers:
		return refuse("a quorum has at most %d members", maxMembers)
	}
	id, addr := raft.ServerID(peer.Addr), raft.ServerAddress(peer.RaftAddr)
	if err := m.mount.await(ctx, func() raft.Future { return m.raft.AddNonvoter(id, addr, 0, 0) }); err != nil {
		return err
	}
	for wanted := m.raft.LastIndex(); ; {
		if p, err := m.probe(ctx, peer.Addr); err == nil && p.Index >= wanted {
			return m.mount.await(ctx, func() raft.Future { return m.raft.AddVoter(id, addr, 0, 0) })
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return errors.WithStack(ctx.Err())
		}
	}
}

func (m *Member) remove(ctx context.Context, addr string) error {
	var found bool
	var voters, answering int
	for _, member := range m.survey(ctx) {
		if member.Addr == addr {
			found = true
		} else if member.Role != Joining {
			if voters++; member.Reachable {
				answering++
			}
		}
	}
	switch {
	case !found:
		return errors.WithMessagef(errcode.InvalidRequest, "%.300q is not a member", addr)
	case answering <= voters/2:
		return errors.WithMessagef(errcode.InvalidRequest, "without %s, only %d of %d members would answer", addr, answering, voters)
	}
	return m.mount.await(ctx, func() raft.Future { return m.raft.RemoveServer(raft.ServerID(addr), 0, 0) })
}
