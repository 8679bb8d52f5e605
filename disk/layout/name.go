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

	// longFutureTag starts the tag of a future folder whose topic is too long for
	// Kafka's form of name. See [folderName].
	longFutureTag = "future"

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

// isLongFuture reports whether a name that Kafka takes for a deleted folder's is
// that of a future copy with a long topic.
func isLongFuture(name string) bool {
	tagged, ok := strings.CutSuffix(name, suffixes[Deleted])
	return ok && strings.HasPrefix(tagged[strings.LastIndexByte(tagged, '.')+1:], longFutureTag)
}

// checkName refuses a replica that cannot have a current folder.
func checkName(r Copy) error {
	switch {
	case len(r.Topic) > maxTopic || !topicName.MatchString(r.Topic) || r.Topic == "." || r.Topic == "..":
		return errors.Wrapf(errcode.InvalidTopic, "topic %.300q: want 1 to %d letters, digits, '.', '_' or '-', and not just one or two dots", r.Topic, maxTopic)
	case r.Topic == MetadataTopic:
		return errors.Wrapf(errcode.InvalidTopic, "topic %s is Kafka's own", r.Topic)
	case r.Index < 0:
		return errors.Wrapf(errcode.InvalidTopic, "topic %s has no partition %d", r.Topic, r.Index)
	case len(r.TopicPartition().String()) > maxName:
		return errors.Wrapf(errcode.InvalidTopic, "the folder of %s would have a name of over %d characters", r.TopicPartition(), maxName)
	}
	return nil
}

// folderName returns the name of r's folder in the given state. Where Kafka
// puts random digits it puts a hash, so that a repeated call finds what an
// earlier one made. Each origin and attempt gives another name.
//
// Kafka takes the topic in a future folder's name at its word, so that cannot be
// cut short. If it does not fit, the folder is named as a deleted one, which Kafka
// purges. That loses nothing: until it is promoted, it duplicates the current copy.
func folderName(r Copy, state State, origin string, attempt int) string {
	if state == Current {
		return r.TopicPartition().String()
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%s/%d", r.TopicPartition(), r.TopicID, origin, attempt))
	tag := hex.EncodeToString(sum[:16])
	tail := fmt.Sprintf("-%d.%s%s", r.Index, tag, suffixes[state])
	if state == Future {
		if len(r.Topic)+len(tail) <= maxName {
			return r.Topic + tail
		}
		tail = fmt.Sprintf("-%d.%s%s%s", r.Index, longFutureTag, tag, suffixes[Deleted])
	}
	// Kafka loads a folder such as "old data-1", but not once it has a suffix.
	topic := strings.Join(strings.Fields(r.Topic), "_")
	if topic == "" {
		topic = "_"
	}
	return strings.ToValidUTF8(topic[:min(len(topic), maxName-len(tail))], "_") + tail
}
