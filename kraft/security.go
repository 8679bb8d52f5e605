package kraft

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/pkg/errors"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Errors here name settings and never quote them, since they hold secrets.

const (
	jaasComment = `/\*[^*]*\*+(?:[^/*][^*]*\*+)*/|//[^\n]*(?:\n|$)`
	jaasGap     = `(?:\s|` + jaasComment + `)*`
)

var (
	// jaasToken matches a comment, or an option with its name and value.
	jaasToken = regexp.MustCompile(`(?s)` + jaasComment + `|([\w.-]+)` + jaasGap + `=` + jaasGap +
		`("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(?:[^\s;"'/]|/[^\s;"'/*])+)`)
	// jaasEscape matches the escapes of Java's StreamTokenizer.
	jaasEscape = regexp.MustCompile(`(?s)\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)
	pemBlock   = regexp.MustCompile(`(-----BEGIN [^-]+-----)\s*([^-]*?)\s*(-----END [^-]+-----)`)
)

func (p properties) sasl(listener string) (sasl.Mechanism, error) {
	const key = "sasl.mechanism.controller.protocol"
	prefix := strings.ToLower(p.get(key)) + "."
	return p.login(key, p.within(prefix).get("sasl.jaas.config"), "listener.name."+listener+"."+prefix+"sasl.jaas.config")
}

// login returns the mechanism that the setting key names, with the credentials in
// jaas, which is the value of the setting jaasKey.
func (p properties) login(key, jaas, jaasKey string) (sasl.Mechanism, error) {
	mechanism := p.getOr(key, "GSSAPI")
	options := map[string]string{}
	for _, m := range jaasToken.FindAllStringSubmatch(jaas, -1) {
		options[m[1]] = jaasValue(m[2])
	}
	user, password := options["username"], options["password"]
	var login sasl.Mechanism
	switch mechanism {
	case "PLAIN":
		login = plain.Auth{User: user, Pass: password}.AsMechanism()
	case "SCRAM-SHA-256":
		login = scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		login = scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	default:
		return nil, errors.Errorf("%s is %q: only PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512 can be read from properties", key, mechanism)
	}
	if user == "" || password == "" {
		return nil, errors.Errorf("%s needs a username and a password", jaasKey)
	}
	return login, nil
}

func jaasValue(text string) string {
	if text == "" || text[0] != '"' && text[0] != '\'' {
		return text
	}
	return jaasEscape.ReplaceAllStringFunc(text[1:len(text)-1], func(escape string) string {
		if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
			return string(rune(code))
		}
		if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
			return "\a\b\f\n\r\t\v"[i : i+1]
		}
		return escape[1:]
	})
}

func (p properties) tls() (*tls.Config, error) {
	cfg := &tls.Config{MinVersion: tls.VersionTLS12}
	roots, err := p.pem("ssl.truststore", "certificates")
	if err != nil {
		return nil, err
	}
	if roots != nil {
		cfg.RootCAs = x509.NewCertPool()
		if !cfg.RootCAs.AppendCertsFromPEM(roots) {
			return nil, errors.New("ssl.truststore holds no readable certificate")
		}
	}
	identity, err := p.pem("ssl.keystore", "certificate.chain", "key")
	if err != nil {
		return nil, err
	}
	if strings.Contains(string(identity), "ENCRYPTED PRIVATE KEY") {
		return nil, errors.New("ssl.keystore holds an encrypted key: decrypt it with openssl pkcs8")
	}
	if identity != nil {
		pair, err := tls.X509KeyPair(identity, identity)
		if err != nil {
			return nil, errors.Wrap(err, "ssl.keystore")
		}
		cfg.Certificates = []tls.Certificate{pair}
	}
	// An empty algorithm turns off the check of the host name, and only that.
	if algorithm, set := p("ssl.endpoint.identification.algorithm"); set && algorithm == "" {
		cfg.InsecureSkipVerify = true
		cfg.VerifyConnection = func(state tls.ConnectionState) error {
			opts := x509.VerifyOptions{Roots: cfg.RootCAs, Intermediates: x509.NewCertPool()}
			for _, cert := range state.PeerCertificates[1:] {
				opts.Intermediates.AddCert(cert)
			}
			_, err := state.PeerCertificates[0].Verify(opts)
			return errors.WithStack(err)
		}
	}
	return cfg, nil
}

// pem returns a store's blocks, from its inline settings or else its file, or
// nil if it is not configured.
func (p properties) pem(store string, inline ...string) ([]byte, error) {
	var text string
	for _, key := range inline {
		text += p.get(store + "." + key)
	}
	if path := p.get(store + ".location"); text == "" {
		if path == "" {
			return nil, nil
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, errors.Wrap(err, store+".location")
		}
		switch format := p.getOr(store+".type", "JKS"); {
		case strings.EqualFold(format, "PEM"):
		// Java reads a PKCS12 file under the type JKS too, and keytool makes one by default.
		case strings.EqualFold(format, "PKCS12"), strings.EqualFold(format, "JKS") && !bytes.HasPrefix(content, jksMagic):
			blocks, err := pkcs12Blocks(content, p.get(store+".password"), store == "ssl.keystore")
			return blocks, errors.Wrapf(err, "%s.location: cannot read %s as PKCS12 with %[1]s.password", store, path)
		default:
			return nil, errors.Errorf("%s.type is %s: convert %s to PKCS12 or PEM, which Kafka reads too", store, format, path)
		}
		text = string(content)
	}
	// A value continued over several lines has lost its line breaks.
	var blocks []byte
	for _, match := range pemBlock.FindAllStringSubmatchIndex(text, -1) {
		blocks = pemBlock.ExpandString(blocks, "$1\n$2\n$3\n", text, match)
	}
	if blocks == nil {
		return nil, errors.Errorf("%s holds no PEM block without headers", store)
	}
	return blocks, nil
}
