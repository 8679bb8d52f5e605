package kraft

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/hostport"
)

const (
	// readTimeout ends the wait for a controller that hangs. Reads never queue
	// behind the controller's work, so a live one answers well within it.
	readTimeout = 5 * time.Second
	// writeTimeout does the same for a caller that sets no deadline.
	writeTimeout = 30 * time.Second
	// resignsWithin is how long a deposed controller may go on claiming to lead. With Kafka's
	// defaults it resigns after 3 s.
	resignsWithin = 10 * time.Second
)

// ErrClosed is returned by the methods of a closed [Client].
var ErrClosed = errors.New("the kraft client is closed")

// Config says how to reach a quorum.
type Config struct {
	// ClusterID is the cluster.id in the node's meta.properties. It is required:
	// a node must never act on another cluster's metadata.
	ClusterID string
	// Controllers holds the host:port of each controller's listener. One is
	// enough while it is up, since it names the active controller.
	Controllers []string
	// TLS turns encryption on. An empty ServerName means each address's host.
	TLS *tls.Config
	// SASL logs in with one of the mechanisms under franz-go's pkg/sasl.
	SASL sasl.Mechanism
	// MinISR is the broker's static min.insync.replicas, and zero means 1. It applies
	// only to topics for which the cluster's metadata has no value, neither their own
	// nor a default.
	MinISR int32
	// Logger hears of changes of controller. Nil means slog.Default.
	Logger *slog.Logger
}

// Client talks to a Kafka controller quorum. It is safe for concurrent use, and
// several nodes may share one.
type Client struct {
	cfg   Config
	open  context.Context
	close context.CancelFunc
	// Kafka serves a connection's requests one at a time, so a heartbeat that
	// reports a failure gets a connection where nothing can be ahead of it.
	heartbeats, changes, probes *lane
	// admin carries the requests about topics, since a quota can mute their connection.
	admin *lane

	// connections counts those that the lanes have made.
	connections atomic.Int64

	brokers *brokers
	// sessionCalls is held for reading by each registration and heartbeat, and for writing by a
	// registration of the client's own, which must overtake none of them. Nothing waits to write.
	sessionCalls sync.RWMutex

	origin    dirid.ID
	delivered lastMarks

	// These have the values of the constants, except in tests.
	resignsWithin, silence time.Duration

	mu sync.Mutex
	// leader is the last active controller found, and trusted says that nothing
	// has failed there since.
	leader  *leader
	trusted bool
	// claimant claims an earlier epoch than leader's, and is all that searches have found lately.
	claimant *leader
}

var _ logdirs.Controller = (*Client)(nil)

// New checks cfg and returns a client, which connects on first use.
func New(cfg Config) (*Client, error) {
	if cfg.ClusterID == "" {
		return nil, errors.New("kraft: no cluster ID: use the cluster.id of the node's meta.properties")
	}
	if len(cfg.Controllers) == 0 {
		return nil, errors.New("kraft: no controller address")
	}
	if cfg.MinISR < 0 {
		return nil, errors.Errorf("kraft: MinISR is %d, and cannot be negative", cfg.MinISR)
	}
	for _, addr := range cfg.Controllers {
		if host, _, err := hostport.Split(addr); err != nil || host == "" {
			return nil, errors.Errorf("kraft: controller address %q is not host:port", addr)
		}
	}
	cfg.Controllers, cfg.Logger = slices.Clone(cfg.Controllers), cmp.Or(cfg.Logger, slog.Default())
	c := &Client{cfg: cfg, brokers: newBrokers(), origin: originOf(cfg.ClusterID), resignsWithin: resignsWithin, silence: silence}
	c.delivered.marks = map[assignment.Scope]heartbeat.Mark{}
	c.open, c.close = context.WithCancel(context.Background())
	c.heartbeats, c.changes, c.probes = c.newLane(writeTimeout), c.newLane(writeTimeout), c.newLane(readTimeout)
	c.admin = c.newLane(writeTimeout)
	return c, nil
}

// Close ends every call and connection. It does not unregister a broker.
func (c *Client) Close() error {
	c.close()
	c.heartbeats.close()
	c.changes.close()
	c.probes.close()
	c.admin.close()
	return nil
}

// atLeader runs try against the active controller. It distrusts that controller
// after any failure other than a refusal.
func (c *Client) atLeader(ctx context.Context, try func(context.Context, *leader) error) error {
	l, err := c.findLeader(ctx)
	if err != nil {
		return err
	}
	attempt, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.term, cancel)()
	err = try(attempt, l)
	switch {
	case err == nil || refused(err):
		return err
	case c.open.Err() != nil:
		return ErrClosed
	case ctx.Err() == nil && l.term.Err() != nil:
		err = errors.New("another controller took over")
	}
	c.distrust(l)
	return errors.Wrapf(err, "controller %s", l.addr)
}

// repeatable is atLeader for a request that may safely take effect twice. It tries
// once more after a failure, so that the caller does not notice when the active
// controller has changed since the last call.
func (c *Client) repeatable(ctx context.Context, try func(context.Context, *leader) error) error {
	first := c.atLeader(ctx, try)
	if first == nil || refused(first) || ctx.Err() != nil {
		return first
	}
	err := c.atLeader(ctx, try)
	if errors.Is(err, errcode.NotController) {
		return first // The first try may have taken effect, so this is no refusal.
	}
	return err
}

func refused(err error) bool {
	var code errcode.Code
	return errors.As(err, &code)
}

// outcome turns the top-level code of a reply into an error.
func (c *Client) outcome(key kmsg.Key, number int16) error {
	switch code := errcode.Code(number); code {
	case errcode.None:
		return nil
	case errcode.NotController, errcode.RequestTimedOut, errcode.UnknownServerError:
		return errors.Errorf("%s: outcome unknown: %s", key.Name(), code.Error())
	case errcode.InconsistentClusterID:
		return errors.Wrapf(code, "%s: the controllers do not belong to the node's cluster (%s); `kafka-cluster.sh cluster-id` prints theirs", key.Name(), c.cfg.ClusterID)
	case errcode.DuplicateBrokerRegistration:
		return errors.Wrapf(code, "%s: the node's previous session has yet to expire, or another broker has this node.id", key.Name())
	case errcode.ClusterAuthorizationFailed:
		return errors.Wrapf(code, "%s: the node's principal needs CLUSTER_ACTION on the cluster", key.Name())
	default:
		return errors.Wrap(code, key.Name())
	}
}
