package main

import (
	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
	"github.com/logdirs/logdirs/metaprops"
)

func formatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "format -c FILE -t CLUSTER_ID",
		Short: "Give a broker's blank directories their identity",
		Long: `Format creates each configured directory and writes its meta.properties, as
kafka-storage format does for a broker. It refuses a directory that holds
replicas, one whose volume is not mounted, and a controller's metadata directory.
After a crash, run it again.

The cluster ID is the one that the controllers were formatted with: logdirs info
shows it for any directory of the cluster.`,
		Example: "  logdirs format -c server.properties -t 9rVbuijaG37wmwSzjdeu5A",
		Args:    cobra.NoArgs,
	}
	flags := cmd.Flags()
	clusterID := flags.StringP("cluster-id", "t", "", "the cluster's `ID`")
	ignoreFormatted := flags.BoolP("ignore-formatted", "g", false, "format only the blank directories")
	allowUnmounted := flags.StringArray("allow-unmounted", nil, "format this `DIR` although its volume seems not to be mounted")
	// kafka-storage's other flags, so that its command lines carry over.
	flags.StringP("release-version", "r", "", "accepted; only a controller uses the `VERSION`")
	flags.StringArrayP("feature", "f", nil, "accepted; only a controller uses the `FEATURE`")
	flags.StringArrayP("add-scram", "S", nil, "accepted; only a controller uses the `CREDENTIAL`")
	flags.BoolP("no-initial-controllers", "N", false, "accepted; a broker is never a voter")
	flags.BoolP("standalone", "s", false, "only with -g, on a controller that is formatted already")
	flags.StringP("initial-controllers", "I", "", "a `LIST` of voters; only with -g, on a controller that is formatted already")

	return withTool(cmd, needConfig, func(tool ondisk.Tool, _ []string) error {
		if *clusterID == "" {
			return usagef("name the cluster with -t; it must be the controllers' cluster ID, which logdirs info shows for any directory of the cluster")
		}
		// A controller's blank metadata directory gets a refusal of its own.
		formatted := *ignoreFormatted && metaprops.Load(tool.FS, tool.Config.MetadataDir()).State == metaprops.Formatted
		if !formatted && !tool.Config.Controller && (flags.Changed("standalone") || flags.Changed("initial-controllers")) {
			return errors.New("--standalone and --initial-controllers format a Kafka controller: use kafka-storage for that; once it is formatted, -g accepts them")
		}
		for _, name := range []string{"release-version", "feature", "add-scram"} {
			if flags.Changed(name) && !tool.Config.Controller {
				tool.Note("--" + name + " has no effect on a broker's directories: give it when formatting the controllers")
			}
		}
		tool.AllowUnmounted = *allowUnmounted
		dirs, err := tool.Format(*clusterID, *ignoreFormatted)
		for _, d := range dirs {
			switch {
			case d.New:
				say(cmd, "formatted %s with ID %s, for node %d of cluster %s", d.Path, d.Props.DirectoryID, *d.Props.NodeID, *d.Props.ClusterID)
			case err != nil:
			case d.State == metaprops.Formatted:
				say(cmd, "%s is already formatted", d.Path)
			default:
				tool.Note("left out " + d.Path + ", which is " + d.State.String() + ": " + d.Err.Error())
			}
		}
		return err
	})
}
