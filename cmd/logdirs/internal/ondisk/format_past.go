package ondisk

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk/layout"
	"github.com/logdirs/logdirs/metaprops"
)

// past is what a node's metadata log says of the directories that are about to be formatted.
type past struct {
	// foreign says why the log seems to be another cluster's or node's, if it does.
	foreign error
	// missing has the directories that the log knows and the node no longer has, the fullest first.
	missing []missingDir
}

type missingDir struct {
	id dirid.ID
	// replicas counts those that the log places there and no other directory holds.
	replicas int
}

func (d missingDir) String() string {
	if d.replicas == 0 {
		return fmt.Sprintf("the metadata log knows a directory %s, which the node no longer has", d.id)
	}
	return fmt.Sprintf("the metadata log has %s in a directory %s, which the node no longer has", Count(d.replicas, "replica"), d.id)
}

// pastOf compares the directories with the metadata log. A log that cannot be read to its end says nothing.
func (t Tool) pastOf(dirs []metaprops.Dir) (p past) {
	log := t.localMetadata(dirs)
	if log.err != nil || len(log.registered)+len(log.topicIDs) == 0 {
		return p
	}
	known, absent := map[dirid.ID]int{}, maps.Clone(log.assigned)
	for _, id := range slices.Concat(log.registered, slices.Collect(maps.Values(log.assigned))) {
		if !id.Reserved() {
			known[id] = 0
		}
	}
	var used []metaprops.Dir
	for _, d := range dirs {
		list, _ := layout.List(t.layoutOf(d)) // A dead disk gives no evidence.
		for _, r := range list.Copies {
			if r.State.Live() {
				delete(absent, r.TopicPartition())
			}
		}
		if d.Props.HasDirectoryID() && t.serves(d.Path) && holdsData(list) {
			used = append(used, d)
		}
	}
	if len(used) > 0 && !t.recognises(log, known, used) {
		p.foreign = errors.Errorf("%s seems to be another cluster's or node's metadata log: it does not know %s as a directory of node %d\n"+
			"check node.id and the mounts; if the log was copied here, put back the node's own or, on a node that is only a broker, move it out of the log directories",
			log.path, idOf(used[0]), *t.Config.NodeID)
		return p
	}
	for _, id := range absent {
		if !id.Reserved() {
			known[id]++
		}
	}
	for id, replicas := range known {
		if !anyHasID(dirs, id) {
			p.missing = append(p.missing, missingDir{id, replicas})
		}
	}
	slices.SortFunc(p.missing, func(a, b missingDir) int {
		return cmp.Or(cmp.Compare(b.replicas, a.replicas), slices.Compare(a.id[:], b.id[:]))
	})
	// A disk that cannot be read is one of those.
	if unread := slices.DeleteFunc(slices.Clone(dirs), func(d metaprops.Dir) bool {
		return d.State == metaprops.Formatted || d.State == metaprops.Unformatted || idOf(d) != dirid.ID{}
	}); len(unread) >= len(p.missing) {
		p.missing = nil
	}
	return p
}

// recognises reports whether a log knows any of the directories that have been used, or one from which
// replicas were moved to them. The log holds no cluster ID, so this is what shows whose it is.
// Where it has no directory IDs for the node, the IDs of the replicas' topics must do.
func (t Tool) recognises(log metadataLog, known map[dirid.ID]int, used []metaprops.Dir) bool {
	if len(known) == 0 {
		contradicted := false
		for topic, ids := range t.topicsIn(nil) {
			if slices.Contains(ids(), log.topicIDs[topic]) {
				return true
			}
			contradicted = contradicted || len(ids()) > 0
		}
		return !contradicted
	}
	return slices.ContainsFunc(used, func(d metaprops.Dir) bool {
		others := t.otherIDs(d.Path)
		for id := range known {
			if id == idOf(d) || others[id] != "" {
				return true
			}
		}
		return false
	})
}

// remarkOnPast says what the directories that were just formatted mean to the cluster.
func (t Tool) remarkOnPast(p past, dirs []Formatted) {
	if p.foreign != nil {
		for line := range strings.Lines(p.foreign.Error()) {
			t.notef("%s", strings.TrimSpace(line))
		}
	}
	i := slices.IndexFunc(dirs, func(d Formatted) bool { return d.New && t.serves(d.Path) })
	for _, d := range p.missing {
		switch {
		case i < 0:
		case d.replicas == 0:
			t.notef("%s: %s has a new ID, and the cluster takes it for another disk", d, dirs[i].Path)
		default:
			t.notef("%s: %s has a new ID, so Kafka creates each such replica again, empty; if the old disk can be had, put it back before you start", d, dirs[i].Path)
		}
	}
}
