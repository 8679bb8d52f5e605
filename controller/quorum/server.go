package quorum

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/engine"
	"github.com/logdirs/logdirs/errcode"
)

// Every request is a POST of JSON.
const (
	pathCall     = "/logdirs/v1/call"
	pathWatch    = "/logdirs/v1/watch"
	pathMembers  = "/logdirs/v1/members"
	pathProgress = "/logdirs/v1/progress"
	pathAdmit    = "/logdirs/v1/admit"
	jsonType     = "application/json"
)

// A request may name its cluster. A reply names its own, and the members.
// A request gives the latest format that its sender knows, unless that is 1.
const (
	headerFormat  = "Logdirs-Format"
	headerCluster = "Logdirs-Cluster"
	headerMember  = "Logdirs-Member"
)

const (
	// keepAlive is the longest that a watch is silent.
	keepAlive = time.Second
	// transferTimeout is how long a client gets to send a request or take a frame.
	transferTimeout = 30 * time.Second
)

// problem is the body of every status but 200, and the client's error for it.
type problem struct {
	Message string
	// Code is set for a refusal.
	Code errcode.Code `json:",omitzero"`
	// Active marks a refusal by the active member.
	Active bool `json:",omitzero"`
	// Elsewhere means that the call had no effect and is for the active member,
	// which is Leader if this one knows.
	Elsewhere bool   `json:",omitzero"`
	Leader    string `json:",omitzero"`
}

func (p *problem) Error() string { return p.Message }
func (p *problem) Unwrap() error { return p.Code.Err() }

// foreign passes over a member of another cluster.
func foreign(has, want string) *problem {
	return &problem{Message: fmt.Sprintf("it belongs to cluster %.300q, not %.300q", has, want), Code: errcode.InconsistentClusterID, Elsewhere: true}
}

// handler guards a member without TLS from web pages, which can reach loopback
// under a name of their own.
func (m *Member) handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host, _, _ := net.SplitHostPort(r.Host); m.cfg.TLS == nil && !isLoopback(host) {
			m.mount.answer(w, nil, errors.WithMessage(errcode.ClusterAuthorizationFailed, "without TLS, the host must be loopback"))
			return
		}
		m.mount.ServeHTTP(w, r)
	})
}

// ServeHTTP answers a [Client].
func (m *Mount) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	wanted, _ := url.QueryUnescape(r.Header.Get(headerCluster))
	caller := callerOf(r)
	refusal := caller.mayRead()
	if r.URL.Path == pathProgress || r.URL.Path == pathAdmit {
		refusal = caller.need(MemberUnit, "make a member's call")
	}
	switch path := r.URL.Path; {
	case r.Header.Get(headerCluster) != "" && wanted != m.machine.clusterID:
		m.turnAway(w, r, foreign(m.machine.clusterID, wanted))
	case refusal != nil:
		m.turnAway(w, r, refusal)
	case path == pathProgress && m.member != nil:
		serve(m, w, r, m.member.progress)
	case path == pathAdmit && m.member != nil:
		serve(m, w, r, m.member.admit)
	case m.member != nil && !m.member.admitted.Load():
		m.turnAway(w, r, errors.WithMessage(errNotActive, notAdmitted))
	case m.active.Load() == nil:
		m.turnAway(w, r, errNotActive)
	case path == pathCall:
		serve(m, w, r, func(ctx context.Context, req controller.Request) (engine.Reply, error) {
			if err := caller.mayCall(req); err != nil {
				return engine.Reply{}, err
			}
			return m.callFrom(ctx, req, r.Header.Get(headerFormat))
		})
	case path == pathWatch:
		m.watch(w, r)
	case path == pathMembers && m.member != nil:
		serve(m, w, r, func(ctx context.Context, req membersRequest) ([]MemberStatus, error) {
			return m.member.members(ctx, caller, req)
		})
	default:
		m.answer(w, nil, errors.WithMessagef(errcode.UnsupportedVersion, "this controller does not serve %.100q", path))
	}
}

// turnAway takes the whole request first, or its sender might see a broken
// connection in place of the answer.
func (m *Mount) turnAway(w http.ResponseWriter, r *http.Request, why error) {
	_ = readBody(w, r, io.Discard)
	m.answer(w, nil, why)
}

// memberAddrs returns nothing in a host's group, whose names are not addresses.
func (m *Mount) memberAddrs() (addrs []string) {
	if m.member != nil {
		for _, member := range m.member.listed() {
			addrs = append(addrs, member.Addr)
		}
	}
	return addrs
}

func (m *Mount) introduce(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set(headerCluster, url.QueryEscape(m.machine.clusterID))
	w.Header()[headerMember] = m.memberAddrs()
}

func serve[Request, Reply any](m *Mount, w http.ResponseWriter, r *http.Request, call func(context.Context, Request) (Reply, error)) {
	var reply Reply
	err := receive(m, w, r, func(req Request) (err error) {
		reply, err = call(r.Context(), req)
		return err
	})
	m.answer(w, reply, err)
}

func (m *Mount) answer(w http.ResponseWriter, body any, err error) {
	m.introduce(w, jsonType)
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTimeout))
	if err != nil {
		p, status := &problem{Message: err.Error()}, http.StatusServiceUnavailable
		if errors.Is(err, errNotActive) || errors.Is(err, errBusy) {
			p.Elsewhere, status = true, http.StatusMisdirectedRequest
			if _, leader := m.raft.LeaderWithID(); m.member != nil {
				p.Leader = string(leader)
			}
		} else if own := new(problem); errors.As(err, &own) && own.Elsewhere {
			p, status = own, http.StatusMisdirectedRequest
		} else if errors.As(err, &p.Code) {
			p.Active, status = m.active.Load() != nil, http.StatusUnprocessableEntity
		}
		w.WriteHeader(status)
		body = p
	}
	_ = json.NewEncoder(w).Encode(body) // The client sees a broken reply.
}

func (m *Mount) call(ctx context.Context, req controller.Request) (engine.Reply, error) {
	if active := m.active.Load(); active != nil {
		return active.Call(ctx, req)
	}
	return engine.Reply{}, errNotActive
}

func (m *Mount) watch(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	var scope assignment.Scope
	active := m.active.Load()
	err := receive(m, w, r, func(wanted assignment.Scope) error {
		scope = wanted
		if active == nil {
			return errNotActive
		}
		_, err := active.Call(ctx, controller.Request{})
		return err
	})
	if err != nil {
		m.answer(w, nil, err)
		return
	}
	updates, sent := make(chan *controller.Excerpt), make(chan struct{})
	go func() {
		defer close(updates)
		_ = active.Stream(ctx, scope, func(update *controller.Excerpt) {
			select {
			case updates <- update:
				<-sent
			case <-ctx.Done():
			}
		})
	}()

	m.introduce(w, "application/x-gob")
	control, encoder := http.NewResponseController(w), gob.NewEncoder(w)
	send := func(f *frame) error {
		_ = control.SetWriteDeadline(time.Now().Add(transferTimeout))
		return encoder.Encode(f)
	}
	for err = send(&frame{}); err == nil && control.Flush() == nil; {
		select {
		case update, ok := <-updates:
			if !ok {
				_ = send(&frame{Members: m.memberAddrs()}) // This one may have been removed.
				return
			}
			err = sendUpdate(update, send)
			sent <- struct{}{}
		case <-time.After(keepAlive):
			err = send(&frame{Members: m.memberAddrs()})
		}
	}
}
