package admin_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/admin"
	"github.com/logdirs/logdirs/errcode"
)

// certificate returns one that is its own issuer.
func certificate(t *testing.T, usage x509.ExtKeyUsage) tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), ExtKeyUsage: []x509.ExtKeyUsage{usage}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}
}

func TestOnlyAnOperatorsCertificateCountsOverTLS(t *testing.T) {
	r := newRig(t, nil)
	operator, stranger, machine := certificate(t, x509.ExtKeyUsageClientAuth), certificate(t, x509.ExtKeyUsageClientAuth), certificate(t, x509.ExtKeyUsageServerAuth)
	issuers := x509.NewCertPool()
	issuers.AddCert(operator.Leaf)
	issuers.AddCert(machine.Leaf)
	connect := func(cfg admin.Config, shown ...tls.Certificate) *admin.Client {
		handler, err := admin.NewHandler(cfg)
		require.NoError(t, err)
		server := httptest.NewUnstartedServer(http.StripPrefix("/admin", handler))
		server.TLS = &tls.Config{ClientAuth: tls.RequestClientCert} // It verifies nothing itself.
		server.StartTLS()
		t.Cleanup(server.Close)
		roots := x509.NewCertPool()
		roots.AddCert(server.Certificate())
		client, err := admin.NewTLSClient(server.URL+"/admin/", &tls.Config{RootCAs: roots, Certificates: shown})
		require.NoError(t, err)
		return client
	}
	cfg := admin.Config{Node: r.node, ClientCAs: issuers}
	for _, client := range []*admin.Client{connect(cfg), connect(cfg, stranger), connect(cfg, machine), connect(admin.Config{Node: r.node}, operator)} {
		require.ErrorIs(t, client.Cordon(t.Context(), "/d1"), errcode.ClusterAuthorizationFailed)
		require.NoError(t, client.Live(t.Context()))
	}
	require.False(t, r.node.Summary().Dirs[0].Cordoned)
	require.NoError(t, connect(cfg, operator).Cordon(t.Context(), "/d1"))
	assert.True(t, r.node.Summary().Dirs[0].Cordoned)
}

func TestHandlerOnAnyOtherListenerChangesNothing(t *testing.T) {
	r := newRig(t, nil)
	handler, err := admin.NewHandler(admin.Config{Node: r.node, Copy: logdirs.CopyFiles})
	require.NoError(t, err)
	plain := httptest.NewServer(handler)
	defer plain.Close()
	for _, call := range strings.Fields("move drain restore replace retire add cordon uncordon accept-loss") {
		resp, err := plain.Client().Post(plain.URL+"/v1/"+call, "application/json", strings.NewReader(`{"Dir": "/d1"}`))
		require.NoError(t, err)
		resp.Body.Close()
		assert.Equal(t, http.StatusForbidden, resp.StatusCode, call)
	}
	for path, want := range map[string]int{"/v1/status": 403, "/v1/log-dirs": 403, "/live": 200, "/ready": 200, "/metrics": 200} {
		resp, err := plain.Client().Get(plain.URL + path)
		require.NoError(t, err)
		resp.Body.Close()
		assert.Equal(t, want, resp.StatusCode, path)
	}

	// The host's own socket may be open to anyone.
	t.Chdir(t.TempDir())
	listener, err := net.Listen("unix", "open.sock")
	require.NoError(t, err)
	defer listener.Close()
	go http.Serve(listener, handler) //nolint:errcheck // It ends with the listener.
	assert.ErrorIs(t, admin.NewClient("open.sock").Retire(t.Context(), "/d1"), errcode.ClusterAuthorizationFailed)
	assert.Len(t, r.node.Summary().Dirs, 3)
}
