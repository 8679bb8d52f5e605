package main

import (
	"context"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pkg/errors"
	"github.com/spf13/cobra"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/admin"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/core"
	"github.com/logdirs/logdirs/metaprops"
)

const watchHelp = `Watch probes the log directories of a running Kafka broker, which never notices a
hung disk. It prints each change, and runs COMMAND when a directory hangs, fails,
fills or is unmounted. No shell is involved: COMMAND finds what happened in
LOGDIRS_EVENT, LOGDIRS_DIR, LOGDIRS_DIR_ID and LOGDIRS_CAUSE. A command that fails
is repeated while the trouble lasts.

It takes no lock, and writes only the file logdirs.probe. Run it as Kafka's user.`

var (
	troubles   = []string{string(core.Hung), string(core.Failed), string(core.Full), string(core.Unmounted)}
	conditions = append(slices.Clone(troubles), string(core.Slow), string(core.Healthy))
)

// watch is one run of the command.
type watch struct {
	cmd                     *cobra.Command
	configPath, metricsAddr string
	overrides               *[]string
	cfg                     core.Config
	reaction                reaction

	runner *runner
	// last has each directory's condition as it was last printed.
	last []core.Condition
	// status is what a scrape reads, so that it waits for nothing.
	status atomic.Pointer[[]logdirs.DirStatus]
}

func watchCommand() *cobra.Command {
	w := &watch{}
	w.cmd = &cobra.Command{
		Use:     "watch (-c FILE | DIR...) [-- COMMAND [ARG...]]",
		Short:   "Probe a running Kafka broker's disks, and act when one hangs or fails",
		Long:    watchHelp,
		Example: "  logdirs watch -c server.properties --metrics 127.0.0.1:9400 -- systemctl stop kafka",
		RunE:    func(_ *cobra.Command, args []string) error { return w.run(args) },
	}
	flags := w.cmd.Flags()
	flags.StringVarP(&w.configPath, "config", "c", "", "the broker's server.properties `FILE`")
	w.overrides = overrideFlag(w.cmd)
	flags.StringVar(&w.metricsAddr, "metrics", "", "serve /metrics on this `HOST:PORT`")
	flags.StringSliceVar(&w.reaction.On, "on", troubles, "the `EVENTS` that run the command; slow and healthy are events too")
	flags.DurationVar(&w.reaction.Timeout, "command-timeout", 5*time.Minute, "how long the command may run")
	flags.DurationVar(&w.reaction.Retry, "command-retry", 10*time.Second, "the wait before a command that failed is repeated")
	flags.DurationVar(&w.cfg.ProbeInterval, "probe-interval", core.DefaultProbeInterval, "how often each directory is probed")
	flags.DurationVar(&w.cfg.StallTimeout, "stall-timeout", core.DefaultStallTimeout, "how long one operation may take before its disk counts as hung")
	flags.Int64Var(&w.cfg.Watermarks.FullBytes, "full-bytes", 0, "a disk is full below so many free `BYTES` (default 5% of it, at most 4 GiB)")
	return w.cmd
}

