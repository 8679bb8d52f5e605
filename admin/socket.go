package admin

import (
	"context"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/pkg/errors"
)

// maxSocketPath is the longest path that every system takes as a socket's address.
const maxSocketPath = 103

// Serve serves a node's handler on the socket that [Listen] makes at path, until the result is
// closed. Closing it cancels the calls under way.
func Serve(path string, cfg Config) (*http.Server, error) {
	handler, err := NewHandler(cfg)
	if err != nil {
		return nil, err
	}
	listener, err := Listen(path)
	if err != nil {
		return nil, err
	}
	serving := make(chan struct{})
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		// The server calls this once it knows the listener, and so would close it.
		BaseContext: func(net.Listener) context.Context { close(serving); return context.Background() },
	}
	go server.Serve(listener) //nolint:errcheck // It ends when the server is closed.
	<-serving
	return server, nil
}

// Listen makes a Unix socket that only this process's user, and root, can open at any moment.
// A node's handler takes each caller on it for an operator.
//
// It replaces a socket that a dead process has left, but neither one in use nor any other file.
// The path may be longer than a socket's address. Closing the listener removes the socket.
func Listen(path string) (net.Listener, error) {
	listener, err := listen(path)
	if err != nil {
		return nil, errors.WithMessagef(err, "listen on %s", path)
	}
	return listener, nil
}

func listen(path string) (*ownerListener, error) {
	if runtime.GOOS == "windows" {
		return nil, errors.New("a mode guards no socket on Windows: use client certificates")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// The socket is made in a folder that nobody else can enter, and gets its name once it has its mode.
	private, err := os.MkdirTemp(filepath.Dir(path), ".admin")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(private)
	hidden := filepath.Join(private, "s")
	inner, err := viaShortPath(hidden, func(short string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: short, Net: "unix"})
	})
	if err != nil {
		return nil, err
	}
	inner.SetUnlinkOnClose(false)
	l := &ownerListener{Listener: inner, path: path}
	l.file, err = os.Lstat(hidden)
	if err == nil {
		err = os.Chmod(hidden, 0o600)
	}
	if err == nil {
		err = os.Link(hidden, path) // Unlike a rename, it replaces nothing.
	}
	if err != nil {
		inner.Close()
		return nil, err
	}
	return l, nil
}

func removeStale(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return errors.New("something other than a socket is there")
	}
	conn, err := dialSocket(context.Background(), path)
	switch {
	case err == nil:
		conn.Close()
		return errors.New("another process is serving there")
	case errors.Is(err, syscall.ECONNREFUSED):
		return os.Remove(path)
	}
	return err
}

func dialSocket(ctx context.Context, path string) (net.Conn, error) {
	return viaShortPath(path, func(short string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", short) })
}

// viaShortPath calls use with a path to the same file that fits a socket's address. If need be
// it leads through symbolic links in a private folder of /tmp, since TMPDIR can be long too.
func viaShortPath[T any](path string, use func(short string) (T, error)) (none T, err error) {
	path, err = filepath.Abs(path)
	if err != nil {
		return none, err
	}
	if len(path) <= maxSocketPath {
		return use(path)
	}
	links, err := os.MkdirTemp("/tmp", "logdirs")
	if err != nil {
		return none, errors.WithMessage(err, "shorten the socket's path")
	}
	defer os.RemoveAll(links)
	// Binding follows no link in the last element, and connecting does.
	link := filepath.Join(links, "l")
	target, short := filepath.Dir(path), filepath.Join(link, filepath.Base(path))
	if len(short) > maxSocketPath {
		target, short = path, link
	}
	if err := os.Symlink(target, link); err != nil {
		return none, errors.WithMessage(err, "shorten the socket's path")
	}
	return use(short)
}

// ownerAddr is the local address of a connection that only the socket's owner could have made.
// The HTTP server passes it to the handler, and no other package can make one.
type ownerAddr string

func (ownerAddr) Network() string  { return "unix" }
func (a ownerAddr) String() string { return string(a) }

type ownerListener struct {
	net.Listener
	path   string
	file   fs.FileInfo
	remove sync.Once
}

func (l *ownerListener) Addr() net.Addr { return ownerAddr(l.path) }

func (l *ownerListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return ownerConn{conn, ownerAddr(l.path)}, nil
}

// Close leaves a socket alone that another process has put in this one's place.
func (l *ownerListener) Close() error {
	l.remove.Do(func() {
		if now, err := os.Lstat(l.path); err == nil && os.SameFile(now, l.file) {
			os.Remove(l.path) // The next Listen removes one that is left.
		}
	})
	return l.Listener.Close()
}

type ownerConn struct {
	net.Conn
	addr ownerAddr
}

func (c ownerConn) LocalAddr() net.Addr { return c.addr }
