// Package nodetest runs real nodes and your own host in an ordinary go test, on fake time,
// disks that crash and a network in memory. It plays the scenarios of package sim, and judges
// them with that package's checker. docs/testing.md is its manual.
//
// Describe your broker in a [Host]. [Check] then searches with rapid, [Search] goes through
// numbered seeds, and [Scenarios] replays the failures that you have kept. [Disk] and [Link]
// also work alone, for a unit test of one node.
//
// Importing this package registers rapid's flags, such as -rapid.checks.
package nodetest

import (
	"context"
	"net"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/sim"
)

// Host is the broker under test.
type Host struct {
	// Start starts one process. ctx ends when the process does. With an error, the Broker is ignored.
	Start func(ctx context.Context, p *Process) (Broker, error)
	// Copy is what a move calls. The default is [logdirs.CopyFiles].
	Copy logdirs.CopyFunc
	// Without names steps that a search leaves out, such as "hang" and "slow" for a host that
	// holds a mutex across I/O. It may also have "unsynced".
	Without []string
	// OutputDir is the folder for a failure's timeline, and for the scenario that is playing.
	// The default is [os.TempDir].
	OutputDir string
	// Trace, if set, gets every event of a run, one at a time. It must not block.
	Trace func(sim.Event)
}

func (h Host) validate() error {
	if h.Start == nil {
		return errors.New("Host.Start is not set")
	}
	for _, word := range h.Without {
		if actions[word] == nil && word != "unsynced" || word == "heal" {
			return errors.Errorf("Host.Without has %q, which is no step that a search can leave out", word)
		}
	}
	return nil
}

// Broker is a running process of a [Host]. Its methods are called concurrently, and return
// soon after ctx ends.
type Broker interface {
	// Node returns the broker's node.
	Node() *logdirs.Node
	// Write returns nil if the broker acknowledges the record, which is a short line of
	// letters, digits and dashes. ctx ends after 5 s, as does that of Read.
	Write(ctx context.Context, topic string, partition int32, record string) error
	// Read returns all the committed records of a partition that the broker leads, in order.
	// On a new leader whose high watermark is behind, it may return fewer, wait or fail.
	Read(ctx context.Context, topic string, partition int32) ([]string, error)
	// Close shuts the broker down. It is also called to end the goroutines of one that was
	// killed, which can reach no disk or network by then.
	Close() error
}

// Controller is a process's link to the controller.
type Controller interface {
	logdirs.Controller
	// CreateTopic and CreatePartitions are as in [controller.Service]. No fault of the link touches them.
	CreateTopic(ctx context.Context, name string, partitions, replicationFactor int, options ...controller.TopicOption) (dirid.ID, error)
	CreatePartitions(ctx context.Context, name string, total int, replicas ...[]int32) error
}

// Process is what a broker has in place of an operating system.
type Process struct {
	// Config is ready for [logdirs.Open], once you add OnEvent. Its directories are formatted.
	// Do all file I/O through its FS, and listen on its one listener.
	Config logdirs.Config
	// Controller is Config.Controller, for a broker that creates topics itself.
	Controller Controller
	// Listen and Dial are like their namesakes in package net. A broker's address is "b1:9092".
	Listen func(network, address string) (net.Listener, error)
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
}
