//go:build kafka && linux

package compattest

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var verifySeeds = flag.String("verify.seeds", "1-100", "the `FIRST-LAST` seeds of TestVerifyAgreesWithKafkasStart")

// shape is a way to deploy a node.
type shape struct {
	roles string
	// dynamic is a quorum whose voters are in its log, and not in its settings.
	dynamic bool
	// separate is a metadata.log.dir outside log.dirs.
	separate bool
}

var shapes = []shape{
	{roles: "broker"},
	{roles: "broker,controller", dynamic: true},
	{roles: "controller", separate: true},
	{roles: "broker", dynamic: true, separate: true},
	{roles: "broker,controller", separate: true},
	{roles: "controller", dynamic: true},
}

// TestVerifyAgreesWithKafkasStart changes a stopped node's directories and settings at random.
// Then verify must say what Kafka goes on to do.
func TestVerifyAgreesWithKafkasStart(t *testing.T) {
	var first, last uint64
	_, err := fmt.Sscanf(*verifySeeds, "%d-%d", &first, &last)
	require.NoError(t, err)
	s := newStarter(t)
	command := program(filepath.Join(s.home, "logdirs"))
	binary, err := os.ReadFile(string(build(t, "cmd/logdirs")))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(string(command), binary, 0o755))

	originals, counts := map[shape]string{}, map[string]int{}
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			sh := shapes[seed%uint64(len(shapes))]
			if originals[sh] == "" {
				originals[sh] = s.runOnce(t, sh)
			}
			t.Logf("%+v", sh)
			n := s.deploy(t, sh, fmt.Sprint("seed", seed))
			defer removeTree(t, n.root)
			require.NoError(t, os.CopyFS(n.root, os.DirFS(originals[sh])))
			n.random = rand.New(rand.NewPCG(seed, 0))
			n.change()
			counts[s.compare(n, command)]++
		})
	}
	t.Log("outcomes:", counts)
	assert.LessOrEqual(t, counts["unknown"], 1+int(last-first)/8, "verify must not escape the comparison")
}

// compare runs verify and then Kafka, and returns the outcome.
func (s *starter) compare(n *deployment, command program) string {
	t := n.t
	cmd := command.command(t, "verify", "--json", "-c", n.configPath())
	cmd.Dir = s.home
	if n.random.IntN(2) == 0 {
		asBroker(cmd)
		t.Log("verify runs as the broker's user")
	}
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	report := verifyReport{Kafka: "fails"}
	if !strings.Contains(stderr.String(), "cannot use the configuration") {
		require.NoError(t, json.Unmarshal(out, &report), "%v: %s", err, &stderr)
	}
	require.Equal(t, report.OK, err == nil, "the exit status")
	t.Logf("verify: %s %s%+v", report.Kafka, &stderr, report.Problems)
	if report.Kafka == "unknown" {
		require.False(t, report.OK)
		return report.Kafka
	}

	defer s.stop(t)
	s.startQuorum(n)
	outcome, why, _ := strings.Cut(s.ask(t, "start", n.configPath()), "\t")
	if log := s.takeLog(t); outcome != report.Kafka {
		t.Fatalf("verify says %q, but Kafka says %q: %s\n%s", report.Kafka, outcome, why, log)
	}
	if outcome == "starts" && !n.overlookable {
		require.Empty(t, report.Problems, "a false alarm")
	}
	return outcome
}

// deployment is one node's files below root. A node that is only a broker has a controller beside it.
type deployment struct {
	shape
	t    *testing.T
	root string
	// settings are the node's, and quorum are those of a broker's controller.
	settings, quorum map[string]string

	random *rand.Rand
	// overlookable says that a change did harm which Kafka may start in spite of.
	overlookable bool
}

