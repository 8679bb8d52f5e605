package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// newCluster picks ports below those that the system hands out to clients, so
// that a process which restarts finds its own still free.
func newCluster(t *testing.T) cluster {
	c := cluster{dir: t.TempDir(), port: 10000 + os.Getpid()%500*30}
	for ; !c.portsAreFree(); c.port += 30 {
		require.Less(t, c.port, 32000, "no free ports")
	}
	return c
}

func (c cluster) portsAreFree() bool {
	for n := 1; n <= 20+size; n++ {
		listener, err := net.Listen("tcp", c.addr(n))
		if err != nil {
			return false
		}
		listener.Close()
	}
	return true
}

// call returns the body of a broker's answer, or an error that starts with the status.
func (c cluster) call(ctx context.Context, broker int, method, path, body string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, "http://"+c.addr(broker)+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%d %s", resp.StatusCode, text)
	}
	return string(text), err
}

func (c cluster) produce(ctx context.Context, broker, partition int, value string) (r receipt, err error) {
	text, err := c.call(ctx, broker, http.MethodPost, fmt.Sprint("/topics/orders/", partition), value)
	if err == nil {
		err = json.Unmarshal([]byte(text), &r)
	}
	return r, err
}

// consume returns all of a partition's records.
func (c cluster) consume(t *testing.T, partition int) (values []string) {
	for {
		text := c.insist(t, 1, http.MethodGet, fmt.Sprintf("/topics/orders/%d?from=%d", partition, len(values)), "")
		if text == "" {
			return values
		}
		values = append(values, strings.Split(strings.TrimSuffix(text, "\n"), "\n")...)
	}
}

// insist repeats a call until it succeeds.
func (c cluster) insist(t *testing.T, broker int, method, path, body string) (text string) {
	t.Helper()
	eventually(t, func() (err error) {
		text, err = c.call(t.Context(), broker, method, path, body)
		return err
	})
	return text
}

// eventually polls on the test's own goroutine.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) || t.Failed() {
			require.NoError(t, err)
			return
		}
	}
}
