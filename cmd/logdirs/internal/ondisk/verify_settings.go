package ondisk

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/logdirs/logdirs/metaprops"
)

// settings checks the configuration by itself.
func (v *verifier) settings(firstDir string) {
	if v.zooKeeper {
		v.warn(cmp.Or(v.ConfigPath, firstDir), "a broker in ZooKeeper mode, which needs no directory IDs and no topic IDs, so they are not asked for",
			"none needed below Kafka 4.0; from there on it must have been migrated to KRaft")
	}
	if v.Config == nil {
		return
	}
	v.flaws(uncertain, v.ConfigPath, v.Config.Quirks, func() string { return "save the file as plain ASCII, without a byte-order mark or trailing spaces" })
	v.flaws(refuses, v.ConfigPath, v.Config.Refusals(), func() string { return "correct the setting, on which Kafka refuses to start" })
	if v.Config.NodeID == nil && !v.zooKeeper {
		v.problem(refuses, v.ConfigPath, "node.id is not set", "add node.id="+v.nodeID())
	}
	if err := v.Config.Unresolved(); err != nil {
		v.warn(v.ConfigPath, "not checked in full: "+err.Error(), "none needed if Kafka's own environment can resolve it")
	}
}

// omissions reports the settings that Kafka needs. They are a problem only if the file is meant
// for Kafka as it stands: a broker built on logdirs needs fewer, and a container may add the rest.
func (v *verifier) omissions() {
	if v.Config == nil || len(v.Config.Omissions()) == 0 {
		return
	}
	sets := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool {
			_, set := v.Config.Get(key)
			return set
		})
	}
	message := "Kafka refuses to start without " + strings.Join(v.Config.Omissions(), ", and without ")
	const remedy = "add what is missing, or give each --override that Kafka starts with"
	switch {
	case sets("controller.listener.names"),
		sets("listeners") && (v.Config.Controller || v.log().path != "" || sets("controller.quorum.voters", "controller.quorum.bootstrap.servers")):
		v.problem(refuses, v.ConfigPath, message, remedy)
	default:
		v.warn(v.ConfigPath, message, "none needed for a broker built on logdirs; otherwise "+remedy)
		v.partial = true
	}
}

// inZooKeeperMode goes by the configuration, or else by what such a broker writes.
func (t Tool) inZooKeeperMode(dirs []metaprops.Dir) bool {
	if t.Config != nil {
		return t.Config.ZooKeeper
	}
	return len(dirs) > 0 && !slices.ContainsFunc(dirs, func(d metaprops.Dir) bool {
		hasLog, _ := t.exists(filepath.Join(d.Path, metadataFolder))
		return d.State != metaprops.Formatted || d.Props.Version != 0 || d.Props.NodeID == nil || d.Props.HasDirectoryID() || hasLog
	})
}
