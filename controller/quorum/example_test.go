package quorum_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"time"

	"github.com/hashicorp/raft"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

var (
	quiet  = slog.New(slog.DiscardHandler)
	broker = heartbeat.Registration{BrokerID: 1, ClusterID: "demo", Incarnation: dirid.ID{1}, Dirs: []dirid.ID{{2}}}
)

// Three members run in one process, and carry on when the active one stops.
func Example() {
	// Real members have fixed ports, and need no Config.Listen.
	bound := map[string]net.Listener{}
	freePort := func() string {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		check(err)
		bound[l.Addr().String()] = l
		return l.Addr().String()
	}
	peers := []quorum.Peer{
		{Addr: freePort(), RaftAddr: freePort()}, {Addr: freePort(), RaftAddr: freePort()}, {Addr: freePort(), RaftAddr: freePort()},
	}

	var members []*quorum.Member
	for _, self := range peers {
		dir, err := os.MkdirTemp("", "member")
		check(err)
		defer os.RemoveAll(dir)
		member, err := quorum.Open(dir, quorum.Config{
			ClusterID: "demo", Self: self, Bootstrap: peers, ElectionTimeout: 150 * time.Millisecond, Logger: quiet,
			Listen: func(_, addr string) (net.Listener, error) { return bound[addr], nil },
		})
		check(err)
		defer member.Close()
		members = append(members, member)
	}

	// The client is what a logdirs.Node takes as its controller.
	client, err := quorum.NewClient(quorum.ClientConfig{Members: []string{peers[0].Addr, peers[1].Addr, peers[2].Addr}})
	check(err)
	defer client.Close()
	_, err = client.Register(context.Background(), broker)
	check(err)

	for _, member := range members {
		if member.Active() {
			check(member.Close())
			break
		}
	}
	metadata, err := client.Metadata(context.Background())
	check(err)
	fmt.Println("brokers:", len(metadata.Brokers))
	// Output: brokers: 1
}

// hostFSM shares a raft group with the controller, whose entries start with "C".
// A host with state of its own also wraps Snapshot and Restore.
type hostFSM struct{ *quorum.StateMachine }

func (h hostFSM) Apply(entry *raft.Log) any {
	if record, ok := bytes.CutPrefix(entry.Data, []byte("C")); ok {
		return h.StateMachine.Apply(&raft.Log{Index: entry.Index, Data: record})
	}
	return "the host's own"
}

func ExampleStateMachine_Mount() {
	machine := quorum.NewStateMachine(controller.Config{ClusterID: "demo"}, quiet)

	cfg := raft.DefaultConfig()
	cfg.LocalID, cfg.LogOutput = "host", io.Discard
	cfg.HeartbeatTimeout, cfg.LeaderLeaseTimeout = 20*time.Millisecond, 20*time.Millisecond
	store := raft.NewInmemStore()
	addr, transport := raft.NewInmemTransport("")
	group, err := raft.NewRaft(cfg, hostFSM{machine}, store, store, raft.NewInmemSnapshotStore(), transport)
	check(err)
	defer group.Shutdown()
	check(group.BootstrapCluster(raft.Configuration{Servers: []raft.Server{{ID: "host", Address: addr}}}).Error())

	mount := machine.Mount(group, func(record []byte) []byte { return append([]byte("C"), record...) })
	defer mount.Close()
	server := httptest.NewServer(mount)
	defer server.Close()

	client, err := quorum.NewClient(quorum.ClientConfig{Members: []string{server.Listener.Addr().String()}})
	check(err)
	defer client.Close()
	fmt.Println(client.Register(context.Background(), broker))
	// Output: 3 <nil>
}
