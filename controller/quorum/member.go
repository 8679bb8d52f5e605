// Package quorum replicates the controller on hashicorp/raft, so that it
// outlives a machine.
//
// Run a [Member] on one, three or five machines, with the same
// Config.Bootstrap. Give each node a [Client], which finds and follows the active
// member and has the operator's calls too. A host that runs hashicorp/raft
// already can mount a [StateMachine] in its own group instead.
//
// Addresses off loopback need TLS, with certificates on both sides. A certificate
// says whether its holder is a member, a node or an operator: see [MemberUnit].
package quorum

import (
	"cmp"
	"context"
	"crypto/tls"
	stderrors "errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/controller/internal/engine"
	"github.com/logdirs/logdirs/controller/internal/store"
)

// Peer is the two addresses of a member, each a host and port.
type Peer struct {
	// Addr serves clients. It is also the member's name, and cannot change.
	Addr string
	// RaftAddr serves the other members.
	RaftAddr string
}

// Config holds the settings of a [Member].
type Config struct {
	// ClusterID is required. The directory remembers it and refuses another.
	ClusterID string
	// Self is how clients and other members reach this one.
	Self Peer
	// Bootstrap lists the founding members, Self among them. Give it only when
	// the cluster first starts. Without it, a member on a new directory takes no
	// part until [Client.AddMember].
	Bootstrap []Peer
	// TLS needs a certificate for both server and client use, with [MemberUnit],
	// and RootCAs. Callers must show one that ClientCAs, or else RootCAs, vouches for.
	// Without TLS, every address must be on loopback.
	TLS *tls.Config

	// BrokerSessionTimeout and PreferredElectionInterval are as in [controller.Config].
	BrokerSessionTimeout, PreferredElectionInterval time.Duration
	// ElectionTimeout is how long members wait for a silent leader. The default
	// is one second.
	ElectionTimeout time.Duration
	// Logger defaults to [slog.Default]. The member never waits for it.
	Logger *slog.Logger

	// Listen opens one of Self's addresses, for a member that binds to something
	// else than it advertises. The default is [net.Listen].
	Listen func(network, addr string) (net.Listener, error)
	// Dial connects to other members. The default is a [net.Dialer]'s.
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)
}

func (cfg *Config) check() error {
	switch {
	case cfg.ClusterID == "":
		return errors.New("Config.ClusterID is empty")
	case len(cfg.Bootstrap) > 0 && !slices.Contains(cfg.Bootstrap, cfg.Self):
		return errors.Errorf("Config.Bootstrap lacks Config.Self, %+v", cfg.Self)
	case len(cfg.Bootstrap) > maxMembers:
		return errors.Errorf("Config.Bootstrap has more than %d members", maxMembers)
	}
	for _, peer := range append([]Peer{cfg.Self}, cfg.Bootstrap...) {
		if err := checkAddrs(cfg.TLS, peer.Addr, peer.RaftAddr); err != nil {
			return err
		}
	}
	return checkTLS(cfg.TLS)
}

func (cfg *Config) raftConfig() *raft.Config {
	rc := raft.DefaultConfig()
	rc.LocalID = raft.ServerID(cfg.Self.Addr)
	rc.ElectionTimeout = cmp.Or(cfg.ElectionTimeout, time.Second)
	rc.HeartbeatTimeout, rc.LeaderLeaseTimeout = rc.ElectionTimeout, rc.ElectionTimeout
	rc.BatchApplyCh, rc.ShutdownOnRemove = true, false
	// A record can be far larger than raft's defaults expect.
	rc.SnapshotThreshold, rc.TrailingLogs, rc.SnapshotInterval = 1024, 256, 5*time.Second
	rc.NoSnapshotRestoreOnStart = true // openFiles has done it.
	rc.LogOutput, rc.LogLevel = raftLog{cfg.Logger}, "INFO"
	return rc
}

// Member is one running member of a quorum.
type Member struct {
	cfg      Config
	machine  *StateMachine
	digester *digester
	raft     *raft.Raft
	mount    *Mount
	stable   raft.StableStore
	// admitted is false on a directory that was neither bootstrapped nor added. It
	// may replace a lost one, whose votes and entries it cannot answer for.
	admitted atomic.Bool
	// peers reaches the other members, and changing has one change of
	// membership go at a time.
	peers    *link
	changing chan struct{}

	cleanup []func() error // run last to first
	close   func() error
	done    chan struct{}
}

