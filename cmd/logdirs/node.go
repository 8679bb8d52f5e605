package main

import (
	"context"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/admin"
	"github.com/logdirs/logdirs/cmd/logdirs/internal/live"
	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
)

func restoreCommand() *cobra.Command {
	return dirCall("restore", "Bring a failed directory of a running node back",
		"Restore brings a failed directory back once its disk has been repaired or\nmounted again. It must be the same disk.",
		"Restored %s.", (*admin.Client).Restore)
}

func replaceCommand() *cobra.Command {
	return newDiskCall("replace", "Put a new disk in the place of a running node's offline one",
		"Replace formats the new disk at the path of an offline directory, and retires\nthe old one. Its replicas are rebuilt from other brokers. It refuses a path\nwhose volume is not mounted.",
		"Replaced %s.", (*admin.Client).Replace)
}

func retireCommand() *cobra.Command {
	return dirCall("retire", "Take a directory out of a running node for good",
		"Retire takes out a directory that is offline, or online and drained. Its replicas\nare rebuilt on the other disks. It stays out after a restart, until it is added.",
		"Retired %s.", (*admin.Client).Retire)
}

func addCommand() *cobra.Command {
	return newDiskCall("add", "Put one more directory into a running node",
		"Add puts a directory into service, and formats it if it is blank. It also takes\na retired one back. It refuses a path whose volume is not mounted.",
		"Added %s. Make sure that it is in log.dirs for the next start.", addExisting)
}

// addExisting keeps a mistyped path from becoming a log directory on the root disk. It cannot
// judge for a node whose directories it does not see, as in a container.
func addExisting(node *admin.Client, ctx context.Context, dir string) error { //nolint:revive // It has the shape of a client's method.
	status, err := node.Summary(ctx)
	if err != nil {
		return err
	}
	missing := func(path string) bool {
		_, err := os.Stat(path)
		return errors.Is(err, fs.ErrNotExist)
	}
	if missing(dir) && slices.ContainsFunc(status.Dirs, func(d logdirs.DirStatus) bool { return !d.State.Offline() && !missing(d.Path) }) {
		return errors.Errorf("%s does not exist: mount the disk, and make the folder on it", dir)
	}
	return node.Add(ctx, dir)
}

func cordonCommand() *cobra.Command {
	return dirCall("cordon", "Keep new replicas out of a running node's directory",
		"Cordon keeps new replicas out of a directory, also after a restart. It goes on\nserving those that it has.",
		"Cordoned %s.", (*admin.Client).Cordon)
}

func uncordonCommand() *cobra.Command {
	return dirCall("uncordon", "Let a running node's directory take new replicas again",
		"Uncordon undoes a cordon or a drain. A directory in cordoned.log.dirs is\ncordoned again at the next start.",
		"Uncordoned %s.", (*admin.Client).Uncordon)
}

// newDiskCall is dirCall for a call that formats a blank directory.
func newDiskCall(name, short, long, done string, call dirMethod) *cobra.Command {
	tool := ondisk.Tool{FS: ondisk.Host{}}
	cmd := dirCall(name, short, long, done, func(node *admin.Client, ctx context.Context, dir string) error {
		status, err := node.Summary(ctx)
		if err != nil {
			return err
		}
		var online []string
		for _, d := range status.Dirs {
			if !d.State.Offline() {
				online = append(online, d.Path)
			}
		}
		if err := tool.CheckNewDisk(dir, online); err != nil {
			return err
		}
		return call(node, ctx, dir)
	})
	cmd.Flags().StringArrayVar(&tool.AllowUnmounted, "allow-unmounted", nil, "format this `DIR` although its volume seems not to be mounted")
	return cmd
}

// dirMethod is a client's call about one directory.
type dirMethod func(*admin.Client, context.Context, string) error

// dirCall returns a command that makes one call for each directory, and stops at the first that fails.
func dirCall(name, short, long, done string, call dirMethod) *cobra.Command {
	cmd := &cobra.Command{Use: name + " --node SOCKET DIR...", Short: short, Long: long, Args: cobra.MinimumNArgs(1)}
	return onNode(cmd, func(ctx context.Context, node *admin.Client, args []string) error {
		status, err := node.Summary(ctx)
		if err != nil {
			return err
		}
		var listed []string
		for _, d := range status.Dirs {
			listed = append(listed, d.Path)
		}
		for _, arg := range args {
			dir := live.NodePath(listed, arg)
			if err := call(node, ctx, dir); err != nil {
				return err
			}
			say(cmd, done, dir)
		}
		return nil
	})
}

func acceptLossCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept-loss --node SOCKET TOPIC-PARTITION",
		Short: "Let a partition whose every copy is lost start again",
		Long: "Accept-loss lets a partition whose only in-sync copy was on this node start again\nfrom an outdated copy there, or from nothing. This loses acknowledged records.\n" +
			"It is refused while the disk may come back, or another broker has a copy.",
		Args: cobra.ExactArgs(1),
	}
	confirmed := cmd.Flags().Bool("lose-records", false, "confirm that the partition's acknowledged records are to be given up")
	return onNode(cmd, func(ctx context.Context, node *admin.Client, args []string) error {
		dash := strings.LastIndexByte(args[0], '-')
		index, err := strconv.ParseUint(args[0][dash+1:], 10, 31)
		switch {
		case dash < 1 || err != nil:
			return usagef("%q is not a partition such as orders-3", args[0])
		case !*confirmed:
			return usagef("this loses the acknowledged records of %s: confirm with --lose-records", args[0])
		}
		if err := node.AcceptLoss(ctx, args[0][:dash], int32(index)); err != nil {
			return err
		}
		say(cmd, "Accepted the loss of %s.", args[0])
		return nil
	})
}

// onNode gives cmd the flag --node, and has it run with a client of that node.
func onNode(cmd *cobra.Command, run func(ctx context.Context, node *admin.Client, args []string) error) *cobra.Command {
	socket := cmd.Flags().String("node", "", "the running node's admin `SOCKET`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case *socket == "":
			return usagef("name the node's admin socket with --node")
		case slices.Contains(args, ""):
			return usagef("an argument is empty")
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		node := admin.NewClient(*socket)
		defer node.Close()
		err := run(ctx, node, args)
		if err != nil && ctx.Err() != nil {
			return errors.New("interrupted: the node may carry the call out all the same")
		}
		return err
	}
	return cmd
}
