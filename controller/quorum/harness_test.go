package quorum

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// pipes is a network in memory, which lets a quorum run on a fake clock.
type pipes struct {
	mu        sync.Mutex
	listeners map[string]*pipeListener
	conns     map[string][]net.Conn // by the address at either end
	cut       map[string]bool
}

type pipeListener struct {
	addr     string
	accepted chan net.Conn
	closed   context.Context
	close    context.CancelFunc
}

func (l *pipeListener) Addr() net.Addr { return advertisedAddr(l.addr) }

func (l *pipeListener) Close() error {
	l.close()
	return nil
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func (n *pipes) listen(_, addr string) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := &pipeListener{addr: addr, accepted: make(chan net.Conn)}
	l.closed, l.close = context.WithCancel(context.Background())
	n.listeners[addr] = l
	return l, nil
}

func (n *pipes) dialer(from string) dialer {
	return func(_ context.Context, _, to string) (net.Conn, error) {
		near, far := net.Pipe()
		n.mu.Lock()
		l, cut := n.listeners[to], n.cut[from] || n.cut[to]
		n.conns[from], n.conns[to] = append(n.conns[from], near), append(n.conns[to], near)
		n.mu.Unlock()
		if l != nil && !cut {
			select {
			case l.accepted <- far:
				return near, nil
			case <-l.closed.Done():
			}
		}
		return nil, fmt.Errorf("dial %s: connection refused", to)
	}
}

// setCut breaks or mends the links of an address.
func (n *pipes) setCut(addr string, cut bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cut[addr] = cut
	for _, conn := range n.conns[addr] {
		_ = conn.Close()
	}
}

type testQuorum struct {
	testing.TB
	network *pipes // nil on real sockets
	dirs    []string
	configs []Config
	members []*Member
}

var quiet = slog.New(slog.DiscardHandler)

// newQuorum starts n founders on a network in memory.
func newQuorum(t testing.TB, n int) *testQuorum {
	q := prepareQuorum(t, n)
	q.found()
	return q
}

// prepareQuorum has the settings of n founders, and starts none.
func prepareQuorum(t testing.TB, n int) *testQuorum {
	q := &testQuorum{TB: t, network: &pipes{listeners: map[string]*pipeListener{}, conns: map[string][]net.Conn{}, cut: map[string]bool{}}}
	t.Cleanup(func() { time.Sleep(time.Minute) }) // Timers of closed connections run out.
	for range n {
		q.prepare()
	}
	return q
}

// prepare adds the settings of one more member.
func (q *testQuorum) prepare() int {
	i := len(q.configs)
	cfg := Config{ClusterID: "test", Logger: quiet}
	if q.network != nil {
		cfg.Self = Peer{fmt.Sprint("127.0.0.1:", 100+i), fmt.Sprint("127.0.0.1:", 200+i)}
		cfg.Listen, cfg.Dial = q.network.listen, q.network.dialer(cfg.Self.RaftAddr)
	} else {
		bound := map[string]net.Listener{}
		for _, addr := range []*string{&cfg.Self.Addr, &cfg.Self.RaftAddr} {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(q, err)
			*addr, bound[l.Addr().String()] = l.Addr().String(), l
		}
		cfg.Listen = func(network, addr string) (net.Listener, error) {
			if l := bound[addr]; l != nil {
				delete(bound, addr)
				return l, nil
			}
			return net.Listen(network, addr)
		}
	}
	q.dirs, q.configs, q.members = append(q.dirs, q.TempDir()), append(q.configs, cfg), append(q.members, nil)
	return i
}

func (q *testQuorum) found() {
	for i := range q.configs {
		for _, cfg := range q.configs {
			q.configs[i].Bootstrap = append(q.configs[i].Bootstrap, cfg.Self)
		}
		q.start(i)
	}
	q.leader()
}

func (q *testQuorum) start(i int) {
	q.Helper()
	m, err := Open(q.dirs[i], q.configs[i])
	require.NoError(q, err)
	q.members[i] = m
	q.Cleanup(func() { _ = m.Close() })
}

func (q *testQuorum) stop(i int) { assert.NoError(q, q.members[i].Close()) }

func (q *testQuorum) await(what string, ok func() bool) {
	q.Helper()
	for limit := time.Now().Add(time.Minute); !ok(); time.Sleep(10 * time.Millisecond) {
		require.True(q, time.Now().Before(limit), what)
	}
}

func (q *testQuorum) leader() (i int) {
	q.Helper()
	q.await("a leader", func() bool {
		i = slices.IndexFunc(q.members, func(m *Member) bool { return m != nil && m.Active() })
		return i >= 0
	})
	return i
}

// client knows the given members, or else all.
func (q *testQuorum) client(members ...int) *Client {
	cfg := ClientConfig{TLS: q.configs[0].TLS}
	for i, member := range q.configs {
		if members == nil || slices.Contains(members, i) {
			cfg.Members = append(cfg.Members, member.Self.Addr)
		}
	}
	if q.network != nil {
		cfg.Dial = q.network.dialer("client")
	}
	c, err := NewClient(cfg)
	require.NoError(q, err)
	q.Cleanup(func() { _ = c.Close() })
	return c
}

func (q *testQuorum) metadata(c *Client) assignment.Update {
	q.Helper()
	update, err := c.Metadata(q.Context())
	require.NoError(q, err)
	return update
}

func dirOf(broker int32, n int) dirid.ID {
	return dirid.ID{'d', byte(broker >> 8), byte(broker), byte(n)}
}

func registration(id int32) heartbeat.Registration {
	return heartbeat.Registration{BrokerID: id, ClusterID: "test", Incarnation: dirid.ID{1}, Dirs: []dirid.ID{dirOf(id, 0), dirOf(id, 1), dirOf(id, 2)}}
}

// join registers and unfences a broker, and returns its steady heartbeat.
func (q *testQuorum) join(c *Client, id int32) heartbeat.Request {
	q.Helper()
	epoch, err := c.Register(q.Context(), registration(id))
	require.NoError(q, err)
	beat := heartbeat.Request{BrokerID: id, BrokerEpoch: epoch, MetadataOffset: 1 << 40}
	_, err = c.Heartbeat(q.Context(), beat)
	require.NoError(q, err)
	return beat
}
