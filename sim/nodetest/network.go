package nodetest

import (
	"bytes"
	"context"
	"net"
	"sync"
	"syscall"
	"time"
)

// window is how many writes may be on their way over a connection before the next one waits.
const window = 64

type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }

// listener is a [net.Listener] that ends with its process.
type listener struct {
	owner   *process
	address address
	conns   chan net.Conn
	open    context.Context
	close   context.CancelFunc
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Close() error {
	l.close()
	return nil
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (p *process) listen(network, addr string) (net.Listener, error) {
	c := p.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.listeners[addr]; p.dead() || old != nil && old.open.Err() == nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: address(addr), Err: syscall.EADDRINUSE}
	}
	l := &listener{owner: p, address: address(addr), conns: make(chan net.Conn)}
	l.open, l.close = context.WithCancel(p.alive)
	c.listeners[addr] = l
	return l, nil
}

func (p *process) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	p.cluster.mu.Lock()
	l := p.cluster.listeners[addr]
	p.cluster.mu.Unlock()
	var err error = syscall.ECONNREFUSED
	if l != nil && !p.dead() {
		near, nearWire := net.Pipe()
		far, farWire := net.Pipe()
		select {
		case l.conns <- far:
			go connect(p, l.owner, nearWire, farWire)
			return near, nil
		case <-l.open.Done():
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Addr: address(addr), Err: err}
}

// connect carries the bytes of a connection from a to b both ways, until either end closes it or dies.
func connect(a, b *process, aWire, bWire net.Conn) {
	open, cut := context.WithCancel(a.alive)
	defer cut()
	defer context.AfterFunc(b.alive, cut)()
	context.AfterFunc(open, func() {
		aWire.Close()
		bWire.Close()
	})
	// As with TCP, what is dropped arrives once the fault ends. hold and mute act on the
	// connections that a broker has made, as on its own fetches.
	flows := func(alsoBlocked func(linkState) Traffic) func() bool {
		return func() bool {
			return a == b || a.link.await(open, func(s linkState) bool { return (s.dropped|alsoBlocked(s))&fetches != 0 }) &&
				b.link.await(open, func(s linkState) bool { return s.dropped&fetches != 0 }) && !b.dead()
		}
	}
	var pumps sync.WaitGroup
	pumps.Go(func() { a.cluster.pump(aWire, bWire, flows(func(s linkState) Traffic { return s.held })) })
	pumps.Go(func() { a.cluster.pump(bWire, aWire, flows(func(s linkState) Traffic { return s.muted })) })
	pumps.Wait()
}

// pump copies one direction of a connection, with a delay for which the writer does not wait.
func (c *cluster) pump(from, to net.Conn, flows func() bool) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, window)
	go func() {
		defer close(packets)
		for buffer := make([]byte, 4096); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			packets <- packet{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(c.wireLatency.Load()))}
		}
	}()
	defer to.Close()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		if flows() {
			_, _ = to.Write(p.data) // The other direction notices an end that is closed.
		}
	}
}