// Open starts the member whose state is in the directory path, or a new one. It
// does not wait for the other members.
//
// A directory that cannot be used is left as it is. The error then wraps
// [controller.ErrDamaged], [controller.ErrNewer], [ErrDiverged],
// errcode.InconsistentClusterID or, if it is open already, disk.ErrLocked.
func Open(path string, cfg Config) (*Member, error) {
	logger := engine.NewLogger(cfg.Logger)
	cfg.Logger = logger.Logger
	m := &Member{cfg: cfg, changing: make(chan struct{}, 1), done: make(chan struct{})}
	m.close = sync.OnceValue(func() (err error) {
		defer close(m.done)
		defer logger.Flush()
		for _, release := range slices.Backward(m.cleanup) {
			err = stderrors.Join(err, release())
		}
		return errors.WithStack(err)
	})
	if err := m.start(path); err != nil {
		return nil, errors.WithMessagef(stderrors.Join(err, m.close()), "open the quorum member in %q", path)
	}
	// A member that cannot store or apply records must not go on to lead.
	context.AfterFunc(m.machine.halted, func() { _ = m.close() })
	return m, nil
}

func (m *Member) start(dir string) error {
	cfg := &m.cfg
	if err := cfg.check(); err != nil {
		return err
	}
	lock, err := store.Lock(dir, store.LocalFile)
	if err != nil {
		return err
	}
	m.cleanup = append(m.cleanup, lock.Close)
	var listeners [2]net.Listener
	for i, addr := range []string{cfg.Self.Addr, cfg.Self.RaftAddr} {
		listeners[i], err = listen(cfg, addr)
		if err != nil {
			return err
		}
		m.onClose(func() { _ = listeners[i].Close() }) // Its user may have closed it.
	}
	m.machine = NewStateMachine(controller.Config{
		ClusterID: cfg.ClusterID, BrokerSessionTimeout: cfg.BrokerSessionTimeout, PreferredElectionInterval: cfg.PreferredElectionInterval,
	}, cfg.Logger)
	m.digester = &digester{StateMachine: m.machine}
	m.onClose(m.digester.hashing.Wait)
	file, saved, err := openFiles(dir, cfg, m.machine)
	if err != nil {
		return err
	}
	m.cleanup = append(m.cleanup, file.bolt.Close)
	m.stable = file
	founded, err := raft.HasExistingState(file, file, saved)
	if err != nil {
		return errors.WithStack(err)
	}
	mark, _ := file.Get([]byte(admittedKey)) // It fails for a missing key.
	m.admitted.Store(founded || len(mark) > 0)
	if !m.admitted.Load() {
		if len(cfg.Bootstrap) > 0 {
			return errors.New("it was first opened without Config.Bootstrap, so it cannot found a quorum: use an empty directory, or AddMember")
		}
		cfg.Logger.Warn(notAdmitted, "dir", dir)
	}
	logs, err := raft.NewLogCache(128, file)
	if err != nil {
		return errors.WithStack(err)
	}
	snapshots, err := newSnapshotFiles(dir, saved, file, logs)
	if err != nil {
		return err
	}
	transport := newTransport(newRaftStreams(m.machine.halted, cfg, listeners[1], &m.admitted), snapshots, raftLog{cfg.Logger})
	m.cleanup = append(m.cleanup, transport.Close)
	m.raft, err = raft.NewRaft(cfg.raftConfig(), m.digester, logs, file, snapshots, transport)
	if err != nil {
		return errors.Wrap(err, "start raft")
	}
	m.cleanup = append(m.cleanup, func() error {
		stopped := m.raft.Shutdown()
		return stderrors.Join(transport.Close(), stopped.Error()) // Closing ends calls to silent peers.
	})
	if err := m.machine.Err(); err != nil { // Raft saves its term as it starts.
		return err
	}

	m.peers = newLink(cfg.TLS, cfg.Dial)
	m.onClose(m.peers.close)
	var comparing sync.WaitGroup
	running, stop := context.WithCancel(context.Background())
	comparing.Go(func() { m.keepComparing(running) })
	m.onClose(comparing.Wait)
	m.onClose(stop)
	m.mount = m.machine.mount(m.raft, nil, m)
	m.onClose(m.mount.Close)
	server := &http.Server{
		Handler: m.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * idleTimeout, MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(cfg.Logger.Handler(), slog.LevelWarn),
	}
	m.onClose(func() { _ = server.Close() })
	go func() {
		if err := server.Serve(listeners[0]); !errors.Is(err, http.ErrServerClosed) {
			m.machine.halt(errors.Wrap(err, "serve clients"))
		}
	}()
	return nil
}

func (m *Member) onClose(release func()) {
	m.cleanup = append(m.cleanup, func() error {
		release()
		return nil
	})
}

// Active reports whether this member is the active controller.
func (m *Member) Active() bool { return m.mount.active.Load() != nil }

// Stats counts what this member has applied. It waits for no disk and no other member.
func (m *Member) Stats() controller.Stats { return m.machine.machine.Stats() }

// Done is closed once the member has stopped: after [Member.Close], or by itself. It
// does so when its disk has failed or is full ([controller.ErrDiskFailed]), when its
// state differs from the majority's ([ErrDiverged]), and on a record that it cannot read.
func (m *Member) Done() <-chan struct{} { return m.done }

// Close stops the member and releases its directory and ports. If the member had
// stopped by itself, the error says why.
func (m *Member) Close() error { return stderrors.Join(m.machine.Err(), m.close()) }
