package metaprops

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
)

// noFiles keeps a test's references away from the machine's files.
var noFiles = emptyFS{}

type emptyFS struct{ disk.FS }

func (emptyFS) OpenFile(string, int, os.FileMode) (disk.File, error) { return nil, os.ErrNotExist }
func (emptyFS) Stat(string) (os.FileInfo, error)                     { return nil, os.ErrNotExist }

const declared = "config.providers=env,file,dir,vault,classless\n" +
	"config.providers.env.class=" + providerPackage + "EnvVarConfigProvider\n" +
	"config.providers.file.class=" + providerPackage + "FileConfigProvider\n" +
	"config.providers.dir.class=" + providerPackage + "DirectoryConfigProvider\n" +
	"config.providers.vault.class=com.example.Vault\n"

func TestConfigProvidersAndOverrides(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("DISK", "/b")
	require.NoError(t, os.Mkdir("init", 0o755))
	require.NoError(t, os.WriteFile("init/rack", []byte("zone-a\n"), 0o600))
	require.NoError(t, os.WriteFile("more", []byte("id=7\nword=é${env:DISK}\n"), 0o600))
	read := func(text string, overrides ...string) (ServerConfig, error) {
		return parseServerConfig(disk.OS{}, []byte(declared+text), overrides...)
	}

	c, err := read("node.id=0\nlog.dirs=/a,${env:DISK}/k,/a\nbroker.rack=${dir:init:rack}\nword=${file:more:word}\nlisteners=${vault:a:b}\n"+
		"config.providers.dir.param.allowed.paths=init", "node.id=3", "node.id=${file:more:id}", "metadata.log.dir=/é=1")
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Clean("/a"), filepath.Clean("/b/k"), filepath.Clean("/é=1")}, c.AllDirs())
	require.Equal(t, "zone-a", c.Rack)
	require.EqualValues(t, 7, *c.NodeID)
	word, _ := c.Get("word")
	require.Equal(t, "é${env:DISK}", word, "what a provider gives is not resolved again")
	_, set := c.Get("listeners")
	require.False(t, set)
	_, err = c.Listeners()
	require.ErrorContains(t, err, "com.example.Vault")

	for text, want := range map[string]string{
		"${vault:a:b}":        "com.example.Vault",
		"${other:a}":          "does not list it",
		"${classless:a}":      "class is not set",
		"${env:NOT_SET_HERE}": "NOT_SET_HERE is not set",
		"${env:path:DISK}":    "no path",
		"${file:more:absent}": "has no key absent",
		"${file:absent:id}":   "absent",
		"${dir:.:init/rack}":  "directly in",
		"${env:DISK}\nconfig.providers.env.param.allowlist.pattern=DIS":           "does not match DISK",
		"${file:init/../more:id}\nconfig.providers.file.param.allowed.paths=init": "does not cover",
	} {
		_, err := read("broker.rack=" + text)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "line 6: broker.rack")
	}
}

