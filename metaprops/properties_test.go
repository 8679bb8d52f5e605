package metaprops

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	_ "github.com/logdirs/logdirs/internal/rapidtest"
)

const clean = "version=1\nnode.id=1\ncluster.id=demo\ndirectory.id=q1w2e3r4t5y6u7i8o9p0aA\n"

func edit(old, replacement string) string { return strings.ReplaceAll(clean, old, replacement) }

func TestHandEditedFilesReadAsTheCleanOne(t *testing.T) {
	want, err := Parse([]byte(clean))
	require.NoError(t, err)
	for content, quirkLine := range map[string]int{
		edit("\n", "\r\n"): 0, "\ufeff#\n" + clean: 0, edit("version=1", "version=1 "): 0, edit("=", " : "): 0,
		edit("aA", "aA=="): 0, edit("aA", "aB"): 0, "node.id=9\n" + clean: 0, edit("demo", "de\\\r\n  mo"): 0, "=x\n" + clean: 0,
		"\ufeff" + clean: 1, edit("node.id=1", "node.id=1 "): 2, edit("demo", "demo\t"): 3, edit("aA", "aA "): 4,
		"\ufeffdirectory.id=q1w2e3r4t5y6u7i8o9p0aA\nversion=1\nnode.id=1\ncluster.id=demo": 1,
		"\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00":               1,
	} {
		got, quirks, err := parse([]byte(content))
		require.NoError(t, err, "%q", content)
		require.Equal(t, want, got, "%q", content)
		require.Equal(t, quirkLine, append(quirks, disk.Flaw{})[0].Line, "%q", content)
	}
}

func TestDamageNamesItsLine(t *testing.T) {
	for content, line := range map[string]int{
		"": 0, "#\n": 0, "hello": 0, strings.Repeat("\x00", 122): 1, edit("version=1", "version=2"): 1,
		edit("node.id=1", `node.id="1"`): 2, edit("demo", `\uZ`): 3, clean[:60]: 4, edit("node.id", "broker.id"): 0,
	} {
		_, err := Parse([]byte(content))
		var flaw disk.Flaw
		require.ErrorAs(t, err, &flaw, "%q", content)
		require.Equal(t, line, flaw.Line, "%q", content)
	}
}

func TestADamagedFileKeepsItsLegibleIDs(t *testing.T) {
	all, err := Parse([]byte(clean))
	require.NoError(t, err)
	for content, want := range map[string]Properties{
		edit("node.id=1", "node.id=x"): {ClusterID: all.ClusterID, DirectoryID: all.DirectoryID},
		edit("demo", "de\x00\x00"):     {NodeID: all.NodeID, DirectoryID: all.DirectoryID},
		edit("demo", `\uZ`):            {NodeID: all.NodeID, DirectoryID: all.DirectoryID},
		edit("version=1", "version=x"): all,
		clean[:60]:                     {ClusterID: all.ClusterID, NodeID: all.NodeID},
		"\x00\x00\ncluster.id=de":      {},
	} {
		d := Load(with(t, map[string]string{"/m/a/" + FileName: content}), "/m/a")
		want.Version = 1
		require.Equal(t, Dir{Path: "/m/a", State: Damaged, Err: d.Err, Legible: want}, d, "%q", content)
	}
}

func TestClusterIDIsOpaque(t *testing.T) {
	for _, id := range []string{"", "Some(abc)", `"quoted"`, "-abc", "${HOME}"} {
		p, err := Parse([]byte(edit("demo", id)))
		require.NoError(t, err)
		require.Equal(t, &id, p.ClusterID)
	}
	p, err := Parse([]byte("broker.id=3\n"))
	require.NoError(t, err)
	require.Equal(t, Properties{NodeID: new(int32(3))}, p)
}

func TestMarshalRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := Properties{
			Version: rapid.IntRange(0, 1).Draw(t, "version"), ClusterID: new(rapid.String().Draw(t, "cluster")),
			NodeID: new(rapid.Int32().Draw(t, "node")), DirectoryID: rapid.Make[dirid.ID]().Draw(t, "id"),
			Other: rapid.MapOfN(rapid.StringN(1, 6, -1), rapid.String(), 1, 3).Draw(t, "other"),
		}
		back, quirks, err := parse(p.Marshal())
		require.NoError(t, err)
		require.Empty(t, quirks)
		require.Equal(t, p, back)
	})
}

func TestServerConfig(t *testing.T) {
	c, err := parseServerConfig([]byte("\ufeffprocess.roles=broker, controller\r\nbroker.id = 4 \r\nlog.dir=x\r\nlog.dirs=a/ ,\\\r\n  b,,\r\n" +
		"metadata.log.dir=m\r\ncordoned.log.dirs=*\r\nlog.dir.failure.timeout.ms=1500\r\nbroker.rack=r1\r\nlisteners=${X} \r\n"))
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b", "m"}, c.AllDirs())
	require.Equal(t, []string{"a", "b"}, c.CordonedLogDirs)
	require.True(t, c.Broker && c.Controller && *c.NodeID == 4 && c.Rack == "r1" && c.BrokerHeartbeatInterval == 0)
	require.Equal(t, 1500*time.Millisecond, c.LogDirFailureTimeout)
	require.Len(t, c.Quirks, 1)
	listeners, _ := c.Get("listeners")
	require.Equal(t, "${X}", listeners)

	for content, want := range map[string]string{
		"": "no settings", "log.dirs=,": "names no directory", `log.dirs="/a"`: "quotes", "log.dirs=/a # big": "comment",
		`log.dirs=C:\temp`: "backslash", "log.dirs=/é": `log.dirs=/\u00E9`, "node.id=1\nbroker.id=2": "line 2",
		"process.roles=both": "want broker", "broker.heartbeat.interval.ms=2s": "milliseconds", "cordoned.log.dirs=/x": "not a log directory",
	} {
		_, err := parseServerConfig([]byte(content))
		require.ErrorContains(t, err, want)
	}
}

func FuzzProperties(f *testing.F) {
	f.Add([]byte(clean + "log.dirs=a,\\\n b"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := parseServerConfig(data); err == nil {
			require.NotEmpty(t, c.LogDirs)
		}
		legible := salvage(data)
		require.Equal(t, legible, salvage(legible.Marshal()))
		if p, err := Parse(data); err == nil {
			back, err := Parse(p.Marshal())
			require.NoError(t, err)
			require.Equal(t, p, back)
		}
	})
}
