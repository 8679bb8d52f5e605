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
	"strconv"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/controller"
)

const (
	idleTimeout = time.Minute
	portHint    = "the address must be a logdirs member's client port, not its raft port or Kafka's, with TLS on both sides or neither"
)

// link sends requests to single members.
type link struct {
	transport *http.Transport
	// cluster is the cluster ID that requests name, if they name one.
	cluster atomic.Pointer[string]
	// heard, if set, sees the header of each reply and can reject it.
	heard func(http.Header) error
}

func newLink(config *tls.Config, dial dialer) *link {
	dial = secured(config, dial)
	return &link{transport: &http.Transport{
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
	req.Header.Set(headerFormat, strconv.Itoa(controller.LatestFormat))
	if id := l.cluster.Load(); id != nil {
		req.Header.Set(headerCluster, url.QueryEscape(*id))
	}
	response, err := l.transport.RoundTrip(req)
	if errors.As(err, new(*problem)) || err != nil && ctx.Err() != nil {
		return nil, errors.WithStack(err)
	} else if err != nil {
		return nil, errors.Wrap(err, "no reply ("+portHint+")")
	}
	if l.heard != nil {
		if err := l.heard(response.Header); err != nil {
			_ = response.Body.Close()
			return nil, err
		}
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	var p problem
	if text, err := decode(response.Body, &p); err != nil || p.Message == "" {
		return nil, errors.Errorf("unexpected answer %s (%s): %.200q", response.Status, portHint, text)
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
	text, err = io.ReadAll(io.LimitReader(body, maxBody))
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	return text, errors.Wrap(err, "read the reply")
}
