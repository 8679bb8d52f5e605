package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"net/rpc"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/internal/proof/linelog"
	"github.com/logdirs/logdirs/replication"
)

// childEnv holds a child in JSON, and turns this program into it.
const childEnv = "LOGDIRS_VERSUS_CHILD"

// child is a broker of ours or, if it names no Controller, the controller.
type child struct {
	Controller string
	ID         int32
	Dirs       []string
}

// serveIfChild returns only if this process is no child. A child prints its
// address, and serves until its input ends.
func serveIfChild() {
	role := os.Getenv(childEnv)
	if role == "" {
		return
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	addr, err := serve(role)
	if err != nil {
		fmt.Fprintln(os.Stderr, "versus:", err)
		os.Exit(1)
	}
	fmt.Println(addr)
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

func serve(role string) (addr string, err error) {
	var c child
	if err := json.Unmarshal([]byte(role), &c); err != nil {
		return "", errors.Wrap(err, childEnv)
	}
	if c.Controller == "" {
		return serveController(c.Dirs[0])
	}
	return serveBroker(c)
}

func listen() (net.Listener, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	return l, errors.WithStack(err)
}

func serveController(dir string) (string, error) {
	var self quorum.Peer
	listeners := map[string]net.Listener{}
	for _, addr := range []*string{&self.Addr, &self.RaftAddr} {
		l, err := listen()
		if err != nil {
			return "", err
		}
		*addr = l.Addr().String()
		listeners[*addr] = l
	}
	_, err := quorum.Open(dir, quorum.Config{
		ClusterID: clusterID, Self: self, Bootstrap: []quorum.Peer{self},
		Listen: func(_, addr string) (net.Listener, error) { return listeners[addr], nil },
	})
	return self.Addr, err
}

func serveBroker(c child) (string, error) {
	client, err := quorum.NewClient(quorum.ClientConfig{ClusterID: clusterID, Members: []string{c.Controller}})
	if err != nil {
		return "", err
	}
	l, err := listen()
	if err != nil {
		return "", err
	}
	self := netip.MustParseAddrPort(l.Addr().String())
	h := &host{id: c.ID, opened: make(chan struct{}), peers: map[int32]*rpc.Client{}}
	h.logs.Send = h.send
	cfg := logdirs.Config{
		ClusterID: clusterID, NodeID: c.ID, LogDirs: c.Dirs, Controller: client, OnEvent: h.logs.OnEvent,
		Listeners:  []heartbeat.Listener{{Name: "RPC", Host: self.Addr().String(), Port: self.Port()}},
		Durability: replication.Unsynced, // as Kafka's
	}
	if err := logdirs.FormatOnce(context.Background(), cfg); err != nil {
		return "", err
	}
	h.node, err = logdirs.Open(context.Background(), cfg)
	if err != nil {
		return "", err
	}
	close(h.opened)
	server := rpc.NewServer()
	err = server.RegisterName("Host", h)
	go server.Accept(l)
	return l.Addr().String(), errors.WithStack(err)
}

// host is the least of a broker. It appends to the partitions that it leads, and replicates
// the others.
type host struct {
	id   int32
	logs linelog.Host
	// node is set when opened is closed.
	node   *logdirs.Node
	opened chan struct{}

	mu    sync.Mutex
	peers map[int32]*rpc.Client
}

func (h *host) peer(id int32) (*rpc.Client, error) {
	<-h.opened
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.peers[id] == nil {
		b, registered := h.node.Broker(id)
		if !registered {
			return nil, errors.Errorf("broker %d is not registered", id)
		}
		client, err := rpc.Dial("tcp", net.JoinHostPort(b.Listeners[0].Host, fmt.Sprint(b.Listeners[0].Port)))
		if err != nil {
			return nil, errors.WithStack(err)
		}
		h.peers[id] = client
	}
	return h.peers[id], nil
}

func (h *host) send(leader int32, req linelog.Request) (reply linelog.Reply, err error) {
	peer, err := h.peer(leader)
	if err == nil {
		err = peer.Call("Host.Fetch", req, &reply)
	}
	return reply, err
}

// Fetch serves a follower.
func (h *host) Fetch(req linelog.Request, reply *linelog.Reply) (err error) {
	*reply, err = h.logs.Serve(req)
	return err
}

// Leads reports whether the node has made this host the leader of all the partitions.
func (h *host) Leads(partitions []int32, yes *bool) error { //nolint:unparam // net/rpc wants an error
	*yes = !slices.ContainsFunc(partitions, func(i int32) bool {
		l := h.logs.Log(topic, i)
		return l == nil || l.Partition().Leader != h.id
	})
	return nil
}

// Write appends a record to the first partition. Like Kafka with acks=1, it neither syncs nor
// waits for the followers.
func (h *host) Write(partitions []int32, _ *bool) error {
	l := h.logs.Log(topic, partitions[0])
	if l == nil {
		return errcode.NotLeaderOrFollower
	}
	_, err := l.Produce(strings.Repeat("x", recordSize))
	return err
}
