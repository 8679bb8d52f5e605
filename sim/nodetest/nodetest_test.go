package nodetest_test

import (
	"flag"
	"log/slog"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/controller/local"
	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/failure"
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

// flaws has, for each, a seed whose scenario shows it and the guarantee that it breaks.
var flaws = []struct {
	flaw   flaw
	seed   uint64
	broken sim.Guarantee
}{
	{earlySync, 2, sim.G5},
	{earlyAck, 33, sim.G5},
	{noTruncation, 33, sim.G5},
	{outsideGate, 44, sim.G2},
	{noDirSync, 2, sim.G5},
	{tornTail, 10, sim.G5},
	{shortCopy, 3, sim.G6},
	{swallowsError, 38, sim.G5},
}

func TestFlawsAreCaught(t *testing.T) {
	for _, each := range flaws {
		t.Run(string(each.flaw), func(t *testing.T) {
			s := nodetest.Generate(each.seed)
			var err error
			for try := 0; try < 20 && err == nil; try++ { // Goroutines may take another order.
				err = nodetest.Run(t, hostWith(each.flaw), s)
			}
			var v *sim.Violation
			require.ErrorAs(t, err, &v)
			require.Equal(t, each.broken, v.Guarantee, v.Detail)
			require.NoError(t, nodetest.Run(t, hostWith(sound), s))
		})
	}
}

func TestSearch(t *testing.T) {
	require.NoError(t, nodetest.Search(t, hostWith(sound), 0, *seeds))
	for _, each := range flaws {
		if *seeds > 0 {
			t.Run(string(each.flaw), func(t *testing.T) {
				var f *nodetest.Failure
				require.ErrorAs(t, nodetest.Search(t, hostWith(each.flaw), 1, *seeds), &f)
				t.Log(f)
			})
		}
	}
}

func TestAFailureIsShrunk(t *testing.T) {
	var f *nodetest.Failure
	require.ErrorAs(t, nodetest.Search(t, hostWith(outsideGate), 44, 100), &f)
	require.LessOrEqual(t, len(f.Scenario.Steps()), 6, f)
	require.Positive(t, f.Replayed, f)
	require.NoError(t, nodetest.Run(t, hostWith(sound), parse(t, f.Scenario.String())))
}

func TestCheck(t *testing.T) {
	checks := flag.Lookup("rapid.checks").Value
	defer checks.Set(checks.String()) //nolint:errcheck // It has held that value before.
	require.NoError(t, checks.Set("3"))
	nodetest.Check(t, hostWith(sound))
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
	require.ErrorIs(t, nodetest.Run(t, hostWith(realFiles), nodetest.Generate(1)), nodetest.ErrRealDisk)
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"\nswap b1/d0 b1/d1":  `line 2: the step "swap" needs the simulator`,
		"\nelect unclean t-0": `"elect unclean"`,
		"\nmute b1 fetch":     `"mute fetch"`,
		"\nrun 1s\n> text":    "take out the > lines",
		" unsynced":           "on the cluster line",
	} {
		require.ErrorContains(t, nodetest.Run(t, hostWith(sound), parse(t, "cluster brokers=1 dirs=2"+text)), want)
	}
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
