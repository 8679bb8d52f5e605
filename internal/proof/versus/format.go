package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/proof/kafkatest"
	"github.com/logdirs/logdirs/metaprops"
)

const (
	formatDirs = 12
	// Formatting connects to nothing.
	formatConfig = `process.roles=broker
node.id=1
controller.listener.names=CONTROLLER
controller.quorum.voters=3000@127.0.0.1:9093
log.dirs=%s
`
)

func (b *bench) formatRow(ctx context.Context) error {
	b.progress("format")
	tool, err := b.build(ctx, "cmd/logdirs")
	if err != nil {
		return err
	}
	for round := range b.rounds + 1 {
		took, err := alternate(ctx, round, func(s side) (time.Duration, error) {
			if s == ours {
				return b.timeFormat(exec.CommandContext(ctx, tool))
			}
			return b.timeFormat(b.jvm("-Xmx256M").Java(ctx, noLogging, kafkatest.Storage))
		})
		if err != nil {
			return err
		}
		if round > 0 { // The first brings the programs into the page cache.
			b.recordTimes(format, took)
		}
	}
	return nil
}

func (b *bench) timeFormat(cmd *exec.Cmd) (time.Duration, error) {
	home, err := os.MkdirTemp(b.scratch, "format")
	if err != nil {
		return 0, errors.WithStack(err)
	}
	paths, config, cluster := numbered(home, formatDirs), filepath.Join(home, "server.properties"), newID().String()
	if err := os.WriteFile(config, fmt.Appendf(nil, formatConfig, filepath.ToSlash(strings.Join(paths, ","))), 0o600); err != nil {
		return 0, errors.WithStack(err)
	}
	cmd.Args = append(cmd.Args, "format", "--config", config, "--cluster-id="+cluster)
	cmd.Env = append(cmd.Environ(), "XDG_STATE_HOME="+home)
	start := time.Now()
	out, err := cmd.CombinedOutput()
	took := time.Since(start)
	if err != nil {
		return 0, errors.Wrapf(err, "%s", out)
	}
	seen := map[dirid.ID]bool{{}: true}
	for _, path := range paths {
		dir := metaprops.Load(disk.OS{}, path)
		if dir.State != metaprops.Formatted || dir.Props.ClusterID == nil || *dir.Props.ClusterID != cluster || seen[dir.Props.DirectoryID] {
			return 0, errors.Errorf("%s is %v, with %+v", path, dir.State, dir.Props)
		}
		seen[dir.Props.DirectoryID] = true
	}
	return took, nil
}

// numbered names n folders in home.
func numbered(home string, n int) (paths []string) {
	for i := range n {
		paths = append(paths, filepath.Join(home, fmt.Sprint("disk-", i)))
	}
	return paths
}
