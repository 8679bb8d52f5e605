package main

import (
	"cmp"
	"context"
	stderrors "errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/live"
	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
	"github.com/logdirs/logdirs/cmd/logdirs/internal/plan"
	"github.com/logdirs/logdirs/dirid"
)

// brokersAtOnce bounds the listings that info holds in the form in which Kafka sends them.
const brokersAtOnce = 16

func infoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "info [DIR...]",
		Short: "Show each directory's state, IDs, replicas and free space",
		Long: `Info reads directories on this machine (DIR or -c), or asks a running node (--node)
or Kafka (--bootstrap-server). It writes nothing. It exits with 0 whatever it
finds; to test for problems, use verify.`,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	listed := cmd.Flags().Bool("replicas", false, "list each directory's replicas with their sizes, the largest first")
	show := func(infos []ondisk.Info) error {
		for _, info := range infos {
			slices.SortStableFunc(info.ReplicaList, func(a, b ondisk.ReplicaInfo) int {
				return cmp.Compare(*cmp.Or(b.Bytes, new(int64)), *cmp.Or(a.Bytes, new(int64)))
			})
		}
		if *asJSON {
			return printJSON(cmd, map[string][]ondisk.Info{"directories": infos})
		}
		for i, info := range infos {
			if i > 0 {
				say(cmd, "")
			}
			printInfo(cmd, info)
		}
		return nil
	}
	return withBroker(cmd, reach{
		everyBroker: true,
		local: func(tool ondisk.Tool, args []string) error {
			infos, err := inspect(tool, args, func(tool ondisk.Tool, paths []string) []ondisk.Info { return tool.Describe(paths, *listed) })
			if err != nil {
				return err
			}
			return show(infos)
		},
		running: func(brokers []live.Broker, args []string) error {
			infos, err := describeRunning(cmd.Context(), brokers, args, *listed)
			if len(infos) == 0 {
				return cmp.Or(err, errors.New("no broker is running"))
			}
			return stderrors.Join(show(infos), err)
		},
	})
}

// describeRunning returns the directories of the brokers that answer, or only those at
// some paths, and the errors of the brokers that do not.
func describeRunning(ctx context.Context, brokers []live.Broker, paths []string, listed bool) ([]ondisk.Info, error) {
	infos, failures := make([][]ondisk.Info, len(brokers)), make([]error, len(brokers))
	var group errgroup.Group
	group.SetLimit(brokersAtOnce)
	for i, b := range brokers {
		group.Go(func() error {
			infos[i], failures[i] = describeBroker(ctx, b, paths, listed)
			return nil
		})
	}
	_ = group.Wait()
	return slices.Concat(infos...), stderrors.Join(failures...)
}

func describeBroker(ctx context.Context, b live.Broker, paths []string, listed bool) (infos []ondisk.Info, err error) {
	described, err := b.Describe(ctx)
	if err != nil {
		return nil, err
	}
	arriving := map[string]int{}
	for _, d := range described.Dirs {
		for _, r := range d.Replicas {
			arriving[r.MovingTo]++
		}
	}
	dirs := described.Dirs
	if len(paths) > 0 {
		dirs = nil
	}
	for _, path := range paths {
		i, err := described.Find(path)
		if err != nil {
			return nil, err
		}
		dirs = append(dirs, described.Dirs[i])
	}
	for _, d := range dirs {
		info := infoOf(d, listed)
		info.ClusterID, info.NodeID, info.FutureReplicas = new(described.ClusterID), new(described.BrokerID), arriving[d.Path]
		infos = append(infos, info)
	}
	return infos, nil
}

func infoOf(d live.Dir, listed bool) ondisk.Info {
	info := ondisk.Info{Path: d.Path, State: d.State, Cordoned: d.Cordoned, Replicas: len(d.Replicas), StrayReplicas: d.Strays, DeletedReplicas: d.Deleting}
	if d.ID != (dirid.ID{}) {
		info.DirectoryID = new(d.ID)
	}
	if d.Usage.Bytes > 0 {
		info.TotalBytes, info.FreeBytes = new(d.Usage.Bytes), new(d.Usage.FreeBytes)
	}
	if d.Err != nil {
		info.Error = d.Err.Error()
	}
	if !listed {
		return info
	}
	info.ReplicaList = make([]ondisk.ReplicaInfo, len(d.Replicas))
	for i, r := range d.Replicas {
		info.ReplicaList[i] = ondisk.ReplicaInfo{Topic: r.Partition.Topic, Partition: r.Partition.Index, MovingTo: r.MovingTo}
		if r.Bytes != live.UnknownSize {
			info.ReplicaList[i].Bytes = new(r.Bytes)
		}
	}
	return info
}

func printInfo(cmd *cobra.Command, info ondisk.Info) {
	row := func(name, value string) { say(cmd, "  %-10s %s", name, value) }
	say(cmd, "%s", info.Path)
	state := info.State
	if info.Version != nil {
		state += fmt.Sprintf(", version %d", *info.Version)
	}
	if info.Cordoned {
		state += ", cordoned"
	}
	if info.Retired {
		state += ", retired"
	}
	row("state", state)
	if info.Version != nil || info.DirectoryID != nil {
		row("directory", orNone(info.DirectoryID))
	}
	if info.Version != nil || info.NodeID != nil {
		row("cluster", orNone(info.ClusterID))
		row("node", orNone(info.NodeID))
	}
	if info.Error != "" {
		row("error", info.Error)
	}
	replicas := fmt.Sprint(info.Replicas)
	for i, n := range []int{info.FutureReplicas, info.DeletedReplicas, info.StrayReplicas} {
		if n > 0 {
			replicas += fmt.Sprintf(", %d %s", n, []string{"future", "deleted", "stray"}[i])
		}
	}
	if info.MetadataLog {
		replicas += ", and the metadata log"
	}
	row("replicas", replicas)
	if info.TotalBytes != nil && *info.TotalBytes > 0 {
		const width = 20
		used := min(max(0, 1-float64(*info.FreeBytes)/float64(*info.TotalBytes)), 1)
		filled := int(math.Round(used * width))
		row("space", fmt.Sprintf("[%s%s] %.0f%% of %s used, %s free",
			strings.Repeat("#", filled), strings.Repeat(".", width-filled), 100*used, plan.Size(*info.TotalBytes), plan.Size(*info.FreeBytes)))
	}
	for _, r := range info.ReplicaList {
		size, moving := "unknown", ""
		if r.Bytes != nil {
			size = plan.Size(*r.Bytes)
		}
		if r.MovingTo != "" {
			moving = ", moving to " + r.MovingTo
		}
		say(cmd, "  %10s %s-%d%s", size, r.Topic, r.Partition, moving)
	}
}

func orNone[T any](value *T) string {
	if value == nil {
		return "none"
	}
	if text := fmt.Sprint(*value); text != "" {
		return text
	}
	return `""`
}
