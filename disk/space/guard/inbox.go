package guard

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
)

const maxPostBytes = 4096

// Inbox is an http.Handler that takes the figures that hosts post about
// themselves, with the header "Authorization: Bearer TOKEN" and a body such as
//
//	{"host": "solr-1", "bytes": 1000000, "free_bytes": 250000}
//
// The fields "inodes" and "free_inodes" are optional. The hosts are named in
// advance, so that one that never posts is missed.
type Inbox struct {
	token [sha256.Size]byte // hashed, so that comparing does not leak its length
	hosts map[string]*posted
}

// posted is the source for one host.
type posted struct{ latest atomic.Pointer[Figure] }

func (p *posted) Measure(context.Context) (Figure, error) {
	if figure := p.latest.Load(); figure != nil {
		return *figure, nil
	}
	return Figure{}, errNoFigureYet
}

// NewInbox returns an inbox for the named hosts. White space around the token
// is ignored, as it is in a header.
func NewInbox(token string, hosts ...string) (*Inbox, error) {
	if token = strings.TrimSpace(token); token == "" {
		return nil, errors.New("guard: the inbox's token is empty")
	}
	in := &Inbox{sha256.Sum256([]byte(token)), map[string]*posted{}}
	for _, host := range hosts {
		if host == "" {
			return nil, errors.New("guard: a host's name is empty")
		}
		in.hosts[host] = &posted{}
	}
	return in, nil
}

// Sources returns a new map with a source for each host, for [Config.Sources].
func (in *Inbox) Sources() map[string]Source {
	sources := make(map[string]Source, len(in.hosts))
	for host, source := range in.hosts {
		sources[host] = source
	}
	return sources
}

// ServeHTTP replies 204 to a good post. Any other leaves the figures as they
// were.
func (in *Inbox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !in.authorized(r) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		replyError(w, http.StatusUnauthorized, "bad_token", "send the shared token as \"Authorization: Bearer TOKEN\"")
		return
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		replyError(w, http.StatusMethodNotAllowed, "bad_method", "use POST")
		return
	}
	host, figure, err := parsePost(http.MaxBytesReader(w, r.Body, maxPostBytes))
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		replyError(w, http.StatusRequestEntityTooLarge, "bad_figure", fmt.Sprintf("a post has at most %d bytes", maxPostBytes))
	case err != nil:
		replyError(w, http.StatusBadRequest, "bad_figure", err.Error())
	case in.hosts[host] == nil:
		replyError(w, http.StatusNotFound, "unknown_host", fmt.Sprintf("the guard does not expect a host named %q", host))
	default:
		in.hosts[host].latest.Store(&figure)
		w.WriteHeader(http.StatusNoContent)
	}
}

func (in *Inbox) authorized(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	sum := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return subtle.ConstantTimeCompare(sum[:], in.token[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}

func parsePost(body io.Reader) (host string, figure Figure, err error) {
	text, err := io.ReadAll(body)
	if err != nil {
		return "", figure, errors.WithStack(err)
	}
	const absent = -1 << 63
	post := struct {
		Host string `json:"host"`
		usageJSON
	}{usageJSON: usageJSON{Bytes: absent, FreeBytes: absent, FreeInodes: absent}}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &post); err != nil {
		return "", figure, errors.Wrap(err, "the body must be one JSON object in UTF-8, with whole numbers")
	}
	switch {
	case post.Host == "" || post.Bytes == absent || post.FreeBytes == absent:
		return "", figure, errors.New(`"host", "bytes" and "free_bytes" are required`)
	case post.Inodes == 0 && post.FreeInodes <= 0:
		post.FreeInodes = 0
	case post.Inodes == 0 || post.FreeInodes == absent:
		return "", figure, errors.New(`"inodes" and "free_inodes" go together`)
	}
	figure = Figure{Usage: disk.Usage(post.usageJSON), Time: time.Now()}
	return post.Host, figure, validateUsage(figure.Usage)
}
