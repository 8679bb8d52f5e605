//go:build kafka && linux

package compattest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/proof/runbook"
)

const throttleSetting = "replica.alter.log.dirs.io.max.bytes.per.second"

// keepWriting produces to every partition until stop is called, which adds what was
// acknowledged to the broker's record.
func (b *broker) keepWriting(t *testing.T) (stop func()) {
	client := b.client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	t.Cleanup(client.Close)
	names, acked := b.partitions(), map[string][]string{}
	var stopping atomic.Bool
	ended := make(chan error, 1)
	go func() {
		for round := 0; !stopping.Load(); round++ {
			var records []*kgo.Record
			for _, name := range names {
				p, value := b.cluster.partition(name), fmt.Sprint(name, " meanwhile ", round)
				records, acked[name] = append(records, &kgo.Record{Topic: p.Topic, Partition: p.Index, Value: []byte(value)}), append(acked[name], value)
			}
			if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
				ended <- err
				return
			}
			time.Sleep(20 * time.Millisecond)
		}
		ended <- nil
	}()
	return func() {
		stopping.Store(true)
		require.NoError(t, <-ended)
		require.Greater(t, len(acked[names[0]]), 20)
		t.Logf("%d records were acknowledged meanwhile", len(names)*len(acked[names[0]]))
		for name, values := range acked {
			b.acked[name] = append(b.acked[name], values...)
		}
	}
}

// throttle returns the broker's own dynamic setting, or "".
func (b *broker) throttle(t *testing.T) string {
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: fmt.Sprint(b.ID)}}
	resp, err := req.RequestWith(patiently(t), b)
	require.NoError(t, err)
	for _, c := range resp.Resources[0].Configs {
		if c.Name == throttleSetting && c.Source == kmsg.ConfigSourceDynamicBrokerConfig {
			require.NotNil(t, c.Value)
			return *c.Value
		}
	}
	return ""
}

func (b *broker) moving() bool {
	return slices.ContainsFunc(b.Dirs(), func(dir string) bool {
		futures, _ := filepath.Glob(filepath.Join(dir, "*-future"))
		return len(futures) > 0
	})
}

// secureListener adds a listener with TLS and a login, and returns the flags that reach it.
func (b *broker) secureListener(t *testing.T, passwords ...string) (flags [][]string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = "broker"
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	oneLine := func(kind string, der []byte) string {
		return strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", " ")
	}
	addr := unusedAddr(t)

	const module = "org.apache.kafka.common.security.plain.PlainLoginModule required "
	s := b.Settings
	s["listeners"] += ",SASL_SSL://" + addr
	s["advertised.listeners"] = s["listeners"]
	s["listener.security.protocol.map"] = "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL"
	s["ssl.keystore.type"], s["ssl.keystore.key"], s["ssl.keystore.certificate.chain"] = "PEM", oneLine("PRIVATE KEY", keyDER), oneLine("CERTIFICATE", certDER)
	s["sasl.enabled.mechanisms"], s["listener.name.sasl_ssl.plain.sasl.jaas.config"] = "PLAIN", module+`user_operator="secret";`
	for _, password := range passwords {
		path := filepath.Join(t.TempDir(), "client.properties")
		require.NoError(t, os.WriteFile(path, fmt.Appendf(nil,
			"security.protocol=SASL_SSL\nssl.truststore.type=PEM\nssl.truststore.certificates=%s\nsasl.mechanism=PLAIN\nsasl.jaas.config=%s username=operator password=%q;\n",
			oneLine("CERTIFICATE", certDER), module, password), 0o600))
		flags = append(flags, []string{"--bootstrap-server", addr, "--command-config", path})
	}
	return flags
}

