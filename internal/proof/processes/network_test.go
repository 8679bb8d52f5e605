//go:build faults && linux

package processes

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/examples/broker/cluster"
)

// network is a proxy on loopback that every link between processes goes through.
type network struct {
	addr  string
	names map[string]string // the process behind each address

	mu   sync.Mutex
	cuts map[*cut]bool
}

// cut parts a process from all whose names start with one of the letters in from.
// It either resets their connections, or holds the bytes back and delivers them late.
type cut struct {
	process, from string
	resets        bool
}

func newNetwork(t *testing.T, c cluster.Cluster) *network {
	listener, err := net.Listen("tcp", host+":0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	n := &network{addr: listener.Addr().String(), names: map[string]string{}, cuts: map[*cut]bool{}}
	for id := 1; id <= size; id++ {
		n.names[c.Addr(id)] = brokerName(id)
		n.names[c.Addr(10+id)], n.names[c.Addr(20+id)] = controllerName(id), controllerName(id)
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go n.relay(t.Context(), conn)
		}
	}()
	return n
}

func (n *network) cut(c cut) (mend func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts[&c] = true
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.cuts, &c)
	}
}

// passes waits for as long as a link holds bytes back.
func (n *network) passes(ctx context.Context, a, b string) bool {
	for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		held, reset := false, false
		n.mu.Lock()
		for c := range n.cuts {
			for _, kind := range []byte(c.from) {
				if c.process == a && b[0] == kind || c.process == b && a[0] == kind {
					held, reset = true, reset || c.resets
				}
			}
		}
		n.mu.Unlock()
		if !held || reset {
			return !reset
		}
	}
	return false
}

// relay reads who calls which address, and answers with a byte once connected.
func (n *network) relay(ctx context.Context, caller net.Conn) {
	defer caller.Close()
	var from, addr string
	buffered := bufio.NewReader(caller)
	if _, err := fmt.Fscanln(buffered, &from, &addr); err != nil || n.names[addr] == "" || !n.passes(ctx, from, n.names[addr]) {
		return
	}
	callee, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer callee.Close()
	carry := func(to net.Conn, source io.Reader) {
		defer to.Close()
		for buf := make([]byte, 16<<10); ; {
			count, err := source.Read(buf)
			if !n.passes(ctx, from, n.names[addr]) || err != nil {
				return
			}
			if _, err := to.Write(buf[:count]); err != nil {
				return
			}
		}
	}
	if _, err := caller.Write([]byte{0}); err == nil {
		go carry(caller, callee)
		carry(callee, buffered)
	}
}

// dialThrough returns a process's side of relay.
func dialThrough(proxy, self string) func(ctx context.Context, network, addr string) (net.Conn, error) {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, sessionTimeout)
		defer cancel()
		conn, err := new(net.Dialer).DialContext(ctx, network, proxy)
		if err != nil {
			return nil, err
		}
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		_, err = fmt.Fprintln(conn, self, addr)
		if err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
		if err != nil {
			conn.Close()
			return nil, fmt.Errorf("connect to %s: %w", addr, err)
		}
		return conn, nil
	}
}
