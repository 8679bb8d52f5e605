package main

import (
	"bytes"
	"crypto/rand"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/controller/quorum"
	"github.com/logdirs/logdirs/controller/recovery"
	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/metaprops"
)

func surveyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "survey [DIR...] -o FILE",
		Short: "Read a broker's directories into a small file for recover",
		Long: `Survey reads what all the log directories of one broker say of the cluster's
topics and replicas. It changes nothing in them, and the broker may be running.`,
		Example: "  logdirs survey -c server.properties -o broker-1.survey",
	}
	output := cmd.Flags().StringP("output", "o", "", "the `FILE` to write, which must not exist")
	return withTool(cmd, mayHaveConfig, func(tool ondisk.Tool, dirs []string) error {
		if *output == "" {
			return usagef("name the file to write with -o")
		}
		if _, err := dirsToInspect(tool, dirs); err != nil {
			return err
		}
		if len(dirs) == 0 {
			dirs = tool.Config.LogDirs
		}
		survey, err := recovery.Read(disk.OS{}, nil, dirs...)
		if err != nil {
			return err
		}
		var data bytes.Buffer
		if err := survey.Encode(&data); err != nil {
			return err
		}
		if _, err := os.Lstat(*output); err == nil {
			return errors.Errorf("%s exists: remove it and survey again, since recover cannot tell that a survey is out of date", *output)
		}
		if err := disk.WriteFile(disk.OS{}, *output, data.Bytes()); err != nil {
			return err
		}
		say(cmd, "surveyed broker %d of cluster %s into %s", survey.Broker, survey.ClusterID, *output)
		return nil
	})
}

// rebuild is the command line of recover.
type rebuild struct {
	into                string
	member              quorum.Peer
	stores, gone        []string
	prefer              int32
	yes, dryRun, asJSON bool
}

func recoverCommand() *cobra.Command {
	var r rebuild
	cmd := &cobra.Command{
		Use:   "recover SURVEY|LOG-DIR... --into DIR",
		Short: "Rebuild a lost or outdated controller from the brokers' disks",
		Long: `Recover works out the topics, their replicas and the copies that may be the
best, from a survey of each broker or from its log directories. It shows its
plan and what cannot be known, asks, and writes a new store. It changes no log
directory and never overwrites a store. Stop what is left of the old controller
before you survey.`,
		Example: `  logdirs recover data/disk1 data/disk2 --into data/controller
  logdirs recover *.survey --into /var/lib/quorum --addr 127.0.0.1:9111 --raft-addr 127.0.0.1:9112`,
		Args: cobra.MinimumNArgs(1),
		RunE: r.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&r.into, "into", "", "the `DIR` of the new controller")
	flags.StringVar(&r.member.Addr, "addr", "", "write the first member of a new quorum, which serves clients at `HOST:PORT`")
	flags.StringVar(&r.member.RaftAddr, "raft-addr", "", "where that member serves the others, as `HOST:PORT`")
	flags.StringArrayVar(&r.stores, "store", nil, "also use the backup, halted controller or surviving member in `DIR`")
	flags.StringSliceVar(&r.gone, "gone", nil, "do not wait for the broker or directory with this `ID`, and lose what only it holds")
	flags.Int32Var(&r.prefer, "prefer", 0, "if histories have parted, keep that of this `BROKER`")
	flags.BoolVarP(&r.yes, "yes", "y", false, "write the store without being asked")
	flags.BoolVarP(&r.dryRun, "dry-run", "n", false, "only show the plan")
	flags.BoolVar(&r.asJSON, "json", false, "show the plan as JSON, with every partition")
	return cmd
}

