package layout

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/errcode"
)

const (
	// MetadataTopic is the topic of Kafka's own metadata log. Its folders are
	// not replicas.
	MetadataTopic = "__cluster_metadata"
	// remoteIndexCache is the one other folder that Kafka puts up with.
	remoteIndexCache = "remote-log-index-cache"

	maxName  = 255
	maxTopic = 249
)

var (
	suffixes   = [...]string{Future: "-future", Deleted: "-delete", Stray: "-stray"}
	taggedName = regexp.MustCompile(`^\S+-\S+\.\S+$`)
	topicName  = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)
)

// String returns "current", "future", "deleted" or "stray".
func (s State) String() string {
	if s > Stray {
		return "State(" + strconv.Itoa(int(s)) + ")"
	}
	return [...]string{Current: "current", Future: "future", Deleted: "deleted", Stray: "stray"}[s]
}

// Live reports whether Kafka would load a copy in this state to keep it.
func (s State) Live() bool { return s == Current || s == Future }

// TopicPartition names a partition, as folders and checkpoints do.
type TopicPartition struct {
	Topic string
	Index int32
}

// String returns the name of the partition's current folder.
func (tp TopicPartition) String() string { return tp.Topic + "-" + strconv.Itoa(int(tp.Index)) }

// TopicPartition returns the partition of which r is a copy.
func (r Copy) TopicPartition() TopicPartition { return TopicPartition{r.Topic, r.Index} }

// ParseName reads a folder's name as Kafka does, and reports whether it is a
// replica's. The Topic of a Deleted or Stray copy may have been cut short.
func ParseName(name string) (Copy, bool) {
	r, plain := Copy{Name: name}, name
	for state := Future; state <= Stray; state++ {
		if tagged, ok := strings.CutSuffix(name, suffixes[state]); ok {
			if !taggedName.MatchString(tagged) {
				return Copy{}, false
			}
			r.State, plain = state, tagged[:strings.LastIndexByte(tagged, '.')]
		}
	}
	dash := strings.LastIndexByte(plain, '-')
	partition, err := strconv.ParseInt(plain[dash+1:], 10, 32)
	if dash < 1 || err != nil {
		return Copy{}, false
	}
	r.Topic, r.Index = plain[:dash], int32(partition)
	return r, true
}

// checkName refuses a replica that cannot have a folder in its state.
func checkName(r Copy) error {
	switch {
	case len(r.Topic) > maxTopic || !topicName.MatchString(r.Topic) || r.Topic == "." || r.Topic == "..":
		return errors.Wrapf(errcode.InvalidTopic, "topic %.300q: want 1 to %d letters, digits, '.', '_' or '-', and not just one or two dots", r.Topic, maxTopic)
	case r.Topic == MetadataTopic:
		return errors.Wrapf(errcode.InvalidTopic, "topic %s is Kafka's own", r.Topic)
	case r.Index < 0:
		return errors.Wrapf(errcode.InvalidTopic, "topic %s has no partition %d", r.Topic, r.Index)
	case len(folderName(r, r.State, "", 0)) > maxName:
		return errors.Wrapf(errcode.InvalidTopic, "the %s folder of %s would have a name of over %d characters", r.State, r.TopicPartition(), maxName)
	}
	return nil
}

// folderName returns the name of r's folder in the given state. Where Kafka
// puts random digits it puts a hash, so that a repeated call finds what an
// earlier one made. Each origin and attempt gives another name.
func folderName(r Copy, state State, origin string, attempt int) string {
	if state == Current {
		return r.TopicPartition().String()
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%s/%d", r.TopicPartition(), r.TopicID, origin, attempt))
	tail := fmt.Sprintf("-%d.%s%s", r.Index, hex.EncodeToString(sum[:16]), suffixes[state])
	if state == Future {
		return r.Topic + tail
	}
	// Kafka loads a folder such as "old data-1", but not once it has a suffix.
	topic := strings.Join(strings.Fields(r.Topic), "_")
	if topic == "" {
		topic = "_"
	}
	return strings.ToValidUTF8(topic[:min(len(topic), maxName-len(tail))], "_") + tail
}
