//go:build kafka && linux

package compattest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

// brokerUID is the user and the group that Kafka runs as, if the test runs as root.
const brokerUID = 54321

// starter is one JVM in which Kafka's own server starts and stops many times, as a user who
// is not root. It speaks with testdata/Starter.java.
type starter struct {
	ctx   context.Context //nolint:containedctx // The JVM outlives the subtest that starts it.
	kafka kafkatest.Kafka
	// home is a temporary folder that the broker's user can reach.
	home string
	// addrs are for the servers' listeners.
	addrs [2]string

	jvm     *exec.Cmd
	stops   int
	input   io.Writer
	answers *bufio.Reader
}

func newStarter(t *testing.T) *starter {
	if !kafkatest.AtLeast(4, 4) {
		t.Skip("verify predicts Kafka 4.4") //nolint:forbidigo // Only $KAFKA_VERSION leads here, and an older release validates otherwise.
	}
	installed, err := kafkatest.Install(t.Context())
	require.NoError(t, err)
	s := &starter{ctx: t.Context(), kafka: *installed}
	s.home, err = os.MkdirTemp("", "starter") //nolint:usetesting // Only its owner can enter a test's own folder.
	require.NoError(t, err)
	t.Cleanup(func() {
		s.kill()
		removeTree(t, s.home)
	})
	require.NoError(t, os.Chmod(s.home, 0o755))

	// The cache folder is as private as its owner's home.
	jars := filepath.Join(s.home, "jars")
	require.NoError(t, os.CopyFS(jars, os.DirFS(filepath.Dir(installed.Classpath))))
	s.kafka.Classpath = filepath.Join(jars, "*") + ":" + jars
	out, err := exec.CommandContext(t.Context(), "javac", "-J-XX:TieredStopAtLevel=1", "-proc:none",
		"-cp", s.kafka.Classpath, "-d", jars, "testdata/Starter.java").CombinedOutput()
	require.NoError(t, err, "%s", out)

	// These ports lie below those of outgoing connections, so none takes them between two starts.
	for i, port := 0, 10000+os.Getpid()%20000; i < len(s.addrs); port++ {
		if addr := fmt.Sprint("127.0.0.1:", port); isFree(addr) {
			s.addrs[i] = addr
			i++
		}
	}
	return s
}

func isFree(addr string) bool {
	l, err := net.Listen("tcp", addr)
	return err == nil && l.Close() == nil
}

// asBroker has a command run as the broker's user.
func asBroker(cmd *exec.Cmd) *exec.Cmd {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: brokerUID, Gid: brokerUID}
	}
	return cmd
}

// giveToBroker hands a tree to the broker's user.
func giveToBroker(t *testing.T, root string) {
	if os.Geteuid() == 0 {
		chownTree(t, root, brokerUID)
	}
}

func chownTree(t *testing.T, root string, uid int) {
	require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error { return os.Lchown(path, uid, uid) }))
}

// removeTree also removes the folders that a test has closed to their owner.
func removeTree(t *testing.T, root string) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o755) // The removal reports what matters.
		}
		return nil
	})
	require.NoError(t, os.RemoveAll(root))
}

func (s *starter) logPath() string { return filepath.Join(s.home, "kafka.log") }

// ask sends a command, to a new JVM if there is none.
func (s *starter) ask(t *testing.T, words ...string) string {
	if s.jvm == nil {
		log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		require.NoError(t, err)
		defer log.Close()
		jvm := asBroker(s.kafka.Java(s.ctx, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "Starter"))
		jvm.Dir, jvm.Stderr = s.home, log
		s.input, err = jvm.StdinPipe()
		require.NoError(t, err)
		output, err := jvm.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, jvm.Start())
		s.jvm, s.answers = jvm, bufio.NewReader(output)
	}
	_, err := fmt.Fprintln(s.input, strings.Join(words, "\t"))
	require.NoError(t, err)
	answer, err := s.answers.ReadString('\n')
	if err != nil {
		s.kill()
		t.Fatalf("the JVM ended during %q:\n%s", words, s.takeLog(t))
	}
	return strings.TrimSpace(answer)
}

// takeLog returns the errors that Kafka has logged since the last call, without their stacks.
func (s *starter) takeLog(t *testing.T) string {
	data, err := os.ReadFile(s.logPath())
	require.NoError(t, err)
	require.NoError(t, os.Truncate(s.logPath(), 0))
	var text strings.Builder
	for line := range strings.Lines(string(data)) {
		if !strings.HasPrefix(line, "\t") && text.Len() < 2000 {
			text.WriteString(line)
		}
	}
	return text.String()
}

// stop stops every server. A start that failed half way may leave what only a new JVM is rid of.
func (s *starter) stop(t *testing.T) {
	if s.jvm == nil {
		return
	}
	// Each start leaves a little memory behind.
	const stopsPerJVM = 150
	s.stops++
	if answer := s.ask(t, "stop"); answer != "stopped" || s.stops%stopsPerJVM == 0 || !isFree(s.addrs[0]) || !isFree(s.addrs[1]) {
		t.Log("the next start gets a new JVM:", answer)
		s.kill()
	}
}

func (s *starter) kill() {
	if s.jvm != nil {
		_ = s.jvm.Process.Kill() // It may have ended already.
		_ = s.jvm.Wait()         // It was killed.
		s.jvm = nil
	}
}
