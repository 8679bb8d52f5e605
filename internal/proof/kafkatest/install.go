// Package kafkatest runs Apache Kafka's own controllers, brokers and tools, for
// tests and benchmarks. It needs Java 17 or later and Maven.
//
// The package itself builds without a tag. Tests that use it carry the tag
// "kafka", so that plain go test needs only Go.
package kafkatest

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed" // for the pom
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pkg/errors"
)

//go:embed pom.xml
var pom []byte

// Version returns the Kafka release in use: $KAFKA_VERSION, or else 4.4.0.
func Version() string { return cmp.Or(os.Getenv("KAFKA_VERSION"), "4.4.0") }

// AtLeast reports whether [Version] is the given release or a later one.
func AtLeast(major, minor int) bool {
	var have [2]int
	_, err := fmt.Sscanf(Version(), "%d.%d", &have[0], &have[1])
	return err == nil && slices.Compare(have[:], []int{major, minor}) >= 0
}

// Kafka is an installed release.
type Kafka struct {
	// Classpath names its jars.
	Classpath string
	// JVMFlags go to every JVM. They favour a quick start and a small heap: a
	// benchmark that wants Kafka at its best replaces them.
	JVMFlags []string
}

// Install resolves the jars of [Version] into the user's cache folder. Only
// the first call on a machine takes time.
func Install(ctx context.Context) (*Kafka, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, errors.WithStack(err)
	}
	home := filepath.Join(cache, "logdirs", fmt.Sprintf("kafka-%s-%.4x", Version(), sha256.Sum256(pom)))
	if err := os.MkdirAll(home, 0o755); err != nil {
		return nil, errors.WithStack(err)
	}
	// go test runs several packages at once.
	guard, err := os.Create(filepath.Join(home, "lock"))
	if err != nil {
		return nil, errors.WithStack(err)
	}
	defer guard.Close()
	if err := waitForLock(guard); err != nil {
		return nil, errors.WithStack(err)
	}

	jars, archive := filepath.Join(home, "jars"), filepath.Join(home, "classes.jsa")
	k := &Kafka{
		Classpath: filepath.Join(jars, "*"),
		JVMFlags: []string{
			"-Xms64m", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-Xlog:disable",
		},
	}
	if err := buildOnce(jars, func(path string) error { return resolve(ctx, home, path) }); err != nil {
		return nil, err
	}
	if err := buildOnce(archive, func(path string) error { return k.archiveClasses(ctx, path) }); err != nil {
		return nil, err
	}
	// A JVM of another build ignores the archive.
	k.JVMFlags = append(k.JVMFlags, "-XX:SharedArchiveFile="+archive, "-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote")
	return k, nil
}

// buildOnce makes path unless it exists, and never leaves half of it.
func buildOnce(path string, build func(path string) error) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	partial := path + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return errors.WithStack(err)
	}
	if err := build(partial); err != nil {
		return err
	}
	return errors.WithStack(os.Rename(partial, path))
}

func resolve(ctx context.Context, home, jars string) error {
	path := filepath.Join(home, "pom.xml")
	if err := os.WriteFile(path, pom, 0o644); err != nil {
		return errors.WithStack(err)
	}
	out, err := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "--file", path,
		"dependency:copy-dependencies", "-Dkafka.version="+Version(), "-DoutputDirectory="+jars).CombinedOutput()
	return errors.Wrapf(err, "resolve Kafka %s with Maven: %s", Version(), out)
}

// archiveClasses records the classes that a server loads, so that later JVMs
// map them from a file.
func (k *Kafka) archiveClasses(ctx context.Context, path string) error {
	c, err := k.newCluster(Options{})
	if err != nil {
		return err
	}
	defer c.Close()
	s := c.Controllers[0]
	port, err := freeAddr()
	if err != nil {
		return err
	}
	s.Settings["process.roles"] = "broker,controller"
	s.Settings["listeners"] += ",PLAINTEXT://" + port
	if err := s.Format(ctx); err != nil {
		return err
	}
	s.jvmFlags = []string{"-XX:ArchiveClassesAtExit=" + path}
	if err := s.Start(ctx); err != nil {
		return err
	}
	return s.Stop(ctx)
}

// Java returns a command that runs a class with Kafka's jars on the classpath.
// JVM flags may precede the class in args.
func (k *Kafka) Java(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "java", slices.Concat(k.JVMFlags, []string{"-cp", k.Classpath}, args)...)
	dieWithParent(cmd)
	return cmd
}

// The classes behind Kafka's scripts, for [Kafka.Tool].
const (
	Storage  = "kafka.tools.StorageTool"
	Topics   = "org.apache.kafka.tools.TopicCommand"
	Features = "org.apache.kafka.tools.FeatureCommand"
)

// Tool runs one of Kafka's command-line tools and returns its standard output.
// The error holds everything that it printed.
func (k *Kafka) Tool(ctx context.Context, class string, args ...string) (string, error) {
	cmd := k.Java(ctx, append([]string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", class}, args...)...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	return string(out), errors.Wrapf(err, "%s %s: %s%s", class, strings.Join(args, " "), out, &stderr)
}
