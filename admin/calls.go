package admin

import (
	"bytes"
	"context"
	"encoding/json"
	stderrors "errors"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs"
	"github.com/logdirs/logdirs/errcode"
)

const (
	// maxCalls is how many calls may be under way at once, and maxBody the size of one. The
	// command makes a call for each move, and has up to 1,000 under way.
	maxCalls = 2048
	maxBody  = 1 << 20
	// progressInterval is how often a move reports the bytes that it has copied.
	progressInterval = 500 * time.Millisecond
)

// job carries out a call. Ending ctx cancels it.
type job func(ctx context.Context, m *mover) error

func (h *handler) call(w http.ResponseWriter, r *http.Request) {
	args, err := readArguments(w, r)
	var run job
	if err == nil {
		run, err = h.job(call(r.PathValue("call")), args)
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, errors.Wrap(errcode.InvalidRequest, err.Error()))
		return
	}
	select {
	case h.calls <- struct{}{}:
	default:
		refuse(w, http.StatusTooManyRequests, errors.Errorf("%d calls are under way already", maxCalls))
		return
	}
	// The job has a goroutine of its own, so that a caller who does not read cannot keep writes paused.
	m := &mover{copy: h.cfg.Copy, reports: make(chan Progress, 64)}
	done := make(chan error, 1)
	go func() {
		defer func() { <-h.calls }()
		done <- run(r.Context(), m)
	}()
	stream(w, m.reports, done)
}

// readArguments reads the body to its end, after which the server notices a caller who hangs up.
func readArguments(w http.ResponseWriter, r *http.Request) (args arguments, err error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return args, err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&args)
	return args, errors.WithMessage(err, "read the arguments")
}

// stream answers with a line for each report. A call that ends before the first has its outcome
// in the HTTP status too.
func stream(w http.ResponseWriter, reports <-chan Progress, done <-chan error) {
	control := http.NewResponseController(w)
	// A drain can outlast any timeout of the host's server. One that has no deadlines refuses these.
	_, _ = control.SetReadDeadline(time.Time{}), control.SetWriteDeadline(time.Time{})
	w.Header().Set("Content-Type", "application/x-ndjson")
	lines := json.NewEncoder(w)
	for begun := false; ; begun = true {
		select {
		case p := <-reports:
			// If the caller has gone, the request's context ends the job.
			_, _ = lines.Encode(report{Progress: &p}), control.Flush()
		case err := <-done:
			if err != nil && !begun {
				w.WriteHeader(http.StatusConflict)
			}
			for range len(reports) {
				_ = lines.Encode(report{Progress: new(<-reports)})
			}
			_ = lines.Encode(outcome(err))
			return
		}
	}
}

// job checks a call's arguments.
func (h *handler) job(name call, args arguments) (job, error) {
	node := h.cfg.Node
	onDir := func(do func(context.Context, string) error) (job, error) {
		if args.Dir == "" {
			return nil, errors.Errorf("%s needs Dir", name)
		}
		return func(ctx context.Context, _ *mover) error { return do(ctx, args.Dir) }, nil
	}
	switch {
	case (name == callMove || name == callDrain) && h.cfg.Copy == nil:
		return nil, errors.New("this broker cannot move replicas while it runs: its admin.Config has no Copy")
	case (name == callMove || name == callAcceptLoss) && (args.Topic == "" || args.Index == nil):
		return nil, errors.Errorf("%s needs Topic and Index", name)
	}
	switch name {
	case callMove:
		if args.Dir == "" {
			return nil, errors.New("move needs Dir")
		}
		return func(ctx context.Context, m *mover) error {
			m.total = 1
			return node.Move(ctx, args.Topic, *args.Index, args.Dir, m.level)
		}, nil
	case callDrain:
		if len(args.Dirs) == 0 {
			return nil, errors.New("drain needs Dirs")
		}
		return func(ctx context.Context, m *mover) error { return drain(ctx, node, args.Dirs, m) }, nil
	case callAcceptLoss:
		return func(context.Context, *mover) error { return node.AcceptLoss(args.Topic, *args.Index) }, nil
	case callAdd:
		if _, known := dirAt(node.Summary(), args.Dir); !known && !filepath.IsAbs(args.Dir) {
			return nil, errors.Errorf("add needs an absolute path, which %q is not", args.Dir)
		}
		return onDir(node.AddDir)
	case callRestore:
		return onDir(node.RestoreDir)
	case callReplace:
		return onDir(node.ReplaceDir)
	case callRetire:
		return onDir(func(_ context.Context, dir string) error { return node.RetireDir(dir) })
	case callCordon:
		return onDir(func(_ context.Context, dir string) error { return node.CordonDir(dir) })
	case callUncordon:
		return onDir(func(_ context.Context, dir string) error { return node.UncordonDir(dir) })
	}
	return nil, errors.Errorf("there is no call %q", name)
}

func dirAt(s logdirs.Status, path string) (logdirs.DirStatus, bool) {
	i := slices.IndexFunc(s.Dirs, func(d logdirs.DirStatus) bool { return d.Path == filepath.Clean(path) })
	if i < 0 {
		return logdirs.DirStatus{}, false
	}
	return s.Dirs[i], true
}

// drain cordons all the directories first, so that no replica moves from one to another.
func drain(ctx context.Context, node *logdirs.Node, dirs []string, m *mover) error {
	s := node.Summary()
	for _, path := range dirs {
		d, known := dirAt(s, path)
		if !known && s.Err == nil {
			return errors.Wrapf(errcode.LogDirNotFound, "drain %s: no such log directory", path)
		}
		m.total += d.Replicas
	}
	for _, path := range dirs {
		if err := node.CordonDir(path); err != nil {
			return err
		}
	}
	var failed []error
	for _, path := range dirs {
		if err := ctx.Err(); err != nil {
			return err
		}
		failed = append(failed, node.DrainDir(ctx, path, m.level))
	}
	return stderrors.Join(failed...)
}
