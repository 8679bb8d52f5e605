//go:build kafka && linux

package compattest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/internal/proof/runbook"
)

const lostMetadata = "The metadata log's disk is lost"

// newQuorum starts a voter for each of the roles, with IDs from 1 and two directories each.
// The kind of quorum is [runbook.Static] or [runbook.Dynamic].
func newQuorum(t *testing.T, kind string, roles ...string) (nodes []*broker) {
	kafka := kafkatest.New(t, quickRestarts)
	kafka.Controllers[0].Kill()
	kafka.Controllers = nil
	var voters, initial []string
	for i := range roles {
		// This server never runs. It is how the test's requests reach the node's controller listener.
		controller, err := kafka.NewBroker(int32(i + 1))
		require.NoError(t, err)
		controller.Settings["process.roles"] = "controller"
		kafka.Controllers = append(kafka.Controllers, controller)
		voters = append(voters, fmt.Sprint(controller.ID, "@", controller.Addr))
		initial = append(initial, fmt.Sprint(voters[i], ":", dirid.ID{byte(i + 1)}))
	}
	c := follow(t, kafka)
	var starting errgroup.Group
	for i, role := range roles {
		node := c.newBroker(t, int32(i+1), tempDirs(t, 2)...)
		s, own := node.Settings, "CONTROLLER://"+c.Addrs()[i]
		if role != "controller" {
			own = s["listeners"] + "," + own
		}
		s["process.roles"], s["listeners"], s["advertised.listeners"] = role, own, own
		s["controller.quorum.voters"] = strings.Join(voters, ",")
		var args []string
		if kind == runbook.Dynamic {
			delete(s, "controller.quorum.voters")
			s["controller.quorum.bootstrap.servers"] = strings.Join(c.Addrs(), ",")
			args = []string{"--initial-controllers", strings.Join(initial, ",")}
		}
		starting.Go(func() error {
			if err := node.Format(t.Context(), args...); err != nil {
				return err
			}
			return node.Start(t.Context())
		})
		nodes = append(nodes, node)
	}
	require.NoError(t, starting.Wait())
	return nodes
}

// votes reports whether the node is a voter that has caught up, and has the ID of its metadata directory if the quorum records one.
func (b *broker) votes(t *testing.T, metadataDir string) bool {
	req := kmsg.NewPtrDescribeQuorumRequest()
	req.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}
	resp, err := req.RequestWith(patiently(t), b.cluster)
	if err != nil || len(resp.Topics) == 0 {
		return false
	}
	quorum := resp.Topics[0].Partitions[0]
	return slices.ContainsFunc(quorum.CurrentVoters, func(v kmsg.DescribeQuorumResponseTopicPartitionReplicaState) bool {
		id := dirid.ID(v.ReplicaDirectoryID)
		return v.ReplicaID == b.ID && v.LogEndOffset >= quorum.HighWatermark && (id.Reserved() || id == idOf(metadataDir))
	})
}

// Node 1 loses the first of its two directories, which has the metadata log.
func TestRunbookForAVotersLostDisk(t *testing.T) {
	needsRunbooksKafka(t)
	command := build(t, "cmd/logdirs")
	for node, role := range map[string]string{"combined": "broker,controller", "isolated": "controller"} {
		for name, kind := range map[string]string{"static": runbook.Static, "dynamic": runbook.Dynamic} {
			if *wholeRunbook || role != "controller" && kind == runbook.Dynamic {
				t.Run(name+" "+node, func(t *testing.T) { loseMetadataDisk(t, command, kind, role) })
			}
		}
	}
}

