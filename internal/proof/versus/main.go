// Command versus runs the same work on logdirs and on Apache Kafka, in turns, and
// prints medians, ranges and ratios. Run it in the checkout, on an idle machine:
//
//	go run ./internal/proof/versus
//	go run ./internal/proof/versus --rows failover,fence --rounds 9 --json
//	go run ./internal/proof/versus --rows pause-hung,create --side logdirs
//	go run ./internal/proof/versus --chart docs/versus.svg
//
// It needs a JDK, Maven, 8 GiB of memory and 20 GiB of disk. The rows with real processes need
// Linux, and those that break disks the right to mount. They are skipped without them.
package main

import (
	"bytes"
	"cmp"
	"context"
	stderrors "errors"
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
	partitions       int // of the controller rows; a multiple of 100 topics
	warmUps          int // failures that the controllers handle first
	leaderPartitions int // of the rows to a new leader
	pausePartitions  int // of the pause rows
	warmWrites       int // writes that a cluster takes first
	records          int // of a round of produce
	createReplicas   int // of a round of create
	// slowWindow is how long a disk is slow before latencies count, and then how long they do.
	slowWindow time.Duration
	// patience is how long a side gets before it is given up on.
	patience time.Duration
	// hasty keeps the JVM flags for tests, whose figures say nothing about Kafka.
	hasty bool
}

var fullSize = sizes{
	partitions: 1_000_000, warmUps: 1000, leaderPartitions: 1000, pausePartitions: 240, warmWrites: 5000,
	records: 300_000, createReplicas: 10_000, slowWindow: 10 * time.Second, patience: 2 * time.Minute,
}

// suite measures some rows.
type suite struct {
	rows    []string
	rounds  int
	measure func(*bench, context.Context) error
	// differences says what is timed, and where the sides are not alike.
	differences []string
}

