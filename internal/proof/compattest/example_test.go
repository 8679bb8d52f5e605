//go:build kafka && linux

package compattest

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

// example is a process of examples/broker, on the server.properties of a Kafka broker.
type example struct {
	*broker
	program program
	process *exec.Cmd
}

func (c *cluster) newExample(t *testing.T, id int32) *example {
	e := &example{broker: c.newBroker(t, id, tempDirs(t, 2)...), program: build(t, "examples/broker")}
	build(t, "cmd/logdirs").run(t, 0, "format", "-c", e.ConfigPath(), "-t", c.ID)
	return e
}

func (e *example) start(t *testing.T) {
	process := e.program.command(t, "join", e.ConfigPath())
	process.Stderr = t.Output()
	out, err := process.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, process.Start())
	t.Cleanup(func() { _ = process.Wait() }) // The test's end kills it.
	e.process = process
	var id int32
	var cluster string
	_, err = fmt.Fscanf(out, "broker %d has joined cluster %s\n", &id, &cluster)
	require.NoError(t, err)
	require.Equal(t, e.cluster.ID, cluster)
}

// Signal sends a signal to the process.
func (e *example) Signal(sig os.Signal) error { return e.process.Process.Signal(sig) }

func (e *example) stop(t *testing.T) {
	require.NoError(t, e.Signal(os.Interrupt))
	require.NoError(t, e.process.Wait())
}

func (e *example) kcat(t *testing.T, input string, args ...string) string {
	cmd := exec.CommandContext(patiently(t), "kcat", append(args, "-b", e.Addr)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	return string(out)
}

func TestTheExampleIsTheOnlyBrokerOfKafkasController(t *testing.T) {
	c := newCluster(t, kafkatest.Options{Settings: map[string]string{"num.partitions": "2"}})
	e := c.newExample(t, 7)
	e.start(t)
	e.kcat(t, "two coffees\n", "-P", "-t", "orders", "-p", "1") // It creates the topic, with the cluster's defaults.
	require.Equal(t, "two coffees\n", e.kcat(t, "", "-C", "-t", "orders", "-e"))

	dir := e.holders("orders-0")[0]
	require.NoError(t, os.Rename(dir, dir+".gone"))
	until(t, "Kafka has taken the lead away", func() bool { return c.partition("orders-0").Leader == assignment.NoLeader })
	require.EqualValues(t, 7, c.partition("orders-1").Leader)
	require.Equal(t, "two coffees\n", e.kcat(t, "", "-C", "-t", "orders", "-p", "1", "-e"))
	e.stop(t)
}