func loseMetadataDisk(t *testing.T, command program, kind, role string) {
	nodes := newQuorum(t, kind, role, "broker,controller", "controller")
	node, c, disk := nodes[0], nodes[0].cluster, nodes[0].Dirs()[0]
	combined, oldID := role != "controller", idOf(disk).String()
	do, book := operator{c.Cluster, command}.do, node.book(t, "OLD_ID", oldID)
	if combined {
		node.fill(t, "alone", 2)
		node.share(t, "orders", 4, nodes[1].ID)
		node.requireRecorded(t)
		node.forget(disk)
	}
	node.Kill()
	require.NoError(t, os.RemoveAll(disk))
	require.NoError(t, os.Mkdir(disk, 0o755))

	until(t, "the others have caught up", func() bool { return nodes[1].votes(t, nodes[1].Dirs()[0]) && nodes[2].votes(t, nodes[2].Dirs()[0]) })
	described := do(t, book.Commands(t, lostMetadata, runbook.Kafka, 1)[0])
	require.Contains(t, command.run(t, 1, "format", "-c", node.ConfigPath(), "-t", c.ID, "-g"), "kafka-storage")
	start := func() {
		require.Contains(t, command.run(t, 0, "format", "-c", node.ConfigPath(), "-t", c.ID, "-g"), disk+" is already formatted")
		command.run(t, 0, "verify", "-c", node.ConfigPath())
		node.start(t)
	}
	if kind == runbook.Static {
		do(t, book.Commands(t, lostMetadata, kind, 1)[0])
		start()
	} else {
		require.Regexp(t, `(?m)^1\s+`+oldID, described)
		commands := book.Commands(t, lostMetadata, kind, 3)
		do(t, commands[0])
		do(t, commands[1])
		start()
		require.False(t, node.votes(t, disk))
		do(t, commands[2])
	}
	until(t, "the node votes again", func() bool { return node.votes(t, disk) })
	if combined {
		node.takeBack(t)
	}
	command.run(t, 0, "verify", "-c", node.ConfigPath())

	// Now no majority can do without the node's vote.
	nodes[2].Kill()
	until(t, "the quorum commits a new topic", func() bool {
		_, err := c.CreateTopic(patiently(t), fmt.Sprint("after-", c.serial.Add(1)), [][]int32{{nodes[1].ID}}, nil)
		return err == nil
	})
}

// The only voter, a combined node, gives up the disk that holds its metadata log, and then loses the new one for a while.
func TestRunbookForACombinedNodesFirstDisk(t *testing.T) {
	needsRunbooksKafka(t)
	command := build(t, "cmd/logdirs")
	for name, kind := range map[string]string{"static": runbook.Static, "dynamic": runbook.Dynamic} {
		if *wholeRunbook || kind == runbook.Dynamic {
			t.Run(name, func(t *testing.T) { takeOutFirstDisk(t, command, kind) })
		}
	}
}

func takeOutFirstDisk(t *testing.T, command program, kind string) {
	node := newQuorum(t, kind, "broker,controller")[0]
	c, dirs := node.cluster, node.Dirs()
	do, book := operator{c.Cluster, command}.do, node.book(t, "/data/2", dirs[0])
	format := []string{"format", "-c", node.ConfigPath(), "-t", c.ID, "-g", "--standalone"}
	command.run(t, 0, format...)
	node.fill(t, "orders", 6)

	const heading = "A disk is taken out"
	takeOut := book.Commands(t, heading, runbook.Kafka, 4)
	do(t, takeOut[0])
	do(t, takeOut[1], "--min-free", "0")
	do(t, takeOut[2])
	node.fill(t, "late", 2) // They go to the emptied directory, and so move while the node is stopped.
	node.requireRecorded(t)
	require.NotEmpty(t, node.held(dirs[0]))
	node.stop(t)

	require.Contains(t, command.run(t, 1, takeOut[3][1:]...), "set metadata.log.dir")
	voter, metadata := idOf(dirs[0]), filepath.Join(t.TempDir(), "metadata")
	node.Settings["metadata.log.dir"] = metadata
	require.NoError(t, node.WriteConfig())
	require.Contains(t, do(t, takeOut[3], "--min-free", "0"), "moved the metadata log")
	require.Equal(t, voter, idOf(metadata))
	require.NoError(t, os.RemoveAll(dirs[0]))
	node.Settings["log.dirs"] = dirs[1]
	require.NoError(t, node.WriteConfig())

	require.NoError(t, os.Rename(metadata, metadata+".away"))
	require.Contains(t, command.run(t, 1, "verify", "-c", node.ConfigPath()), "the metadata log is missing")
	command.run(t, 1, format...)
	require.NoDirExists(t, metadata)
	require.NoError(t, os.Rename(metadata+".away", metadata))

	command.run(t, 0, "verify", "-c", node.ConfigPath())
	node.start(t)
	node.requireRecorded(t)
	do(t, book.Inline(t, heading, "kafka-leader-election"))
	node.requireIntact(t)
	require.True(t, node.votes(t, metadata))
}
