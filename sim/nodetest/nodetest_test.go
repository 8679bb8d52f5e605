package nodetest_test

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	_ "github.com/logdirs/logdirs/internal/proof/rapidtest"
	"github.com/logdirs/logdirs/sim"
	"github.com/logdirs/logdirs/sim/nodetest"
)

var seeds = flag.Uint64("seeds", 0, "search so many seeds for each flaw, and with the sound host")

func parse(t *testing.T, text string) *sim.Scenario {
	s, err := sim.Parse(text)
	require.NoError(t, err)
	return s
}

// flaws has, for each, the guarantee that it breaks.
var flaws = []struct {
	flaw   flaw
	broken sim.Guarantee
}{
	{earlySync, sim.G5},
	{earlyAck, sim.G5},
	{noTruncation, sim.G5},
	{outsideGate, sim.G2},
	{noDirSync, sim.G5},
	{tornTail, sim.G5},
	{shortCopy, sim.G6},
	{swallowsError, sim.G5},
	{dirtyRead, sim.G5},
	{uncutFile, sim.G6},
	{lastEpochOnly, sim.G5},
	{swallowsSync, sim.G2},
}

// Each file of testdata/flaws is what a search made of that flaw.
func TestFlawsAreCaught(t *testing.T) {
	for _, each := range flaws {
		t.Run(string(each.flaw), func(t *testing.T) {
			text, err := os.ReadFile(filepath.Join("testdata", "flaws", each.flaw.file()))
			require.NoError(t, err)
			s := parse(t, string(text))
			for try := 0; try < 20 && err == nil; try++ { // Goroutines may take another order.
				err = nodetest.Play(t, hostWith(each.flaw), s).Err
			}
			var v *sim.Violation
			require.ErrorAs(t, err, &v)
			require.Equal(t, each.broken, v.Guarantee, v.Detail)
			require.NoError(t, nodetest.Run(t, hostWith(sound), s))
		})
	}
}

func (f flaw) file() string {
	return strings.NewReplacer(" ", "-", "'", "").Replace(string(f)) + ".txt"
}

func TestSearch(t *testing.T) {
	t.Run("sound", func(t *testing.T) { require.NoError(t, nodetest.Search(t, hostWith(sound), 0, *seeds)) })
	for _, each := range flaws {
		if *seeds > 0 {
			t.Run(string(each.flaw), func(t *testing.T) {
				var f *nodetest.Failure
				require.ErrorAs(t, nodetest.Search(t, keeping(t, each.flaw), 1, *seeds), &f)
				t.Log(f)
			})
		}
	}
}

// keeping returns a host whose timelines go when the test ends.
func keeping(t *testing.T, f flaw) nodetest.Host {
	host := hostWith(f)
	host.OutputDir = t.TempDir()
	return host
}

func TestAPanicIsShrunkAndLeavesATimeline(t *testing.T) {
	var f *nodetest.Failure
	host := keeping(t, panics)
	require.ErrorAs(t, nodetest.Search(t, host, 1, 1), &f)
	require.ErrorAs(t, f, new(*sim.PanicError))
	require.ErrorContains(t, f, "no reads today")
	require.ErrorContains(t, f, "timeline is in "+f.Timeline)
	require.ErrorContains(t, f, "# This failed in 10 of 10 replays.\ncluster ")
	require.LessOrEqual(t, strings.Count(f.Scenario.String(), "\n"), 4, f)

	left, err := filepath.Glob(filepath.Join(host.OutputDir, "*"))
	require.NoError(t, err)
	require.Equal(t, []string{f.Timeline}, left)
	page, err := os.ReadFile(f.Timeline)
	require.NoError(t, err)
	require.Contains(t, string(page), "no reads today")
}

func TestThePlayingScenarioIsInAFile(t *testing.T) {
	const text = "cluster brokers=1 dirs=1\nrun 1s\n"
	host, found := keeping(t, sound), []byte(nil)
	host.Trace = func(e sim.Event) {
		if paths, _ := filepath.Glob(filepath.Join(host.OutputDir, "nodetest-playing-*.txt")); e.Kind == sim.Scripted && len(paths) == 1 {
			found, _ = os.ReadFile(paths[0])
		}
	}
	require.NoError(t, nodetest.Run(t, host, parse(t, text)))
	require.Equal(t, text, string(found))
}

