package main

import (
	"bufio"
	"context"
	_ "embed" // for the driver
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
)

//go:embed Driver.java
var driverSource []byte

const noLogging = "-Dorg.slf4j.simpleLogger.defaultLogLevel=off"

// jvm returns Kafka with the flags that kafka-run-class.sh gives a JVM, and more.
func (b *bench) jvm(more ...string) *kafkatest.Kafka {
	k := *b.kafka
	if !b.hasty {
		k.JVMFlags = append([]string{
			"-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
			"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-Djava.awt.headless=true",
		}, more...)
	}
	return &k
}

// driver is Driver.java, running.
type driver struct {
	cmd      *exec.Cmd
	commands io.WriteCloser
	replies  *bufio.Reader
	planPath string
}

func (b *bench) startDriver(ctx context.Context) (*driver, error) {
	source := filepath.Join(b.scratch, "Driver.java")
	if err := os.WriteFile(source, driverSource, 0o600); err != nil {
		return nil, errors.WithStack(err)
	}
	if out, err := exec.CommandContext(ctx, "javac", "-proc:none", "-cp", b.kafka.Classpath, "-d", b.scratch, source).CombinedOutput(); err != nil {
		return nil, errors.Wrapf(err, "compile the driver against Kafka %s: %s", kafkatest.Version(), out)
	}
	// The heap is roomy and mapped in advance. System.gc compacts it and leaves
	// no dead object behind, which would count as Kafka's memory.
	k := b.jvm("-Xms4g", "-Xmx4g", "-XX:+AlwaysPreTouch", "-XX:-ExplicitGCInvokesConcurrent", "-XX:MarkSweepDeadRatio=0")
	k.Classpath += string(os.PathListSeparator) + b.scratch
	cmd := k.Java(ctx, noLogging, "org.apache.kafka.controller.Driver")
	for _, n := range []int{brokers, dirs, factor, perTopic, assignment.MaxBatch} {
		cmd.Args = append(cmd.Args, fmt.Sprint(n))
	}
	commands, replies, err := startPiped(cmd)
	return &driver{cmd, commands, replies, filepath.Join(b.scratch, "plan")}, err
}

// startPiped starts a process that ends when its input does.
func startPiped(cmd *exec.Cmd) (io.WriteCloser, *bufio.Reader, error) {
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, errors.WithStack(err)
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, nil, errors.WithStack(err)
	}
	return in, bufio.NewReader(out), errors.WithStack(cmd.Start())
}

func (d *driver) close() {
	d.commands.Close()
	_ = d.cmd.Wait() // ask has reported an early end
}

func (d *driver) ask(command ...any) (o outcome, err error) {
	if _, err = fmt.Fprintln(d.commands, command...); err == nil {
		_, err = fmt.Fscanln(d.replies, &o.took, &o.changed, &o.heap, &o.state)
	}
	return o, errors.Wrap(err, "the Java driver did not answer")
}

func (d *driver) build(p plan) (outcome, error) {
	var data []byte
	for _, replicas := range p {
		for _, at := range replicas {
			data = append(data, byte(at.broker), byte(at.dir))
		}
	}
	if err := os.WriteFile(d.planPath, data, 0o600); err != nil {
		return outcome{}, errors.WithStack(err)
	}
	return d.ask("build", d.planPath)
}

func (d *driver) fail(lost place, collect bool) (outcome, error) {
	return d.ask("fail", lost.broker, lost.dir, collect)
}
