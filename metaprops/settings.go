package metaprops

import (
	"strings"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
)

// ReadSettings reads any of Kafka's properties files, such as a client's, of up to
// 1 MiB. The values have no white space around them.
func ReadSettings(fsys disk.FS, path string) (map[string]string, error) {
	data, err := disk.ReadFile(fsys, path, maxServerConfig)
	if err != nil {
		return nil, err
	}
	doc, err := parseDocument(data)
	if err != nil {
		return nil, errors.Wrap(err, path)
	}
	settings := make(map[string]string, len(doc.entries))
	for key, e := range doc.entries {
		settings[key] = strings.TrimSpace(e.value)
	}
	return settings, nil
}
