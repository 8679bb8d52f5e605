package main

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"strings"
	"time"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"

	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/internal/textfile"
)

// withQuorum gives cmd the flags that reach a quorum, and has it run with a client.
func withQuorum(cmd *cobra.Command, run func(client *quorum.Client, args []string) error) *cobra.Command {
	flags := cmd.Flags()
	members := flags.StringSlice("controllers", nil, "the `HOST:PORT` of one or more controllers, separated by commas")
	timeout := flags.Duration("timeout", 9*time.Second, "how long to look for the active controller")
	ca := flags.String("tls-ca", "", "the PEM `FILE` of the authority that signs the controllers' certificates")
	cert := flags.String("tls-cert", "", "the PEM `FILE` of this client's certificate")
	key := flags.String("tls-key", "", "the PEM `FILE` of its private key")
	cmd.MarkFlagsRequiredTogether("tls-ca", "tls-cert", "tls-key")
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		cfg := quorum.ClientConfig{Timeout: *timeout / 3}
		for _, member := range *members {
			cfg.Members = append(cfg.Members, strings.TrimSpace(member))
		}
		switch {
		case len(cfg.Members) == 0:
			return usagef("name the controllers with --controllers")
		case cfg.Timeout <= 0:
			return usagef("--timeout is %s: want more", *timeout)
		case flags.Changed("tls-ca"):
			cfg.TLS, err = loadTLS(*ca, *cert, *key)
			if err != nil {
				return err
			}
		}
		client, err := quorum.NewClient(cfg)
		if err != nil {
			return usageError{err}
		}
		defer client.Close()
		return run(client, args)
	}
	return cmd
}

func loadTLS(ca, cert, key string) (*tls.Config, error) {
	pem := map[string][]byte{}
	for _, name := range []string{ca, cert, key} {
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, errors.Wrap(err, "read the TLS files")
		}
		text, _ := textfile.Decode(data, unicode.UTF8)
		pem[name] = []byte(text)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem[ca]) {
		return nil, errors.Errorf("--tls-ca %s holds no certificate in PEM", ca)
	}
	pair, err := tls.X509KeyPair(pem[cert], pem[key])
	if err != nil {
		return nil, errors.Wrapf(err, "--tls-cert %s with --tls-key %s", cert, key)
	}
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}, nil
}