func TestRefusals(t *testing.T) {
	const combined = "process.roles=broker,controller\nnode.id=1\nlog.dirs=/a,/b/,/a\ncontroller.quorum.voters=1@h:2\n" +
		"listeners=PLAINTEXT://h:1,C://h:2\ncontroller.listener.names=C\nmetadata.log.dir=/b/\ncordoned.log.dirs=/a\n"
	for change, want := range map[string]string{
		"":                       "",
		"log.dirs=/a,/b/,":       "log.dirs has an empty item",
		"log.dirs=/a,/b/,//a":    `log.dirs has "//a"`,
		"metadata.log.dir=/b":    `metadata.log.dir has "/b"`,
		"metadata.log.dir=":      "metadata.log.dir is empty",
		"cordoned.log.dirs=/a/.": `cordoned.log.dirs has "/a/."`,
		"listeners=PLAINTEXT://h:1,C://h:2,C://h:2":                             "",
		"listeners=PLAINTEXT://127.0.0.1:1,C://[::1]:1":                         "",
		"listeners=PLAINTEXT://h:1,C://h:1":                                     "port 1 twice",
		"inter.broker.listener.name=C":                                          "comes to C",
		"listeners=X://h:1,C://h:2\nlistener.security.protocol.map=X:SSL,C:SSL": "comes to PLAINTEXT",
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT":                    "must map listener C",
		"node.id=2":                    "lacks node 2",
		"controller.quorum.voters=h:2": "id@host:port",
		"process.roles=broker\nlisteners=PLAINTEXT://h:1":                          "has node 1",
		"process.roles=broker\nnode.id=2":                                          "controller listener C",
		"process.roles=controller":                                                 "broker listener PLAINTEXT",
		"listeners=PLAINTEXT://h:1":                                                "lacks C",
		"advertised.listeners=PLAINTEXT://h:1,SSL://h:3":                           "has SSL",
		"listeners=PLAINTEXT://0.0.0.0:1,C://h:2":                                  "no client can reach",
		"listeners=PLAINTEXT://h:0,C://0.0.0.0:0":                                  "",
		"listeners=PLAINTEXT://[::]:1,C://h:2":                                     "",
		"listeners=PLAINTEXT://h,C://h:2":                                          "not NAME://host:port",
		"listeners=C://h:2":                                                        "only controller listeners",
		"advertised.listeners=":                                                    "advertised.listeners is empty",
		"advertised.listeners=PLAINTEXT://h:1,C://0.0.0.0:2":                       "no client can reach",
		"controller.listener.names=c":                                              "in capitals",
		"controller.quorum.voters=1@h":                                             "id@host:port",
		"controller.quorum.bootstrap.servers=h":                                    "as host:port",
		"listener.security.protocol.map=":                                          "without a protocol",
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,C:SSL,X:TLS":           `"X:TLS"`,
		"early.start.listeners=X":                                                  "has X",
		"broker.id=-1":                                                             "differs from node.id",
		"log.retention.hours=168 # a week":                                         "a whole number",
		"log.segment.bytes=4294967296":                                             "32 bits",
		"num.partitions=0":                                                         "1 or more",
		"log.cleaner.min.cleanable.ratio=50":                                       "1 or less",
		"auto.create.topics.enable=yes":                                            "true or false",
		"auto.create.topics.enable=FALSE \nno.such.setting.ms=soon":                "",
		"compression.type=none":                                                    "one of uncompressed",
		"log.retention.minutes=0":                                                  "no limit",
		"log.retention.hours=0\nlog.retention.ms=5":                                "",
		"replica.lag.time.max.ms=100":                                              "less than replica.fetch.wait.max.ms",
		"log.cleaner.threads=128":                                                  "over 1 MiB",
		"process.roles=controller\nlisteners=C://h:2\ncordoned.log.dirs=/c":        "",
		"inter.broker.listener.name=PLAINTEXT\nsecurity.inter.broker.protocol=SSL": "remove one",
		"listener.security.protocol.map=PLAINTEXT:SASL_SSL,C:SSL\nsasl.enabled.mechanisms=PLAIN": "comes to GSSAPI",
	} {
		c, err := parseServerConfig(noFiles, []byte(combined+change))
		require.NoError(t, err)
		if want == "" {
			require.Empty(t, c.Refusals())
			continue
		}
		require.Len(t, c.Refusals(), 1, change)
		require.Contains(t, c.Refusals()[0].Text, want)
	}
}

func TestOmissions(t *testing.T) {
	const broker = "process.roles=broker\ncontroller.listener.names=C\ncontroller.quorum.voters=1@h:2\n"
	for change, want := range map[string][]string{
		"":                                    nil,
		"process.roles=":                      {"process.roles"},
		"process.roles=\nzookeeper.connect=z": nil,
		"controller.listener.names=":          {"controller.listener.names"},
		"controller.quorum.voters=":           {"controller.quorum.bootstrap.servers or controller.quorum.voters"},
		"controller.quorum.voters=\ncontroller.quorum.bootstrap.servers=h:2": nil,
	} {
		c, err := parseServerConfig(noFiles, []byte(broker+change))
		require.NoError(t, err)
		require.Equal(t, want, c.Omissions(), change)
	}
}
