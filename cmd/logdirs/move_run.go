package main

import (
	"context"
	stderrors "errors"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/live"
	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
	"github.com/logdirs/logdirs/cmd/logdirs/internal/plan"
)

// maxParallel bounds --parallel, since each move holds files open on the broker.
const maxParallel = 1000

// planners make a command's plan, for a broker that is stopped or running.
type planners struct {
	stopped func(tool ondisk.Tool, args []string, dryRun bool) (*ondisk.Plan, error)
	running func(ctx context.Context, tool live.Tool, args []string) (*live.Plan, error)
}

// mover is a command that makes a plan, and then prints it or carries it out.
type mover struct {
	cmd *cobra.Command
	planners

	dryRun, asReassignment bool
	minFree                plan.Percent
	parallel               int
	throttle               int64
}

func withPlan(cmd *cobra.Command, needsConfig bool, p planners) *cobra.Command {
	m, flags := &mover{cmd: cmd, planners: p, minFree: plan.DefaultMinFree}, cmd.Flags()
	flags.BoolVarP(&m.dryRun, "dry-run", "n", false, "print the moves and change nothing; the broker may be running")
	flags.Var((*percentFlag)(&m.minFree), "min-free", "the share of its disk that a target must keep free")
	flags.IntVar(&m.parallel, "parallel", 8, "on a running broker, have at most `N` moves under way")
	flags.Var((*rateFlag)(&m.throttle), "throttle", "with Kafka, copy at most so many bytes a second, such as 50M")
	flags.BoolVar(&m.asReassignment, "reassignment-json", false, "with Kafka and --dry-run, print the file that kafka-reassign-partitions takes")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		switch {
		case m.parallel < 1 || m.parallel > maxParallel:
			return usagef("--parallel is %d: want 1 to %d", m.parallel, maxParallel)
		case m.asReassignment && !m.dryRun:
			return usagef("--reassignment-json needs --dry-run")
		}
		return nil
	}
	return withBroker(cmd, reach{needsConfig: needsConfig, local: m.onStopped, running: m.onRunning})
}

func (m *mover) onStopped(tool ondisk.Tool, args []string) error {
	tool.MinFree = m.minFree
	p, err := m.stopped(tool, args, m.dryRun)
	if err != nil {
		return err
	}
	defer p.Close()
	report := newMoveReport(m.cmd, m.dryRun)
	defer report.clearProgress()
	list := func(moves []ondisk.Move) {
		defer bufferOutput(m.cmd)()
		for _, move := range moves {
			report.moved(move.Name, move.Bytes, move.From(), move.To())
		}
	}
	if m.dryRun {
		list(p.Moves)
	} else if err := p.Run(report.progress, list); err != nil {
		return err
	}
	report.end(p.Remarks)
	return p.LeftBehind
}

func (m *mover) onRunning(brokers []live.Broker, args []string) error {
	ctx := m.cmd.Context()
	kafka, isKafka := brokers[0].(live.KafkaBroker)
	p, err := m.running(ctx, live.Tool{Broker: brokers[0], MinFree: m.minFree, Parallel: m.parallel}, args)
	if err != nil {
		if isKafka && !m.dryRun { // A run that was killed may have left its throttle.
			return kafka.Throttled(ctx, 0, stateDir(), func() error { return err })
		}
		return err
	}
	if m.asReassignment && isKafka {
		file, err := kafka.Reassignment(ctx, p.Moves)
		if err != nil {
			return err
		}
		return printJSON(m.cmd, file)
	}
	report := newMoveReport(m.cmd, m.dryRun)
	defer report.clearProgress()
	observer := live.Observer{Progress: report.progress, Moved: func(move live.Move) {
		report.moved(move.Partition.String(), move.Bytes, move.From, move.To)
	}}
	if m.dryRun {
		defer bufferOutput(m.cmd)()
		for _, move := range p.Moves {
			observer.Moved(move)
		}
		report.end(p.Remarks)
		return p.LeftBehind
	}

	// A closed terminal or pipe must not end the program before it has put the throttle back.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Ignore(syscall.SIGPIPE)
	run := func() error { return explainStop(ctx, p.Run(ctx, observer), isKafka) }
	if isKafka {
		err = kafka.Throttled(ctx, m.throttle, stateDir(), run)
	} else {
		err = run()
	}
	if err == nil {
		report.end(p.Remarks)
	}
	return err
}

// explainStop says where a plan that ended early leaves the broker.
func explainStop(ctx context.Context, err error, isKafka bool) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		err = errors.New("interrupted")
	}
	if isKafka {
		err = stderrors.Join(err, errors.New("the broker goes on with any moves that it has begun, at its own throttle"))
	}
	return stderrors.Join(err, errors.New("run the same command again to carry on"))
}

// stateDir is where the command keeps what must outlive it, by the XDG convention.
func stateDir() string {
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Join(dir, "logdirs")
	}
	home, _ := os.UserHomeDir() // Without a home, the working directory serves.
	return filepath.Join(home, ".local", "state", "logdirs")
}
