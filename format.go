package logdirs

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/errcode"
	"github.com/logdirs/logdirs/internal/core"
	"github.com/logdirs/logdirs/metaprops"
)

// FormatOnce formats the directories of cfg for its ClusterID and NodeID, if the
// node is new. A program may call it at every start. Once the node has run, a blank
// directory may be a volume that failed to mount, so it is left alone:
// [Node.AddDir] and [Node.ReplaceDir] format later disks.
//
// If any is blank, it asks cfg.Controller whether the node is new. So it finishes
// a format that was cut short, and refuses another cluster's ID, or a known node
// whose directories are all blank. With no Controller, it formats exactly when all are blank.
func FormatOnce(ctx context.Context, cfg Config) error {
	cfg, err := cfg.resolve()
	if err != nil {
		return err
	}
	pending, begun := cfg.survey(ctx)
	switch {
	case ctx.Err() != nil:
		return errors.WithMessage(ctx.Err(), "format")
	case len(pending) == 0, begun && cfg.Controller == nil:
		return nil
	case cfg.ClusterID == "" && !begun:
		return errors.New("format: ClusterID is not set")
	case cfg.ClusterID == "":
		return nil
	case cfg.Controller != nil:
		err := cfg.checkNew(ctx)
		if err != nil && begun && ctx.Err() == nil && !errors.Is(err, errcode.InconsistentClusterID) {
			return nil // Open decides what becomes of the rest
		} else if err != nil {
			return errors.WithMessage(err, "format")
		}
	}
	opts := metaprops.FormatOptions{Paths: pending, ClusterID: cfg.ClusterID, NodeID: cfg.NodeID}
	if !slices.Contains(cfg.LogDirs, cfg.MetadataLogDir) {
		opts.MetadataOnly = cfg.MetadataLogDir
	}
	_, err = metaprops.Format(cfg.FS, opts)
	return err
}

// survey returns the directories that may need formatting, and whether any other
// has an identity. If a node has served from one of those, none needs it.
func (cfg Config) survey(ctx context.Context) (pending []string, begun bool) {
	paths := cfg.allDirs()
	type finding struct {
		metaprops.Dir
		served bool
	}
	// Each is read apart, so that a hung disk does not hide a formatted one.
	found := make(chan finding, len(paths))
	for _, path := range paths {
		go func() {
			_, err := cfg.FS.Stat(filepath.Join(path, core.ProbeFile))
			found <- finding{metaprops.Load(cfg.FS, path), err == nil}
		}()
	}
	pending = slices.Clone(paths)
	var patience <-chan time.Time
	for range paths {
		select {
		case d := <-found:
			if d.State != metaprops.Formatted && d.State != metaprops.Damaged {
				continue
			}
			if d.served || d.State == metaprops.Damaged {
				return nil, true
			}
			pending = slices.DeleteFunc(pending, func(path string) bool { return path == d.Path })
			begun, patience = true, time.After(closeGrace)
		case <-patience:
			return nil, true
		case <-ctx.Done():
			return nil, begun
		}
	}
	return pending, begun
}

// checkNew makes sure that the controller is the cluster's, and has no
// registration of the node.
func (cfg Config) checkNew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(cfg.InitialBrokerRegistrationTimeout, core.DefaultRegistrationTimeout))
	defer cancel()
	for {
		var first assignment.Update
		err := cfg.Controller.Watch(ctx, assignment.Scope{Broker: cfg.NodeID}, func(u assignment.Update) {
			if !first.Full {
				first = u
			}
			cancel()
		})
		switch {
		case first.ClusterID != "" && first.ClusterID != cfg.ClusterID:
			return errors.Wrapf(errcode.InconsistentClusterID, "ClusterID is %q, and the controller's is %q", cfg.ClusterID, first.ClusterID)
		case slices.ContainsFunc(first.Brokers, func(b assignment.Broker) bool { return b.ID == cfg.NodeID }):
			return errors.Errorf("node %d has run in this cluster before, yet none of %q is formatted: "+
				"mount its volumes or, if its disks are new, run logdirs format", cfg.NodeID, cfg.LogDirs)
		case first.Full:
			return nil
		case ctx.Err() != nil || errcode.Of(err).Permanent():
			return errors.WithMessage(cmp.Or(err, ctx.Err()), "ask the controller whether the node is new")
		}
		time.Sleep(firstRewatch)
	}
}
