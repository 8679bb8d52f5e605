// Command broker is a small broker that speaks Kafka's protocol, built on logdirs. It starts
// three controllers and three brokers, as processes on loopback:
//
//	go run ./examples/broker -dir /tmp/cluster
//
//	echo 'two coffees' | kcat -P -b 127.0.0.1:9101 -t orders
//	kcat -C -b 127.0.0.1:9101 -t orders -e
//	go run ./cmd/logdirs status --controllers 127.0.0.1:9111
//
// Take a disk away, and its partitions are led from elsewhere:
//
//	mv /tmp/cluster/disk-1a /tmp/cluster/dead
//	kcat -L -b 127.0.0.1:9101
//
// Put it back, and they catch up. Each process has a socket in the folder, with its metrics:
//
//	mv /tmp/cluster/dead /tmp/cluster/disk-1a
//	go run ./cmd/logdirs restore --node /tmp/cluster/broker-1.sock /tmp/cluster/disk-1a
//	curl --unix-socket /tmp/cluster/broker-1.sock http://broker/metrics
//
// Broker 1 starts with disk-1a and disk-1b. Call one that you add disk-1c, up to
// disk-1z, and the broker finds it again at its next start.
//
// A process that you kill stays down until you add its name to the command, such as "broker 2"
// or "controller 3".
//
// A record is acknowledged once it is synced on every in-sync replica. With -unsynced it need
// only be written there, as in Kafka.
//
// # Other controllers
//
// With "local", the three brokers share one process with a controller of package local:
//
//	go run ./examples/broker -dir /tmp/small local
//
// With "join", one broker joins a running Kafka cluster, and replicates with its Java brokers:
//
//	logdirs format -c server.properties -t CLUSTER_ID
//	go run ./examples/broker join server.properties
//
// The file needs node.id, log.dirs, the controllers' addresses and one PLAINTEXT listener, named
// as on the other brokers. The broker listens on the address that it advertises. Use a test
// cluster, since Kafka will place any partition here, also those of its groups and transactions.
// Its socket, broker-N.sock, is beside the file.
//
// # What it serves
//
// It serves ApiVersions, Metadata, Produce, Fetch, ListOffsets, OffsetForLeaderEpoch,
// CreateTopics, CreatePartitions and DescribeLogDirs. A topic that is created on first use has
// one partition and three replicas, or under Kafka's controller the cluster's defaults.
// kafka-dump-log.sh reads its segments. A copy that is found damaged is discarded, and refilled
// from the next leader, while its disk goes on serving.
//
// It has no groups, transactions, quotas, fetch sessions, retention or compaction. It stores a
// topic's settings, but only min.insync.replicas has an effect. It has no authentication, so
// anyone who can connect can also pose as a follower.
//
// It has no idempotence either, and so offers no InitProducerId: a retried batch may be stored
// twice. kcat and franz-go work as they are, and Java's producer needs enable.idempotence=false.
// So does any client that could get a producer ID from a Java broker, since its batches are refused.
// acks=1 waits for the commit, as acks=all does.
//
// A batch may have 1 MiB, and 32 MiB once decompressed. A Produce request may have 100 MiB, and
// any other 4 MiB. A topic may have 100,000 partitions, and a broker 10,000 connections.
//
// # Reading it
//
// Package server is the broker, and the place to start. Package store is its files, and package
// cluster says where this command puts everything.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/logdirs/logdirs/examples/broker/cluster"
	"github.com/logdirs/logdirs/replication"
)

var errUsage = errors.New(`usage: broker [-unsynced] -dir FOLDER [-port PORT] [controller 1|2|3 | broker 1|2|3 | local]
       broker [-unsynced] join server.properties`)

func main() {
	var c cluster.Cluster
	flag.StringVar(&c.Dir, "dir", "", "the `folder` for the cluster's data")
	flag.IntVar(&c.Port, "port", 9100, "broker N listens on this `port` plus N, and controller N on 10 and 20 more")
	unsynced := flag.Bool("unsynced", false, "acknowledge records that are replicated but not yet synced, as Kafka does")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, errUsage)
		flag.PrintDefaults()
	}
	flag.Parse()
	if *unsynced {
		c.Durability = replication.Unsynced
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, c, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, c cluster.Cluster, args []string) error {
	switch {
	case len(args) == 2 && args[0] == "join" && c.Dir == "":
		return join(ctx, args[1], c.Durability)
	case c.Dir == "" || c.Port < 0 || c.Port+20+cluster.Size > 65535:
		return errUsage
	case len(args) == 0:
		return launch(ctx, c)
	case len(args) == 1 && args[0] == "local":
		return runLocal(ctx, c)
	case len(args) != 2:
		return errUsage
	}
	role, known := roles[args[0]]
	id, _ := strconv.Atoi(args[1])
	if !known || id < 1 || id > cluster.Size {
		return errUsage
	}
	if err := c.Check(cluster.Quorum); err != nil {
		return err
	}
	return role(ctx, c, id)
}
