//go:build kafka && linux

package compattest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/internal/proof/runbook"
)

// remedies returns the commands that verify suggests and that start with prefix.
func remedies(report, prefix string) (commands [][]string) {
	for _, line := range regexp.MustCompile(regexp.QuoteMeta(prefix)+`.*? -c \S+properties`).FindAllString(report, -1) {
		commands = append(commands, strings.Fields(line))
	}
	return commands
}

func copyDisk(t *testing.T, from, to string) {
	out, err := exec.CommandContext(t.Context(), "cp", "-a", from, to).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

// Broker 1 has the only copy of the topic alone, and shares orders with broker 2.
func TestRunbookOnAStoppedKafka(t *testing.T) {
	needsRunbooksKafka(t)
	c, command, dirs := newCluster(t, quickRestarts), build(t, "cmd/logdirs"), tempDirs(t, 3)
	b, other := c.newBroker(t, 1, dirs[:2]...), c.newBroker(t, 2)
	for _, each := range []*broker{b, other} {
		command.run(t, 0, "format", "-c", each.ConfigPath(), "-t", c.ID)
		each.start(t)
	}
	b.fill(t, "alone", 2)
	b.share(t, "orders", 4, other.ID)
	b.requireRecorded(t)

	const replaced = "A disk is replaced"
	do := operator{c.Cluster, command}.do
	verify := func(t *testing.T, status int) string { return command.run(t, status, "verify", "-c", b.ConfigPath()) }
	use := func(t *testing.T, dirs ...string) {
		b.Settings["log.dirs"] = strings.Join(dirs, ",")
		require.NoError(t, b.WriteConfig())
	}
	procedure := func(name string, whileStopped func(t *testing.T)) {
		step(t, name, func(t *testing.T) {
			if b.Running() {
				b.stop(t)
			}
			whileStopped(t)
			do(t, b.book(t).Inline(t, replaced, "logdirs verify"))
			b.start(t)
			b.takeBack(t)
		})
	}

	procedure("an identity is lost", func(t *testing.T) {
		id := idOf(dirs[1]).String()
		require.NoError(t, os.Remove(filepath.Join(dirs[1], "meta.properties")))
		restore := b.book(t, "/data/2", dirs[1], "OLD_ID", id).Commands(t, "An identity is lost", runbook.Stopped, 1)[0]
		require.Contains(t, verify(t, 1), "--directory-id "+id)
		require.Contains(t, command.run(t, 1, "format", "-c", b.ConfigPath(), "-t", c.ID, "-g"), "repair meta")
		do(t, restore)
	})
	procedure("the metadata log's disk is replaced", func(t *testing.T) {
		b.forget(dirs[0])
		require.NoError(t, os.RemoveAll(dirs[0]))
		do(t, b.book(t).Inline(t, replaced, "logdirs format"))
	})
	procedure("a disk is missing, and then replaced", func(t *testing.T) {
		format, id := b.book(t).Inline(t, replaced, "logdirs format"), idOf(dirs[1])
		b.forget(dirs[1])
		require.NoError(t, os.RemoveAll(dirs[1]))
		require.Contains(t, command.run(t, 1, format[1:]...), "not mounted")
		require.Contains(t, do(t, format, "--allow-unmounted", dirs[1]), "replicas in a directory "+id.String())
	})
	if !*wholeRunbook {
		return
	}
	procedure("a copy takes a disk's place", func(t *testing.T) {
		require.NoError(t, os.Rename(dirs[1], dirs[1]+".old"))
		copyDisk(t, dirs[1]+".old", dirs[1])
	})
	procedure("a clone stays beside its original", func(t *testing.T) {
		copyDisk(t, dirs[0], dirs[2])
		use(t, dirs...)
		book := b.book(t, "CLONE", dirs[2])
		do(t, book.Inline(t, replaced, "logdirs repair new-id"))
		report := verify(t, 1)
		require.Contains(t, report, "a metadata log outside the metadata directory")
		require.NoError(t, os.Rename(filepath.Join(dirs[2], "__cluster_metadata-0"), filepath.Join(t.TempDir(), "outdated")))
		for _, setAside := range remedies(report, "logdirs repair set-aside") {
			do(t, setAside)
		}
		require.Empty(t, b.held(dirs[2]))
		do(t, book.Inline(t, replaced, "logdirs balance"))
	})
	procedure("the metadata log's disk is dead, and taken out", func(t *testing.T) {
		b.forget(dirs[0])
		require.NoError(t, os.RemoveAll(dirs[0]))
		use(t, dirs[1:]...)
	})

	small := t.TempDir()
	require.NoError(t, unix.Mount("tmpfs", small, "tmpfs", 0, "size=8m"))
	t.Cleanup(func() { require.NoError(t, unix.Unmount(small, unix.MNT_DETACH)) })
	procedure("a disk is added", func(t *testing.T) {
		use(t, dirs[1], dirs[2], small)
		do(t, b.book(t).Commands(t, "A disk is added", runbook.Stopped, 1)[0])
		for _, dir := range dirs[1:] {
			if held := b.held(dir); len(held) > 0 {
				command.run(t, 0, append([]string{"move", "-c", b.ConfigPath(), "--from", dir, "--to", small}, held...)...)
			}
		}
	})
	step(t, "the disk fills", func(t *testing.T) {
		id := idOf(small)
		b.produce(t, 8, 100_000, b.partitions()...)
		require.ErrorIs(t, os.WriteFile(filepath.Join(small, "ballast"), make([]byte, 8<<20), 0o600), unix.ENOSPC)
		until(t, "Kafka has taken it offline", func() bool { return !slices.Contains(c.broker(b.ID).Dirs, id) })
	})
	procedure("a disk is full", func(t *testing.T) {
		full := b.book(t).Commands(t, "A disk is full", runbook.Stopped, 2)
		require.Contains(t, do(t, full[0]), "moved")
		report, _ := command.command(t, full[1][1:]...).CombinedOutput()
		for _, repair := range remedies(string(report), "logdirs repair") {
			do(t, repair)
		}
	})

	step(t, "a partition has no leader", func(t *testing.T) {
		const heading, name = "A partition has no leader", "orders-0"
		b.stop(t)
		other.acked[name] = slices.Clone(b.acked[name])
		other.produce(t, 5, 100, name)
		other.stop(t)
		b.start(t)
		until(t, name+" has no leader", func() bool { return c.partition(name).Leader == assignment.NoLeader })
		require.Contains(t, do(t, b.book(t, "HOST:PORT", c.Addrs()[0]).Inline(t, heading, "logdirs status --bootstrap-controller")), name+": no leader")
		do(t, b.book(t).Inline(t, heading, "kafka-leader-election"))
		b.readBack(t, name)
	})
}
