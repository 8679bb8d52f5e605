package main

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestInfoListsKafkasReplicas(t *testing.T) {
	k := startKafka(t, 100, 300)
	k.with(func() {
		k.frozen, k.replicas[0].future, k.dirs["/a"].cordoned, k.dirs["/c"].offline = true, "/b", true, true
	})
	assert.Equal(t, `/a
  state      online, cordoned
  cluster    demo
  node       1
  replicas   2
  space      [########............] 40% of 1000 B used, 600 B free
       300 B t-1
       100 B t-0, moving to /b
`, k.logdirs(t.Context(), 0, "info", "--replicas", "/a/"))
	assert.Regexp(t, `(?s)/b\n.*0, 1 future.*/c\n  state +offline\n.*KAFKA_STORAGE_ERROR`, k.logdirs(t.Context(), 0, "info"))
	assert.Contains(t, k.logdirs(t.Context(), 1, "drain", "/a"), "/c is offline, and Kafka moves no replica")
	assert.Contains(t, k.logdirs(t.Context(), 1, "info", "/d"), "which are /a, /b, /c")
	assert.Contains(t, k.logdirs(t.Context(), 1, "info", "--broker", "2"), "broker 2 is not running")
}

func TestDrainOfKafkaIsLimitedAndThrottled(t *testing.T) {
	k := startKafka(t, 100, 100, 100, 100, 100)
	k.with(func() {
		k.dirs["/b"].cordoned = true
		k.onMove = func() { k.replicas[5], k.onMove = &fakeReplica{dir: "/a"}, func() {} } // A topic grows meanwhile.
	})
	assert.Contains(t, k.logdirs(t.Context(), 0, "drain", "/a", "-n", "--throttle", "1K"), "would move 5 replicas, 500 B in all")
	out := k.logdirs(t.Context(), 0, "drain", "/a", "--parallel", "2", "--throttle", "1K")
	assert.Contains(t, out, "moved 6 replicas, 500 B in all\n/a is not cordoned")
	assert.Equal(t, slices.Repeat([]string{"/c"}, 6), k.places())
	k.with(func() {
		assert.Equal(t, slices.Repeat([]string{"1024"}, 6), k.begun)
		assert.Equal(t, 2, k.most)
		assert.Nil(t, k.throttle, "the cluster's default must not become the broker's own")
	})
}

func TestAnInterruptedRunPutsTheThrottleBackAndTheNextCarriesOn(t *testing.T) {
	for _, command := range [][]string{{"drain", "/a"}, {"balance"}, {"move", "--from", "/a", "--to", "/b", "t-0", "t-1", "t-2"}} {
		k := startKafka(t, 300, 300, 300)
		ctx, interrupt := context.WithCancel(t.Context())
		k.with(func() { k.throttle, k.frozen, k.onMove = new("7"), true, interrupt })
		command = append(command, "--parallel", "1", "--throttle", "5")
		planned := strings.Count(k.logdirs(ctx, 0, append(command, "-n")...), " from ")
		assert.Contains(t, k.logdirs(ctx, 1, command...), "interrupted")
		k.with(func() {
			assert.Equal(t, "7", orNone(k.throttle))
			k.frozen = false
		})
		assert.Equal(t, planned, strings.Count(k.logdirs(t.Context(), 0, command...), " from "), command)
		k.with(func() { assert.Len(t, k.begun, planned, "no move is begun twice") })
		assert.Contains(t, k.logdirs(t.Context(), 0, command...), "nothing to move")
	}
}

func TestAThrottleThatWasLeftIsPutBackByTheNextRun(t *testing.T) {
	for meanwhile, want := range map[string]string{"5": "7", "8": "8"} {
		k := startKafka(t, 100)
		k.with(func() { k.throttle, k.onMove = new("7"), func() { k.refuseSettings = true } })
		assert.Contains(t, k.logdirs(t.Context(), 1, "drain", "/a", "--throttle", "5"), "not back at its old value (7)")
		k.with(func() { k.refuseSettings, k.throttle = false, &meanwhile })
		k.logdirs(t.Context(), 0, "balance")
		k.with(func() { assert.Equal(t, want, orNone(k.throttle)) })
	}
}

func TestEachMoveIsCheckedAgainBeforeItBegins(t *testing.T) {
	for want, change := range map[string]func(*fakeKafka){
		"stopped before t-1: /b is cordoned":            func(k *fakeKafka) { k.dirs["/b"].cordoned = true },
		"stopped before t-1: not enough space in /b":    func(k *fakeKafka) { k.dirs["/b"].otherFiles = 701 },
		"/b went offline during the move of t-0":        func(k *fakeKafka) { k.dirs["/b"].offline = true },
		"t-0 is bound for /c, not /b: someone else has": func(k *fakeKafka) { k.replicas[0].future = "/c" },
	} {
		k := startKafka(t, 100, 100)
		k.with(func() { k.onMove = func() { change(k) } })
		assert.Contains(t, k.logdirs(t.Context(), 1, "move", "--from", "/a", "--to", "/b", "t-0", "t-1", "--parallel", "1"), want)
		assert.Equal(t, "/a", k.places()[1])
	}
}

