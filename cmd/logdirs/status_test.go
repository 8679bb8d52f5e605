package main

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/heartbeat"
)

// liveCluster is a quorum of one, and brokers 1 and 2 with two directories each.
type liveCluster struct {
	*testing.T
	*quorum.Client
	member *quorum.Member
	addr   string
	epochs map[int32]int64
}

func liveDir(broker int32, n byte) dirid.ID { return dirid.ID{0: byte(broker) << 2, 1: n << 4} }

// openMember opens a member on loopback, which founds a quorum or waits to be added to one.
func openMember(t *testing.T, secure *tls.Config, founds bool) (*quorum.Member, quorum.Peer) {
	listeners := map[string]net.Listener{}
	listen := func() string {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		listeners[l.Addr().String()] = l
		return l.Addr().String()
	}
	self := quorum.Peer{Addr: listen(), RaftAddr: listen()}
	var founders []quorum.Peer
	if founds {
		founders = append(founders, self)
	}
	member, err := quorum.Open(t.TempDir(), quorum.Config{
		ClusterID: "live", Self: self, Bootstrap: founders, TLS: secure,
		ElectionTimeout: 20 * time.Millisecond, BrokerSessionTimeout: time.Hour, Logger: slog.New(slog.DiscardHandler),
		Listen: func(_, addr string) (net.Listener, error) { return listeners[addr], nil },
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = member.Close() })
	return member, self
}

func startCluster(t *testing.T, secure *tls.Config) *liveCluster {
	member, self := openMember(t, secure, true)
	client, err := quorum.NewClient(quorum.ClientConfig{Members: []string{self.Addr}, TLS: secure})
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	c := &liveCluster{t, client, member, self.Addr, map[int32]int64{}}
	c.join(1)
	c.join(2)
	return c
}

// join registers both of a broker's directories, also once more.
func (c *liveCluster) join(id int32) {
	epoch, err := c.Register(c.Context(), heartbeat.Registration{
		ClusterID: "live", BrokerID: id, Incarnation: liveDir(id, 9), Dirs: []dirid.ID{liveDir(id, 0), liveDir(id, 1)},
		Listeners: []heartbeat.Listener{{Name: "PLAINTEXT", Host: "::1", Port: 9090 + uint16(id)}}, Rack: "r\x1b",
	})
	require.NoError(c, err)
	c.epochs[id] = epoch
	c.beat(id, heartbeat.Request{})
}

func (c *liveCluster) beat(id int32, req heartbeat.Request) {
	req.BrokerID, req.BrokerEpoch, req.MetadataOffset = id, c.epochs[id], c.epochs[id]
	_, err := c.Heartbeat(c.Context(), req)
	require.NoError(c, err)
}

func (c *liveCluster) failDir(id int32, n byte) {
	c.beat(id, heartbeat.Request{OfflineDirs: []dirid.ID{liveDir(id, n)}})
}

// create makes a topic of one partition, with a replica in each directory.
func (c *liveCluster) create(topic string, dirs ...dirid.ID) {
	var brokers []int32
	for _, dir := range dirs {
		brokers = append(brokers, int32(dir[0]>>2))
	}
	id, err := c.CreateTopicOn(c.Context(), topic, [][]int32{brokers})
	require.NoError(c, err)
	for i, broker := range brokers {
		_, err := c.AssignReplicasToDirs(c.Context(), assignment.Request{
			BrokerID: broker, BrokerEpoch: c.epochs[broker], Assignments: []assignment.Assignment{{Key: assignment.Key{TopicID: id}, Dir: dirs[i]}},
		})
		require.NoError(c, err)
	}
}

// loseADisk leaves "orders" with an outdated copy on broker 2, and "sole" with none.
func (c *liveCluster) loseADisk() {
	c.create("orders", liveDir(1, 0), liveDir(2, 0))
	c.create("sole", liveDir(1, 0))
	c.beat(2, heartbeat.Request{WantFence: true})
	c.failDir(1, 0)
	c.beat(2, heartbeat.Request{})
}

func (c *liveCluster) logdirs(args ...string) (status int, stdout, stderr string) {
	var out, errOut bytes.Buffer
	status = run(c.Context(), append(args, "--controllers", c.addr), &out, &errOut)
	return status, strings.ReplaceAll(out.String(), c.addr, "ADDR"), errOut.String()
}

