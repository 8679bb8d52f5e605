package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs/cmd/logdirs/internal/ondisk"
	"github.com/logdirs/logdirs/internal/timeline"
	"github.com/logdirs/logdirs/sim"
)

// simulation is one use of the simulate command.
type simulation struct {
	cmd *cobra.Command
	sys sim.System

	seed                   uint64
	seeds, scenario, html  string
	trace, clients, asJSON bool
}

func simulateCommand(sys sim.System) *cobra.Command {
	s := &simulation{sys: sys}
	s.cmd = &cobra.Command{
		Use:   "simulate (--seed N | --seeds A-B | --scenario FILE)",
		Short: "Run a simulated cluster through faults and check the guarantees",
		Long: `Run a simulated cluster through faults and check the guarantees.

One run prints its scenario, with what each step showed. If a guarantee breaks,
the status is 1 and the scenario printed is the shortest found that breaks it.`,
		Example: `  logdirs simulate --seeds 1-10000
  logdirs simulate --seed 42 > run.txt
  logdirs simulate --scenario run.txt --html run.html
  logdirs simulate --scenario run.txt --clients`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usagef("unexpected argument %q: to run a file, use --scenario %s", args[0], ondisk.ShellQuote(args[0]))
			}
			return nil
		},
		RunE: func(*cobra.Command, []string) error { return s.run() },
	}
	flags := s.cmd.Flags()
	flags.Uint64Var(&s.seed, "seed", 0, "run the scenario that the seed `N` generates")
	flags.StringVar(&s.seeds, "seeds", "", "run the seeds `A-B` on all cores, up to the first that fails")
	flags.StringVar(&s.scenario, "scenario", "", "run the scenario in `FILE`")
	flags.StringVar(&s.html, "html", "", "write the run's timeline to `FILE`, as one web page")
	flags.BoolVar(&s.trace, "trace", false, "print every event in place of the scenario")
	flags.BoolVar(&s.clients, "clients", false, "print the refused writes and each partition's outages in place of the scenario")
	flags.BoolVar(&s.asJSON, "json", false, "print what --clients does, as JSON")
	s.cmd.MarkFlagsOneRequired("seed", "seeds", "scenario")
	s.cmd.MarkFlagsMutuallyExclusive("seed", "seeds", "scenario")
	return s.cmd
}

func (s *simulation) run() error {
	given := s.cmd.Flags().Changed
	s.clients = s.clients || s.asJSON
	switch {
	case given("html") && s.html == "":
		return usagef("--html needs the name of a file")
	case given("seeds") && (given("html") || s.trace || s.clients):
		return usagef("--html, --trace, --clients and --json show one run: use them with --seed or --scenario")
	case s.trace && s.clients:
		return usagef("--trace prints in place of --clients and --json: use one or the other")
	case given("seeds"):
		return s.search()
	case given("seed"):
		return s.playSeed(s.seed)
	}
	scenario, err := s.readScenario()
	if err != nil {
		return usageError{err}
	}
	return s.play(scenario, s.scenario, "--scenario "+ondisk.ShellQuote(s.scenario))
}

func (s *simulation) readScenario() (*sim.Scenario, error) {
	f, err := os.Open(s.scenario)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil {
		if page, err := os.Stat(s.html); err == nil && os.SameFile(info, page) {
			return nil, errors.Errorf("--html would overwrite the scenario %s", s.scenario)
		}
	}
	data, err := io.ReadAll(io.LimitReader(f, sim.MaxScenarioSize+1))
	if err != nil {
		return nil, errors.WithStack(err)
	}
	scenario, err := sim.Parse(string(data))
	return scenario, errors.WithMessage(err, s.scenario)
}

func (s *simulation) playSeed(seed uint64) error {
	return s.play(sim.Generate(seed), fmt.Sprint("seed ", seed), fmt.Sprint("--seed ", seed))
}

func (s *simulation) printClients(clients *sim.ClientReport) error {
	if s.asJSON {
		return printJSON(s.cmd, clients)
	}
	_, err := fmt.Fprint(s.cmd.OutOrStdout(), clients)
	return errors.WithStack(err)
}

// play runs one scenario, which the given flags select.
func (s *simulation) play(scenario *sim.Scenario, name, flags string) error {
	out := bufio.NewWriter(s.cmd.OutOrStdout())
	var page timeline.Recorder
	watched := s.sys
	watched.WatchClients = s.clients
	watched.Trace = func(e sim.Event) {
		if s.trace {
			fmt.Fprintln(out, printable(e.String()))
		}
		if s.html != "" {
			page.Observe(e)
		}
	}
	if s.html != "" {
		watched.Status = page.ObserveDisk
	}
	report := scenario.Run(watched)
	if !s.trace && !s.clients {
		shown := report.Played
		if errors.As(report.Err, new(*sim.Violation)) {
			shown = sim.Shrink(scenario, s.sys)
		}
		for line := range strings.Lines(shown.String()) {
			fmt.Fprintln(out, printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", " ")))
		}
	}
	err := out.Flush()
	if err == nil && report.Clients != nil {
		err = s.printClients(report.Clients)
	}
	for _, skip := range report.Skipped {
		if skip.Line > 0 { // a seed's steps have no lines, and often miss
			s.cmd.PrintErrln(printable(fmt.Sprintf("%s: line %d: %q had no effect: %s", name, skip.Line, skip.Step, skip.Why)))
		}
	}
	if err == nil && s.html != "" {
		var html bytes.Buffer
		err = page.Write(&html, name, report)
		if err == nil {
			err = errors.WithStack(os.WriteFile(s.html, html.Bytes(), 0o644))
		}
	}
	switch {
	case report.Err != nil && err != nil:
		return errors.Errorf("%s: %v\n%v", name, report.Err, err)
	case report.Err != nil:
		return errors.Errorf("%s: %v\nto replay it: logdirs simulate %s", name, report.Err, flags)
	case err == nil:
		s.cmd.PrintErrf("Every guarantee held for %s of simulated time.\n", report.Elapsed.Round(time.Millisecond))
	}
	return err
}