func TestMovesUnderWayAtOnceKeepTheMarginTogether(t *testing.T) {
	k := startKafka(t, 0, 0, 300, 300)
	k.with(func() { k.onMove = func() { k.dirs["/b"].otherFiles = 400 } })
	assert.Contains(t, k.logdirs(t.Context(), 1, "move", "--from", "/a", "--to", "/b", "t-0", "t-1", "t-2", "t-3", "--parallel", "2"), "stopped before t-3")
	assert.Equal(t, []string{"/b", "/b", "/b", "/a"}, k.places())
}

func TestDrainPassesOverADeletedTopic(t *testing.T) {
	k := startKafka(t, 100, 100)
	k.with(func() { k.onMove = func() { delete(k.replicas, 0) } })
	assert.Contains(t, k.logdirs(t.Context(), 0, "drain", "/a"), "moved 1 replica,")
}

func TestDrainTurnsAwayAMoveIntoItsDirectory(t *testing.T) {
	k := startKafka(t, 100)
	k.with(func() {
		k.frozen, k.replicas[0].future, k.dirs["/c"].cordoned = true, "/b", true
	})
	assert.Contains(t, k.logdirs(t.Context(), 0, "drain", "/b"), "t-0 stays in /a")
	assert.Equal(t, []string{"/a"}, k.places())
}

func TestAMoveUnderWayCountsAgainstItsTarget(t *testing.T) {
	k := startKafka(t, 600, 350)
	k.with(func() { k.frozen, k.replicas[0].future = true, "/b" })
	assert.Contains(t, k.logdirs(t.Context(), 1, "move", "-n", "--from", "/a", "--to", "/b", "t-1"), "needs 350 B, 400 B is free, and 100 B (10%) must stay free")
}

func TestDryRunPrintsKafkasReassignment(t *testing.T) {
	k := startKafka(t, 100)
	args := []string{"move", "--from", "/a", "--to", "/c", "t-0", "--dry-run", "--reassignment-json"}
	assert.JSONEq(t, `{"version": 1, "partitions": [{"topic": "t", "partition": 0, "replicas": [3, 1, 2], "log_dirs": ["any", "/c", "any"]}]}`,
		k.logdirs(t.Context(), 0, args...))
	assert.Equal(t, []string{"/a"}, k.places())
	k.with(func() { k.reassigning = true })
	assert.Contains(t, k.logdirs(t.Context(), 1, args...), "t-0 is being reassigned")
}

func TestMovesRefuseBadUsage(t *testing.T) {
	kafka := " --bootstrap-server " + startKafka(t).addr.String()
	for args, want := range map[string]string{
		"drain /a":                              "-c, or a running broker",
		"drain /a -c x" + kafka:                 "none of the others",
		"drain /a -c x --throttle 1M":           "--throttle needs --bootstrap-server",
		"drain /a -c x --parallel 2":            "--parallel needs --node or --bootstrap-server",
		"drain /a --throttle 5MB" + kafka:       "want bytes a second",
		"drain /a --throttle 9999999999G":       "want bytes a second",
		"drain /a --parallel 0" + kafka:         "want 1 to 1000",
		"drain /a --reassignment-json" + kafka:  "needs --dry-run",
		"balance --min-free NaN":                "from 0 to 100",
		"balance --bootstrap-server no-port":    "want HOST:PORT",
		"status --command-config x":             "needs --bootstrap-controller",
		"status --bootstrap-controller no-port": "want HOST:PORT",
	} {
		var stderr strings.Builder
		assert.Equal(t, 2, run(t.Context(), strings.Fields(args), io.Discard, &stderr), args)
		assert.Contains(t, stderr.String(), want, args)
	}
}

// BenchmarkDryRunOnKafka times whole commands on a broker with 100,000 replicas. The target is 2 s.
func BenchmarkDryRunOnKafka(b *testing.B) {
	sizes := make([]int64, 100_000)
	for i := range sizes {
		sizes[i] = int64(i) * 7919 % 100_000 << 10
	}
	k := startKafka(b, sizes...)
	k.with(func() { k.capacity = 6 << 40 })
	for _, args := range [][]string{{"drain", "/a", "-n"}, {"balance", "-n"}} {
		b.Run(args[0], func(b *testing.B) {
			for b.Loop() {
				require.Greater(b, strings.Count(k.logdirs(b.Context(), 0, args...), "\n"), 30_000)
			}
		})
	}
}
