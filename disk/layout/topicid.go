package layout

import (
	"io/fs"
	"strconv"
	"strings"

	"github.com/pkg/errors"
	"golang.org/x/text/encoding"

	"github.com/logdirs/logdirs/dirid"
	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/textfile"
)

// PartitionMetadataFile is the file in a replica's folder that holds its topic
// ID.
const PartitionMetadataFile = "partition.metadata"

const (
	maxPartitionMetadata = 4 << 10
	partitionMetadataTop = "version: 0\ntopic_id: "
	byteOrderMark        = "Kafka refuses a file that starts with a byte-order mark"
)

// WriteTopicID durably replaces the partition.metadata of r with its TopicID.
func WriteTopicID(d Dir, r Copy) error {
	if r.TopicID == (dirid.ID{}) {
		return errors.Wrap(fs.ErrInvalid, "no topic has the zero ID")
	}
	return disk.WriteFile(d.FS, d.join(r.Name, PartitionMetadataFile), partitionMetadata(r.TopicID))
}

func partitionMetadata(topic dirid.ID) []byte { return []byte(partitionMetadataTop + topic.String()) }

// parseTopicID reads partition.metadata. The ID is zero if it is illegible.
// There are flaws whenever Kafka would refuse the file.
func parseTopicID(data []byte) (dirid.ID, []disk.Flaw) {
	if text, ok := strings.CutPrefix(string(data), partitionMetadataTop); ok {
		if id, err := dirid.Parse(text); err == nil && id != (dirid.ID{}) {
			return id, nil
		}
	}

	var flaws []disk.Flaw
	// Kafka ignores the names before the colons, and with them a UTF-8 mark.
	text, _ := textfile.Decode(data, encoding.Nop)
	if textfile.Wide(data) {
		flaws = append(flaws, disk.Flaw{Line: 1, Text: byteOrderMark})
	}
	sawVersion := false
	for number, line := range textfile.Lines(text) {
		_, spaced, _ := strings.Cut(line, ":")
		value := strings.Trim(spaced, textfile.Blank)
		if strings.Trim(line, textfile.Blank) == "" {
			flaws = append(flaws, disk.Flaw{Line: number, Text: "Kafka refuses a blank line here"})
			continue
		}
		if value != "" && (value == spaced || !strings.HasSuffix(spaced, value)) {
			flaws = append(flaws, disk.Flaw{Line: number, Text: "Kafka needs a space after the colon and none after the value"})
		}
		if !sawVersion {
			if version, err := strconv.ParseInt(value, 10, 32); err != nil || version < 0 {
				return dirid.ID{}, []disk.Flaw{{Line: number, Text: `want "version: 0"`}}
			}
			sawVersion = true
			continue
		}
		id, err := dirid.Parse(value)
		if err != nil || id == (dirid.ID{}) {
			return dirid.ID{}, []disk.Flaw{{Line: number, Text: `want "topic_id: " and an ID of 22 characters, other than the zero ID`}}
		}
		return id, flaws
	}
	return dirid.ID{}, []disk.Flaw{{Text: "the file ends before the topic ID"}}
}
