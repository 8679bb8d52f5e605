package quorum

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/gob"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/engine"
	"github.com/logdirs/logdirs/errcode"
)

var (
	// ErrUnavailable means that a [Client] found no active controller in time.
	ErrUnavailable = errors.New("no active controller")
	// ErrClosed is the error of calls on a closed [Client].
	ErrClosed = errors.New("the client is closed")

	errSilent = errors.New("no answer in time")
	errMoved  = errors.New("another member became active")
)

// ClientConfig holds the settings of a [Client].
type ClientConfig struct {
	// ClusterID is the cluster to talk to: members of any other are passed over.
	// If it is empty, the client keeps to the cluster that its first registration
	// names or that answers first.
	ClusterID string
	// Members lists the Peer.Addr of at least one member, and best of all. The
	// client learns of the others.
	Members []string
	// TLS holds the client's certificate, with [NodeUnitFor], [OperatorUnit] or both,
	// and the members' authority. Without it, every address must be on loopback.
	TLS *tls.Config
	// Timeout is how long one member gets to answer. The default is 3 seconds. A
	// call looks for the active member for three times as long.
	Timeout time.Duration
	// Dial connects to members. The default is a [net.Dialer]'s.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

// Client reaches a quorum's active member. Its methods include those of
// [controller.Service], which makes it a logdirs.Controller.
//
// A call goes on to another member if it cannot have taken effect, or if
// repeating it is harmless. A watch ends when the active member changes.
type Client struct {
	controller.Service
	route *route
}

// NewClient checks the settings. It connects at the first call.
func NewClient(cfg ClientConfig) (*Client, error) {
	if len(cfg.Members) == 0 {
		return nil, errors.New("ClientConfig.Members is empty")
	}
	if err := checkAddrs(cfg.TLS, cfg.Members...); err != nil {
		return nil, err
	}
	r := &route{cfg: cfg, link: newLink(cfg.TLS, cfg.Dial), members: slices.Clone(cfg.Members), target: cfg.Members[0]}
	r.link.heard = r.heard
	if cfg.ClusterID != "" {
		r.link.cluster.Store(&cfg.ClusterID)
	}
	r.cfg.Timeout = cmp.Or(max(cfg.Timeout, 0), 3*time.Second)
	r.closed, r.close = context.WithCancelCause(context.Background())
	return &Client{Service: engine.API(r), route: r}, nil
}

// Close ends the client's calls, watches and connections. Its error is nil.
func (c *Client) Close() error {
	c.route.close(ErrClosed)
	c.route.link.close()
	return nil
}

// Halted returns why the controller has halted, or nothing if it has not. See
// [controller.Controller.Halted].
func (c *Client) Halted(ctx context.Context) (reason string, err error) {
	reply, err := c.route.Call(ctx, controller.Request{})
	return reply.Halted, err
}

// ScanMetadata is Metadata for a caller that need not hold it all. It calls visit with
// one piece after another, each of a few thousand items. Only the last is marked Full,
// and has the offset.
func (c *Client) ScanMetadata(ctx context.Context, visit func(piece assignment.Update)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var complete bool
	err := c.route.watch(ctx, assignment.Scope{All: true}, func(f *frame) error {
		var piece assignment.Update
		if err := f.addTo(&piece); err != nil {
			return err
		}
		visit(piece)
		complete = f.Last
		if complete {
			cancel()
		}
		return ctx.Err()
	})
	if complete {
		return nil
	}
	return err
}

// route finds and follows the active member.
type route struct {
	cfg    ClientConfig
	link   *link
	closed context.Context
	close  context.CancelCauseFunc

	mu      sync.Mutex
	members []string // those given, then some that were learnt
	target  string   // the next to try
	// active last answered, and tenure ends when another does.
	active string
	tenure context.Context
	depose context.CancelCauseFunc
}

// within returns a context that ends with either.
func within(ctx, other context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}

// answered returns the tenure of the member that has just answered as active.
func (r *route) answered(addr string) context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.active != addr {
		if r.depose != nil {
			r.depose(errMoved)
		}
		r.active = addr
		r.tenure, r.depose = context.WithCancelCause(r.closed)
	}
	return r.tenure
}

// passOver moves on from a member, unless another call already has.
func (r *route) passOver(addr, leader string) {
	r.learn(leader)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.target != addr:
	case !slices.Contains(r.members, leader):
		r.target = r.members[(slices.Index(r.members, addr)+1)%len(r.members)]
	default:
		r.target = leader
	}
}

// heard holds the client to one cluster, and learns its members.
func (r *route) heard(header http.Header) error {
	id, _ := url.QueryUnescape(header.Get(headerCluster))
	if id == "" {
		return nil
	}
	r.link.cluster.CompareAndSwap(nil, &id)
	if want := r.link.cluster.Load(); want != nil && *want != id {
		return foreign(id, *want)
	}
	r.learn(header[headerMember]...)
	return nil
}

func (r *route) learn(addrs ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, addr := range addrs {
		if addr != "" && !slices.Contains(r.members, addr) && checkAddrs(r.cfg.TLS, addr) == nil {
			if given := len(r.cfg.Members); len(r.members) == given+maxMembers {
				r.members = slices.Delete(r.members, given, given+1)
			}
			r.members = append(r.members, addr)
		}
	}
}

