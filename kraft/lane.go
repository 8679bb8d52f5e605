package kraft

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/logdirs/logdirs/errcode"
)

// lane is one connection to each controller in use, for one kind of traffic.
type lane struct {
	client  *Client
	timeout time.Duration

	mu sync.Mutex
	// conns is nil once the lane is closed.
	conns map[string]*kgo.Client
}

func (c *Client) newLane(timeout time.Duration) *lane {
	return &lane{client: c, timeout: timeout, conns: map[string]*kgo.Client{}}
}

func (l *lane) conn(addr string) (*kgo.Client, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conns == nil {
		return nil, ErrClosed
	}
	if conn := l.conns[addr]; conn != nil {
		return conn, nil
	}
	// A controller hangs up on Metadata, which kgo would send in the background.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Metadata.Int16(), -1)
	opts := []kgo.Opt{
		kgo.WithContext(l.client.open), kgo.SeedBrokers(addr), kgo.ClientID("logdirs"), kgo.MaxVersions(versions),
		kgo.DisableClientMetrics(), kgo.DialTimeout(readTimeout), kgo.RequestTimeoutOverhead(l.timeout), kgo.WithHooks(l),
	}
	if cfg := l.client.cfg.TLS; cfg != nil {
		opts = append(opts, kgo.DialTLSConfig(cfg))
	}
	if mechanism := l.client.cfg.SASL; mechanism != nil {
		opts = append(opts, kgo.SASL(mechanism))
	}
	conn, err := kgo.NewClient(opts...)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	l.conns[addr] = conn
	return conn, nil
}

// OnBrokerConnect counts a connection, which kgo may make without any request having failed.
func (l *lane) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err == nil {
		l.client.connections.Add(1)
	}
}

func (l *lane) close() {
	l.mu.Lock()
	conns := l.conns
	l.conns = nil
	l.mu.Unlock()
	for _, conn := range conns {
		conn.Close()
	}
}

// send makes one request, at the newest version that both sides know.
func send[R kmsg.Response](ctx context.Context, l *lane, addr string, req kmsg.Request) (R, error) {
	var none R
	conn, err := l.conn(addr)
	if err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	resp, err := conn.SeedBrokers()[0].Request(ctx, req)
	switch {
	case err == nil:
		return resp.(R), nil
	case errors.Is(err, kerr.SaslAuthenticationFailed), errors.Is(err, kerr.UnsupportedSaslMechanism), errors.Is(err, kerr.IllegalSaslState):
		return none, errors.Wrapf(errcode.SASLAuthenticationFailed, "login refused (%v)", err)
	}
	return none, errors.Wrap(err, kmsg.NameForKey(req.Key()))
}
