package kafkatest

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pkg/errors"
)

// startTimeout allows for a machine that is busy with other tests.
const startTimeout = 2 * time.Minute

// Server is a controller or a broker. Call its methods one at a time.
type Server struct {
	ID int32
	// Addr is the host and port of its first listener.
	Addr string
	// Settings are written to the file at ConfigPath by each Format and Start.
	Settings map[string]string

	cluster  *Cluster
	home     string
	jvmFlags []string
	main     []string
	cmd      *exec.Cmd
	exited   chan struct{}
}

// ConfigPath returns the path of the server's server.properties.
func (s *Server) ConfigPath() string { return filepath.Join(s.home, "server.properties") }

// Dirs returns the server's log.dirs.
func (s *Server) Dirs() []string { return strings.Split(s.Settings["log.dirs"], ",") }

func (s *Server) logPath() string { return filepath.Join(s.home, "server.log") }

// Log returns what the server has printed since it last started.
func (s *Server) Log() string {
	text, err := os.ReadFile(s.logPath())
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (s *Server) logTail() string {
	text := s.Log()
	return text[max(0, len(text)-4000):]
}

// WriteConfig writes Settings to the file at ConfigPath.
func (s *Server) WriteConfig() error {
	escape := strings.NewReplacer(`\`, `\\`, "\n", `\n`)
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(s.Settings)) {
		fmt.Fprintf(&text, "%s=%s\n", key, escape.Replace(s.Settings[key]))
	}
	if err := os.MkdirAll(s.home, 0o755); err != nil {
		return errors.WithStack(err)
	}
	return errors.WithStack(os.WriteFile(s.ConfigPath(), []byte(text.String()), 0o600))
}

// Format runs kafka-storage format on the server's directories.
func (s *Server) Format(ctx context.Context, args ...string) error {
	if err := s.WriteConfig(); err != nil {
		return err
	}
	args = append([]string{"format", "--config", s.ConfigPath(), "--cluster-id", s.cluster.ID}, args...)
	_, err := s.cluster.Tool(ctx, Storage, args...)
	return err
}

// Start starts the server, or starts it again, and waits until it serves. If
// Kafka refuses to start, the error holds the end of its log.
func (s *Server) Start(ctx context.Context) error {
	if s.Running() {
		return errors.Errorf("node %d is already running", s.ID)
	}
	if err := s.WriteConfig(); err != nil {
		return err
	}
	log, err := os.Create(s.logPath())
	if err != nil {
		return errors.WithStack(err)
	}
	defer log.Close()
	const logger = "-Dorg.slf4j.simpleLogger."
	cmd := s.cluster.Java(context.WithoutCancel(ctx), slices.Concat(s.jvmFlags, []string{
		logger + "showDateTime=true", logger + "dateTimeFormat=HH:mm:ss.SSS",
		logger + "defaultLogLevel=" + s.cluster.logLevel, logger + "log.kafka.server.KafkaRaftServer=info",
	}, s.main, []string{s.ConfigPath()})...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return errors.Wrap(err, "start Java")
	}
	exited := make(chan struct{})
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // the log says why it ended
		close(exited)
	}()

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for !strings.Contains(s.Log(), "Kafka Server started") {
		select {
		case <-exited:
			return errors.Errorf("node %d exited at start-up:\n%s", s.ID, s.logTail())
		case <-ctx.Done():
			s.Kill()
			return errors.Wrapf(ctx.Err(), "node %d did not start:\n%s", s.ID, s.logTail())
		case <-time.After(pollInterval):
		}
	}
	return nil
}

// Running reports whether the server's process is alive.
func (s *Server) Running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.cmd != nil
	}
}

// PID returns the process ID of a server that has been started.
func (s *Server) PID() int { return s.cmd.Process.Pid }

// Signal sends a signal to a running server. SIGSTOP makes it hang.
func (s *Server) Signal(sig os.Signal) error {
	if !s.Running() {
		return errors.Errorf("node %d is not running", s.ID)
	}
	return errors.WithStack(s.cmd.Process.Signal(sig))
}

// Stop shuts the server down cleanly, and kills it if ctx ends first.
func (s *Server) Stop(ctx context.Context) error {
	defer s.Kill()
	if err := s.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-s.exited:
		return nil
	case <-ctx.Done():
		return errors.Wrapf(ctx.Err(), "node %d did not stop:\n%s", s.ID, s.logTail())
	}
}

// Kill ends the server as a crash would, if it is running.
func (s *Server) Kill() {
	if s.Running() {
		_ = s.cmd.Process.Kill() // it may have just exited
		<-s.exited
	}
}

// freeAddr returns an unused loopback address. Its port lies below the range
// of outgoing connections, so none takes it while a server restarts.
func freeAddr() (string, error) {
	var err error
	for range 100 {
		var l net.Listener
		l, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", 10000+rand.IntN(22000)))
		if err == nil {
			return l.Addr().String(), l.Close()
		}
	}
	return "", errors.Wrap(err, "find a free port")
}
