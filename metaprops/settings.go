package metaprops

import (
	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
)

// ReadSettings reads any of Kafka's properties files, such as a client's, of up to
// 1 MiB. The values have no white space around them. It resolves config providers as
// [ReadServerConfig] does, and fails on any reference that it cannot resolve.
func ReadSettings(fsys disk.FS, path string) (map[string]string, error) {
	data, err := disk.ReadFile(fsys, path, maxServerConfig)
	if err != nil {
		return nil, err
	}
	doc, err := parseDocument(data)
	if err != nil {
		return nil, errors.Wrap(err, path)
	}
	entries := resolve(fsys, doc.entries)
	if err := firstUnresolved(entries, nil); err != nil {
		return nil, errors.Wrap(err, path)
	}
	settings := make(map[string]string, len(entries))
	for key, e := range entries {
		settings[key] = e.value
	}
	return settings, nil
}
