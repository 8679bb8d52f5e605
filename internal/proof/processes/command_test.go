//go:build faults && linux

package processes

import (
	"context"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOneCommandStartsAndStopsTheCluster(t *testing.T) {
	program := build(t, "examples/broker")
	for name, args := range map[string][]string{"quorum": nil, "local": {"-unsynced", "local"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			kcat := func(input string, args ...string) (string, error) {
				ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
				defer cancel()
				cmd := exec.CommandContext(ctx, "kcat", append(args, "-b", c.Addr(1))...)
				cmd.Stdin = strings.NewReader(input)
				out, err := cmd.Output()
				return string(out), err
			}
			written := ""
			for _, line := range []string{"two coffees\n", "one tea\n"} {
				cmd := exec.CommandContext(t.Context(), program, slices.Concat([]string{"-dir", c.Dir, "-port", strconv.Itoa(c.Port)}, args)...)
				cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
				require.NoError(t, cmd.Start())
				t.Cleanup(func() { _ = cmd.Wait() })
				eventually(t, func() error {
					_, err := kcat("", "-L")
					return err
				})
				must(kcat(line, "-P", "-t", "orders")) // It creates the topic.
				written += line
				assert.Equal(t, written, must(kcat("", "-C", "-t", "orders", "-e")))

				require.NoError(t, cmd.Cancel())
				require.NoError(t, cmd.Wait())
				assert.True(t, portsAreFree(c), "a process was left behind")
			}
		})
	}
}
