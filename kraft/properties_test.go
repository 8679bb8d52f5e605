package kraft_test

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/logdirs/logdirs/kraft"
)

// with returns a plain broker's settings, changed.
func with(changes ...settings) settings {
	s := settings{"controller.quorum.voters": "1@a:9093, 2@[::1]:9093, ", "controller.listener.names": "Controller "}
	for _, change := range changes {
		maps.Copy(s, change)
	}
	return s
}

var (
	overTLS  = settings{"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT, controller:ssl"}
	overSASL = settings{"listener.security.protocol.map": "CONTROLLER:SASL_PLAINTEXT", "sasl.mechanism.controller.protocol": "PLAIN"}
)

func TestQuorumAddresses(t *testing.T) {
	cfg, err := with().read(t)
	require.NoError(t, err)
	require.Equal(t, kraft.Config{Controllers: []string{"a:9093", "[::1]:9093"}}, cfg)
	cfg, err = with(settings{"controller.quorum.bootstrap.servers": "b:1,CONTROLLER://c:2"}).read(t)
	require.NoError(t, err)
	require.Equal(t, []string{"b:1", "c:2"}, cfg.Controllers)
}

func TestStaticMinISR(t *testing.T) {
	cfg, err := with(settings{"min.insync.replicas": "2 "}).read(t)
	require.NoError(t, err)
	require.EqualValues(t, 2, cfg.MinISR)
}

func TestBadSettingsAreNamed(t *testing.T) {
	cert, _ := newCertificate(t)
	jks := filepath.Join(t.TempDir(), "trust.jks")
	require.NoError(t, os.WriteFile(jks, []byte("\xfe\xed\xfe\xed"), 0o600))
	for want, file := range map[string]settings{
		"nor controller.quorum.voters":     with(settings{"controller.quorum.voters": ""}),
		`min.insync.replicas is "0"`:       with(settings{"min.insync.replicas": "0"}),
		`min.insync.replicas is "two"`:     with(settings{"min.insync.replicas": "two"}),
		"is not id@host:port":              with(settings{"controller.quorum.voters": "a:1"}),
		`"1@a" is not a host`:              with(settings{"controller.quorum.bootstrap.servers": "1@a:1"}),
		"controller.listener.names":        with(settings{"controller.listener.names": " "}),
		"must map listener CONTROLLER":     with(settings{"listeners": "SSL://:9092"}),
		`protocol is "GSSAPI"`:             with(overSASL, settings{"sasl.mechanism.controller.protocol": ""}),
		"controller.plain.sasl.jaas":       with(overSASL, settings{"sasl.jaas.config": `M required password="secret";`}),
		"ssl.truststore.type is JKS":       with(overTLS, settings{"ssl.truststore.location": jks}),
		"ssl.keystore.location: open":      with(overTLS, settings{"ssl.keystore.location": filepath.Join(t.TempDir(), "none"), "ssl.keystore.type": "PEM"}),
		`config provider "vault"`:          with(overSASL, settings{"sasl.jaas.config": `M required username=u password="${vault:a:b}";`}),
		"ssl.truststore holds no PEM":      with(overTLS, settings{"ssl.truststore.certificates": "secret"}),
		"ssl.truststore holds no readable": with(overTLS, settings{"ssl.truststore.certificates": "-----BEGIN X-----secret-----END X-----"}),
		"ssl.keystore: tls":                with(overTLS, settings{"ssl.keystore.certificate.chain": cert}),
		"an encrypted key": with(overTLS, settings{
			"ssl.keystore.key": "-----BEGIN ENCRYPTED PRIVATE KEY----- secret -----END ENCRYPTED PRIVATE KEY-----",
		}),
	} {
		_, err := file.read(t)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "secret")
	}
}