func (w *watch) run(args []string) error {
	if err := w.configure(args); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(w.cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	w.status.Store(new([]logdirs.DirStatus))
	if w.metricsAddr != "" {
		server, err := w.serveMetrics()
		if err != nil {
			return err
		}
		defer server.Close()
	}
	var err error
	w.runner, err = startRunner(w.cmd, w.reaction)
	if err != nil {
		return err
	}
	defer w.runner.close()
	defer stop() // A second signal need not wait for a command.
	return w.loop(ctx)
}

func (w *watch) configure(args []string) error {
	dirs := args
	if dash := w.cmd.ArgsLenAtDash(); dash >= 0 {
		dirs, w.reaction.Command = args[:dash], args[dash:]
		if len(w.reaction.Command) == 0 {
			return usagef("name a command after --")
		}
	}
	unknown := slices.IndexFunc(w.reaction.On, func(event string) bool { return !slices.Contains(conditions, event) })
	switch {
	case (w.configPath == "") == (len(dirs) == 0):
		return usagef("name either some directories or the broker's server.properties with -c, and put -- before a command")
	case slices.Contains(dirs, ""):
		return usagef("an argument is empty")
	case unknown >= 0:
		return usagef("--on has %q, which is none of %q", w.reaction.On[unknown], conditions)
	case min(w.cfg.ProbeInterval, w.cfg.StallTimeout, w.reaction.Timeout, w.reaction.Retry) < time.Millisecond:
		return usagef("an interval or timeout must be at least 1ms")
	case w.cfg.Watermarks.FullBytes < 0:
		return usagef("--full-bytes must not be negative")
	case w.configPath != "":
		config, err := metaprops.ReadServerConfig(disk.OS{}, w.configPath, *w.overrides...)
		if err != nil {
			return errors.WithMessage(err, "cannot use the configuration")
		}
		dirs = config.AllDirs()
	}
	if len(dirs) > core.MaxDirs+1 { // The metadata log may have one of its own.
		return usagef("a broker has at most %d log directories", core.MaxDirs)
	}
	for _, dir := range dirs {
		path, err := filepath.Abs(dir)
		if err != nil {
			return err
		}
		if !slices.Contains(w.cfg.LogDirs, path) {
			w.cfg.LogDirs, w.last = append(w.cfg.LogDirs, path), append(w.last, core.Unseen)
		}
	}
	return nil
}

func (w *watch) serveMetrics() (*http.Server, error) {
	listener, err := net.Listen("tcp", w.metricsAddr)
	if err != nil {
		return nil, errors.WithMessage(err, "cannot serve metrics")
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", admin.MetricsHandler(admin.NewDiskCollector(func() []logdirs.DirStatus { return *w.status.Load() })))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go server.Serve(listener) //nolint:errcheck // It ends when the server is closed.
	say(w.cmd, "Metrics are at http://%s/metrics", listener.Addr())
	return server, nil
}

// loop drives the watcher until ctx ends.
func (w *watch) loop(ctx context.Context) error {
	// A directory has one task at a time, so none waits to hand its result back.
	finished := make(chan *core.Task, len(w.cfg.LogDirs))
	w.cfg.FS, w.cfg.Notify = probeFS{}, func() {} // A gate changes only within a task or a step.
	watcher := core.NewWatcher(w.cfg, time.Now())
	for {
		effects := watcher.Step(time.Now())
		for _, task := range effects.Tasks {
			go func() {
				task.Run()
				finished <- task
			}()
		}
		if err := w.publish(watcher.Dirs()); err != nil {
			return err
		}
		select {
		case task := <-finished:
			watcher.Finish(task)
		case <-time.After(time.Until(effects.Wake)):
		case <-w.runner.ended:
			return errors.New("the process that runs the command has ended")
		case <-ctx.Done():
			return nil
		}
	}
}

func (w *watch) publish(dirs []core.Watched) error {
	var status []logdirs.DirStatus
	var changes []change
	for i, d := range dirs {
		if d.Condition == core.Unseen {
			continue
		}
		s := logdirs.DirStatus{Path: d.Path(), ID: d.ID(), State: d.Health, Err: d.Cause, Usage: d.Usage(), Errors: d.Errors()}
		s.Slow, s.HandOvers, s.Latency = d.Pace()
		status = append(status, s)
		if d.Condition == w.last[i] {
			continue
		}
		first := w.last[i] == core.Unseen
		if err := w.mistake(d); first && err != nil {
			return err
		}
		c := change{Dir: []byte(s.Path), ID: s.ID.String(), Event: string(d.Condition), Quiet: first && d.Condition == core.Healthy}
		if d.Cause != nil {
			c.Cause = d.Cause.Error()
		}
		changes, w.last[i] = append(changes, c), d.Condition
	}
	w.status.Store(&status)
	for _, c := range changes {
		w.runner.tell(c)
	}
	return nil
}

// mistake returns an error if the first look at a directory shows that watch was started wrongly.
// That must not stop a healthy broker.
func (w *watch) mistake(d core.Watched) error {
	switch {
	case errors.Is(d.Cause, fs.ErrPermission):
		return errors.WithMessagef(d.Cause, "cannot probe %s: run watch as the broker's user", d.Path())
	case w.configPath == "" && (d.Condition == core.Unmounted || errors.Is(d.Cause, syscall.ENOTDIR)):
		return errors.Errorf("%s is not a log directory: it has no %s", d.Path(), metaprops.FileName)
	}
	return nil
}

// probeFS creates a file only beside a meta.properties. Both are looked up in one open directory,
// so not even an unmount in the middle of a probe can lead it to the bare mount point.
type probeFS struct{ disk.OS }

func (p probeFS) OpenFile(name string, flag int, perm fs.FileMode) (disk.File, error) {
	if flag&os.O_CREATE == 0 {
		return p.OS.OpenFile(name, flag, perm)
	}
	dir, err := os.OpenRoot(filepath.Dir(name))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if _, err := dir.Lstat(metaprops.FileName); err != nil {
		return nil, err
	}
	if info, err := dir.Lstat(filepath.Base(name)); err == nil && !info.Mode().IsRegular() {
		return nil, errors.Wrapf(fs.ErrPermission, "%s is not a plain file", name)
	}
	f, err := dir.OpenFile(filepath.Base(name), flag, perm)
	if err != nil {
		return nil, err
	}
	return f, nil
}