func (r *rebuild) run(cmd *cobra.Command, args []string) error {
	switch {
	case r.into == "" && !r.dryRun:
		return usagef("name the new controller's directory with --into, or use --dry-run")
	case (r.member.Addr == "") != (r.member.RaftAddr == ""):
		return usagef("a quorum member needs both --addr and --raft-addr")
	case r.into != "" && metaprops.Load(disk.OS{}, r.into).State == metaprops.Formatted:
		return usagef("%s is a log directory: keep the controller outside those", r.into)
	}
	plan, err := r.plan(cmd, args)
	if errors.Is(err, recovery.ErrForked) {
		return errors.Errorf("%v\nchoose the broker whose history is to be kept with --prefer", err)
	} else if err != nil {
		return err
	}
	if r.asJSON {
		err = printJSON(cmd, plan)
	} else {
		showPlan(cmd, plan)
	}
	if err != nil || r.dryRun {
		return err
	}
	if !r.yes {
		if err := confirm(cmd, "Write this controller to "+r.into+"?"); err != nil {
			return err
		}
	}
	next := "It is a local controller, and no member of a quorum. Start the controller on it, and then the brokers."
	if r.member.Addr == "" {
		err = local.Create(r.into, plan.Snapshot)
	} else {
		next = "Start this member on it with no bootstrap list, and then the brokers. " +
			"It is the only member until you open the others on empty directories and run logdirs members add for each."
		err = quorum.Create(r.into, r.member, plan.Snapshot)
	}
	if err == nil && !r.asJSON {
		say(cmd, "Wrote %s. %s", r.into, next)
	}
	return err
}

func (r *rebuild) plan(cmd *cobra.Command, args []string) (*recovery.Plan, error) {
	var opts recovery.Options
	for _, text := range r.gone {
		if broker, err := strconv.ParseInt(text, 10, 32); err == nil {
			opts.GoneBrokers = append(opts.GoneBrokers, int32(broker))
		} else if dir, err := dirid.Parse(text); err == nil && !dir.Reserved() {
			opts.GoneDirs = append(opts.GoneDirs, dir)
		} else {
			return nil, usagef("--gone %q is neither a broker's ID nor a directory's", text)
		}
	}
	if cmd.Flags().Changed("prefer") {
		opts.Prefer = &r.prefer
	}
	surveys, err := loadSurveys(args)
	if err != nil {
		return nil, err
	}
	for _, path := range r.stores {
		state, err := readStore(path, surveys[0].ClusterID)
		if err != nil {
			return nil, err
		}
		opts.Stores = append(opts.Stores, state)
	}
	opts.Term, err = dirid.NewV4(rand.Reader)
	if err != nil {
		return nil, err
	}
	return recovery.NewPlan(surveys, opts)
}

// loadSurveys reads the files among paths, and surveys the directories broker by broker.
func loadSurveys(paths []string) (surveys []recovery.Survey, err error) {
	dirsOf := map[int32][]string{}
	var brokers []int32
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			survey, err := decodeSurvey(path)
			if err != nil {
				return nil, err
			}
			surveys = append(surveys, survey)
			continue
		}
		meta := metaprops.Load(disk.OS{}, path)
		if meta.Props.NodeID == nil {
			return nil, errors.Errorf("%s does not say whose log directory it is (it is %s): repair it, leave it out, or for an old controller use --store", path, meta.State)
		}
		id := *meta.Props.NodeID
		if dirsOf[id] == nil {
			brokers = append(brokers, id)
		}
		dirsOf[id] = append(dirsOf[id], path)
	}
	for _, id := range brokers {
		survey, err := recovery.Read(disk.OS{}, nil, dirsOf[id]...)
		if err != nil {
			return nil, errors.WithMessage(err, strings.Join(dirsOf[id], ", "))
		}
		surveys = append(surveys, survey)
	}
	return surveys, nil
}

func decodeSurvey(path string) (recovery.Survey, error) {
	f, err := os.Open(path)
	if err != nil {
		return recovery.Survey{}, errors.WithStack(err)
	}
	defer f.Close()
	survey, err := recovery.Decode(f)
	return survey, errors.WithMessage(err, path)
}

// readStore reads an old controller of either kind.
func readStore(path, clusterID string) (assignment.Update, error) {
	state, err := local.ReadStore(path, clusterID)
	if errors.Is(err, fs.ErrNotExist) {
		state, err = quorum.ReadStore(path, clusterID)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.Errorf("%s holds no controller of either kind", path)
	}
	return state, err
}
