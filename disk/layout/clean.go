package layout

import (
	"encoding/json"
	"fmt"
	"io/fs"

	"github.com/pkg/errors"
	"golang.org/x/text/encoding"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/textfile"
)

// CleanShutdownFile is the marker whose mere presence makes Kafka skip log
// recovery in its directory.
const CleanShutdownFile = ".kafka_cleanshutdown"

// NoEpoch stands for a broker epoch that is not known.
const NoEpoch int64 = -1

const maxCleanShutdown = 4 << 10

// ReadCleanShutdown reports whether d has the marker, and the broker epoch in
// it. That is [NoEpoch] if the marker is empty, as before Kafka 3.7, or
// illegible.
func ReadCleanShutdown(d Dir) (brokerEpoch int64, clean bool, err error) {
	data, err := disk.ReadFile(d.FS, d.join(CleanShutdownFile), maxCleanShutdown)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return NoEpoch, false, nil
	case err != nil && !errors.Is(err, disk.ErrTooLarge):
		return NoEpoch, false, err
	}
	text, _ := textfile.Decode(data, encoding.Nop)
	marker := struct{ BrokerEpoch int64 }{NoEpoch}
	if json.Unmarshal([]byte(text), &marker) != nil {
		return NoEpoch, true, nil
	}
	return marker.BrokerEpoch, true, nil
}

// WriteCleanShutdown durably marks d as cleanly shut down. Call it last, and
// only if every log in d was fully loaded, then flushed and closed without an
// error: after a recovery that was cut short, the marker hides the damage.
func WriteCleanShutdown(d Dir, brokerEpoch int64) error {
	return disk.WriteFile(d.FS, d.join(CleanShutdownFile), fmt.Appendf(nil, `{"version":0,"brokerEpoch":%d}`, brokerEpoch))
}

// RemoveCleanShutdown durably removes the marker, if there is one. Call it
// before the first write to any log in d.
func RemoveCleanShutdown(d Dir) error {
	if err := disk.RemoveAll(d.FS, d.join(CleanShutdownFile)); err != nil {
		return err
	}
	return errors.WithStack(d.FS.SyncDir(d.Path))
}

// PreviousBrokerEpoch returns what a broker with these directories registers
// as its previous epoch: the one that all their markers hold, or [NoEpoch] if
// any lacks it or cannot be read.
func PreviousBrokerEpoch(dirs []Dir) int64 {
	previous := NoEpoch
	for i, d := range dirs {
		epoch, _, err := ReadCleanShutdown(d)
		if err != nil || i > 0 && epoch != previous {
			return NoEpoch
		}
		previous = epoch
	}
	return previous
}
