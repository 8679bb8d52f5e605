package logdirs

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/assignment"
	"github.com/logdirs/logdirs/internal/core"
	"github.com/logdirs/logdirs/metaprops"
)

// FormatOnce formats the directories of cfg for its ClusterID and NodeID, if
// the node is new. A program may call it at every start: once any directory
// has a meta.properties it leaves all alone, since a blank one may then be a
// volume that failed to mount. [Node.AddDir] and [Node.ReplaceDir] format later
// disks.
//
// If all are blank, it asks cfg.Controller, and refuses a node that the cluster
// knows: its volumes may all have failed to mount. To format such a node, as when
// all its disks are new, leave Controller nil.
func FormatOnce(cfg Config) error {
	cfg, err := cfg.resolve()
	if err != nil {
		return err
	}
	paths := cfg.LogDirs
	if cfg.MetadataLogDir != "" && !slices.Contains(paths, cfg.MetadataLogDir) {
		paths = append(paths, cfg.MetadataLogDir)
	}
	// Each is read apart, so that a hung disk does not hide a formatted one.
	formatted := make(chan bool, len(paths))
	for _, path := range paths {
		go func() {
			state := metaprops.Load(cfg.FS, path).State
			formatted <- state == metaprops.Formatted || state == metaprops.Damaged
		}()
	}
	for range paths {
		if <-formatted {
			return nil
		}
	}
	if cfg.ClusterID == "" {
		return errors.New("format: ClusterID is not set")
	}
	if cfg.Controller != nil {
		if err := cfg.checkNew(); err != nil {
			return errors.WithMessage(err, "format")
		}
	}
	_, err = metaprops.Format(cfg.FS, metaprops.FormatOptions{Paths: paths, ClusterID: cfg.ClusterID, NodeID: cfg.NodeID})
	return err
}

// checkNew makes sure that the controller has no registration of the node.
func (cfg Config) checkNew() error {
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(cfg.InitialBrokerRegistrationTimeout, core.DefaultRegistrationTimeout))
	defer cancel()
	for {
		answered, known := false, false
		err := cfg.Controller.Watch(ctx, assignment.Scope{Broker: cfg.NodeID}, func(u assignment.Update) {
			answered = true
			known = known || slices.ContainsFunc(u.Brokers, func(b assignment.Broker) bool { return b.ID == cfg.NodeID })
			cancel()
		})
		switch {
		case known:
			return errors.Errorf("node %d has run in this cluster before, yet none of %q is formatted: "+
				"mount its volumes or, if its disks are new, run logdirs format", cfg.NodeID, cfg.LogDirs)
		case answered:
			return nil
		case ctx.Err() != nil || core.Hopeless(err):
			return errors.WithMessage(cmp.Or(err, ctx.Err()), "ask the controller whether the node is new")
		}
		time.Sleep(firstRewatch)
	}
}
