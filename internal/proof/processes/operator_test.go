//go:build faults && linux

package processes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/examples/broker/cluster"
	"github.com/logdirs/logdirs/failure"
)

// order is an operator's call on a broker's directory. With no Verb it only asks for the state.
type order struct{ Verb, Path string }

// outcome is the directory's state afterwards, and the call's error.
type outcome struct {
	State, Err string
	// Mismatch says that the node reports a controller which lacks what it has acted on.
	Mismatch bool
}

// operatorAddr is a port in the cluster's range that the example leaves free.
func operatorAddr(c cluster.Cluster, broker int) string { return c.Addr(size + broker) }

// takeOrders is the broker's side, with one order on each connection.
func takeOrders(listener net.Listener, node *logdirs.Node) {
	verbs := map[string]func(context.Context, string) error{"restore": node.RestoreDir, "replace": node.ReplaceDir}
	for {
		conn := must(listener.Accept())
		go func() {
			defer conn.Close()
			var o order
			var result outcome
			if json.NewDecoder(conn).Decode(&o) != nil {
				return
			}
			if call := verbs[o.Verb]; call != nil {
				result.Err = fmt.Sprint(call(context.Background(), o.Path))
			}
			status := node.Status()
			dirs := status.Dirs
			result.Mismatch = errors.Is(status.ControllerErr, errcode.HistoryMismatch)
			if i := slices.IndexFunc(dirs, func(d logdirs.DirStatus) bool { return d.Path == o.Path }); i >= 0 {
				result.State = dirs[i].State.String()
			}
			_ = json.NewEncoder(conn).Encode(result) // The operator asks again.
		}()
	}
}

func (m *machine) order(o order) (result outcome, err error) {
	conn, err := net.Dial("tcp", operatorAddr(m.Cluster, m.id))
	if err != nil {
		return result, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(3 * time.Second)); err != nil {
		return result, err
	}
	if err := json.NewEncoder(conn).Encode(o); err != nil {
		return result, err
	}
	err = json.NewDecoder(conn).Decode(&result)
	return result, err
}

// expect returns an error unless the broker has a directory in the given state.
func (m *machine) expect(state failure.State, s *slot) error {
	result, err := m.order(order{Path: s.path})
	if err == nil && result.State != state.String() {
		err = fmt.Errorf("%s is %s, not %s", s.path, result.State, state)
	}
	return err
}

// tend is the operator, who tells a broker of a disk that is back or new.
func (m *machine) tend(s *slot) error {
	if !m.running() {
		return fmt.Errorf("%s is down", m.name)
	}
	err := m.expect(failure.Online, s)
	if err == nil {
		m.locked(func() { s.troubled, s.blank = false, false })
		return nil
	}
	if m.expect(failure.Failed, s) != nil {
		return err
	}
	verb := "restore"
	if s.blank {
		verb = "replace"
	}
	result, _ := m.order(order{verb, s.path}) // The next look shows whether it worked.
	return fmt.Errorf("%w, and the order to %s it gave %s", err, verb, result.Err)
}