func TestStatusShowsWhatWaitsAndWhy(t *testing.T) {
	c := startCluster(t, nil)
	c.create("spared", liveDir(1, 1), liveDir(2, 1))
	c.create("missing", assignment.Shadow(liveDir(1, 1)))
	c.create("away", liveDir(2, 1))
	c.loseADisk()
	c.beat(2, heartbeat.Request{WantFence: true})

	status, out, _ := c.logdirs("status")
	assert.Zero(t, status)
	assert.Equal(t, `controller ADDR: leader, offset 22
broker 1: active, [::1]:9091, rack r\x1b
  BAAAAAAAAAAAAAAAAAAAAA  offline     2 replicas, 0 leading
  BBAAAAAAAAAAAAAAAAAAAA  online      2 replicas, 1 leading, 1 given up
broker 2: fenced, [::1]:9092, rack r\x1b
  CAAAAAAAAAAAAAAAAAAAAA  online      1 replica, 0 leading
  CBAAAAAAAAAAAAAAAAAAAA  online      2 replicas, 0 leading
offline directory BAAAAAAAAAAAAAAAAAAAAA of broker 1: 2 replicas, the last copy of 2
  last copy: orders-0 sole-0
min.insync.replicas: 1 for 5 topics
5 partitions: 2 under-replicated, 0 led but below the minimum ISR, 4 without a leader
  away-0: no leader (minimum 1, ISR [2])
    the last in-sync copy is on broker 2, which is fenced
  missing-0: no leader (minimum 1, ISR [1])
    broker 1 has lost or given up the last in-sync copy
  orders-0: no leader (minimum 1, ISR [1])
    the last in-sync copy is on broker 1, in the offline directory BAAAAAAAAAAAAAAAAAAAAA
  sole-0: no leader (minimum 1, ISR [1])
    the last in-sync copy is on broker 1, in the offline directory BAAAAAAAAAAAAAAAAAAAAA
A partition gets a leader when an in-sync or eligible copy is back. With neither, it needs every last known one.
If they are gone for good, see 'logdirs elect --help'.
`, out)
}

func TestStatusFollowsAPartitionBelowItsMinimum(t *testing.T) {
	c := startCluster(t, nil)
	c.create("orders", liveDir(1, 0), liveDir(2, 0))
	require.NoError(t, c.AlterTopicSettings(t.Context(), "orders", map[string]string{"min.insync.replicas": "2"}))
	shows := func(want string) {
		t.Helper()
		_, out, _ := c.logdirs("status")
		assert.Contains(t, out, want)
	}
	restartUncleanly := func(id int32) {
		epoch, err := c.Register(t.Context(), heartbeat.Registration{
			ClusterID: "live", BrokerID: id, Incarnation: liveDir(id, 8), Dirs: []dirid.ID{liveDir(id, 0)}, Unclean: true,
		})
		require.NoError(t, err)
		c.epochs[id] = epoch
	}
	c.beat(2, heartbeat.Request{WantFence: true})
	shows(`min.insync.replicas: 2 for 1 topic
1 partition: 1 under-replicated, 1 led but below the minimum ISR, 0 without a leader
  orders-0: takes no writes (minimum 2, ISR [1], eligible [2])
`)
	c.beat(1, heartbeat.Request{WantFence: true})
	shows("the last in-sync copy is on broker 1, which is fenced; an eligible copy is on broker 2, which is fenced\n")
	restartUncleanly(1)
	shows("no leader (minimum 2, ISR [], eligible [2], last known [1])\n    an eligible copy is on broker 2, which is fenced\n")
	restartUncleanly(2)
	c.beat(1, heartbeat.Request{})
	shows("so it waits for every last known one: a last known copy is on broker 2, which is fenced\n")
	c.beat(2, heartbeat.Request{})
	shows("so it waits for every last known one: not all of them have reported how far they reach\n")
}

func TestStatusAsJSON(t *testing.T) {
	c := startCluster(t, nil)
	c.create("away", liveDir(2, 1))
	require.NoError(t, c.Unregister(t.Context(), 2))
	metadata, err := c.Metadata(t.Context())
	require.NoError(t, err)
	offset, _ := json.Marshal(metadata.Offset)

	status, out, _ := c.logdirs("status", "--json")
	assert.Zero(t, status)
	assert.JSONEq(t, `{
		"offset": `+string(offset)+`, "partitions": 1, "underReplicated": 0, "topicMinIsr": {"away": 1}, "belowMinIsr": [], "offlineDirectories": [],
		"topicIds": {"away": "`+metadata.Partitions[0].TopicID.String()+`"},
		"controllers": [{"address": "ADDR", "role": "leader", "reachable": true, "offset": `+string(offset)+`, "lag": 0}],
		"brokers": [
			{"id": 1, "state": "active", "rack": "r\u001b", "addresses": ["[::1]:9091"], "directories": [
				{"id": "BAAAAAAAAAAAAAAAAAAAAA", "state": "online", "replicas": 0, "leaders": 0, "givenUp": 0},
				{"id": "BBAAAAAAAAAAAAAAAAAAAA", "state": "online", "replicas": 0, "leaders": 0, "givenUp": 0}]},
			{"id": 2, "state": "unregistered", "rack": "", "addresses": [], "directories": [
				{"id": "CBAAAAAAAAAAAAAAAAAAAA", "state": "offline", "replicas": 1, "leaders": 0, "givenUp": 0}]}],
		"leaderless": [{"topic": "away", "partition": 0, "replicas": [2], "isr": [2], "minIsr": 1, "eligible": [], "lastKnown": [],
			"cause": "the last in-sync copy is on broker 2, which is unregistered"}]}`, out)
}