// The commands come from the runbook. The first directory holds the metadata log.
func TestRunbookOnARunningKafka(t *testing.T) {
	needsRunbooksKafka(t)
	c, command, dirs := newCluster(t, quickRestarts), build(t, "cmd/logdirs"), tempDirs(t, 3)
	b := c.newBroker(t, 1, dirs...)
	b.Settings["replica.high.watermark.checkpoint.interval.ms"] = "200" // This write finds a failed directory.
	logins := b.secureListener(t, "secret", "wrong")
	require.NoError(t, b.WriteConfig())
	command.run(t, 0, "format", "-c", b.ConfigPath(), "-t", c.ID)
	b.start(t)
	b.fill(t, "orders", 12)
	b.produce(t, 20, 100_000, b.held(dirs[0])...)
	b.produce(t, 5, 100_000, b.held(dirs[1])...)

	book := b.book(t, "/data/1", dirs[0], "/data/2", dirs[1])
	do := operator{c.Cluster, command}.do
	stopWriting := b.keepWriting(t)

	step(t, "first look", func(t *testing.T) {
		look := book.Commands(t, "First look", runbook.Kafka, 3)
		require.Regexp(t, `1\.9 MiB `+b.held(dirs[0])[0]+`\n`, do(t, look[0]))
		b.requireRecorded(t)
		require.Regexp(t, idOf(dirs[0]).String()+` +online +4 replicas, 4 leading`, do(t, look[1]))
		require.Contains(t, command.run(t, 0, "status", "-c", b.ConfigPath()), "12 partitions: 0 under-replicated")
		do(t, look[2])
		require.Contains(t, command.run(t, 0, append(logins[0], "info")...), dirs[2])
		require.Contains(t, command.run(t, 1, append(logins[1], "info")...), "SASL_AUTHENTICATION_FAILED")
	})
	step(t, "balance", func(t *testing.T) {
		full := book.Commands(t, "A disk is full", runbook.Kafka, 3)
		require.Contains(t, do(t, full[0]), "nothing to move", "a few megabytes are below the threshold")
		large := b.held(dirs[0])
		do(t, full[1], "--threshold", "0")
		require.Len(t, slices.DeleteFunc(b.held(dirs[0]), func(name string) bool { return !slices.Contains(large, name) }), 2)
		require.Empty(t, b.throttle(t))

		name := b.held(dirs[0])[0]
		do(t, full[2][:len(full[2])-1], name)
		require.Equal(t, dirs[1:2], b.holders(name))
	})
	step(t, "Kafka's tool takes the dry run", func(t *testing.T) {
		name, file := b.held(dirs[2])[0], filepath.Join(t.TempDir(), "plan.json")
		plan := command.run(t, 0, "move", "--bootstrap-server", b.Addr, "--from", dirs[2], "--to", dirs[1], name, "--dry-run", "--reassignment-json")
		require.Equal(t, dirs[2:], b.holders(name))
		require.NoError(t, os.WriteFile(file, []byte(plan), 0o600))
		_, err := c.Tool(patiently(t), "org.apache.kafka.tools.reassign.ReassignPartitionsCommand", "--bootstrap-server", b.Addr, "--execute", "--reassignment-json-file", file)
		require.NoError(t, err)
		until(t, "Kafka has moved "+name, func() bool { return slices.Equal(dirs[1:2], b.holders(name)) })
	})
	takeOut := book.Commands(t, "A disk is taken out", runbook.Kafka, 4)
	step(t, "drain", func(t *testing.T) {
		do(t, takeOut[0])
		until(t, "the cordon shows", func() bool {
			return strings.Contains(command.run(t, 0, "info", "--bootstrap-server", b.Addr), "cordoned")
		})
		require.Contains(t, command.run(t, 1, "drain", "--bootstrap-server", b.Addr, dirs[0], dirs[2]), "no other directory can take replicas")
		require.NoError(t, c.SetDefault(patiently(t), "1", throttleSetting, new("77000000")))
		until(t, "the broker has its own throttle", func() bool { return b.throttle(t) == "77000000" })

		// A killed run leaves its throttle, which the next must not take for the broker's own.
		for _, run := range []struct {
			rate, leaves string
			signal       syscall.Signal
		}{{"20000", "20000", syscall.SIGKILL}, {"30000", "77000000", syscall.SIGINT}} {
			cmd := command.command(t, slices.Concat(takeOut[1][1:], []string{"--throttle", run.rate, "--parallel", "1"})...)
			require.NoError(t, cmd.Start())
			until(t, "a throttled move is under way", func() bool { return b.throttle(t) == run.rate && b.moving() })
			require.NoError(t, cmd.Process.Signal(run.signal))
			require.Error(t, cmd.Wait())
			require.Equal(t, run.leaves, b.throttle(t))
			require.NotEmpty(t, b.held(dirs[1]))
		}
		require.NotContains(t, do(t, takeOut[1]), "not cordoned")
		require.Empty(t, b.held(dirs[1]))
		require.False(t, b.moving())
		require.Equal(t, "77000000", b.throttle(t))
	})
	stopWriting()
	b.requireIntact(t)

	added := tempDirs(t, 1)[0]
	step(t, "take the disk out, and add another", func(t *testing.T) {
		b.stop(t)
		do(t, takeOut[2])
		require.Equal(t, "nothing to move\n", do(t, takeOut[3]))
		b.Settings["log.dirs"] = dirs[0] + "," + dirs[2] + "," + added
		require.NoError(t, b.WriteConfig())
		do(t, book.Commands(t, "A disk is added", runbook.Stopped, 1)[0])
	})
	b.start(t)
	b.requireIntact(t)

	step(t, "a disk dies", func(t *testing.T) {
		id, lost := idOf(dirs[2]), b.held(dirs[2])
		watch, noticed := book.Commands(t, "A disk hangs", runbook.BesideKafka, 1)[0], filepath.Join(t.TempDir(), "noticed")
		watching := command.command(t, slices.Concat(watch[1:slices.Index(watch, "--")], []string{"--", "touch", noticed})...)
		require.NoError(t, watching.Start())
		require.NoError(t, os.Rename(dirs[2], dirs[2]+".gone"))
		until(t, "watch has run its command", func() bool { return exists(noticed) })
		require.NoError(t, watching.Process.Signal(syscall.SIGTERM))
		require.NoError(t, watching.Wait())
		until(t, "the controller knows", func() bool { return !slices.Contains(c.broker(b.ID).Dirs, id) })
		var status struct {
			OfflineDirectories []struct {
				ID         string
				LastCopies []string
			}
		}
		require.NoError(t, json.Unmarshal([]byte(do(t, book.Commands(t, "A disk is dead", runbook.Kafka, 1)[0], "--json")), &status))
		require.Len(t, status.OfflineDirectories, 1)
		require.Equal(t, id.String(), status.OfflineDirectories[0].ID)
		require.ElementsMatch(t, lost, status.OfflineDirectories[0].LastCopies)

		// Kafka now refuses even a move between two sound directories, and the command says so first.
		require.Contains(t, command.run(t, 1, "drain", "--bootstrap-server", b.Addr, dirs[0]), "Kafka moves no replica")
		req, p := kmsg.NewPtrAlterReplicaLogDirsRequest(), c.partition(b.held(dirs[0])[0])
		req.Dirs = []kmsg.AlterReplicaLogDirsRequestDir{{Dir: added, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: p.Topic, Partitions: []int32{p.Index}}}}}
		resp, err := req.RequestWith(patiently(t), b)
		require.NoError(t, err)
		require.EqualValues(t, errcode.KafkaStorageError, resp.Topics[0].Partitions[0].ErrorCode)
	})
}
