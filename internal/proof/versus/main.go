// Command versus runs the same work on logdirs and on Apache Kafka, in turns, and
// prints medians, ranges and ratios. Run it in the checkout, on an idle machine:
//
//	go run ./internal/proof/versus
//	go run ./internal/proof/versus --rows failover,fence --rounds 9 --json
//	go run ./internal/proof/versus --chart docs/versus.svg
//
// It needs a JDK, Maven and 8 GiB of memory. The rows that break disks need Linux
// and the right to mount, and are skipped without them.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

// sizes scale the work.
type sizes struct {
	partitions        int           // of the controller rows; a multiple of 100 topics
	warmUps           int           // failures that the controllers handle first
	clusterPartitions int           // of the rows with real processes
	warmWrites        int           // writes that a cluster takes first
	patience          time.Duration // how long leadership gets to move
	// hasty keeps the JVM flags for tests, whose figures say nothing about Kafka.
	hasty bool
}

var fullSize = sizes{partitions: 1_000_000, warmUps: 1000, clusterPartitions: 1000, warmWrites: 5000, patience: 2 * time.Minute}

// suite measures some rows.
type suite struct {
	rows    []string
	measure func(*bench, context.Context) error
	// differences says what is timed, and where the sides are not alike.
	differences string
}

func suites() []suite {
	return []suite{
		{[]string{failover.name, memory.name, assign.name, fence.name}, (*bench).controllerRows, controllerDifferences},
		{[]string{errorToLeader.name}, (*bench).errorRow, clusterDifferences},
		{[]string{idleToLeader.name}, (*bench).idleRow, clusterDifferences},
		{[]string{format.name}, (*bench).formatRow, formatDifferences},
		{[]string{"faults"}, (*bench).faultRows, clusterDifferences},
	}
}

func rowNames() (names []string) {
	for _, s := range suites() {
		names = append(names, s.rows...)
	}
	return names
}

// bench is one run.
type bench struct {
	sizes
	rows   []string
	rounds int
	log    io.Writer

	started time.Time
	kafka   *kafkatest.Kafka
	scratch string
	report
}

func main() {
	serveIfChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, fullSize, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "versus:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, size sizes, args []string, stdout, stderr io.Writer) error {
	flags := flag.NewFlagSet("versus", flag.ContinueOnError)
	flags.SetOutput(stderr)
	rows := flags.String("rows", strings.Join(rowNames(), ","), "the `names` of the rows to measure")
	rounds := flags.Int("rounds", 5, "how often each side does each row")
	asJSON := flags.Bool("json", false, "print the medians and ratios as JSON, and the table to standard error")
	chart := flags.String("chart", "", "write the ratios to this SVG `file`")
	if err := flags.Parse(args); err != nil {
		return err
	}
	b := &bench{sizes: size, rows: strings.Split(*rows, ","), rounds: *rounds, log: stderr, started: time.Now()}
	for _, name := range b.rows {
		if !slices.Contains(rowNames(), name) {
			return errors.Errorf("no row is named %q: choose from %s", name, strings.Join(rowNames(), ", "))
		}
	}
	switch {
	case flags.NArg() > 0:
		return errors.Errorf("unexpected argument %q: name rows with --rows", flags.Arg(0))
	case b.rounds < 1:
		return errors.New("--rounds must be at least 1")
	}

	// What was measured before a failure is still worth printing.
	err := b.measure(ctx)
	table := stdout
	if *asJSON {
		table = stderr
	}
	b.writeTable(table)
	if err == nil && *asJSON {
		err = b.writeJSON(stdout)
	}
	if err == nil && *chart != "" {
		var svg bytes.Buffer
		b.writeChart(&svg)
		err = os.WriteFile(*chart, svg.Bytes(), 0o644)
	}
	return err
}

func (b *bench) measure(ctx context.Context) (err error) {
	b.kafka, err = kafkatest.Install(ctx)
	if err != nil {
		return err
	}
	b.scratch, err = os.MkdirTemp("", "versus")
	if err != nil {
		return errors.WithStack(err)
	}
	defer os.RemoveAll(b.scratch)
	for _, s := range suites() {
		if !slices.ContainsFunc(s.rows, func(name string) bool { return slices.Contains(b.rows, name) }) {
			continue
		}
		names := strings.Join(s.rows, ", ")
		switch err := s.measure(b, ctx); {
		case errors.Is(err, errNoMounts):
			b.notes = append(b.notes, fmt.Sprintf("Skipped %s: %v", names, err))
		case err != nil:
			return errors.WithMessage(err, names)
		case !slices.Contains(b.notes, s.differences):
			b.notes = append(b.notes, s.differences)
		}
	}
	b.progress("done")
	return nil
}

func (b *bench) progress(format string, args ...any) {
	fmt.Fprintf(b.log, "%4.0f s  %s\n", time.Since(b.started).Seconds(), fmt.Sprintf(format, args...))
}

// record keeps a sample, if its row was asked for.
func (b *bench) record(m metric, s side, value float64) {
	if slices.Contains(b.rows, m.name) {
		b.add(m, s, value)
	}
}

func (b *bench) recordTimes(m metric, took [sides]time.Duration) {
	for s, d := range took {
		b.record(m, side(s), d.Seconds()*1000)
	}
}

// alternate gives each side a turn. Which goes first changes with the round.
func alternate[T any](ctx context.Context, round int, turn func(side) (T, error)) (results [sides]T, err error) {
	for i := range sides {
		s := (i + side(round)) % sides
		if err = ctx.Err(); err == nil {
			results[s], err = turn(s)
		}
		if err != nil {
			return results, errors.WithMessage(err, s.String())
		}
	}
	return results, nil
}
