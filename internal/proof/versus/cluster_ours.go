package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/controller/quorum"
)

type ourProcesses struct {
	*quorum.Client
	brokers []*rpc.Client
}

func startOurs(ctx context.Context, rig *rig, scratch string, l layout) (processes, error) {
	home, err := os.MkdirTemp(scratch, "controller")
	if err != nil {
		return nil, errors.WithStack(err)
	}
	controller, err := startChild(rig, child{Dirs: []string{home}})
	if err != nil {
		return nil, err
	}
	p := &ourProcesses{}
	p.Client, err = quorum.NewClient(quorum.ClientConfig{ClusterID: clusterID, Members: []string{controller}})
	if err != nil {
		return nil, err
	}
	rig.Cleanup(func() { p.Close() })
	for id, paths := range l.logDirs {
		addr, err := startChild(rig, child{Controller: controller, ID: int32(id), Dirs: paths})
		if err != nil {
			return nil, err
		}
		broker, err := rpc.Dial("tcp", addr)
		if err != nil {
			return nil, errors.WithStack(err)
		}
		rig.Cleanup(func() { broker.Close() })
		p.brokers = append(p.brokers, broker)
	}
	_, err = p.CreateTopicOn(ctx, topic, l.replicas)
	return p, err
}

// startChild runs this program again as c, and returns the address that it serves.
func startChild(rig *rig, c child) (addr string, err error) {
	self, err := os.Executable()
	if err != nil {
		return "", errors.WithStack(err)
	}
	role, _ := json.Marshal(c) // numbers and strings
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), childEnv+"="+string(role))
	in, out, err := startPiped(cmd)
	if err != nil {
		return "", err
	}
	rig.Cleanup(func() {
		in.Close()
		_ = cmd.Wait() // It has said why, if it failed.
	})
	_, err = fmt.Fscanln(out, &addr)
	return addr, errors.Wrapf(err, "start %s", role)
}

func (p *ourProcesses) call(ctx context.Context, broker int32, method string, partitions []int32) (bool, error) {
	var yes bool
	select {
	case call := <-p.brokers[broker].Go("Host."+method, partitions, &yes, make(chan *rpc.Call, 1)).Done:
		return yes, errors.Wrapf(call.Error, "%s on broker %d", method, broker)
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

func (p *ourProcesses) write(ctx context.Context, broker, partition int32) error {
	_, err := p.call(ctx, broker, "Write", []int32{partition})
	return err
}

func (p *ourProcesses) leads(ctx context.Context, broker int32, partitions []int32) (bool, error) {
	return p.call(ctx, broker, "Leads", partitions)
}
