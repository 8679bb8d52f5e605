package plan

import (
	"path/filepath"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk/layout"
)

// ParseReplica reads an operator's name for a replica in the directory from: orders-0, or
// from/orders-0. isFrom says whether a path is another spelling of that directory.
func ParseReplica(name, from string, isFrom func(path string) bool) (layout.TopicPartition, error) {
	parent, folder := filepath.Split(filepath.Clean(name))
	switch named, ok := layout.ParseName(folder); {
	case !ok || named.State != layout.Current:
		return layout.TopicPartition{}, errors.Errorf("%q is not a partition: name one as TOPIC-NUMBER, such as orders-0", name)
	case parent != "" && !isFrom(parent):
		return layout.TopicPartition{}, errors.Errorf("%q is not a partition in %s: check the name and --from", name, from)
	case named.Topic == layout.MetadataTopic:
		return layout.TopicPartition{}, errors.Errorf("%s is the metadata log, not a replica: it belongs in metadata.log.dir", name)
	default:
		return named.TopicPartition(), nil
	}
}
