package kraft

import (
	"crypto/x509"
	"encoding/pem"

	"github.com/pkg/errors"
	"software.sslmate.com/src/go-pkcs12"
)

// jksMagic starts a store in Java's own format.
var jksMagic = []byte{0xfe, 0xed, 0xfe, 0xed}

// pkcs12Blocks returns a store's certificates as PEM. For a key store those are the
// key's chain, and the key follows them.
func pkcs12Blocks(store []byte, password string, isKeyStore bool) ([]byte, error) {
	key, leaf, rest, err := pkcs12.DecodeChain(store, password)
	certs := append([]*x509.Certificate{leaf}, rest...)
	// One file often serves as both stores, so a trust store may or may not hold a key.
	if err != nil && !isKeyStore {
		certs, err = pkcs12.DecodeTrustStore(store, password)
	}
	if err != nil {
		return nil, errors.WithStack(err)
	}
	if len(certs) == 0 {
		return nil, errors.New("it holds no certificate")
	}
	var blocks []byte
	for _, cert := range certs {
		blocks = append(blocks, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	if !isKeyStore {
		return blocks, nil
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	return append(blocks, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})...), nil
}
