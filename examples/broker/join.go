package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/examples/broker/server"
	"github.com/logdirs/logdirs/kraft"
	"github.com/logdirs/logdirs/metaprops"
	"github.com/logdirs/logdirs/replication"
)

// join runs a broker of the Kafka cluster that a server.properties describes.
func join(ctx context.Context, path string, durability replication.Durability) error {
	node, controllers, err := readSettings(path)
	if err != nil {
		return err
	}
	client, err := kraft.New(controllers)
	if err != nil {
		return err
	}
	defer client.Close()
	node.Durability = durability
	b, err := server.Open(ctx, server.Config{
		Node: node, Controller: client, DefaultPartitions: -1, DefaultReplicationFactor: -1,
		AdminSocket: filepath.Join(filepath.Dir(path), fmt.Sprintf("broker-%d.sock", node.NodeID)),
	})
	if err != nil {
		return err
	}
	fmt.Printf("broker %d has joined cluster %s\n", node.NodeID, node.ClusterID)
	return b.Wait(ctx)
}

func readSettings(path string) (logdirs.Config, kraft.Config, error) {
	node, err := logdirs.ReadConfig(path)
	if err != nil {
		return node, kraft.Config{}, err
	}
	controllers, err := kraft.ReadConfig(path)
	if err != nil {
		return node, controllers, err
	}
	node.ClusterID, err = clusterID(node.LogDirs)
	controllers.ClusterID = node.ClusterID
	return node, controllers, err
}

// clusterID asks the directories, since a server.properties does not say. The node checks that
// the rest agree with the first.
func clusterID(dirs []string) (string, error) {
	for _, dir := range dirs {
		if id := metaprops.Load(disk.OS{}, dir).Props.ClusterID; id != nil {
			return *id, nil
		}
	}
	return "", errors.New("none of log.dirs is formatted and readable: see logdirs info, and for new disks logdirs format")
}
