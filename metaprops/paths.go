package metaprops

import (
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/logdirs/logdirs/disk"
)

// slips are what makes Kafka take a path for another folder than the one that
// its author meant.
var slips = []struct {
	*regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`^["']`), "Kafka takes quotes for part of the path, so remove them"},
	{regexp.MustCompile(`(^|\s)#`), "Kafka takes a comment for part of the path, so give it a line of its own, outside the setting"},
	{regexp.MustCompile(`[\s;](\.{0,2}/|~/|[A-Za-z]:[/\\])|[^\\]{2}:/`), "Kafka takes that for one path, so separate directories with commas"},
	{regexp.MustCompile(`[\x00-\x1f]`), `that holds a control character, so remove it`},
	{regexp.MustCompile(`\$\{|^\$\w|^%\w+%`), "Kafka fills in only a config provider's ${provider:key}, so write the path in full"},
	{regexp.MustCompile(`^~`), "Kafka takes ~ for a folder's name, so write the path in full"},
	{regexp.MustCompile(`[a-z]\.[a-z]+\s*=|listeners\s*=`), "a backslash at the end of a line joins the next setting to the path, so remove it"},
}

// path returns one of the entry's paths, cleaned, unless it has a slip.
func (e entry) path(path string) (string, error) {
	for _, slip := range slips {
		if slip.MatchString(path) {
			return "", e.flaw("has %.200q: %s", path, slip.advice)
		}
	}
	return filepath.Clean(path), nil
}

// paths reads a list of directories, and drops the repeats.
func (c *ServerConfig) paths(e entry) (paths []string, err error) {
	if err := c.checkLine(e); err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, written := range e.list() {
		path, err := e.path(written)
		if err != nil {
			return nil, err
		}
		if !seen[path] {
			seen[path], paths = true, append(paths, path)
		}
	}
	return paths, nil
}

// needlessEscape finds a backslash that no path needs, once the doubled ones
// are out of the way.
var needlessEscape = regexp.MustCompile(`\\[^u:=#! ]`)

// checkLine finds the slips in a directory setting that its value no longer shows.
func (c *ServerConfig) checkLine(e entry) error {
	if e.line == 0 {
		return nil
	}
	if raw, err := charmap.ISO8859_1.NewEncoder().String(e.source); err == nil && raw != e.source && utf8.ValidString(raw) {
		return e.flaw(`is saved as UTF-8, but Kafka reads ISO-8859-1 and so another path: write the line as %s`, escapeWide(raw))
	}
	if needlessEscape.MatchString(strings.ReplaceAll(e.source, `\\`, "")) {
		return e.flaw(`has a single backslash, so Kafka reads it as %.200q: write a backslash as \\ or /`, e.value)
	}
	var next entry
	for _, other := range c.entries {
		if other.line > e.line && (next.line == 0 || other.line < next.line) {
			next = other
		}
	}
	// A key of one letter is a drive, whose colon passes for a separator.
	pathLike := strings.ContainsAny(next.key, `/\,`) || len(next.key) == 1
	awaited := next.key != "" && next.value == "" && (e.value == "" || strings.HasSuffix(e.value, ","))
	if (pathLike || awaited) && !strings.Contains(next.source, "=") {
		return disk.Flaw{Line: next.line, Text: "Kafka does not take this line for part of " + e.key + ": join the two lines, with a comma between directories"}
	}
	return nil
}

// escapeWide escapes only what is not ASCII.
func escapeWide(source string) string {
	var b strings.Builder
	for _, r := range source {
		if r < utf8.RuneSelf {
			b.WriteRune(r)
		} else {
			b.WriteString(escape(string(r), ""))
		}
	}
	return b.String()
}
