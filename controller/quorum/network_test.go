package quorum

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/errcode"
)

// selfSigned returns settings whose one certificate is its own authority.
func selfSigned(t *testing.T) *tls.Config {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{OrganizationalUnit: []string{MemberUnit, NodeUnit, OperatorUnit}}, IsCA: true, BasicConstraintsValid: true,
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	cert, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(cert)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, RootCAs: roots}
}

func TestBothPortsDemandAKnownCertificate(t *testing.T) {
	q, trusted := &testQuorum{TB: t}, selfSigned(t)
	for range 3 {
		i := q.prepare()
		q.configs[i].TLS, q.configs[i].ElectionTimeout = trusted, 200*time.Millisecond
	}
	q.found()
	c := q.client()
	q.join(c, 1)
	assert.Len(t, q.metadata(c).Brokers, 1)

	for _, addr := range []string{q.configs[0].Self.Addr, q.configs[0].Self.RaftAddr} {
		for _, certificates := range [][]tls.Certificate{nil, selfSigned(t).Certificates} {
			conn, err := tls.Dial("tcp", addr, &tls.Config{RootCAs: trusted.RootCAs, Certificates: certificates})
			require.NoError(t, err) // TLS 1.3 gives its verdict after the handshake.
			_, err = conn.Read(make([]byte, 1))
			assert.ErrorContains(t, err, "remote error: tls")
			_ = conn.Close()
		}
	}
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	const remote = "member.invalid:1"
	self, secure := Peer{"127.0.0.1:1", "localhost:2"}, selfSigned(t)
	for want, configs := range map[string][]Config{
		"needs TLS": {
			{Self: Peer{remote, self.RaftAddr}},
			{Self: Peer{self.Addr, remote}},
			{Self: self, Bootstrap: []Peer{self, {remote, remote}}},
			{Self: self}, // It is bound to more than it advertises.
		},
		"want a host and a port": {{}, {Self: Peer{":1", self.RaftAddr}}, {Self: Peer{"127.0.0.1:0", self.RaftAddr}}},
		"lacks Config.Self":      {{Self: self, Bootstrap: []Peer{{"127.0.0.1:3", "127.0.0.1:4"}}}},
		"no certificate":         {{Self: self, TLS: &tls.Config{RootCAs: secure.RootCAs}}},
		"no RootCAs":             {{Self: self, TLS: &tls.Config{Certificates: secure.Certificates}}},
		"InsecureSkipVerify":     {{Self: self, TLS: &tls.Config{Certificates: secure.Certificates, RootCAs: secure.RootCAs, InsecureSkipVerify: true}}},
	} {
		for _, cfg := range configs {
			cfg.ClusterID = "test"
			cfg.Listen = func(string, string) (net.Listener, error) {
				return &pipeListener{addr: "0.0.0.0:1", close: func() {}}, nil
			}
			_, err := Open(t.TempDir(), cfg)
			assert.ErrorContains(t, err, want)
		}
	}
	_, err := NewClient(ClientConfig{Members: []string{remote}})
	assert.ErrorContains(t, err, "needs TLS")
}

func TestBadRequestsAreRefused(t *testing.T) {
	withQuorum(t, 1, func(t *testing.T, q *testQuorum) {
		for _, test := range []struct {
			host, path, contentType, body string
			want                          errcode.Code
		}{
			{"page.invalid:100", pathCall, jsonType, "{}", errcode.ClusterAuthorizationFailed},
			{"localhost:100", pathCall, "text/plain", "{}", errcode.InvalidRequest},
			{"localhost:100", pathCall, jsonType, `{"Rename":{}}`, errcode.InvalidRequest},
			{"localhost:100", pathWatch, jsonType, "{", errcode.InvalidRequest},
			{"localhost:100", pathCall, jsonType, strings.Repeat(" ", maxBody+1), errcode.MessageTooLarge},
			{"localhost:100", "/logdirs/v2/call", jsonType, "{}", errcode.UnsupportedVersion},
		} {
			r, w := httptest.NewRequest(http.MethodPost, "http://"+test.host+test.path, strings.NewReader(test.body)), httptest.NewRecorder()
			r.Header.Set("Content-Type", test.contentType)
			q.members[0].handler().ServeHTTP(w, r)
			var p problem
			_, err := decode(w.Result().Body, &p)
			require.NoError(t, err)
			assert.Equal(t, test.want, p.Code, p.Message)
		}
	})
}