// reach calls try on one member after another, until one is active.
func (r *route) reach(ctx context.Context, repeatable bool, try func(addr string) error) error {
	deadline := time.Now().Add(3 * r.cfg.Timeout)
	strangers := map[string]bool{} // the members of other clusters
	for tries := 1; ; tries++ {
		if err := cmp.Or(ctx.Err(), context.Cause(r.closed)); err != nil {
			return errors.WithStack(err)
		}
		r.mu.Lock()
		addr, known := r.target, len(r.members)
		r.mu.Unlock()
		err := try(addr)
		p := &problem{}
		errors.As(err, &p)
		if err == nil || p.Active {
			r.answered(addr)
		}
		if err == nil || p.Code != errcode.None && !p.Elsewhere {
			return err
		}
		if p.Code == errcode.InconsistentClusterID {
			strangers[addr] = true
			if len(strangers) >= known {
				return errors.WithMessagef(err, "no controller in %v is of this cluster, last %s", r.cfg.Members, addr)
			}
		}
		if !errors.Is(ctx.Err(), context.Canceled) {
			r.passOver(addr, p.Leader)
		}
		switch stopped := cmp.Or(ctx.Err(), context.Cause(r.closed)); {
		case stopped != nil:
			return errors.WithMessagef(stopped, "controller %s: %v", addr, err)
		case !repeatable && !p.Elsewhere:
			return errors.WithMessagef(err, "controller %s may or may not have acted", addr)
		case time.Now().After(deadline):
			return errors.WithMessagef(ErrUnavailable, "tried %v, last %s: %v", r.cfg.Members, addr, err)
		case tries > known:
			pause(ctx, min(time.Duration(tries)*5*time.Millisecond, 200*time.Millisecond))
		}
	}
}

func (r *route) post(ctx context.Context, repeatable bool, timeout time.Duration, path string, request, reply any) error {
	body, err := marshal(request)
	if err != nil {
		return err
	}
	return r.reach(ctx, repeatable, func(addr string) error {
		ctx, cancel := within(ctx, r.closed)
		defer cancel(nil)
		defer time.AfterFunc(timeout, func() { cancel(errSilent) }).Stop()
		return r.link.post(ctx, addr, path, body, reply)
	})
}

// operate sends an operator's request once. It may take long, so a quick call
// goes first to find a member that is alive and active.
func (r *route) operate(ctx context.Context, path string, request, reply any) error {
	if _, err := r.Call(ctx, controller.Request{}); err != nil {
		return err
	}
	return r.post(ctx, false, 20*r.cfg.Timeout, path, request, reply)
}

func (r *route) Call(ctx context.Context, req controller.Request) (reply engine.Reply, err error) {
	if req.Register != nil && req.Register.ClusterID != "" {
		if id := req.Register.ClusterID; r.link.cluster.CompareAndSwap(nil, &id) {
			defer func() {
				if errors.Is(err, errcode.InconsistentClusterID) { // A mistaken ID must not spoil the client.
					r.link.cluster.Store(nil)
				}
			}()
		}
	}
	repeatable := req.Register != nil || req.Heartbeat != nil || req.Preview != nil || req == controller.Request{}
	if repeatable || req.Assign != nil || req.AlterPartition != nil {
		err = r.post(ctx, repeatable, r.cfg.Timeout, pathCall, req, &reply)
	} else {
		err = r.operate(ctx, pathCall, req, &reply)
	}
	return reply, err
}

func (r *route) Watch(ctx context.Context, scope assignment.Scope, apply func(assignment.Update)) error {
	var update assignment.Update
	return r.watch(ctx, scope, func(f *frame) error {
		err := f.addTo(&update)
		if err == nil && f.Last {
			apply(update)
			update = assignment.Update{}
		}
		return err
	})
}

// watch passes each frame of a watch to take.
func (r *route) watch(ctx context.Context, scope assignment.Scope, take func(*frame) error) error {
	body, err := marshal(scope)
	if err != nil {
		return err
	}
	var s *stream
	err = r.reach(ctx, true, func(addr string) (err error) {
		s = &stream{addr: addr, patience: r.cfg.Timeout + keepAlive}
		s.ctx, s.cancel = within(ctx, r.closed)
		cancel := s.cancel
		s.silence = time.AfterFunc(r.cfg.Timeout, func() { cancel(errSilent) })
		s.body, err = r.link.open(s.ctx, addr, pathWatch, body)
		if err != nil {
			s.cancel(nil)
		}
		s.silence.Stop()
		return err
	})
	if err != nil {
		return err
	}
	defer s.body.Close()
	defer s.cancel(nil)
	defer context.AfterFunc(r.answered(s.addr), func() { s.cancel(cmp.Or(context.Cause(r.closed), errMoved)) })()
	err = s.deliver(take, r.learn)
	if ctx.Err() != nil {
		return errors.WithStack(ctx.Err())
	}
	r.passOver(s.addr, "")
	return errors.WithMessagef(cmp.Or(context.Cause(s.ctx), err), "watch controller %s", s.addr)
}

// stream is the body of a watch.
type stream struct {
	addr     string
	body     io.ReadCloser
	ctx      context.Context
	cancel   context.CancelCauseFunc
	silence  *time.Timer // runs during a read
	patience time.Duration
}

func (s *stream) Read(p []byte) (int, error) {
	s.silence.Reset(s.patience)
	defer s.silence.Stop()
	return s.body.Read(p)
}

func (s *stream) deliver(take func(*frame) error, learn func(...string)) error {
	limited := &io.LimitedReader{R: s}
	decoder := gob.NewDecoder(limited)
	for s.ctx.Err() == nil {
		var f frame
		limited.N = maxFrame
		if err := decoder.Decode(&f); err != nil {
			return errors.Wrap(err, "the stream broke")
		}
		if len(f.Members) > 0 {
			learn(f.Members...)
		}
		if err := take(&f); err != nil {
			return err
		}
	}
	return s.ctx.Err()
}
