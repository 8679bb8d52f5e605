// Diskguard is a reverse proxy that refuses writes while the disks behind it
// are short of space. It suits Elasticsearch, Solr and the like.
//
//	diskguard -upstream http://127.0.0.1:8983 -rules solr -path /var/solr/data
//
// See docs/guard.md, or run it with -h.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/sync/errgroup"

	"github.com/logdirs/logdirs/disk/space/guard"
)

func main() {
	o, err := parseOptions(os.Args[1:], os.Getenv, os.Stdout)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	exitOn(err, 2)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	exitOn(run(ctx, o, func(proxy, admin net.Addr) {
		slog.Info("listening", "proxy", proxy, "admin", admin, "upstream", o.upstream)
	}), 1)
}

func exitOn(err error, status int) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "diskguard:", err)
		os.Exit(status)
	}
}

// run serves until ctx ends.
func run(ctx context.Context, o options, listening func(proxy, admin net.Addr)) error {
	group, ctx := errgroup.WithContext(ctx)
	g, err := guard.New(ctx, o.guard)
	if err != nil {
		return err
	}
	// The guard's own endpoints have their own port, so they hide no path of
	// the upstream and the proxy's clients cannot reach them.
	admin := http.NewServeMux()
	admin.Handle("GET /health", g.Health())
	if o.inbox != nil {
		admin.Handle("/figures", o.inbox)
	}

	proxyListener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return errors.Wrap(err, "-listen")
	}
	defer proxyListener.Close()
	adminListener, err := net.Listen("tcp", o.admin)
	if err != nil {
		return errors.Wrap(err, "-admin")
	}
	listening(proxyListener.Addr(), adminListener.Addr())

	// A bulk upload may take any time, but a posted figure may not.
	serve(ctx, group, proxyListener, &http.Server{Handler: g.Wrap(newProxy(o.upstream))})
	serve(ctx, group, adminListener, &http.Server{Handler: admin, ReadTimeout: 10 * time.Second})
	return group.Wait()
}

func newProxy(upstream *url.URL) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstream)
			r.SetXForwarded()
			// ReverseProxy would silently drop a parameter that Go cannot parse,
			// such as a query with a semicolon.
			r.Out.URL.RawQuery = r.In.URL.RawQuery
		},
		Transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
			TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConnsPerHost: 256,
			IdleConnTimeout:     time.Minute,
			DisableCompression:  true,
		},
	}
}

// serve runs a server until ctx ends, and then lets its requests finish.
func serve(ctx context.Context, group *errgroup.Group, l net.Listener, server *http.Server) {
	server.ReadHeaderTimeout, server.IdleTimeout = 10*time.Second, 2*time.Minute
	group.Go(func() error {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		return errors.Wrap(server.Shutdown(grace), "wait for requests to finish")
	})
}
