package quorum

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/pkg/errors"
)

const idleTimeout = time.Minute

// link sends requests to single members.
type link struct{ transport *http.Transport }

func newLink(config *tls.Config, dial dialer) *link {
	dial = secured(config, dial)
	return &link{&http.Transport{
		MaxIdleConnsPerHost: 8, IdleConnTimeout: idleTimeout, DisableCompression: true,
		// The dialer does the TLS, so that a failed handshake counts as not sent.
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dial(ctx, network, addr)
			if err != nil {
				return nil, &problem{Message: err.Error(), Elsewhere: true}
			}
			return conn, nil
		},
	}}
}

func (l *link) close() { l.transport.CloseIdleConnections() }

func marshal(request any) ([]byte, error) {
	body, err := json.Marshal(request)
	if len(body) > maxBody {
		return nil, errTooLarge()
	}
	return body, errors.WithStack(err)
}

// open returns the body of a reply of 200. A member's other answers, and a
// failure to connect, are a *problem.
func (l *link) open(ctx context.Context, addr, path string, body []byte) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, (&url.URL{Scheme: "http", Host: addr, Path: path}).String(), bytes.NewReader(body))
	if err != nil {
		return nil, errors.WithStack(err)
	}
	req.Header.Set("Content-Type", jsonType)
	response, err := l.transport.RoundTrip(req)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	var p problem
	if text, err := decode(response.Body, &p); err != nil || p.Message == "" {
		return nil, errors.Errorf("unexpected answer %s: %.200q", response.Status, text)
	}
	return nil, &p
}

func (l *link) post(ctx context.Context, addr, path string, request []byte, reply any) error {
	body, err := l.open(ctx, addr, path, request)
	if err == nil {
		_, err = decode(body, reply)
	}
	return err
}

func decode(body io.ReadCloser, into any) (text []byte, err error) {
	defer body.Close()
	if text, err = io.ReadAll(io.LimitReader(body, maxBody)); err == nil {
		err = json.Unmarshal(text, into)
	}
	return text, errors.Wrap(err, "read the reply")
}
