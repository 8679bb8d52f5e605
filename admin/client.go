package admin

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
)

// Client calls a node's handler. It is safe for concurrent use. The node's errors keep their
// message, and work with errors.Is and errcode.Of.
//
// A call has no timeout but that of its context. Ending that cancels a move or a drain.
type Client struct {
	http *http.Client
	// base begins each URL, and where names the node in errors.
	base, where string
}

// NewClient returns a client of the node at a Unix socket. It connects when it is first used.
func NewClient(socket string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return dialSocket(ctx, socket) }
	return newClient("http://node", socket, &http.Transport{DialContext: dial})
}

// NewTLSClient returns a client of the handler at an https URL. config holds the operator's certificate.
func NewTLSClient(address string, config *tls.Config) (*Client, error) {
	if u, err := url.Parse(address); err != nil || u.Scheme != "https" || u.Host == "" {
		return nil, errors.Errorf("%q is not an https URL", address)
	}
	return newClient(strings.TrimSuffix(address, "/"), address, &http.Transport{TLSClientConfig: config}), nil
}

func newClient(base, where string, transport *http.Transport) *Client {
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Client{http: &http.Client{Transport: transport, CheckRedirect: stay}, base: base, where: where}
}

// Close closes the connections that no call is using.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Status returns [logdirs.Node.Status].
func (c *Client) Status(ctx context.Context) (s logdirs.Status, err error) {
	err = c.get(ctx, "/v1/status", s.UnmarshalJSON)
	return s, err
}

// Summary returns [logdirs.Node.Summary].
func (c *Client) Summary(ctx context.Context) (s logdirs.Status, err error) {
	err = c.get(ctx, "/v1/summary", s.UnmarshalJSON)
	return s, err
}

// LogDirs returns each directory with its replicas and their sizes. It waits two seconds at most
// for a disk that hangs, and leaves the sizes there unknown.
func (c *Client) LogDirs(ctx context.Context) (dirs []LogDirDescription, err error) {
	err = c.get(ctx, "/v1/log-dirs", func(data []byte) error { return json.Unmarshal(data, &dirs) })
	return dirs, err
}

// Live returns nil unless the node has stopped.
func (c *Client) Live(ctx context.Context) error { return c.get(ctx, "/live", readOutcome) }

// Ready returns nil if the node is unfenced, and has a directory that is not offline.
func (c *Client) Ready(ctx context.Context) error { return c.get(ctx, "/ready", readOutcome) }

// Move calls [logdirs.Node.Move]. progress may be nil, and is called on the caller's goroutine.
func (c *Client) Move(ctx context.Context, topic string, index int32, dir string, progress func(Progress)) error {
	return c.call(ctx, callMove, arguments{Topic: topic, Index: &index, Dir: dir}, progress)
}

// Drain cordons all the directories, and then calls [logdirs.Node.DrainDir] for each. progress is
// as for [Client.Move].
func (c *Client) Drain(ctx context.Context, dirs []string, progress func(Progress)) error {
	return c.call(ctx, callDrain, arguments{Dirs: dirs}, progress)
}

// Restore calls [logdirs.Node.RestoreDir].
func (c *Client) Restore(ctx context.Context, dir string) error {
	return c.call(ctx, callRestore, arguments{Dir: dir}, nil)
}

// Replace calls [logdirs.Node.ReplaceDir].
func (c *Client) Replace(ctx context.Context, dir string) error {
	return c.call(ctx, callReplace, arguments{Dir: dir}, nil)
}

// Retire calls [logdirs.Node.RetireDir].
func (c *Client) Retire(ctx context.Context, dir string) error {
	return c.call(ctx, callRetire, arguments{Dir: dir}, nil)
}

// Add calls [logdirs.Node.AddDir]. The path must be absolute.
func (c *Client) Add(ctx context.Context, dir string) error {
	return c.call(ctx, callAdd, arguments{Dir: dir}, nil)
}

// Cordon calls [logdirs.Node.CordonDir].
func (c *Client) Cordon(ctx context.Context, dir string) error {
	return c.call(ctx, callCordon, arguments{Dir: dir}, nil)
}

// Uncordon calls [logdirs.Node.UncordonDir].
func (c *Client) Uncordon(ctx context.Context, dir string) error {
	return c.call(ctx, callUncordon, arguments{Dir: dir}, nil)
}

// AcceptLoss calls [logdirs.Node.AcceptLoss], which loses acknowledged records.
func (c *Client) AcceptLoss(ctx context.Context, topic string, index int32) error {
	return c.call(ctx, callAcceptLoss, arguments{Topic: topic, Index: &index}, nil)
}

func (c *Client) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if failed := new(url.Error); errors.As(err, &failed) {
		err = failed.Err // The URL of a socket says nothing.
	}
	return resp, errors.WithMessagef(err, "reach the node at %s", c.where)
}

func (c *Client) get(ctx context.Context, path string, read func([]byte) error) error {
	resp, err := c.send(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return c.follow(ctx, resp, nil)
	}
	data, err := io.ReadAll(resp.Body)
	if err == nil {
		err = read(data)
	}
	return errors.WithMessagef(err, "read the answer of the node at %s", c.where)
}

func readOutcome(data []byte) error {
	var r report
	if err := json.Unmarshal(data, &r); err != nil || r.Done {
		return err
	}
	return errors.New("it is not a node's")
}

func (c *Client) call(ctx context.Context, name call, args arguments, progress func(Progress)) error {
	body, err := json.Marshal(args)
	if err != nil {
		return err
	}
	resp, err := c.send(ctx, http.MethodPost, "/v1/"+string(name), body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return c.follow(ctx, resp, progress)
}

// follow reads reports up to the outcome. An answer without one is never taken for success.
func (c *Client) follow(ctx context.Context, resp *http.Response, progress func(Progress)) error {
	lines, ok := json.NewDecoder(resp.Body), resp.StatusCode == http.StatusOK
	for {
		var r report
		switch err := lines.Decode(&r); {
		case r.Done && (ok || r.Err != ""):
			return r.err()
		case err != nil && ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil && !ok:
			return errors.Errorf("%s answered %s, which no node does", c.where, resp.Status)
		case err != nil:
			return errors.WithMessagef(err, "the node at %s broke off, so the outcome is unknown", c.where)
		case r.Progress != nil && progress != nil:
			progress(*r.Progress)
		}
	}
}
