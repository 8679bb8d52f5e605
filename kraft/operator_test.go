package kraft_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/kraft"
)

func TestReadClientSecurity(t *testing.T) {
	read := func(text string) (kraft.ClientSecurity, error) {
		path := filepath.Join(t.TempDir(), "client.properties")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return kraft.ReadClientSecurity(path)
	}
	security, err := read("# Nothing is set.\n")
	require.NoError(t, err)
	assert.Zero(t, security)

	const jaas = "sasl.jaas.config=PlainLoginModule required \\\n username=\"op\" password=\"se cret\";\n"
	security, err = read("security.protocol=sasl_ssl\nsasl.mechanism=PLAIN\n" + jaas)
	require.NoError(t, err)
	assert.NotNil(t, security.TLS)
	_, login, err := security.SASL.Authenticate(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, "\x00op\x00se cret", string(login))

	for text, want := range map[string]string{
		"security.protocol=TLS":                                  `security.protocol is "TLS"`,
		"security.protocol=SASL_PLAINTEXT\n" + jaas:              `sasl.mechanism is "GSSAPI"`,
		"security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN": ": sasl.jaas.config needs a username",
		"security.protocol=SSL\nssl.truststore.location=a.jks":   "ssl.truststore.location: open",
	} {
		_, err := read(text)
		assert.ErrorContains(t, err, want)
	}
}
