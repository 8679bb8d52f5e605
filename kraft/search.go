package kraft

import (
	"cmp"
	"context"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/metalog"
)

// answer is what one controller said about the quorum.
type answer struct {
	addr  string
	epoch int32
	// err is nil if the controller leads.
	err error
	// hint is the address of the leader that a standby follows, if it says.
	hint string
}

var errStandby = errors.New("not the active controller")

// distrust makes the next call search for the active controller, unless another
// has been found since l.
func (c *Client) distrust(l *leader) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trusted = c.trusted && c.leader != l
}

func (c *Client) lastLeader() (l *leader, trusted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.leader, c.trusted
}

// findLeader returns the active controller. If that is in doubt it asks all
// controllers at once, so one that hangs delays nothing.
func (c *Client) findLeader(ctx context.Context) (*leader, error) {
	last, trusted := c.lastLeader()
	if trusted {
		return last, nil
	}

	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer)
	var asked []string
	ask := func(addr string) {
		if addr == "" || slices.Contains(asked, addr) {
			return
		}
		asked = append(asked, addr)
		go func() {
			select {
			case answers <- c.ask(asking, addr):
			case <-asking.Done():
			}
		}()
	}
	for _, addr := range c.cfg.Controllers {
		ask(addr)
	}
	if last != nil {
		ask(last.addr)
	}

	var failures []answer
	for len(failures) < len(asked) {
		select {
		case <-ctx.Done():
			return nil, errors.Wrapf(ctx.Err(), "find the active controller among %s", strings.Join(asked, ", "))
		case a := <-answers:
			if a.err == nil {
				l, err := c.trust(a)
				if err == nil {
					return l, nil
				}
				a.err = err
			}
			failures = append(failures, a)
			ask(a.hint)
		}
	}
	if c.open.Err() != nil {
		return nil, ErrClosed
	}
	return nil, noLeader(failures)
}

// trust adopts a leader, unless a later one has been seen: a controller that was cut off takes
// a few seconds to notice. One that goes on leading for longer, while no other is found, has
// another log than the later one had. It is adopted, so that the marks can decide between them.
func (c *Client) trust(a answer) (*leader, error) {
	c.mu.Lock()
	old, l := c.leader, c.leader
	switch {
	case old != nil && a.epoch < old.epoch:
		if !c.claimant.gave(a) {
			c.claimant = newLeader(a)
		}
		l = c.claimant
		if time.Since(l.found) < c.resignsWithin {
			c.mu.Unlock()
			return nil, errors.Wrapf(errStandby, "it leads epoch %d, and %d has begun", a.epoch, old.epoch)
		}
	case !old.gave(a):
		l = newLeader(a)
	}
	c.leader, c.trusted, c.claimant = l, true, nil
	c.mu.Unlock()

	if l != old {
		c.cfg.Logger.Info("found the active controller", "address", l.addr, "epoch", l.epoch)
		if old != nil && old.epoch != l.epoch {
			old.end()
		}
	}
	return l, nil
}

// noLeader turns the answers of a failed search into one error. A permanent
// refusal from one address counts only if no other answered as a standby, because
// the quorum may simply be holding an election.
func noLeader(failures []answer) error {
	slices.SortFunc(failures, func(a, b answer) int { return strings.Compare(a.addr, b.addr) })
	if !slices.ContainsFunc(failures, func(a answer) bool { return errors.Is(a.err, errStandby) }) {
		if i := slices.IndexFunc(failures, func(a answer) bool { return errcode.Of(a.err).Permanent() }); i >= 0 {
			return errors.Wrapf(failures[i].err, "controller %s", failures[i].addr)
		}
	}
	reasons := make([]string, len(failures))
	for i, a := range failures {
		reasons[i] = a.addr + ": " + a.err.Error()
	}
	return errors.Wrapf(errcode.NotController, "no active controller (%s)", strings.Join(reasons, "; "))
}

// ask finds out whether a controller leads. It fetches past the end of the log,
// which checks the cluster ID and needs no right that a broker lacks.
func (c *Client) ask(ctx context.Context, addr string) answer {
	a := answer{addr: addr}
	if _, err := c.versions(ctx, c.probes, addr); err != nil {
		if errors.As(err, new(*kgo.ErrFirstReadEOF)) && c.cfg.SASL == nil {
			err = cmp.Or(c.loginRequired(ctx, addr), err)
		}
		return answer{addr: addr, err: err}
	}
	// A fetch must name the quorum's epoch. The refusal of the first fetch gives
	// that epoch, and only the active controller accepts the second.
	for range 2 {
		req := c.newFetch(a.epoch, metalog.Position{Offset: math.MaxInt64, Epoch: a.epoch})
		resp, log, err := c.fetch(ctx, c.probes, addr, req)
		if err != nil {
			a.err = err
			return a
		}
		if log.ErrorCode == 0 {
			return answer{addr: addr, epoch: a.epoch}
		}
		a.epoch, a.err = log.CurrentLeader.LeaderEpoch, errStandby
		for _, node := range resp.Brokers {
			if node.NodeID == log.CurrentLeader.LeaderID {
				a.hint = net.JoinHostPort(node.Host, strconv.Itoa(int(node.Port)))
			}
		}
		if log.ErrorCode != kerr.FencedLeaderEpoch.Code {
			break
		}
	}
	return a
}

// loginRequired tells a listener that hung up for want of a login from one that
// was shutting down: only the former answers a handshake with its mechanisms.
func (c *Client) loginRequired(ctx context.Context, addr string) error {
	resp, err := send[*kmsg.SASLHandshakeResponse](ctx, c.probes, addr, kmsg.NewPtrSASLHandshakeRequest())
	if err != nil || len(resp.SupportedMechanisms) == 0 {
		return nil
	}
	return errors.Wrapf(errcode.SASLAuthenticationFailed, "the listener requires a SASL login (%s), and none is configured",
		strings.Join(resp.SupportedMechanisms, ", "))
}

// versions asks what a controller supports, and checks that it is enough.
func (c *Client) versions(ctx context.Context, l *lane, addr string) (*kmsg.ApiVersionsResponse, error) {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "logdirs", "1"
	resp, err := send[*kmsg.ApiVersionsResponse](ctx, l, addr, req)
	if err != nil {
		return nil, err
	}
	if err := c.outcome(kmsg.ApiVersions, resp.ErrorCode); err != nil {
		return nil, err
	}
	served := kversion.FromApiVersionsResponse(resp)
	if !served.HasKey(kmsg.BrokerHeartbeat.Int16()) {
		return nil, errors.Wrap(errcode.UnsupportedVersion, "this is not a controller listener: use an address from controller.quorum.bootstrap.servers")
	}
	// Kafka added this request in the same release as the directory fields of the
	// other requests, so it stands for them all.
	if !served.HasKey(kmsg.AssignReplicasToDirs.Int16()) {
		return nil, errors.Wrap(errcode.UnsupportedVersion, "the controller does not track directories: it needs Kafka 3.7 or later")
	}
	return resp, nil
}
