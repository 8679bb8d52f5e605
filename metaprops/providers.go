package metaprops

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pkg/errors"
	"golang.org/x/text/encoding/unicode"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/paths"
)

const (
	keyProviders    = "config.providers"
	providerPackage = "org.apache.kafka.common.config.provider."
)

// reference matches ${provider:key} and ${provider:path:key}.
var reference = regexp.MustCompile(`\$\{([^}:]*):(?:([^}:]*):)?([^}]*)\}`)

// providers resolves references as Kafka's config providers do. Its errors never quote
// a value, which may be a secret.
type providers struct {
	fsys    disk.FS
	entries map[string]entry
	// files has the properties files that have been read.
	files map[string]document
}

// resolve fills in the references, and trims the values. An entry that cannot be filled
// in is left empty and says why, so that only those who need it have to fail.
func resolve(fsys disk.FS, entries map[string]entry) map[string]entry {
	p := providers{fsys, entries, map[string]document{}}
	resolved := make(map[string]entry, len(entries))
	room := maxServerConfig
	for key, e := range entries {
		e.value = reference.ReplaceAllStringFunc(e.value, func(text string) string {
			if e.unresolved != nil {
				return ""
			}
			parts := reference.FindStringSubmatch(text)
			value, err := p.lookUp(parts[1], parts[2], parts[3])
			room -= len(value)
			if room < 0 {
				err = errors.New("the providers give more than 1 MiB in all")
			}
			if err != nil {
				e.unresolved = e.flaw("refers to the config provider %.40q: %v", parts[1], err)
			}
			return value
		})
		e.value = strings.TrimSpace(e.value)
		if e.unresolved != nil {
			e.value = ""
		}
		resolved[key] = e
	}
	return resolved
}

func (p providers) lookUp(name, path, key string) (string, error) {
	prefix := keyProviders + "." + name
	switch class := strings.TrimSpace(p.entries[prefix+".class"].value); {
	case !slices.Contains(p.entries[keyProviders].list(), name):
		return "", errors.Errorf("%s does not list it, so Kafka would take the reference for the value", keyProviders)
	case class == "":
		return "", errors.Errorf("%s.class is not set, so Kafka would take the reference for the value", prefix)
	case class == providerPackage+"EnvVarConfigProvider":
		return variable(p.entries[prefix+".param.allowlist.pattern"], path, key)
	case class != providerPackage+"FileConfigProvider" && class != providerPackage+"DirectoryConfigProvider":
		return "", errors.Errorf("its class is %s, and only Kafka's environment, file and directory providers can be resolved: override the setting", class)
	case path == "":
		return "", errors.New("the reference has no path")
	case !allowed(p.entries[prefix+".param.allowed.paths"].list(), path):
		return "", errors.Errorf("%s.param.allowed.paths does not cover %s", prefix, path)
	case class == providerPackage+"FileConfigProvider":
		return p.property(path, key)
	case key != filepath.Base(key):
		return "", errors.Errorf("%q is not the name of a file directly in %s", key, path)
	}
	data, err := disk.ReadFile(p.fsys, filepath.Join(path, key), maxServerConfig)
	return string(data), err
}

func variable(allowlist entry, path, name string) (string, error) {
	if path != "" {
		return "", errors.New("it takes a variable's name and no path")
	}
	if allowlist.key != "" {
		switch ok, err := regexp.MatchString(`^(?:`+allowlist.value+`)$`, name); {
		case err != nil:
			return "", errors.Wrap(err, allowlist.key)
		case !ok:
			return "", errors.Errorf("%s does not match %s", allowlist.key, name)
		}
	}
	value, set := os.LookupEnv(name)
	if !set {
		return "", errors.Errorf("the variable %s is not set here", name)
	}
	return value, nil
}

// allowed reports whether path is among some folders or below one. An empty list allows all.
func allowed(folders []string, path string) bool {
	follow := func(path string) string {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			return target
		}
		return filepath.Clean(path)
	}
	return len(folders) == 0 || slices.ContainsFunc(folders, func(folder string) bool {
		_, below := paths.Below(follow(folder), follow(path))
		return below || follow(folder) == follow(path)
	})
}

func (p providers) property(path, key string) (string, error) {
	doc, read := p.files[path]
	if !read {
		data, err := disk.ReadFile(p.fsys, path, maxServerConfig)
		if err != nil {
			return "", err
		}
		doc, err = parseEncoded(data, unicode.UTF8) // Unlike server.properties, Kafka reads this file as UTF-8.
		if err != nil {
			return "", errors.Wrap(err, path)
		}
		p.files[path] = doc
	}
	e, set := doc.entries[key]
	if !set {
		return "", errors.Errorf("%s has no key %s", path, key)
	}
	return e.value, nil
}

// Unresolved says why a config provider gave no value for one of some settings, or for
// any setting if none is named. It returns nil if there is no such setting.
func (c ServerConfig) Unresolved(keys ...string) error { return firstUnresolved(c.entries, keys) }

func firstUnresolved(entries map[string]entry, keys []string) error {
	if len(keys) == 0 {
		keys = slices.Sorted(maps.Keys(entries))
	}
	for _, key := range keys {
		if err := entries[key].unresolved; err != nil {
			return err
		}
	}
	return nil
}
