package kafkatest

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/logdirs/logdirs/dirid"
)

const (
	// firstControllerID leaves the low IDs to brokers.
	firstControllerID = 3000
	pollInterval      = 20 * time.Millisecond
)

// Options describe a cluster. The zero value is one controller that behaves as
// Kafka does by default.
type Options struct {
	// Controllers is the size of the quorum.
	Controllers int
	// Settings go into every server's server.properties.
	Settings map[string]string
	// FormatArgs go to kafka-storage format for the controllers, such as
	// "--feature", "eligible.leader.replicas.version=0".
	FormatArgs []string
	// ExtraListeners names further controller listeners, whose addresses
	// [Server.Listener] gives. Settings must map them to security protocols.
	ExtraListeners []string
	// ControllerMain starts the controllers in place of the class kafka.Kafka. It is a
	// class or a Java source file and its arguments, to which the path of
	// server.properties is added.
	ControllerMain []string
	// LogLevel is the level of the servers' logs, "warn" unless set.
	LogLevel string
}

// Cluster is a controller quorum and the brokers added to it, on loopback.
type Cluster struct {
	*Kafka
	// ID is the cluster ID.
	ID          string
	Controllers []*Server

	home     string
	logLevel string
	settings map[string]string

	mu      sync.Mutex
	servers []*Server
	clients map[*Server]*kgo.Client
}

// New starts a cluster that ends with the test. A failed test prints the end of
// each server's log.
func New(t testing.TB, opts Options) *Cluster {
	t.Helper()
	k, err := Install(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	c, err := k.Start(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		defer c.Close()
		if t.Failed() {
			for _, s := range c.servers {
				t.Logf("log of node %d:\n%s", s.ID, s.logTail())
			}
		}
	})
	return c
}

// Start formats and starts a quorum, and waits until a controller is active.
// The caller must close it.
func (k *Kafka) Start(ctx context.Context, opts Options) (*Cluster, error) {
	c, err := k.newCluster(opts)
	if err != nil {
		return nil, err
	}
	group, starting := errgroup.WithContext(ctx)
	for _, s := range c.Controllers {
		group.Go(func() error {
			if err := s.Format(starting, opts.FormatArgs...); err != nil {
				return err
			}
			return s.Start(starting)
		})
	}
	err = group.Wait()
	if err == nil {
		_, err = c.Active(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (k *Kafka) newCluster(opts Options) (*Cluster, error) {
	id, err := dirid.NewV4(rand.Reader)
	if err != nil {
		return nil, err
	}
	names := append([]string{"CONTROLLER"}, opts.ExtraListeners...)
	var voters []string
	listeners := make([][]string, max(opts.Controllers, 1))
	for i := range listeners {
		for _, name := range names {
			addr, err := freeAddr()
			if err != nil {
				return nil, err
			}
			listeners[i] = append(listeners[i], name+"://"+addr)
			if name == names[0] {
				voters = append(voters, fmt.Sprintf("%d@%s", firstControllerID+i, addr))
			}
		}
	}
	home, err := os.MkdirTemp("", "kafkatest")
	if err != nil {
		return nil, errors.WithStack(err)
	}
	c := &Cluster{
		Kafka: k, ID: id.String(), home: home, logLevel: cmp.Or(opts.LogLevel, "warn"),
		clients: map[*Server]*kgo.Client{},
		settings: map[string]string{
			"controller.quorum.voters":       strings.Join(voters, ","),
			"controller.listener.names":      strings.Join(names, ","),
			"listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
			// These save memory and threads, and change no decision.
			"log.cleaner.dedupe.buffer.size": "2097152",
			"num.network.threads":            "2",
			"num.io.threads":                 "2",
			"background.threads":             "2",
		},
	}
	maps.Copy(c.settings, opts.Settings)
	for i := range listeners {
		s := c.newServer(firstControllerID+int32(i), "controller", listeners[i])
		if opts.ControllerMain != nil {
			s.main = opts.ControllerMain
		}
		c.Controllers = append(c.Controllers, s)
	}
	return c, nil
}

func (c *Cluster) newServer(id int32, role string, listeners []string) *Server {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &Server{ID: id, cluster: c, main: []string{"kafka.Kafka"}, home: filepath.Join(c.home, fmt.Sprint(len(c.servers)))}
	_, s.Addr, _ = strings.Cut(listeners[0], "://")
	s.Settings = map[string]string{
		"node.id":       fmt.Sprint(id),
		"process.roles": role,
		"listeners":     strings.Join(listeners, ","),
		"log.dirs":      filepath.Join(s.home, "data"),
	}
	maps.Copy(s.Settings, c.settings)
	c.servers = append(c.servers, s)
	return s
}

// NewBroker sets up a broker on the given log directories, or on one of its
// own. It is neither formatted nor started, so the caller can change its
// settings or format it another way.
func (c *Cluster) NewBroker(id int32, dirs ...string) (*Server, error) {
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	s := c.newServer(id, "broker", []string{"PLAINTEXT://" + addr})
	if len(dirs) > 0 {
		s.Settings["log.dirs"] = strings.Join(dirs, ",")
	}
	return s, s.WriteConfig()
}

// Addrs returns the controllers' addresses.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, s := range c.Controllers {
		addrs = append(addrs, s.Addr)
	}
	return addrs
}

// Listener returns the address of a listener, or "" if there is none such.
func (s *Server) Listener(name string) string {
	for listener := range strings.SplitSeq(s.Settings["listeners"], ",") {
		if addr, ok := strings.CutPrefix(listener, name+"://"); ok {
			return addr
		}
	}
	return ""
}

// Close kills every server and removes the files that the cluster made.
func (c *Cluster) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range slices.Backward(c.servers) {
		if client := c.clients[s]; client != nil {
			client.Close()
		}
		s.Kill()
	}
	clear(c.clients)
	_ = os.RemoveAll(c.home) // it is a temporary folder
}
