package admin

import (
	"crypto/x509"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/heartbeat"
)

// Config holds a handler's settings. Only Node is required.
type Config struct {
	Node *logdirs.Node
	// Copy copies a replica for a move or a drain, which are refused without it. It is
	// [logdirs.CopyFiles] for a host whose replicas are plain files.
	Copy logdirs.CopyFunc
	// ClientCAs issue the certificates of operators who come over TLS. Whoever has one may do
	// anything, so do not use the authority of the cluster's clients. The server has to ask for
	// certificates, as with tls.VerifyClientCertIfGiven. If it is nil, nobody is an operator over TCP.
	ClientCAs *x509.CertPool
}

type handler struct {
	cfg   Config
	sizer sizer
	// calls has a token for each call under way.
	calls chan struct{}
}

// NewHandler returns the handler of a node. docs/admin.md lists its paths. To mount it below a
// prefix, use [http.StripPrefix].
func NewHandler(cfg Config) (http.Handler, error) {
	if cfg.Node == nil {
		return nil, errors.New("admin.Config: Node is not set")
	}
	h := &handler{cfg: cfg, calls: make(chan struct{}, maxCalls)}
	operators := http.NewServeMux()
	operators.HandleFunc("GET /v1/status", func(w http.ResponseWriter, _ *http.Request) { writeStatus(w, cfg.Node.Status()) })
	operators.HandleFunc("GET /v1/summary", func(w http.ResponseWriter, _ *http.Request) { writeStatus(w, cfg.Node.Summary()) })
	operators.HandleFunc("GET /v1/log-dirs", h.logDirs)
	operators.HandleFunc("POST /v1/{call}", h.call)

	anyone := http.NewServeMux()
	anyone.HandleFunc("GET /live", check(h.live))
	anyone.HandleFunc("GET /ready", check(h.ready))
	anyone.Handle("GET /metrics", MetricsHandler(NewCollector(cfg.Node)))
	anyone.Handle("/v1/", h.guard(operators))
	// A browser presents its user's certificate on behalf of any page.
	return http.NewCrossOriginProtection().Handler(anyone), nil
}

// guard lets only operators through.
func (h *handler) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, owner := r.Context().Value(http.LocalAddrContextKey).(ownerAddr)
		if !owner && !h.certified(r) {
			refuse(w, http.StatusForbidden, errors.Wrap(errcode.ClusterAuthorizationFailed,
				"use the node's admin socket, or an operator's client certificate"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// certified verifies the caller's certificate itself, since the server may trust more issuers.
func (h *handler) certified(r *http.Request) bool {
	if h.cfg.ClientCAs == nil || r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return false
	}
	options := x509.VerifyOptions{
		Roots: h.cfg.ClientCAs, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	for _, issuer := range r.TLS.PeerCertificates[1:] {
		options.Intermediates.AddCert(issuer)
	}
	_, err := r.TLS.PeerCertificates[0].Verify(options)
	return err == nil
}

// live does not look at the disks, because a restart mends none.
func (h *handler) live() error {
	if h.cfg.Node.Err() != nil {
		return errors.New("the node has stopped")
	}
	return nil
}

func (h *handler) ready() error {
	s := h.cfg.Node.Summary()
	switch {
	case s.Phase != heartbeat.Running:
		return errors.Errorf("the node is %s", s.Phase)
	case !slices.ContainsFunc(s.Dirs, func(d logdirs.DirStatus) bool { return !d.State.Offline() }):
		return errors.New("every log directory is offline")
	}
	return nil
}

func check(test func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := test(); err != nil {
			refuse(w, http.StatusServiceUnavailable, err)
			return
		}
		writeJSON(w, http.StatusOK, outcome(nil))
	}
}

func (h *handler) logDirs(w http.ResponseWriter, r *http.Request) {
	s := h.cfg.Node.Status()
	if s.Err != nil {
		refuse(w, http.StatusServiceUnavailable, s.Err)
		return
	}
	writeJSON(w, http.StatusOK, h.sizer.list(r.Context(), h.cfg.Node, s))
}

// writeStatus calls MarshalJSON itself, because an encoder would parse its result once more.
func writeStatus(w http.ResponseWriter, s logdirs.Status) {
	data, err := s.MarshalJSON()
	if err != nil {
		refuse(w, http.StatusInternalServerError, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(data) // It fails only if the caller has gone.
}

func refuse(w http.ResponseWriter, status int, err error) { writeJSON(w, status, outcome(err)) }

func writeJSON[T report | []LogDirDescription](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the caller has gone.
}