func TestStatusWithoutAControllerFails(t *testing.T) {
	c := startCluster(t, nil)
	require.NoError(t, c.member.Close())
	status, out, problem := c.logdirs("status", "--timeout", "30ms")
	assert.Equal(t, 1, status)
	assert.Empty(t, out)
	assert.Contains(t, problem, "no active controller")
}

func TestQuorumCommandsRefuseBadUsage(t *testing.T) {
	for args, want := range map[string]string{
		"status":                         "name the controllers with --controllers",
		"status --controllers 127.0.0.1": "want a host and a port",
		"status --controllers 127.0.0.1:0 --timeout 0":   "--timeout is 0s",
		"status --controllers 127.0.0.1:0 --tls-ca file": "missing [tls-cert tls-key]",
		"elect":          "name a command",
		"elect orders-0": `unknown command "orders-0"`,
		"elect orders-0 --controllers 127.0.0.1:0": "want one of preferred, unclean, empty",
		"elect empty -n orders-0":                  "name the controllers with --controllers",
		"elect unclean":                            "requires at least 1 arg",
		"elect empty orders-0":                     "name the controllers with --controllers",
	} {
		var problem bytes.Buffer
		assert.Equal(t, 2, run(t.Context(), strings.Fields(args), &problem, &problem), args)
		assert.Contains(t, problem.String(), want, args)
	}
}

// writeIdentity writes a key, and a certificate that is its own authority, as
// Notepad would save them.
func writeIdentity(t *testing.T) (cert, key string) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	subject := pkix.Name{OrganizationalUnit: []string{quorum.MemberUnit, quorum.NodeUnit, quorum.OperatorUnit}}
	template := &x509.Certificate{Subject: subject, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	write := func(kind string, der []byte, err error) string {
		require.NoError(t, err)
		text := "\ufeff" + strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", "\r\n")
		name := filepath.Join(t.TempDir(), "pem")
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
		return name
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	cert = write("CERTIFICATE", der, err)
	der, err = x509.MarshalPKCS8PrivateKey(private)
	return cert, write("PRIVATE KEY", der, err)
}

func TestStatusOverTLS(t *testing.T) {
	cert, key := writeIdentity(t)
	otherCert, otherKey := writeIdentity(t)
	secure, err := loadTLS(cert, cert, key)
	require.NoError(t, err)
	c := startCluster(t, secure)
	status, out, problem := c.logdirs("status", "--tls-ca", cert, "--tls-cert", cert, "--tls-key", key)
	assert.Zero(t, status, problem)
	assert.Contains(t, out, "broker 2: active")

	for want, files := range map[string][3]string{
		"unknown authority":          {otherCert, cert, key},
		"no active controller":       {cert, otherCert, otherKey},
		"holds no certificate":       {key, cert, key},
		"private key does not match": {cert, cert, otherKey},
		"read the TLS files":         {"", cert, key},
	} {
		status, out, problem := c.logdirs("status", "--timeout", "300ms", "--tls-ca", files[0], "--tls-cert", files[1], "--tls-key", files[2])
		assert.Equal(t, 1, status, want)
		assert.Empty(t, out)
		assert.Contains(t, problem, want)
	}
}

func TestStatusSaysWhyTheControllerHasHalted(t *testing.T) {
	c := startCluster(t, nil)
	c.create("orders", liveDir(1, 0))
	metadata, err := c.Metadata(t.Context())
	require.NoError(t, err)
	_, err = c.Heartbeat(t.Context(), heartbeat.Request{BrokerID: 2, BrokerEpoch: c.epochs[2], Since: metadata.History.Mark(1000)})
	require.Error(t, err)
	const why = "the controller has halted, because broker 2 has acted on"
	_, out, _ := c.logdirs("status")
	assert.True(t, strings.HasPrefix(out, "HALTED: "+why), out)
	assert.NotContains(t, out, "logdirs elect", "no election can help")
	_, out, _ = c.logdirs("status", "--json")
	assert.Contains(t, out, `"halted": "`+why)
}

func TestStatusShowsAMemberThatIsBehind(t *testing.T) {
	var out strings.Builder
	cmd := statusCommand()
	cmd.SetOut(&out)
	counted := newCensus()
	counted.add(assignment.Update{Offset: 9})
	printStatus(cmd, counted.describe([]quorum.MemberStatus{
		{Peer: quorum.Peer{Addr: "a:1"}, Role: quorum.Leader, Reachable: true, Offset: 10},
		{Peer: quorum.Peer{Addr: "b:1"}, Role: quorum.Follower, Reachable: true, Offset: 4},
	}))
	assert.Contains(t, out.String(), "controller a:1: leader, offset 10\ncontroller b:1: follower, offset 4, 5 behind\n")
}
