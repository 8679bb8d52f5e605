package logdirs

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pkg/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk/memdisk"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/failure"
	"github.com/logdirs/logdirs/heartbeat"
	"github.com/logdirs/logdirs/metaprops"
)

func TestBadSettingIsNamed(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		"Controller is not set":     func(c *Config) { c.Controller = nil },
		"NodeID is -1":              func(c *Config) { c.NodeID = -1 },
		"LogDirs has 0":             func(c *Config) { c.LogDirs = nil },
		"LogDirs has 257":           func(c *Config) { c.LogDirs = slices.Repeat(c.LogDirs, 257) },
		"empty path":                func(c *Config) { c.LogDirs = []string{d1, ""} },
		d1 + " twice":               func(c *Config) { c.LogDirs = []string{d1, d1 + "/"} },
		"not in LogDirs":            func(c *Config) { c.CordonedLogDirs = []string{d2} },
		"BufferMemory is -1":        func(c *Config) { c.BufferMemory = -1 },
		"LogDirFailureTimeout is 3": func(c *Config) { c.LogDirFailureTimeout = 30000 },
		"StallTimeout is -1s":       func(c *Config) { c.StallTimeout = -time.Second },
		"must be less than":         func(c *Config) { c.BrokerHeartbeatInterval = 9 * time.Second },
		"unknown protocol 9":        func(c *Config) { c.Listeners = []heartbeat.Listener{{Protocol: 9}} },
		"FullPercent":               func(c *Config) { c.Watermarks.FullPercent = 100 },
	} {
		cfg := Config{LogDirs: []string{d1}, FS: memdisk.New(), Controller: &link{}}
		spoil(&cfg)
		_, err := Open(t.Context(), cfg)
		assert.ErrorContains(t, err, want)
	}
}

func readConfig(t *testing.T, content string) (Config, error) {
	path := filepath.Join(t.TempDir(), "server.properties")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
	return ReadConfig(path)
}

func TestReadConfigTakesKafkasSettingsHoweverTheFileWasSaved(t *testing.T) {
	const clean = `node.id=3
log.dirs=/d1, /d2
metadata.log.dir=/d3
cordoned.log.dirs=/d2
broker.rack=east
listeners=SSL://one.example:9092
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
initial.broker.registration.timeout.ms=7000
log.dir.failure.timeout.ms=15000
num.io.threads=8
`
	for _, content := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", " \r\n") + "\r\n"} {
		cfg, err := readConfig(t, content)
		require.NoError(t, err)
		assert.Equal(t, Config{
			NodeID: 3, LogDirs: []string{"/d1", "/d2"}, MetadataLogDir: "/d3", CordonedLogDirs: []string{"/d2"}, Rack: "east",
			Listeners:               []heartbeat.Listener{{Name: "SSL", Host: "one.example", Port: 9092, Protocol: heartbeat.SSL}},
			BrokerHeartbeatInterval: 500 * time.Millisecond, BrokerSessionTimeout: 4 * time.Second,
			InitialBrokerRegistrationTimeout: 7 * time.Second, LogDirFailureTimeout: 15 * time.Second,
		}, cfg)
	}
}

func TestReadConfigNamesTheFileAndTheSetting(t *testing.T) {
	for content, want := range map[string]string{
		"log.dirs=/d1": "node.id",
		"node.id=one":  "node.id",
		"node.id=1\nbroker.session.timeout.ms=9s": "broker.session.timeout.ms",
		"node.id=1\nlog.dir.failure.timeout.ms=0": "log.dir.failure.timeout.ms",
	} {
		_, err := readConfig(t, content)
		assert.ErrorContains(t, err, "server.properties")
		assert.ErrorContains(t, err, want)
	}
	_, err := ReadConfig(filepath.Join(t.TempDir(), "absent"))
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestFormatOnceFormatsOnlyANewNode(t *testing.T) {
	h := &host{t: t, fs: memdisk.New()}
	cfg := Config{NodeID: 1, LogDirs: []string{d1, d2}, MetadataLogDir: d3, FS: h.fs}
	require.ErrorContains(t, FormatOnce(t.Context(), cfg), "ClusterID")
	cfg.ClusterID = "-Some(opaque)"
	require.NoError(t, FormatOnce(t.Context(), cfg))
	assert.Equal(t, cfg.ClusterID, *metaprops.Load(h.fs, d3).Props.ClusterID)

	h.fs.Mount(d2, memdisk.NewDisk())
	h.fs.Mount(d3, memdisk.NewDisk())
	for _, first := range []string{h.meta(d1), ""} {
		h.setMeta(d1, first)
		require.NoError(t, FormatOnce(t.Context(), cfg))
		assert.Equal(t, first, h.meta(d1))
		assert.Equal(t, metaprops.Unformatted, metaprops.Load(h.fs, d2).State)
	}

	require.NoError(t, h.fs.Remove(metaPath(d1)))
	require.NoError(t, h.fs.Mkdir(filepath.Join(d1, "t-0"), 0o755))
	assert.ErrorIs(t, FormatOnce(t.Context(), cfg), metaprops.ErrHoldsData)
}

func TestErrorCode(t *testing.T) {
	for err, want := range map[error]errcode.Code{
		failure.ErrOffline: errcode.KafkaStorageError,
		failure.ErrFull:    errcode.KafkaStorageError,
		syscall.EMFILE:     errcode.KafkaStorageError,
		&fs.PathError{Op: "read", Err: fs.ErrClosed}:    errcode.KafkaStorageError,
		&os.LinkError{Op: "rename", Err: syscall.EXDEV}: errcode.KafkaStorageError,
		ErrClosed:                  errcode.NotLeaderOrFollower,
		&failure.TimeoutError{}:    errcode.NotLeaderOrFollower,
		errcode.FencedLeaderEpoch:  errcode.FencedLeaderEpoch,
		context.DeadlineExceeded:   errcode.RequestTimedOut,
		errors.New("an engine's"):  errcode.KafkaStorageError,
		errcode.UnknownServerError: errcode.UnknownServerError,
	} {
		assert.Equal(t, want, ErrorCode(err), "%v", err)
		assert.Equal(t, want, ErrorCode(fmt.Errorf("append: %w", err)), "wrapped %v", err)
	}
	assert.Equal(t, errcode.None, ErrorCode(nil))
}