func TestClientsAndTheTimelineSeeAnOutage(t *testing.T) {
	o := nodetest.Play(t, hostWith(sound), parse(t, `cluster brokers=3 dirs=2 session-timeout=4s heartbeat-interval=100ms
		create orders b1,b2,b3
		run 1s
		writes 10
		run 1s
		crash b1
		start b2
		run 5s
		drop b2
		fail b2/orders-0
		run 1s`))
	require.NoError(t, o.Err)
	require.Equal(t, []sim.Skip{{Line: 7, Step: "start b2", Why: "the broker is running already"}}, o.Skipped)

	p := o.Clients.Partitions[0]
	require.Len(t, p.Outages, 2, o.Clients)
	require.Equal(t, 3*time.Second, p.Outages[0].From)
	require.InDelta(t, 7, p.Outages[0].Until.Seconds(), 0.15)
	require.Equal(t, sim.BrokerDown, p.Outages[0].Causes[0])
	require.InDelta(t, 40, p.Writes.Refused[sim.BrokerDown], 2)
	require.Equal(t, sim.StorageError, p.Outages[1].Causes[0])
	require.True(t, p.Outages[1].Ongoing)

	var page strings.Builder
	require.NoError(t, o.WriteTimeline(&page, "run"))
	for _, want := range []string{
		`{"Class":"faulty","From":8000000000,"To":9000000000,"Text":"dead"}`,
		`{"Class":"watchdog","From":8000000000,"To":9000000000,"Deadline":38000000000}`,
		`{"Class":"down","From":3000000000,`, `"start b2 (no effect: the broker is running already)"`,
	} {
		require.True(t, strings.Contains(page.String(), want), want)
	}
}

func TestTheLastHealReadsWhatTheDisksHaveKept(t *testing.T) {
	require.True(t, strings.HasSuffix(nodetest.Generate(1).String(), "heal\ncrash all\nheal\n"))
	require.NotContains(t, nodetest.Generate(1, "crash").String(), "crash")
}

func TestAReplicaThatStaysOutIsDescribed(t *testing.T) {
	err := nodetest.Play(t, hostWith(noAttach), parse(t, "cluster brokers=1 dirs=1\ncreate t\nrun 1s\nkill b1\nheal")).Err
	require.ErrorContains(t, err, "G6")
	require.ErrorContains(t, err, "b1/t-0: {Start:0 Committed:0 Held:0 End:0 Inherited:0}, the log has not been recovered yet")
	require.ErrorContains(t, err, "no log is attached partition=t-0")
	require.NotContains(t, err.Error(), "the process has ended", "a killed process logs nothing")
}

func TestCheck(t *testing.T) {
	checks := flag.Lookup("rapid.checks").Value
	defer checks.Set(checks.String()) //nolint:errcheck // It has held that value before.
	require.NoError(t, checks.Set("3"))
	nodetest.Check(t, hostWith(sound))
}

