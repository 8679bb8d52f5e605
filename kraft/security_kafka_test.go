//go:build kafka

package kraft_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/kraft"
)

func TestSecuredListeners(t *testing.T) {
	const (
		plainModule = "org.apache.kafka.common.security.plain.PlainLoginModule required "
		scramModule = "org.apache.kafka.common.security.scram.ScramLoginModule required "
	)
	cert, key := newCertificate(t)
	oneLine := strings.NewReplacer("\n", " ").Replace
	server := settings{
		"listener.security.protocol.map":     "CONTROLLER:PLAINTEXT,TLS:SSL,LOGIN:SASL_PLAINTEXT,BOTH:SASL_SSL",
		"authorizer.class.name":              "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                        "User:ANONYMOUS;User:node;User:CN=node",
		"ssl.keystore.type":                  "PEM",
		"ssl.keystore.key":                   oneLine(key),
		"ssl.keystore.certificate.chain":     oneLine(cert),
		"ssl.truststore.type":                "PEM",
		"ssl.truststore.certificates":        oneLine(cert),
		"ssl.client.auth":                    "required",
		"sasl.mechanism.controller.protocol": "PLAIN",

		"listener.name.login.sasl.enabled.mechanisms":       "PLAIN",
		"listener.name.login.plain.sasl.jaas.config":        plainModule + `username="node" password="a \"b\";" user_node="a \"b\";" user_guest="guest";`,
		"listener.name.both.sasl.enabled.mechanisms":        "SCRAM-SHA-512",
		"listener.name.both.scram-sha-512.sasl.jaas.config": scramModule + "username=node password=secret;",
	}
	c := startKafka(t, kafkatest.Options{
		Settings: server, ExtraListeners: []string{"TLS", "LOGIN", "BOTH"},
		FormatArgs: []string{"--add-scram", "SCRAM-SHA-512=[name=node,password=secret]"},
	})
	// The node reads the very settings that Kafka did.
	config := func(listener string, changes settings) kraft.Config {
		node := maps.Clone(server)
		node["controller.listener.names"] = listener
		node["controller.quorum.bootstrap.servers"] = c.Controllers[0].Listener(listener)
		maps.Copy(node, changes)
		cfg, err := node.read(t)
		require.NoError(t, err)
		cfg.ClusterID = c.ID
		return cfg
	}
	login := func(options string) kraft.Config {
		return config("LOGIN", settings{"listener.name.login.plain.sasl.jaas.config": plainModule + options})
	}

	for i, cfg := range []kraft.Config{
		config("TLS", nil),
		config("LOGIN", nil),
		config("BOTH", settings{"sasl.mechanism.controller.protocol": "SCRAM-SHA-512"}),
	} {
		client := connect(t, cfg)
		newBroker(t, client, c.ID, int32(i)).join(t)
		watch(t, client, assignment.Scope{}).broker(t, int32(i), func(b assignment.Broker) bool { return !b.Fenced })
	}

	t.Run("wrong password", func(t *testing.T) {
		requireRefused(t, login("username=node password=wrong;"), errcode.SASLAuthenticationFailed)
	})
	t.Run("wrong mechanism", func(t *testing.T) {
		cfg := config("BOTH", settings{"sasl.jaas.config": "username=node password=secret"})
		requireRefused(t, cfg, errcode.SASLAuthenticationFailed)
	})
	t.Run("login where none is wanted", func(t *testing.T) {
		cfg := config("LOGIN", nil)
		cfg.Controllers = c.Addrs()
		requireRefused(t, cfg, errcode.SASLAuthenticationFailed)
	})
	t.Run("not authorized", func(t *testing.T) {
		requireRefused(t, login("username=guest password=guest;"), errcode.ClusterAuthorizationFailed)
	})
	t.Run("no login", func(t *testing.T) {
		cfg := config("LOGIN", nil)
		cfg.SASL = nil
		requireRefused(t, cfg, errcode.SASLAuthenticationFailed)
	})
	t.Run("untrusted certificate", func(t *testing.T) {
		other, _ := newCertificate(t)
		client := connect(t, config("TLS", settings{"ssl.truststore.certificates": other}))
		require.ErrorContains(t, newBroker(t, client, c.ID, 9).register(t.Context()), "certificate")
	})
}
