package server_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/examples/broker/server"
	"github.com/logdirs/logdirs/heartbeat"
)

// rig is brokers 1 to 3, on fake time, disks and network. Broker 1 leads orders-0, whose replicas
// are on all three.
type rig struct {
	*testing.T
	controller *local.Controller
	brokers    map[int32]*server.Broker
	configs    map[int32]server.Config
	machines   map[int32]*memdisk.FS
	listeners  sync.Map
	// hook, if set, sees every operation on every disk.
	hook atomic.Pointer[func(broker int32, op memdisk.Op, path string) error]
}

func inFakeTime(t *testing.T, test func(t *testing.T, c *rig)) {
	synctest.Test(t, func(t *testing.T) {
		quiet := slog.New(slog.DiscardHandler)
		controller, err := local.Open(t.TempDir(), local.Config{ClusterID: "test", Logger: quiet})
		require.NoError(t, err)
		defer time.Sleep(2 * time.Minute) // Whatever still waits times out.
		defer controller.Close()
		c := &rig{T: t, controller: controller, brokers: map[int32]*server.Broker{}, configs: map[int32]server.Config{}, machines: map[int32]*memdisk.FS{}}
		for id := int32(1); id <= 3; id++ {
			node := logdirs.Config{
				ClusterID: "test", NodeID: id, LogDirs: []string{"/a", "/b"}, FS: c.newMachine(id), Logger: quiet,
				Listeners: []heartbeat.Listener{{Name: "PLAINTEXT", Host: "fake", Port: uint16(id)}},
			}
			require.NoError(t, logdirs.FormatOnce(t.Context(), node))
			c.configs[id] = server.Config{Node: node, Controller: controller, DefaultReplicationFactor: 3, Listen: c.listen, Dial: c.dial}
			c.start(id)
			defer func() { _ = c.brokers[id].Close() }()
		}
		_, err = controller.CreateTopicOn(t.Context(), "orders", [][]int32{{1, 2, 3}})
		require.NoError(t, err)
		time.Sleep(time.Second)
		test(t, c)
	})
}

func (c *rig) start(id int32) {
	b, err := server.Open(c.Context(), c.configs[id])
	require.NoError(c, err)
	c.brokers[id] = b
}

func (c *rig) newMachine(id int32) disk.FS {
	machine := memdisk.New()
	for _, path := range []string{"/a", "/b"} {
		d := memdisk.NewDisk()
		d.Hook = func(op memdisk.Op, path string) error {
			if hook := c.hook.Load(); hook != nil {
				return (*hook)(id, op, path)
			}
			return nil
		}
		machine.Mount(path, d)
	}
	c.machines[id] = machine
	return machine
}

func (c *rig) onDisks(hook func(broker int32, op memdisk.Op, path string) error) { c.hook.Store(&hook) }

type listener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (l *listener) Addr() net.Addr { return nil }
func (l *listener) Close() error   { close(l.closed); return nil }

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (c *rig) listen(_, addr string) (net.Listener, error) {
	l := &listener{make(chan net.Conn), make(chan struct{})}
	c.listeners.Store(addr, l)
	return l, nil
}

func (c *rig) dial(_ context.Context, _, addr string) (net.Conn, error) {
	l, _ := c.listeners.Load(addr)
	near, far := net.Pipe()
	select {
	case l.(*listener).conns <- far:
		return near, nil
	case <-l.(*listener).closed:
		return nil, net.ErrClosed
	}
}

func (c *rig) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers("fake:1"), kgo.Dialer(c.dial))...)
	require.NoError(c, err)
	return client
}

func (c *rig) patiently() context.Context {
	ctx, cancel := context.WithTimeout(c.Context(), time.Minute)
	c.Cleanup(cancel)
	return ctx
}

// produce writes to orders-0, with each value in a batch of its own.
func (c *rig) produce(values ...string) {
	client := c.client(kgo.DefaultProduceTopic("orders"))
	defer client.Close()
	for _, value := range values {
		require.NoError(c, client.ProduceSync(c.patiently(), kgo.StringRecord(value)).FirstErr())
	}
}

func (c *rig) consume(topic string, count int) (values []string) {
	client := c.client(kgo.ConsumeTopics(topic))
	defer client.Close()
	for ctx := c.patiently(); len(values) < count; {
		fetches := client.PollFetches(ctx)
		require.NoError(c, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	return values
}

// ask sends a request to one broker.
func ask[R kmsg.Response](c *rig, broker int, req kmsg.Request) R {
	client := c.client()
	defer client.Close()
	resp, err := client.Broker(broker).Request(c.patiently(), req)
	require.NoError(c, err)
	return resp.(R)
}

func (c *rig) partition() assignment.Partition {
	p, _ := c.brokers[2].Node().Partition("orders", 0)
	return p
}

func (c *rig) segment(broker int32) string {
	r, err := c.brokers[broker].Node().Replica("orders", 0)
	require.NoError(c, err)
	return fmt.Sprintf("%s/%020d.log", r.Path(), 0)
}

func (c *rig) stored(broker int32) []byte {
	data, err := disk.ReadFile(c.machines[broker], c.segment(broker), 1<<20)
	require.NoError(c, err)
	return data
}
