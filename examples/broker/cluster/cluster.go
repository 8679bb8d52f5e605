// Package cluster lays out three brokers and their controllers in one folder, on loopback.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/examples/broker/server"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/replication"
)

const (
	// ID is the cluster ID.
	ID = "example"
	// Host is where every process listens.
	Host = "127.0.0.1"
	// Size counts the controllers, the brokers, and the replicas of a partition.
	Size = 3

	// marker is the file that says that a folder has been formatted, and holds its Kind.
	marker = "formatted"
)

// Kind says which controller a cluster has.
type Kind string

// A Quorum is three controller processes. A Local controller shares the brokers' process.
const (
	Quorum Kind = "quorum"
	Local  Kind = "local"
)

// Cluster says where everything is. Brokers and controllers are numbered from 1.
type Cluster struct {
	Dir        string
	Port       int
	Durability replication.Durability
}

// Addr returns the address of the port that is n above the cluster's.
func (c Cluster) Addr(n int) string { return fmt.Sprintf("%s:%d", Host, c.Port+n) }

// MemberDir returns the folder of a member of the quorum.
func (c Cluster) MemberDir(id int) string { return filepath.Join(c.Dir, fmt.Sprint("controller-", id)) }

// Socket returns the admin socket of a "broker" or a "controller".
func (c Cluster) Socket(role string, id int) string {
	return filepath.Join(c.Dir, fmt.Sprintf("%s-%d.sock", role, id))
}

func (c Cluster) peer(id int) quorum.Peer {
	return quorum.Peer{Addr: c.Addr(10 + id), RaftAddr: c.Addr(20 + id)}
}

// Member returns the settings of a member of the quorum.
func (c Cluster) Member(id int) quorum.Config { return quorum.Config{ClusterID: ID, Self: c.peer(id)} }

// Client returns the settings for reaching the quorum.
func (c Cluster) Client() quorum.ClientConfig {
	return quorum.ClientConfig{ClusterID: ID, Members: []string{c.Addr(11), c.Addr(12), c.Addr(13)}}
}

// disks is a broker's log.dirs: the two that it starts with, and any from c to z that were added.
func (c Cluster) disks(id int) (paths []string) {
	for letter := 'a'; letter <= 'z'; letter++ {
		path := filepath.Join(c.Dir, fmt.Sprintf("disk-%d%c", id, letter))
		if _, err := os.Lstat(path); letter <= 'b' || !errors.Is(err, fs.ErrNotExist) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Broker returns the settings of a broker.
func (c Cluster) Broker(id int, controller server.Controller) server.Config {
	return server.Config{
		Controller: controller, DefaultReplicationFactor: Size, AdminSocket: c.Socket("broker", id),
		Node: logdirs.Config{
			ClusterID: ID, NodeID: int32(id), LogDirs: c.disks(id), Durability: c.Durability,
			Listeners: []heartbeat.Listener{{Name: "PLAINTEXT", Host: Host, Port: uint16(c.Port + id)}},
		},
	}
}

// Check refuses a folder that holds another kind of cluster. Its error wraps fs.ErrNotExist if
// the folder has not been formatted.
func (c Cluster) Check(kind Kind) error {
	text, err := disk.ReadFile(disk.OS{}, filepath.Join(c.Dir, marker), 64)
	switch found := Kind(strings.TrimSpace(string(text))); {
	case err != nil:
		return fmt.Errorf("%s holds no cluster: %w", c.Dir, err)
	case found == "":
		return fmt.Errorf("%s holds the records of the HTTP version of this broker, and is left as it is: "+
			"read them with that version, and give this one a new -dir", c.Dir)
	case found != kind:
		return fmt.Errorf("%s holds a cluster with a %s controller, not a %s one", c.Dir, found, kind)
	}
	return nil
}

// Format prepares the disks and controllers of a new cluster, once. If a process did that when
// it starts, a broker would format the mount point of a missing disk, and a controller that
// lost its log would vote as if it had never had one.
func (c Cluster) Format(ctx context.Context, kind Kind) error {
	if err := c.Check(kind); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for id := 1; id <= Size; id++ {
		if err := logdirs.FormatOnce(ctx, c.Broker(id, nil).Node); err != nil {
			return err
		}
		if kind == Quorum {
			if err := c.found(id); err != nil {
				return err
			}
		}
	}
	return disk.WriteFile(disk.OS{}, filepath.Join(c.Dir, marker), []byte(kind+"\n"))
}

// found gives a member of the quorum its first log.
func (c Cluster) found(id int) error {
	cfg := c.Member(id)
	cfg.Bootstrap = []quorum.Peer{c.peer(1), c.peer(2), c.peer(3)}
	founder, err := quorum.Open(c.MemberDir(id), cfg)
	if err != nil {
		return err
	}
	return founder.Close()
}
