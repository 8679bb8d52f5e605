package main

import (
	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
	"github.com/logdirs/logdirs/dirid"
)

func repairCommand() *cobra.Command {
	return group("repair", "Make one explicit fix to a stopped broker's directory, keeping a backup",
		repairMetaCommand(),
		withRepair(&cobra.Command{Use: "new-id DIR", Short: "Give a cloned disk a directory ID of its own"}, ondisk.Tool.RepairNewID),
		withRepair(&cobra.Command{Use: "checkpoint FILE", Short: "Rewrite a damaged checkpoint with its legible entries"}, ondisk.Tool.RepairCheckpoint),
		repairTopicIDCommand(),
		withRepair(&cobra.Command{Use: "set-aside FOLDER", Short: "Rename a duplicate replica so that no broker loads it"}, ondisk.Tool.RepairSetAside),
	)
}

// withRepair has cmd fix its one argument. What a repair notes is its result.
func withRepair(cmd *cobra.Command, fix func(ondisk.Tool, string) error) *cobra.Command {
	cmd.Args = cobra.ExactArgs(1)
	return withTool(cmd, mayHaveConfig, func(tool ondisk.Tool, args []string) error {
		tool.Note = func(note string) { say(cmd, "%s", note) }
		return fix(tool, args[0])
	})
}

// idFlag is a flag that takes an ID. It is nil until it is given.
type idFlag struct{ id *dirid.ID }

func (f *idFlag) Type() string { return "ID" }

func (f *idFlag) String() string {
	if f.id == nil {
		return ""
	}
	return f.id.String()
}

func (f *idFlag) Set(text string) error {
	id, err := dirid.Parse(text)
	if err == nil && id.Reserved() {
		return usagef("that ID is reserved")
	}
	f.id = &id
	return err
}

func repairMetaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "meta DIR",
		Short: "Restore a damaged or missing meta.properties with its known ID",
		Long: `Meta writes a clean meta.properties from what is legible in the old one, the
flags, and with -c the broker's other directories. It never makes up a
directory ID, nor takes one that the replicas contradict. Only --reidentify
changes a legible ID.`,
		Example: "  logdirs repair meta /data/2 -c server.properties --directory-id uxrVcxm4nNho-w5vaE35kg",
	}
	var directoryID idFlag
	flags := cmd.Flags()
	flags.Var(&directoryID, "directory-id", "the ID that the directory had, if it is no longer legible")
	clusterID := flags.StringP("cluster-id", "t", "", "the cluster's `ID`")
	nodeID := flags.Int32("node-id", 0, "the broker's node `ID`")
	reidentify := flags.Bool("reidentify", false, "let the flags replace a legible ID")
	return withRepair(cmd, func(tool ondisk.Tool, path string) error {
		known := ondisk.MetaRepair{DirectoryID: directoryID.id, Reidentify: *reidentify}
		if flags.Changed("cluster-id") {
			known.ClusterID = clusterID
		}
		if flags.Changed("node-id") {
			known.NodeID = nodeID
		}
		if *nodeID < 0 {
			return usagef("--node-id is %d: want 0 or more", *nodeID)
		}
		return tool.RepairMeta(path, known)
	})
}

func repairTopicIDCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "topic-id FOLDER", Short: "Restore a replica's damaged or missing partition.metadata"}
	var topicID idFlag
	cmd.Flags().Var(&topicID, "topic-id", "the topic's ID, as kafka-topics --describe or logdirs status --json shows it")
	reidentify := cmd.Flags().Bool("reidentify", false, "replace a legible ID, or differ from the topic's other partitions")
	return withRepair(cmd, func(tool ondisk.Tool, folder string) error {
		return tool.RepairTopicID(folder, topicID.id, *reidentify)
	})
}
