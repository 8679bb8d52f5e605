// Join makes a node a broker of a running Kafka cluster, and prints what happens
// to its replicas and directories until it is interrupted.
//
//	logdirs format -c server.properties -t CLUSTER_ID
//	go run ./examples/join server.properties
//
// The file needs node.id, log.dirs, the controllers' addresses and
// advertised.listeners, as a Kafka broker's does. To see a failover, rename one
// of the directories.
//
// Use a test cluster: Kafka will place partitions on this node, and it neither
// serves clients nor replicates records.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/kraft"
	"github.com/logdirs/logdirs/metaprops"
)

func main() {
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, `usage: join server.properties

Joins a running Kafka test cluster as a broker, and prints the node's events.
The file needs node.id, log.dirs, the controllers' addresses and
advertised.listeners. Format the directories first:

  logdirs format -c server.properties -t CLUSTER_ID

"kafka-cluster.sh cluster-id --bootstrap-server HOST:PORT" prints the ID.
`)
	}
	if flag.Parse(); flag.NArg() != 1 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, flag.Arg(0), os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "join:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, path string, out io.Writer) error {
	cfg, quorum, err := readSettings(path)
	if err != nil {
		return err
	}
	client, err := kraft.New(quorum)
	if err != nil {
		return err
	}
	defer client.Close()
	cfg.Controller = client
	cfg.OnEvent = func(e logdirs.Event) { report(out, e) }

	node, err := logdirs.Open(ctx, cfg)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "node %d has joined cluster %s\n", cfg.NodeID, cfg.ClusterID)
	select {
	case <-ctx.Done():
	case <-node.Done():
	}
	return node.Close()
}

func readSettings(path string) (cfg logdirs.Config, quorum kraft.Config, err error) {
	if cfg, err = logdirs.ReadConfig(path); err != nil {
		return cfg, quorum, err
	}
	if quorum, err = kraft.ReadConfig(path); err != nil {
		return cfg, quorum, err
	}
	cfg.ClusterID, err = clusterID(cfg.LogDirs)
	quorum.ClusterID = cfg.ClusterID
	return cfg, quorum, err
}

// clusterID asks the directories, since a server.properties does not say. Open
// checks that the rest agree with the first.
func clusterID(dirs []string) (string, error) {
	for _, dir := range dirs {
		if id := metaprops.Load(disk.OS{}, dir).Props.ClusterID; id != nil {
			return *id, nil
		}
	}
	return "", errors.New("none of log.dirs is formatted and readable: see logdirs info, and for new disks logdirs format")
}

func report(out io.Writer, e logdirs.Event) {
	switch p := e.Partition; e.Kind {
	case logdirs.Created, logdirs.Opened:
		fmt.Fprintf(out, "%s: %s in %s\n", p.Name(), e.Kind, e.Replica.Dir())
	case logdirs.Leader, logdirs.Follower:
		fmt.Fprintf(out, "%s: %s, ISR %v\n", p.Name(), e.Kind, p.ISR)
	case logdirs.Offline, logdirs.Removed:
		fmt.Fprintf(out, "%s: %s\n", p.Name(), e.Kind)
	case logdirs.DirChanged:
		fmt.Fprintf(out, "%s: %s\n", e.Dir.Path, e.Dir.State)
	case logdirs.Stopped:
		fmt.Fprintln(out, "stopped")
	}
}