func (s *starter) deploy(t *testing.T, sh shape, name string) *deployment {
	n := &deployment{shape: sh, t: t, root: filepath.Join(s.home, name)}
	controller, broker := "CONTROLLER://"+s.addrs[0], "PLAINTEXT://"+s.addrs[1]
	n.settings = map[string]string{
		"process.roles": sh.roles, "node.id": "1", "log.dirs": n.path("a") + "," + n.path("b"),
		"listeners":                 strings.NewReplacer("broker", broker, "controller", controller).Replace(sh.roles),
		"controller.listener.names": "CONTROLLER",
		// These save time and threads, and change no decision.
		"broker.heartbeat.interval.ms": "100", "controlled.shutdown.enable": "false", "server.max.startup.time.ms": "30000",
		"log.cleaner.dedupe.buffer.size": "2097152", "num.network.threads": "1", "num.io.threads": "1", "background.threads": "1",
	}
	voter := "1"
	if sh.roles == "broker" {
		voter = "9"
	}
	if sh.dynamic {
		n.settings["controller.quorum.bootstrap.servers"] = s.addrs[0]
	} else {
		n.settings["controller.quorum.voters"] = voter + "@" + s.addrs[0]
	}
	if sh.roles == "broker" {
		n.quorum = maps.Clone(n.settings)
		maps.Copy(n.quorum, map[string]string{"process.roles": "controller", "node.id": voter, "listeners": controller, "log.dirs": n.path("quorum")})
	}
	if sh.separate {
		n.settings["metadata.log.dir"] = n.path("m")
	}
	return n
}

func (n *deployment) path(names ...string) string {
	return filepath.Join(append([]string{n.root}, names...)...)
}

func (n *deployment) configPath() string { return n.path("server.properties") }

// save writes the settings, and gives everything to the broker's user.
func (n *deployment) save() {
	require.NoError(n.t, os.MkdirAll(n.root, 0o755))
	for path, settings := range map[string]map[string]string{n.configPath(): n.settings, n.path("quorum.properties"): n.quorum} {
		var text []byte
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			text = fmt.Appendf(text, "%s=%s\n", key, settings[key])
		}
		require.NoError(n.t, os.WriteFile(path, text, 0o644))
	}
	giveToBroker(n.t, n.root)
}

func (s *starter) startQuorum(n *deployment) {
	if n.quorum != nil {
		require.Equal(n.t, "starts", s.ask(n.t, "start", n.path("quorum.properties")))
	}
}

// runOnce has Kafka format a node, fill four replicas and stop. It returns the folder with the files.
func (s *starter) runOnce(t *testing.T, sh shape) string {
	n := s.deploy(t, sh, fmt.Sprint("original", slices.Index(shapes, sh)))
	n.settings["controlled.shutdown.enable"] = "true"
	n.settings["metadata.log.max.record.bytes.between.snapshots"] = "1000"
	n.save()
	format := func(path string, votes bool) {
		args := []string{"format", "-c", path, "-t", "9rVbuijaG37wmwSzjdeu5A"}
		if votes && sh.dynamic {
			args = append(args, "--standalone")
		}
		require.Equal(t, "status 0", s.ask(t, args...))
	}
	if n.quorum != nil {
		format(n.path("quorum.properties"), true)
	}
	format(n.configPath(), n.quorum == nil)
	s.startQuorum(n)
	require.Equal(t, "starts", s.ask(t, "start", n.configPath()))
	if sh.roles != "controller" {
		client, err := kgo.NewClient(kgo.SeedBrokers(s.addrs[1]), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		require.NoError(t, err)
		defer client.Close()
		create := kmsg.NewPtrCreateTopicsRequest()
		create.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: "orders", NumPartitions: 4, ReplicationFactor: 1}}
		_, err = create.RequestWith(patiently(t), client)
		require.NoError(t, err)
		until(t, "the replicas exist", func() bool { return len(n.glob("?/orders-?")) == 4 })
		for i := range int32(4) {
			require.NoError(t, client.ProduceSync(patiently(t), &kgo.Record{Topic: "orders", Partition: i, Value: []byte("x")}).FirstErr())
		}
	}
	require.Equal(t, "stopped", s.ask(t, "stop"))
	return n.root
}

// TestVerifyKnowsKafkasSettings compares the table of types and limits with Kafka's own.
func TestVerifyKnowsKafkasSettings(t *testing.T) {
	typed := regexp.MustCompile(`^\S+ ((BOOLEAN|SHORT|INT|LONG|DOUBLE)( \[[^]]*\]$)?|(STRING|LIST) \[[^]]*\]$)`)
	var want strings.Builder
	for setting := range strings.SplitSeq(newStarter(t).ask(t, "settings"), "\t") {
		if line := typed.FindString(setting); line != "" {
			fmt.Fprintln(&want, strings.NewReplacer(",...,", " ", ",...", "", ", ", " ", "[", "", "]", "").Replace(line))
		}
	}
	table, err := os.ReadFile("../../../metaprops/types.txt")
	require.NoError(t, err)
	require.Equal(t, want.String(), string(table))
}