// Check fails its test, so the one with a flawed host runs in a process of its own.
func TestCheckPrintsAShrunkScenario(t *testing.T) {
	if os.Getenv("NODETEST_FLAWED") != "" {
		nodetest.Check(t, keeping(t, panics))
		return
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-rapid.shrinktime=100ms")
	child.Env = append(os.Environ(), "NODETEST_FLAWED=1")
	output, err := child.CombinedOutput()
	require.Error(t, err)
	require.Regexp(t, `# This failed in 10 of 10 replays.\s+cluster .*\s+create a.*\s+(heal|write a-.)\s+FAIL`, string(output))
}

func TestScenarios(t *testing.T) { nodetest.Scenarios(t, hostWith(sound), "testdata") }

func TestTheClusterLineSetsTimeouts(t *testing.T) {
	host, elected := hostWith(sound), time.Duration(0)
	host.Trace = func(e sim.Event) {
		if e.Kind == sim.Committed && elected == 0 && len(e.Update.Partitions) > 0 && e.Update.Partitions[0].Leader == 2 {
			elected = e.At
		}
	}
	require.NoError(t, nodetest.Run(t, host, parse(t, "cluster brokers=2 dirs=1 session-timeout=20s\ncreate t b1,b2\nrun 1s\nkill b1\nrun 25s")))
	require.InDelta(t, 21, elected.Seconds(), 1.5)
}

func TestAFrozenClockIsNamed(t *testing.T) {
	err := nodetest.Run(t, hostWith(holdsMutex), parse(t, "cluster brokers=1 dirs=1\ncreate t partitions=2\nrun 1s\nslow b1/d0 1s\nwrite t-0\nwrite t-1"))
	require.ErrorIs(t, err, nodetest.ErrFrozen)
	require.ErrorContains(t, err, "lineLog).Sync")
}

func TestRealFilesAreNamed(t *testing.T) {
	require.ErrorIs(t, nodetest.Run(t, keeping(t, realFiles), nodetest.Generate(1)), nodetest.ErrRealDisk)
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"swap b1/d0 b1/d1": `line 2: the step "swap" needs the simulator: it tests which disks`,
		"store blank":      "has no store",
		"run 1s\n> text":   "line 2: run 1s printed",
	} {
		require.ErrorContains(t, nodetest.Play(t, hostWith(sound), parse(t, "cluster brokers=1 dirs=2\n"+text)).Err, want)
	}
}

// The manual's first example is the end of a file that compiles and runs.
func TestTheManualShowsTheExamplesTest(t *testing.T) {
	manual, err := os.ReadFile("../../docs/testing.md")
	require.NoError(t, err)
	source, err := os.ReadFile("../../examples/broker/server/nodetest_test.go")
	require.NoError(t, err)
	_, sketch, _ := strings.Cut(string(manual), "```go")
	sketch, _, _ = strings.Cut(sketch, "```")
	require.Contains(t, sketch, "nodetest.Host{")
	require.True(t, strings.HasSuffix(string(source), sketch), sketch)
}

func TestDiskAndLinkAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		quiet := slog.New(slog.DiscardHandler)
		controller := local.InMemory(local.Config{ClusterID: "test", Logger: quiet})
		defer controller.Close()
		fsys, d, link := memdisk.New(), nodetest.NewDisk(), nodetest.NewLink(controller)
		fsys.Mount("/data", d.Disk)
		cfg := logdirs.Config{ClusterID: "test", NodeID: 1, LogDirs: []string{"/data"}, FS: fsys, Controller: link, Logger: quiet}
		require.NoError(t, logdirs.FormatOnce(t.Context(), cfg))
		node, err := logdirs.Open(t.Context(), cfg)
		require.NoError(t, err)
		defer node.Close()
		_, err = controller.CreateTopic(t.Context(), "orders", 1, 1)
		require.NoError(t, err)
		time.Sleep(time.Second)

		link.Drop(nodetest.AllTraffic)
		d.Fail(syscall.EIO)
		time.Sleep(time.Minute)
		require.ErrorAs(t, node.Err(), new(*failure.TimeoutError))
	})
}

// synctest panics if a goroutine still sleeps when its test ends.
func TestALinkLeavesNothingBehindItsCallers(t *testing.T) {
	for _, after := range []time.Duration{500 * time.Microsecond, 1500 * time.Microsecond} { // A request is under way, or its reply.
		synctest.Test(t, func(t *testing.T) {
			controller := local.InMemory(local.Config{ClusterID: "test", Logger: slog.New(slog.DiscardHandler)})
			defer controller.Close()
			link := nodetest.NewLink(controller)
			ctx, cancel := context.WithTimeout(t.Context(), after)
			defer cancel()
			go link.Watch(ctx, assignment.Scope{}, func(assignment.Update) {}) //nolint:errcheck // It ends with ctx.
			_, err := link.Heartbeat(ctx, heartbeat.Request{})
			require.ErrorIs(t, err, context.DeadlineExceeded)
		})
	}
}
