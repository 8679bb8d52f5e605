package metaprops

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	_ "github.com/logdirs/logdirs/internal/proof/rapidtest"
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
		edit("node.id=1", "node.id=x"):                    {ClusterID: all.ClusterID, DirectoryID: all.DirectoryID},
		edit("demo", "de\x00\x00"):                        {NodeID: all.NodeID, DirectoryID: all.DirectoryID},
		edit("demo", `\uZ`):                               {NodeID: all.NodeID, DirectoryID: all.DirectoryID},
		edit("version=1", "version=x"):                    all,
		clean[:60]:                                        {ClusterID: all.ClusterID, NodeID: all.NodeID},
		"\x00\x00\ncluster.id=de":                         {},
		"cluster.id=demo\nnode.id=1":                      {ClusterID: all.ClusterID},
		"version=1\nnode.id=\"1\"\ncluster.id=\"demo\"\n": {},
	} {
		d := Load(with(t, map[string]string{"/m/a/" + FileName: content}), "/m/a")
		want.Version = 1
		require.Equal(t, Dir{Path: "/m/a", State: Damaged, Err: d.Err, Legible: want}, d, "%q", content)
	}
}

func TestAFileCutShortYieldsNoWrongID(t *testing.T) {
	whole := Properties{Version: 1, ClusterID: new("9rVbuijaG37wmwSzjdeu5A"), NodeID: new(int32(12)), DirectoryID: dirid.ID{1}}
	data := whole.Marshal()
	for n := range len(data) - 1 {
		legible, err := Parse(data[:n])
		if err != nil {
			legible = salvage(data[:n])
		} else {
			require.Nil(t, legible.NodeID, "%q would go into service", data[:n])
		}
		require.Contains(t, []*string{nil, whole.ClusterID}, legible.ClusterID)
		require.Contains(t, []*int32{nil, whole.NodeID}, legible.NodeID)
		require.Contains(t, []dirid.ID{{}, whole.DirectoryID}, legible.DirectoryID)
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
	c, err := parseServerConfig(noFiles, []byte("\ufeffprocess.roles=broker, controller\r\nbroker.id = 4 \r\nlog.dir=x\r\nlog.dirs=a/ ,\\\r\n  b,,\r\n"+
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
		_, err := parseServerConfig(noFiles, []byte(content))
		require.ErrorContains(t, err, want)
	}
}

func TestSlipsInPathsAreRefused(t *testing.T) {
	for content, want := range map[string]string{
		"log.dirs=/a,\n  /b":                   "line 2: Kafka does not take this line",
		"log.dirs=/a\n  ,/b\nnode.id=1":        "line 2: Kafka does not take this line",
		"log.dirs=a,\n\n  b":                   "line 3: Kafka does not take this line",
		"log.dirs=C:/a,\nD:/b":                 "line 2: Kafka does not take this line",
		"metadata.log.dir=\n/m":                "line 2: Kafka does not take this line",
		"log.dirs=/a,\\\n#/b,\\\n/c":           "comment",
		"log.dirs=/a,\\\nnum.partitions=1":     "joins the next setting",
		"log.dirs=~/k":                         "in full",
		"metadata.log.dir=$HOME/k":             "in full",
		"log.dirs=/u /w":                       "commas",
		"log.dirs=/u;/w":                       "commas",
		"log.dirs=/u:/w":                       "commas",
		"log.dirs=C:/u D:/w":                   "commas",
		`log.dirs=C:\kafka\data`:               `reads it as "C:kafkadata"`,
		`log.dirs=\\\\host\share`:              "single backslash",
		clean:                                  "line 4: directory.id belongs in a meta.properties",
		"version=0\nbroker.id=1\ncluster.id=x": "belongs in a meta.properties",
	} {
		_, err := parseServerConfig(noFiles, []byte(content))
		require.ErrorContains(t, err, want, "%q", content)
	}
	for value, want := range map[string]string{
		"/Volumes/My Disk/kafka logs": "/Volumes/My Disk/kafka logs", `/a\ b`: "/a b", `C\:\\kafka\\data`: `C:\kafka\data`,
		"C:/kafka": "C:/kafka", `/\u00E9`: "/é", "/a~/#1/disk=2": "/a~/#1/disk=2", "./~": "~", "/by-path/pci-0:1f.2": "/by-path/pci-0:1f.2",
		"/a,\nlisteners PLAINTEXT://:1": "/a", "/a,\nbroker.rack=": "/a",
	} {
		c, err := parseServerConfig(noFiles, []byte("log.dirs="+value))
		require.NoError(t, err)
		require.Equal(t, []string{filepath.Clean(want)}, c.LogDirs)
	}
}

func FuzzProperties(f *testing.F) {
	f.Add([]byte(clean + "log.dirs=a,\\\n b"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := parseServerConfig(noFiles, data); err == nil {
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
