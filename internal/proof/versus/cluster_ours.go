package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/controller/quorum"
	example "github.com/logdirs/logdirs/examples/broker/cluster"
)

// startOurs runs examples/broker as its users do, with links in the place of its disks.
func (b *bench) startOurs(ctx context.Context, rig *rig, home string, logDirs [][]string) (servers, error) {
	program, err := b.build(ctx, "examples/broker")
	if err != nil {
		return servers{}, err
	}
	port, err := freePorts(20 + example.Size)
	if err != nil {
		return servers{}, err
	}
	c := example.Cluster{Dir: home, Port: port}
	var s servers
	for i, paths := range logDirs {
		s.addrs = append(s.addrs, c.Addr(i+1))
		for n, path := range paths {
			if err := os.Symlink(path, filepath.Join(home, fmt.Sprintf("disk-%d%c", i+1, 'a'+n))); err != nil {
				return s, errors.WithStack(err)
			}
		}
	}
	log, err := os.Create(filepath.Join(home, "log"))
	if err != nil {
		return s, errors.WithStack(err)
	}
	defer log.Close()
	cmd := exec.Command(program, "-unsynced", "-dir", home, "-port", strconv.Itoa(port))
	cmd.Stdout, cmd.Stderr = log, log
	if err := rig.start(cmd); err != nil {
		return s, err
	}
	client, err := quorum.NewClient(c.Client())
	if err != nil {
		return s, err
	}
	rig.Cleanup(func() { client.Close() })
	s.controller = client
	return s, nil
}

// build compiles one of this module's programs, once, and returns its path.
func (b *bench) build(ctx context.Context, program string) (string, error) {
	path := filepath.Join(b.scratch, filepath.Base(program)+".exe")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	out, err := exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/logdirs/logdirs/"+program).CombinedOutput()
	return path, errors.Wrapf(err, "build %s: %s", program, out)
}

// freePorts returns a port above which so many are unused on loopback. They lie below the range of
// outgoing connections, and below those that kafkatest takes.
func freePorts(count int) (base int, err error) {
	for range 100 {
		base, err = 2000+rand.IntN(7000), nil
		for n := 1; n <= count && err == nil; n++ {
			var l net.Listener
			l, err = net.Listen("tcp", example.Cluster{Port: base}.Addr(n))
			if err == nil {
				err = l.Close()
			}
		}
		if err == nil {
			break
		}
	}
	return base, errors.Wrap(err, "find free ports")
}
