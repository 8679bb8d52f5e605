package quorum

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

// issue returns settings with a certificate that has the given units.
func issue(t *testing.T, authority *tls.Config, units ...string) *tls.Config {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	parent, err := x509.ParseCertificate(authority.Certificates[0].Certificate[0])
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "holder", OrganizationalUnit: units}, NotAfter: parent.NotAfter, IPAddresses: parent.IPAddresses}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, public, authority.Certificates[0].PrivateKey)
	require.NoError(t, err)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, RootCAs: authority.RootCAs}
}

func TestACertificateDoesOnlyItsOwnPart(t *testing.T) {
	authority := selfSigned(t)
	q := &testQuorum{TB: t}
	q.prepare()
	q.configs[0].TLS, q.configs[0].ElectionTimeout = issue(t, authority, MemberUnit), 50*time.Millisecond
	q.found()
	self, ctx := q.configs[0].Self, t.Context()
	errorOf := func(_ any, err error) error { return err }
	calls := map[string]struct {
		call  func(c *Client) error
		lacks string
	}{
		"read":      {func(c *Client) error { return errorOf(c.Metadata(ctx)) }, OperatorUnit},
		"list":      {func(c *Client) error { return errorOf(c.Members(ctx)) }, OperatorUnit},
		"register1": {func(c *Client) error { return errorOf(c.Register(ctx, registration(1))) }, NodeUnitFor(1)},
		"register2": {func(c *Client) error { return errorOf(c.Register(ctx, registration(2))) }, NodeUnitFor(2)},
		"beat2":     {func(c *Client) error { return errorOf(c.Heartbeat(ctx, heartbeat.Request{BrokerID: 2})) }, NodeUnitFor(2)},
		"assign2":   {func(c *Client) error { return errorOf(c.AssignReplicasToDirs(ctx, assignment.Request{BrokerID: 2})) }, NodeUnitFor(2)},
		"alter2":    {func(c *Client) error { return errorOf(c.AlterPartition(ctx, assignment.ISRRequest{BrokerID: 2})) }, NodeUnitFor(2)},
		"delete":    {func(c *Client) error { return c.DeleteTopic(ctx, "orders") }, OperatorUnit},
		"remove":    {func(c *Client) error { return c.RemoveMember(ctx, self.Addr) }, OperatorUnit},
		"admit": {func(c *Client) error {
			return c.route.link.post(ctx, self.Addr, pathAdmit, []byte("{}"), new(struct{}))
		}, MemberUnit},
	}
	for _, test := range []struct{ units, may []string }{
		{[]string{"brokers"}, nil},
		{[]string{MemberUnit}, []string{"read", "list", "admit"}},
		{[]string{OperatorUnit}, []string{"read", "list", "delete", "remove"}},
		{[]string{NodeUnit}, []string{"read", "list", "register1", "register2", "beat2", "assign2", "alter2"}},
		{[]string{NodeUnitFor(1)}, []string{"read", "list", "register1"}},
		{[]string{NodeUnitFor(1), NodeUnit}, []string{"read", "list", "register1"}},
		{[]string{NodeUnitFor(1), OperatorUnit}, []string{"read", "list", "register1", "delete", "remove"}},
	} {
		c, err := NewClient(ClientConfig{Members: []string{self.Addr}, TLS: issue(t, authority, test.units...)})
		require.NoError(t, err)
		var allowed []string
		for name, call := range calls {
			if err := call.call(c); errcode.Of(err) != errcode.ClusterAuthorizationFailed {
				allowed = append(allowed, name)
			} else if test.may != nil {
				assert.ErrorContains(t, err, "lacks OU="+call.lacks, name)
			}
		}
		assert.ElementsMatch(t, test.may, allowed, test.units)
		require.NoError(t, c.Close())
	}
}

func TestOnlyMembersSpeakRaftOrServe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority, q := selfSigned(t), prepareQuorum(t, 2)
		member, node := issue(t, authority, MemberUnit), issue(t, authority, NodeUnit, OperatorUnit)
		q.configs[0].TLS = node
		_, err := Open(q.dirs[0], q.configs[0])
		require.ErrorContains(t, err, "lacks OU="+MemberUnit)

		// connect returns what each end makes of a raft connection.
		connect := func(from, to *tls.Config) (dialing, accepting error) {
			var admitted atomic.Bool
			admitted.Store(true)
			q.configs[0].TLS, q.configs[1].TLS = from, to
			l, err := listen(&q.configs[1], q.configs[1].Self.RaftAddr)
			require.NoError(t, err)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			accepted := make(chan error)
			go func() {
				conn, err := newRaftStreams(ctx, &q.configs[1], l, &admitted).Accept()
				if err == nil {
					err = conn.(*raftConn).greeted()
				}
				accepted <- err
			}()
			_, dialing = newRaftStreams(ctx, &q.configs[0], nil, &admitted).Dial(raft.ServerAddress(q.configs[1].Self.RaftAddr), 0)
			return dialing, <-accepted
		}
		dialing, accepting := connect(member, member)
		require.NoError(t, dialing)
		require.NoError(t, accepting)
		_, accepting = connect(node, member)
		require.ErrorContains(t, accepting, "may not speak raft: its subject lacks OU="+MemberUnit)
		dialing, _ = connect(member, node)
		require.ErrorContains(t, dialing, "may not serve as a controller: its subject lacks OU="+MemberUnit)
	})
}
