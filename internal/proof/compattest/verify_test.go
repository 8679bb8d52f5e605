//go:build kafka && linux

package compattest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/dirid"
)

func TestVerifyPredictsKafka(t *testing.T) {
	c, command := newCluster(t, quickRestarts), build(t, "cmd/logdirs")
	var survivable, fatal []damage
	for _, d := range damages {
		if d.kafka == refuses {
			fatal = append(fatal, d)
		} else {
			survivable = append(survivable, d)
		}
	}

	// One start judges all of these, each in a directory of its own. The first is
	// untouched, since it holds the metadata log.
	t.Run("Kafka starts", func(t *testing.T) {
		b, sites := c.stoppedBroker(t, 1, "starts", len(survivable))
		defer b.Kill()
		var before []dirid.ID
		for i, d := range survivable {
			before = append(before, idOf(sites[i].dir))
			d.do(sites[i])
		}
		report := command.verify(t, b)
		b.start(t)
		online := func(s site) bool {
			return slices.ContainsFunc(b.describeLogDirs(t), func(d kmsg.DescribeLogDirsResponseDir) bool { return d.Dir == s.dir && d.ErrorCode == 0 })
		}
		for i, d := range survivable {
			t.Run(d.name, func(t *testing.T) {
				s := sites[i]
				problems := about(report.Problems, s)
				assert.Equal(t, d.kafka >= overlooks, problems != "", "what verify says: %s", problems)
				assert.NotContains(t, problems, "refuses to start")
				switch d.kafka {
				case failsDir:
					require.False(t, online(s))
					return
				case setsAside:
					assert.Contains(t, about(report.Warnings, s), "aside")
					strays, _ := filepath.Glob(s.path("*-stray"))
					assert.Len(t, strays, 1)
				case mintsID:
					assert.NotEqual(t, before[i], idOf(s.dir))
				default:
					require.True(t, online(s))
					b.readBack(t, s.replica)
				}
				assert.True(t, online(s))
			})
		}
	})

	t.Run("Kafka refuses", func(t *testing.T) {
		b, sites := c.stoppedBroker(t, 2, "refuses", 2)
		s, intact := sites[1], t.TempDir()
		require.NoError(t, os.CopyFS(intact, os.DirFS(s.dir)))
		restore := func() {
			remove(".")(s)
			require.NoError(t, os.CopyFS(s.dir, os.DirFS(intact)))
		}
		for _, d := range fatal {
			t.Run(d.name, func(t *testing.T) {
				defer b.Kill()
				s := s
				s.t = t
				d.do(s)
				report := command.verify(t, b)
				assert.False(t, report.OK)
				assert.ErrorContains(t, b.Start(t.Context()), "exited at start-up")
				assert.Contains(t, b.Log(), d.says)
			})
			restore()
		}
		// So it was the damage each time.
		require.True(t, command.verify(t, b).OK)
		b.start(t)
		b.requireIntact(t)
	})
}

// stoppedBroker has Kafka format n directories and fill one replica in each.
func (c *cluster) stoppedBroker(t *testing.T, id int32, topic string, n int) (*broker, []site) {
	b := c.newBroker(t, id, tempDirs(t, n)...)
	require.NoError(t, b.Format(t.Context()))
	b.start(t)
	b.fill(t, topic, n)
	b.requireRecorded(t)
	b.stop(t)
	sites := make([]site, n)
	for i, dir := range b.Dirs() {
		held := b.held(dir)
		require.Len(t, held, 1)
		sites[i] = site{t: t, dir: dir, replica: held[0], neighbour: &sites[0]}
	}
	return b, sites
}

// verifyReport is the part of `logdirs verify --json` that the test reads.
type verifyReport struct {
	OK       bool      `json:"ok"`
	Kafka    string    `json:"kafka"`
	Problems []finding `json:"problems"`
	Warnings []finding `json:"warnings"`
}

type finding struct {
	Path    string   `json:"path"`
	Message string   `json:"message"`
	Details []string `json:"details"`
}

func (p program) verify(t *testing.T, b *broker) (report verifyReport) {
	cmd := p.command(t, "verify", "--json", "-c", b.ConfigPath())
	out, err := cmd.Output()
	require.NoError(t, json.Unmarshal(out, &report), "%v: %s", err, out)
	require.Equal(t, report.OK, err == nil, "the exit status")
	return report
}

// about joins the findings that concern a directory.
func about(findings []finding, s site) string {
	var messages []string
	for _, f := range findings {
		if strings.Contains(f.Path+strings.Join(f.Details, " "), s.dir) {
			messages = append(messages, f.Message)
		}
	}
	return strings.Join(messages, "; ")
}
