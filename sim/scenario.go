package sim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/text/encoding/unicode"

	"github.com/logdirs/logdirs/controller"
	"github.com/logdirs/logdirs/internal/textfile"
	"github.com/logdirs/logdirs/replication"
)

// MaxScenarioSize is the longest text that [Parse] reads, in bytes.
const MaxScenarioSize = 4 << 20

// Scenario is a cluster's shape and the steps that happen to it. Its text has one
// step a line:
//
//	# Leadership leaves a dead disk.
//	cluster brokers=3 dirs=2
//	create orders b1,b2,b3
//	run 1s
//	fail b1/orders-0
//	run 2s
//	show
//	> orders-0 leader=b2 isr=b2,b3 acked=0 on b1/d0(offline) b2/d0 b3/d0
//
// Lines that start with > are what the step above them must print.
type Scenario struct {
	shape  Shape
	header []string // comments above the cluster line
	steps  []step
	footer []string // comments below the last step
}

// LineError is a fault of a scenario's text, or of the run at one of its lines.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }

// Unwrap returns e.Err.
func (e *LineError) Unwrap() error { return e.Err }

// Parse reads a scenario. The error is a *[LineError].
func Parse(text string) (*Scenario, error) {
	if len(text) > MaxScenarioSize {
		return nil, &LineError{1, errors.Errorf("a scenario has at most %d bytes", MaxScenarioSize)}
	}
	s := &Scenario{}
	var comments []string
	text, _ = textfile.Decode([]byte(text), unicode.UTF8)
	for number, line := range textfile.Lines(text) {
		line = strings.TrimSpace(line)
		code := tidy(line)
		var err error
		switch output, isOutput := strings.CutPrefix(code, ">"); {
		case code == "":
			comments = append(comments, line)
		case s.shape.Brokers == 0:
			s.shape, err = parseShape(code)
			s.header, comments = comments, nil
		case isOutput && len(s.steps) > 0:
			last := &s.steps[len(s.steps)-1]
			last.expect = append(last.expect, tidy(output))
		default:
			var next step
			next, err = parseStep(code, s.shape)
			next.line, next.before, comments = number, comments, nil
			if i := strings.Index(line, "#"); i >= 0 {
				next.comment = " " + line[i:]
			}
			s.steps = append(s.steps, next)
		}
		if err != nil {
			return nil, &LineError{number, err}
		}
	}
	if s.shape.Brokers == 0 {
		return nil, &LineError{1, errNoCluster}
	}
	s.footer = comments
	return s, nil
}

var errNoCluster = errors.New("a scenario starts with: cluster brokers=N dirs=N [seed=N] [min-isr=N] [racks=N] [unsynced] [no-ids] " +
	"[heartbeat-interval|session-timeout|failure-timeout|lag-time|stall-timeout=DURATION]")

func parseShape(line string) (Shape, error) {
	words := strings.Fields(line)
	if words[0] != "cluster" {
		return Shape{}, errors.WithMessagef(errNoCluster, "found %.40q", words[0])
	}
	var shape Shape
	for _, word := range words[1:] {
		var err error
		switch key, value, _ := strings.Cut(word, "="); {
		case key == "brokers":
			shape.Brokers, err = parseNumber(value, maxBrokers)
		case key == "dirs":
			shape.Dirs, err = parseNumber(value, maxDirs)
		case key == "seed":
			shape.Seed, err = strconv.ParseUint(value, 10, 64)
		case key == "min-isr":
			shape.MinISR, err = parseNumber(value, controller.MaxReplicas)
		case key == "racks":
			shape.Racks, err = parseNumber(value, maxBrokers)
		case word == "unsynced":
			shape.Durability = replication.Unsynced
		case word == "no-ids":
			shape.NoIDs = true
		default:
			err = shape.Timeouts.parseWord(key, value)
		}
		if err != nil {
			return Shape{}, errors.WithMessagef(err, "%.40q", word)
		}
	}
	return shape, shape.validate()
}

// String returns the scenario's text.
func (s *Scenario) String() string {
	cluster := fmt.Sprintf("cluster brokers=%d dirs=%d", s.shape.Brokers, s.shape.Dirs)
	if s.shape.Seed != 0 {
		cluster += fmt.Sprintf(" seed=%d", s.shape.Seed)
	}
	if s.shape.MinISR != 0 {
		cluster += fmt.Sprintf(" min-isr=%d", s.shape.MinISR)
	}
	if s.shape.Racks != 0 {
		cluster += fmt.Sprintf(" racks=%d", s.shape.Racks)
	}
	if s.shape.Durability == replication.Unsynced {
		cluster += " unsynced"
	}
	if s.shape.NoIDs {
		cluster += " no-ids"
	}
	lines := append(slices.Clone(s.header), cluster+s.shape.Timeouts.words())
	for _, each := range s.steps {
		lines = append(append(lines, each.before...), each.text+each.comment)
		for _, output := range each.expect {
			lines = append(lines, "> "+output)
		}
	}
	return strings.Join(append(lines, s.footer...), "\n") + "\n"
}

// Shape returns the scenario's cluster.
func (s *Scenario) Shape() Shape { return s.shape }

// Report is how a run went.
type Report struct {
	// Err is nil if all went well. It wraps a *[Violation] if a guarantee was broken,
	// and otherwise says which step did not print what the scenario expects.
	Err error
	// Played is the scenario as far as it ran, with what each step printed.
	Played *Scenario
	// Elapsed, Fired, Skipped and Clients are as a [Cluster] gives them.
	Elapsed time.Duration
	Fired   map[string]int
	Skipped []Skip
	Clients *ClientReport
}

// Run plays the scenario on a new cluster. A step with no > lines may print
// anything.
func (s *Scenario) Run(sys System) Report {
	c, err := New(s.shape, sys)
	if err != nil {
		return Report{Err: err, Played: s}
	}
	defer c.Close()
	for i := 0; i < len(s.steps) && c.Err() == nil; i++ {
		c.do(s.steps[i])
	}
	report := s.report(c.played, c.Err())
	report.Elapsed, report.Fired, report.Clients = c.now, c.fired, c.Clients()
	return report
}

// report compares what the steps of a run have printed with their > lines.
func (s *Scenario) report(all []*played, err error) Report {
	report := Report{Err: err, Played: &Scenario{shape: s.shape, header: s.header, footer: s.footer}}
	if err != nil && all != nil {
		report.Err = all[len(all)-1].blame(err)
	}
	// Only now is it known what each step printed: a refusal may come steps later.
	for _, p := range all {
		if p.waiting {
			p.why = "the controller had not answered when the run ended"
		}
		each := p.step
		each.expect = p.output()
		if report.Err == nil && p.expect != nil && !slices.Equal(each.expect, p.expect) {
			report.Err = p.blame(errors.Errorf("%s printed\n  %s\nand not\n  %s", p.text, strings.Join(each.expect, "\n  "), strings.Join(p.expect, "\n  ")))
		}
		report.Played.steps = append(report.Played.steps, each)
	}
	report.Skipped = skipped(all)
	return report
}

// blame adds the step's line to err, if it has one.
func (s *step) blame(err error) error {
	if s.line == 0 {
		return err
	}
	return &LineError{s.line, err}
}