func TestLoginOptions(t *testing.T) {
	for options, password := range map[string]string{
		`username="node" password="a b;c";`:                      "a b;c",
		`password = 'it"s' username=node user_node="x";`:         `it"s`,
		`username=node password="q\"\\\t" /* password="old" */;`: "q\"\\\t",
		`username=node password="username=x // y";`:              "username=x // y",
	} {
		cfg, err := with(overSASL, settings{
			"sasl.jaas.config": "M required username=other password=other;",
			"listener.name.controller.plain.sasl.jaas.config": "M required " + options,
		}).read(t)
		require.NoError(t, err)
		_, message, err := cfg.SASL.Authenticate(t.Context(), "")
		require.NoError(t, err)
		require.Equal(t, "\x00node\x00"+password, string(message))
	}
}

func TestTLS(t *testing.T) {
	cert, key := newCertificate(t)
	stranger, _ := newCertificate(t)
	file := filepath.Join(t.TempDir(), "saved on Windows.pem")
	require.NoError(t, os.WriteFile(file, []byte("\ufeff"+strings.ReplaceAll(cert+key, "\n", "\r\n")), 0o600))
	identity, err := tls.X509KeyPair([]byte(cert), []byte(key))
	require.NoError(t, err)
	handshake := func(host string, changes ...settings) error {
		cfg, err := with(append(changes, overTLS, settings{
			"listener.name.controller.ssl.keystore.location": file, "ssl.keystore.type": "PEM",
		})...).read(t)
		require.NoError(t, err)
		require.Equal(t, identity.Certificate, cfg.TLS.Certificates[0].Certificate)
		l, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{identity}})
		require.NoError(t, err)
		defer l.Close()
		go func() {
			if conn, err := l.Accept(); err == nil {
				defer conn.Close()
				_ = conn.(*tls.Conn).Handshake()
			}
		}()
		conn, err := net.Dial("tcp", l.Addr().String())
		require.NoError(t, err)
		defer conn.Close()
		cfg.TLS.ServerName = host
		return tls.Client(conn, cfg.TLS).Handshake()
	}
	trusted := settings{"ssl.truststore.certificates": strings.ReplaceAll(stranger+cert, "\n", " ")}
	anyHost := settings{"ssl.endpoint.identification.algorithm": ""}
	require.NoError(t, handshake("127.0.0.1", trusted))
	require.ErrorContains(t, handshake("elsewhere", trusted), "elsewhere")
	require.NoError(t, handshake("elsewhere", trusted, anyHost))
	require.ErrorContains(t, handshake("elsewhere", settings{"ssl.truststore.certificates": stranger}, anyHost), "unknown authority")
}

func TestPKCS12Stores(t *testing.T) {
	cert, key := newCertificate(t)
	identity, err := tls.X509KeyPair([]byte(cert), []byte(key))
	require.NoError(t, err)
	save := func(data []byte, err error) string {
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), "store.p12")
		require.NoError(t, os.WriteFile(path, data, 0o600))
		return path
	}
	keys := save(pkcs12.Modern.Encode(identity.PrivateKey, identity.Leaf, nil, "secret"))
	trusted := save(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{identity.Leaf}, "secret"))
	stores := with(overTLS, settings{
		"ssl.keystore.location": keys, "ssl.keystore.type": "PKCS12", "ssl.keystore.password": "secret",
		"ssl.truststore.password": "secret", "unused": "${vault:a:b}",
	})
	for _, truststore := range []string{trusted, keys} {
		cfg, err := with(stores, settings{"ssl.truststore.location": truststore}).read(t)
		require.NoError(t, err)
		require.Equal(t, identity.Certificate, cfg.TLS.Certificates[0].Certificate)
		_, err = identity.Leaf.Verify(x509.VerifyOptions{Roots: cfg.TLS.RootCAs})
		require.NoError(t, err)
	}
	_, err = with(stores, settings{"ssl.keystore.password": "another secret"}).read(t)
	require.ErrorContains(t, err, "ssl.keystore.password")
	require.NotContains(t, err.Error(), "secret")
}
