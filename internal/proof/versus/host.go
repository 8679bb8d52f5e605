package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/errcode"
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
	h := &host{}
	cfg := logdirs.Config{ClusterID: clusterID, NodeID: c.ID, LogDirs: c.Dirs, Controller: client, OnEvent: h.onEvent}
	if err := logdirs.FormatOnce(context.Background(), cfg); err != nil {
		return "", err
	}
	if _, err := logdirs.Open(context.Background(), cfg); err != nil {
		return "", err
	}
	l, err := listen()
	if err != nil {
		return "", err
	}
	server := rpc.NewServer()
	err = server.RegisterName("Host", h)
	go server.Accept(l)
	return l.Addr().String(), errors.WithStack(err)
}

// host is the least of a broker. It appends to the partitions that it leads.
type host struct {
	led sync.Map // from the partition's index to a *ledLog
}

type ledLog struct {
	replica *logdirs.Replica
	file    func() (*os.File, error)
}

func (h *host) onEvent(e logdirs.Event) {
	switch e.Kind {
	case logdirs.Leader:
		h.led.LoadOrStore(e.Partition.Index, &ledLog{e.Replica, sync.OnceValues(func() (*os.File, error) {
			return os.OpenFile(filepath.Join(e.Replica.Path(), "records"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		})})
	case logdirs.Follower, logdirs.Offline, logdirs.Removed:
		h.led.Delete(e.Partition.Index)
	default:
	}
}

func (h *host) log(partition int32) *ledLog {
	found, _ := h.led.Load(partition)
	l, _ := found.(*ledLog)
	return l
}

// Leads reports whether the node has made this host the leader of all the partitions.
func (h *host) Leads(partitions []int32, yes *bool) error { //nolint:unparam // net/rpc wants an error
	*yes = !slices.ContainsFunc(partitions, func(i int32) bool { return h.log(i) == nil })
	return nil
}

// Write appends a record to the first partition. Like Kafka, it keeps the file
// open and does not sync.
func (h *host) Write(partitions []int32, _ *bool) error {
	l := h.log(partitions[0])
	if l == nil {
		return errcode.NotLeaderOrFollower
	}
	return l.replica.Write(func() error {
		f, err := l.file()
		if err == nil {
			_, err = f.Write(make([]byte, recordSize))
		}
		return err
	})
}
