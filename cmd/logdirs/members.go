package main

import (
	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/controller/quorum"
)

func membersCommand() *cobra.Command {
	add := &cobra.Command{
		Use:   "add ADDR RAFT-ADDR --controllers HOST:PORT",
		Short: "Admit a member that is running on a new directory",
		Args:  cobra.ExactArgs(2),
	}
	withQuorum(add, func(client *quorum.Client, args []string) error {
		if err := client.AddMember(add.Context(), quorum.Peer{Addr: args[0], RaftAddr: args[1]}); err != nil {
			return err
		}
		say(add, "%s has caught up, and votes.", args[0])
		return nil
	})
	remove := &cobra.Command{
		Use:   "remove ADDR --controllers HOST:PORT",
		Short: "Take a member out, unless the rest would have no majority",
		Args:  cobra.ExactArgs(1),
	}
	withQuorum(remove, func(client *quorum.Client, args []string) error {
		if err := client.RemoveMember(remove.Context(), args[0]); err != nil {
			return err
		}
		say(remove, "%s is no longer a member.", args[0])
		return nil
	})
	cmd := group("members", "Change the members of a running quorum", add, remove)
	cmd.Example = "  logdirs members add 127.0.0.1:9113 127.0.0.1:9114 --controllers 127.0.0.1:9111"
	return cmd
}