func suites() []suite {
	leaders, pauses := []string{clusterDifferences, leaderDifferences}, []string{clusterDifferences, pauseDifferences}
	loads := []string{clusterDifferences, loadDifferences}
	return []suite{
		{[]string{failover.name, memory.name, assign.name, fence.name}, 5, (*bench).controllerRows, []string{controllerDifferences}},
		{[]string{errorToLeader.name}, 5, leaderRow(errorToLeader), leaders},
		{[]string{idleToLeader.name}, 5, leaderRow(idleToLeader), leaders},
		{[]string{pauseDead.name}, 3, deadLeader.measure, pauses},
		{[]string{pauseHung.name}, 5, hungLeader.measure, pauses},
		{[]string{pauseHungFollower.name}, 2, hungFollower.measure, pauses},
		{[]string{pauseFull.name}, 3, fullLeader.measure, pauses},
		{[]string{pauseSlow.name}, 2, slowLeader.measure, pauses},
		{[]string{produce.name}, 3, (*bench).produceRow, loads},
		{[]string{create.name}, 2, (*bench).createRow, loads},
		{[]string{format.name}, 5, (*bench).formatRow, []string{formatDifferences}},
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
	rows []string
	// only, if set, names the one side that does the rows with real processes.
	only           string
	metadataMinAge time.Duration
	table, log     io.Writer

	started time.Time
	kafka   *kafkatest.Kafka
	scratch string
	// rounds is that of the suite under way.
	rounds int
	report
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, fullSize, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "versus:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, size sizes, args []string, stdout, stderr io.Writer) error {
	b := &bench{sizes: size, table: stdout, log: stderr, started: time.Now()}
	flags := flag.NewFlagSet("versus", flag.ContinueOnError)
	flags.SetOutput(stderr)
	rows := flags.String("rows", strings.Join(rowNames(), ","), "the `names` of the rows to measure")
	rounds := flags.Int("rounds", 0, "how often each side does each row (default: 2 to 5, by the row)")
	flags.StringVar(&b.only, "side", "", "run only this `side`, logdirs or Kafka, in the rows with real processes")
	flags.DurationVar(&b.metadataMinAge, "metadata-min-age", 5*time.Second, "the least `time` between the client's metadata requests in the pause rows")
	asJSON := flags.Bool("json", false, "print the medians and ratios as JSON, and the table to standard error")
	chart := flags.String("chart", "", "write the ratios to this SVG `file`")
	if err := flags.Parse(args); err != nil {
		return err
	}
	b.rows = strings.Split(*rows, ",")
	for _, name := range b.rows {
		if !slices.Contains(rowNames(), name) {
			return errors.Errorf("no row is named %q: choose from %s", name, strings.Join(rowNames(), ", "))
		}
	}
	switch {
	case flags.NArg() > 0:
		return errors.Errorf("unexpected argument %q: name rows with --rows", flags.Arg(0))
	case *rounds < 0:
		return errors.New("--rounds must not be negative")
	case !b.plays(ours) && !b.plays(kafka):
		return errors.Errorf("no side is named %q: choose %v or %v", b.only, ours, kafka)
	case *asJSON:
		b.table = stderr
	}

	// What was measured is worth keeping, whatever else has failed.
	err := b.measure(ctx, *rounds)
	if *asJSON {
		err = stderrors.Join(err, b.writeJSON(stdout))
	}
	if *chart != "" && len(b.compared()) > 0 {
		var svg bytes.Buffer
		b.writeChart(&svg)
		err = stderrors.Join(err, os.WriteFile(*chart, svg.Bytes(), 0o644))
	}
	return err
}

// measure prints each row as soon as it is done, and goes on after one that fails.
func (b *bench) measure(ctx context.Context, rounds int) (err error) {
	b.kafka, err = kafkatest.Install(ctx)
	if err != nil {
		return err
	}
	b.scratch, err = os.MkdirTemp("", "versus")
	if err != nil {
		return errors.WithStack(err)
	}
	defer os.RemoveAll(b.scratch)
	writeHeading(b.table)
	var notes []string
	for _, s := range suites() {
		if ctx.Err() != nil || !slices.ContainsFunc(s.rows, func(name string) bool { return slices.Contains(b.rows, name) }) {
			continue
		}
		names, printed := strings.Join(s.rows, ", "), len(b.results)
		b.rounds = cmp.Or(rounds, s.rounds)
		switch failure := s.measure(b, ctx); {
		case errors.Is(failure, errNoMounts):
			notes = append(notes, fmt.Sprintf("Skipped %s: %v", names, failure))
		case failure != nil:
			b.progress("%s failed: %v", names, failure)
			err = stderrors.Join(err, errors.WithMessage(failure, names))
		}
		fresh := b.results[printed:]
		slices.SortStableFunc(fresh, func(a, b row) int { return slices.Index(s.rows, a.name) - slices.Index(s.rows, b.name) })
		for _, r := range fresh {
			r.write(b.table)
			notes = append(notes, s.differences...)
		}
	}
	for i, note := range notes {
		if !slices.Contains(notes[:i], note) {
			fmt.Fprintf(b.table, "\n%s\n", note)
		}
	}
	b.progress("done")
	return cmp.Or(err, ctx.Err())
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
		b.record(m, side(s), milliseconds(d))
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

func (b *bench) plays(s side) bool { return b.only == "" || strings.EqualFold(b.only, s.String()) }

// turns alternates the sides that play.
func (b *bench) turns(ctx context.Context, round int, turn func(side) error) error {
	_, err := alternate(ctx, max(round, -round), func(s side) (struct{}, error) {
		if !b.plays(s) {
			return struct{}{}, nil
		}
		return struct{}{}, turn(s)
	})
	return err
}

// sampleTurns records a round of a row, unless the round is below zero and only warms up. A side
// that has been given up on sits the row's later rounds out.
func (b *bench) sampleTurns(ctx context.Context, m metric, round int, turn func(side) (float64, error)) error {
	return b.turns(ctx, round, func(s side) error {
		if slices.ContainsFunc(b.results, func(r row) bool { return r.metric == m && r.gaveUp[s] }) {
			return nil
		}
		sample, err := turn(s)
		switch {
		case err != nil:
			return err
		case round < 0:
			b.progress("%s, warm-up of %v: %s %s", m.name, s, figure(sample), m.unit)
		default:
			b.progress("%s, round %d of %v: %s %s", m.name, round+1, s, figure(sample), m.unit)
			b.add(m, s, sample).gaveUp[s] = m.unit == "ms" && sample >= milliseconds(b.patience)
		}
		return nil
	})
}

func (b *bench) timeTurns(ctx context.Context, m metric, round int, turn func(side) (time.Duration, error)) error {
	return b.sampleTurns(ctx, m, round, func(s side) (float64, error) {
		took, err := turn(s)
		return milliseconds(took), err
	})
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
