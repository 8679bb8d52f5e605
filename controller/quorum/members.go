package quorum

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/errcode"
)

const (
	// maxMembers leaves room to replace members of a quorum of five.
	maxMembers = 9
	// probeTimeout is how long a member gets to say that it is there.
	probeTimeout = time.Second
	// catchUpTimeout is how long the members that would remain get to store an entry.
	catchUpTimeout = 3 * time.Second

	notAdmitted = "this member is on a new directory and in no quorum: " +
		"call AddMember, or for a new cluster open its founders on empty directories with Config.Bootstrap; " +
		"if every member has lost its store, rebuild it with logdirs recover"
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
	// Format is the latest that the member can read, if it has answered.
	Format int `json:",omitzero"`
}

// Members lists the quorum's members.
func (c *Client) Members(ctx context.Context) (members []MemberStatus, err error) {
	err = c.route.post(ctx, true, c.route.cfg.Timeout+probeTimeout, pathMembers, membersRequest{}, &members)
	return members, err
}

// AddMember adds a member that is running with an empty Config.Bootstrap. It gets
// its vote once it has caught up. Repeat the call if it fails midway. A member
// that has lost its directory must be removed first.
func (c *Client) AddMember(ctx context.Context, peer Peer) error {
	return c.route.operate(ctx, pathMembers, membersRequest{Add: &peer}, new([]MemberStatus))
}

// RemoveMember removes the member with this Peer.Addr, running or not. It is
// refused if fewer than a majority of the rest answer and are caught up.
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
	Admitted  bool
	Format    int      // the latest that it reads; a member that reads only 1 leaves it out
	Digests   []digest `json:",omitzero"`
}

func (m *Member) progress(context.Context, struct{}) (progress, error) {
	return progress{
		ClusterID: m.cfg.ClusterID, Self: m.cfg.Self, Offset: m.machine.machine.Offset(), Index: m.raft.LastIndex(),
		Admitted: m.admitted.Load(), Format: controller.LatestFormat, Digests: m.digester.latest(),
	}, nil
}

// admit opens the raft port for good. The leader has checked who this member is.
func (m *Member) admit(context.Context, struct{}) (struct{}, error) {
	err := m.stable.Set([]byte(admittedKey), []byte{1})
	if err == nil {
		m.admitted.Store(true)
	}
	return struct{}{}, errors.Wrap(err, "store the admission")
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
			if members[i].Reachable {
				members[i].Format = max(p.Format, 1)
			}
		})
	}
	probes.Wait()
	return members
}

func (m *Member) members(ctx context.Context, caller holder, req membersRequest) ([]MemberStatus, error) {
	if _, err := m.mount.call(ctx, controller.Request{}); err != nil {
		return nil, err
	}
	if req == (membersRequest{}) {
		return m.survey(ctx), nil
	}
	if err := caller.need(OperatorUnit, "change members"); err != nil {
		return nil, err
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
	votes := slices.ContainsFunc(members, func(s MemberStatus) bool { return s.Addr == peer.Addr && s.Role != Joining })
	switch p, err := m.probe(ctx, peer.Addr); {
	case err != nil:
		return refuse("it does not answer: %v", err)
	case p.ClusterID != m.cfg.ClusterID:
		return errors.WithMessagef(errcode.InconsistentClusterID, "%s belongs to cluster %q", peer.Addr, p.ClusterID)
	case p.Self != peer:
		return refuse("it calls itself %+v", p.Self)
	case max(p.Format, 1) < m.machine.machine.Format():
		return refuse("it runs an older version, which cannot read this quorum's format %d", m.machine.machine.Format())
	case votes && !p.Admitted:
		return refuse("it has a vote and has lost its log: remove it first, then add it")
	case !known && p.Index > 0:
		return refuse("it has a log already, and must start on a new directory with no Bootstrap")
	case !known && len(members) >= maxMembers:
		return refuse("a quorum has at most %d members", maxMembers)
	}
	quick, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	conn, err := secured(m.cfg.TLS, m.cfg.Dial)(quick, "tcp", peer.RaftAddr)
	if err != nil {
		return refuse("%s cannot reach its raft port %s, which must be open to every member: %v", m.cfg.Self.Addr, peer.RaftAddr, err)
	}
	_ = conn.Close()
	if err := m.peers.post(quick, peer.Addr, pathAdmit, []byte("{}"), new(struct{})); err != nil {
		return refuse("%v", err)
	}
	id, addr := raft.ServerID(peer.Addr), raft.ServerAddress(peer.RaftAddr)
	if err := m.mount.await(ctx, func() raft.Future { return m.raft.AddNonvoter(id, addr, 0, 0) }); err != nil {
		return err
	}
	if err := m.catchUp(ctx, peer.Addr, m.raft.LastIndex()); err != nil {
		return err
	}
	return m.mount.await(ctx, func() raft.Future { return m.raft.AddVoter(id, addr, 0, 0) })
}

// catchUp waits until a member has stored the log up to index.
func (m *Member) catchUp(ctx context.Context, addr string, index uint64) error {
	for {
		if p, err := m.probe(ctx, addr); err == nil && p.ClusterID == m.cfg.ClusterID && p.Index >= index {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return errors.WithStack(ctx.Err())
		}
	}
}

func (m *Member) remove(ctx context.Context, addr string) error {
	members := m.listed()
	if !slices.ContainsFunc(members, func(s MemberStatus) bool { return s.Addr == addr }) {
		return errors.WithMessagef(errcode.InvalidRequest, "%.300q is not a member", addr)
	}
	rest := slices.DeleteFunc(members, func(s MemberStatus) bool { return s.Addr == addr || s.Role == Joining })
	if len(rest) == 0 {
		return errors.WithMessagef(errcode.InvalidRequest, "%s is the last member with a vote: add another first", addr)
	}
	// A member with a full disk still answers, but cannot store a new entry.
	if err := m.mount.barrier(ctx); err != nil {
		return err
	}
	wanted, results := m.raft.LastIndex(), make(chan error, len(rest))
	patience, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	for _, member := range rest {
		go func() { results <- m.catchUp(patience, member.Addr, wanted) }()
	}
	var current int
	for range rest {
		if <-results != nil {
			continue
		}
		current++
		if current > len(rest)/2 {
			return m.mount.await(ctx, func() raft.Future { return m.raft.RemoveServer(raft.ServerID(addr), 0, 0) })
		}
	}
	return errors.WithMessagef(errcode.InvalidRequest,
		"without %s, only %d of %d members would answer and be caught up: see to the others first", addr, current, len(rest))
}
