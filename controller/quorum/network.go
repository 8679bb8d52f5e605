package quorum

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/internal/hostport"
)

const raftTimeout = 10 * time.Second

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

func errNeedsTLS(addr string) error {
	return errors.Errorf("%s is not on loopback, so it needs TLS with client certificates", addr)
}

func checkAddrs(config *tls.Config, addrs ...string) error {
	for _, addr := range addrs {
		host, _, err := hostport.Split(addr)
		if err != nil || host == "" {
			return errors.Errorf("address %.300q: want a host and a port from 1 to 65535", addr)
		}
		if config == nil && !isLoopback(host) {
			return errNeedsTLS(addr)
		}
	}
	return nil
}

func checkTLS(config *tls.Config) error {
	switch {
	case config == nil:
		return nil
	case len(config.Certificates) == 0 && (config.GetCertificate == nil || config.GetClientCertificate == nil):
		return errors.New("Config.TLS has no certificate")
	case config.RootCAs == nil: // The system's authorities would let anyone in.
		return errors.New("Config.TLS has no RootCAs")
	case config.InsecureSkipVerify || config.GetConfigForClient != nil:
		return errors.New("Config.TLS must not set InsecureSkipVerify or GetConfigForClient, which get around verification")
	}
	return checkOwnCertificates(config)
}

func listen(cfg *Config, addr string) (net.Listener, error) {
	open := cfg.Listen
	if open == nil {
		open = net.Listen
	}
	l, err := open("tcp", addr)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	if cfg.TLS != nil {
		server := cfg.TLS.Clone()
		server.ClientAuth, server.ClientCAs, server.NextProtos = tls.RequireAndVerifyClientCert, cmp.Or(server.ClientCAs, server.RootCAs), nil
		return tls.NewListener(l, server), nil
	}
	if host, _, _ := net.SplitHostPort(l.Addr().String()); !isLoopback(host) {
		_ = l.Close()
		return nil, errNeedsTLS(l.Addr().String())
	}
	return l, nil
}

// secured returns a dialer that completes the TLS handshake, if there is a config,
// and reaches only members.
func secured(config *tls.Config, dial dialer) dialer {
	if dial == nil {
		dial = (&net.Dialer{}).DialContext
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, raftTimeout)
		defer cancel()
		conn, err := dial(ctx, network, addr)
		if err != nil || config == nil {
			return conn, err
		}
		client := config.Clone()
		host, _, _ := net.SplitHostPort(addr)
		client.ServerName, client.NextProtos = cmp.Or(client.ServerName, host), nil
		secure := tls.Client(conn, client)
		err = secure.HandshakeContext(ctx)
		if err == nil {
			err = holderOf(new(secure.ConnectionState())).need(MemberUnit, "serve as a controller")
		}
		if err != nil {
			_ = conn.Close()
			return nil, err
		}
		return secure, nil
	}
}

// raftStreams is raft's network. Each connection opens with a digest of the
// cluster ID, so that a mistyped address cannot join two clusters. Closing it
// closes every connection, and so does a halt of the state machine.
type raftStreams struct {
	net.Listener
	advertised string
	greeting   [sha256.Size]byte
	admitted   *atomic.Bool // until then, it takes no connection
	dial       dialer
	ctx        context.Context
	cancel     context.CancelFunc
}

func newRaftStreams(halted context.Context, cfg *Config, l net.Listener, admitted *atomic.Bool) *raftStreams {
	s := &raftStreams{
		Listener: l, admitted: admitted, advertised: cfg.Self.RaftAddr, dial: secured(cfg.TLS, cfg.Dial),
		greeting: sha256.Sum256([]byte("logdirs raft 1 " + cfg.ClusterID)),
	}
	s.ctx, s.cancel = context.WithCancel(halted)
	return s
}

type advertisedAddr string

func (advertisedAddr) Network() string  { return "tcp" }
func (a advertisedAddr) String() string { return string(a) }

func (s *raftStreams) Addr() net.Addr { return advertisedAddr(s.advertised) }

func (s *raftStreams) Close() error {
	s.cancel()
	return s.Listener.Close()
}

type raftConn struct {
	net.Conn
	streams *raftStreams
	forget  func() bool
	// greeted is checked at the first read, where it cannot hold up Accept.
	greeted func() error
}

func (s *raftStreams) track(conn net.Conn, greeted func() error) net.Conn {
	return &raftConn{conn, s, context.AfterFunc(s.ctx, func() { _ = conn.Close() }), sync.OnceValue(greeted)}
}

func (c *raftConn) Read(p []byte) (int, error) {
	if err := c.greeted(); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// Write sends nothing once the member has halted, even if the connection is still open.
func (c *raftConn) Write(p []byte) (int, error) {
	if err := context.Cause(c.streams.ctx); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

func (c *raftConn) Close() error {
	c.forget()
	return c.Conn.Close()
}

func (s *raftStreams) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return s.track(conn, func() error {
		var greeting [sha256.Size]byte
		_ = conn.SetDeadline(time.Now().Add(raftTimeout))
		if _, err := io.ReadFull(conn, greeting[:]); err != nil {
			return err
		}
		if secure, ok := conn.(*tls.Conn); ok {
			if err := holderOf(new(secure.ConnectionState())).need(MemberUnit, "speak raft"); err != nil {
				return err
			}
		}
		if greeting != s.greeting {
			return errors.Errorf("%s is not a member of this cluster", conn.RemoteAddr())
		}
		if !s.admitted.Load() {
			return errors.New(notAdmitted)
		}
		return conn.SetDeadline(time.Time{})
	}), nil
}

// Dial ignores raft's timeout, which is the dialer's own.
func (s *raftStreams) Dial(addr raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	conn, err := s.dial(s.ctx, "tcp", string(addr))
	if err != nil {
		return nil, err
	}
	conn = s.track(conn, func() error { return nil })
	if _, err := conn.Write(s.greeting[:]); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}
