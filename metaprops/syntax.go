package metaprops

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/internal/textfile"
)

// entry is one key's last value in a Java properties file.
type entry struct {
	key, value string
	// line is 0 for an override.
	line int
	// source is the entry as written, with continued lines joined.
	source string
	// padded says that Kafka sees white space after the value.
	padded bool
	// unresolved says why a config provider gave no value.
	unresolved error
}

func (e entry) flaw(format string, args ...any) disk.Flaw {
	return disk.Flaw{Line: e.line, Text: e.key + " " + fmt.Sprintf(format, args...)}
}

func (e entry) int32() (int32, error) {
	n, err := strconv.ParseInt(e.value, 10, 32)
	if err != nil {
		return 0, e.flaw("is %.40q: want a whole number that fits 32 bits, and nothing else on the line", e.value)
	}
	return int32(n), nil
}

// document is a Java properties file.
type document struct {
	entries map[string]entry
	quirks  []disk.Flaw
	// unfinished is the number of the last line if it lacks its line break.
	unfinished int
}

// parseDocument finds the logical lines, because the properties parser knows
// no line numbers, and leaves the rest to it. With the first damage it still
// returns the entries that are legible.
func parseDocument(data []byte) (document, error) { return parseEncoded(data, charmap.ISO8859_1) }

func parseEncoded(data []byte, charset encoding.Encoding) (doc document, damage error) {
	text, marked := textfile.Decode(data, charset)
	doc = document{entries: make(map[string]entry), unfinished: textfile.Unfinished(text)}
	var (
		source strings.Builder
		first  int
	)
	// The blank line ends an entry whose last line asks to be continued.
	for number, raw := range textfile.Lines(text + "\n\n") {
		if strings.Contains(raw, "\x00") {
			damage = cmp.Or[error](damage, disk.Flaw{Line: number, Text: "NUL bytes, as a crash or a failing disk leaves them"})
			source.Reset()
			continue
		}
		line := strings.Trim(raw, textfile.Blank)
		if source.Len() == 0 {
			if line == "" || line[0] == '#' || line[0] == '!' {
				continue
			}
			first = number
		}
		padded := line != "" && !strings.HasSuffix(raw, line)
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			source.WriteString(line[:len(line)-1])
			if padded {
				doc.quirks = append(doc.quirks, disk.Flaw{Line: number, Text: "Kafka does not continue a line that has a space after its backslash"})
			}
			continue
		}
		source.WriteString(line)
		damage = cmp.Or(damage, doc.add(entry{line: first, source: source.String(), padded: padded}))
		source.Reset()
	}
	if textfile.Wide(data) {
		doc.quirks = append(doc.quirks, disk.Flaw{Line: 1, Text: "Kafka cannot read a file saved as UTF-16"})
	} else if marked {
		for _, e := range doc.entries {
			if e.line == 1 {
				doc.quirks = append(doc.quirks, e.flaw("follows a byte-order mark, so Kafka does not see it"))
			}
		}
	}
	return doc, damage
}

// The parser does not join the two escapes that Java writes for a character
// beyond U+FFFF. Matching escaped backslashes keeps the search in step.
var surrogatePair = regexp.MustCompile(`\\\\|\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}`)

func joinSurrogates(match string) string {
	var high, low rune
	if _, err := fmt.Sscanf(match, `\u%4x\u%4x`, &high, &low); err != nil {
		return match
	}
	return string(utf16.DecodeRune(high, low))
}

func (doc document) add(e entry) error {
	// An empty key means nothing to Kafka, and makes the parser leak a goroutine.
	if e.source == "" || e.source[0] == '=' || e.source[0] == ':' {
		return nil
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The space keeps the parser from dropping a second byte-order mark.
	parsed, err := loader.LoadBytes([]byte(" " + surrogatePair.ReplaceAllStringFunc(e.source, joinSurrogates)))
	if err != nil {
		return disk.Flaw{Line: e.line, Text: `\u must be followed by four hex digits; write a backslash in a path as \\ or /`}
	}
	for _, e.key = range parsed.Keys() {
		e.value, _ = parsed.Get(e.key)
		doc.entries[e.key] = e
	}
	return nil
}

// escape writes text in ASCII, so that it reads the same in every encoding.
// The parser's own writer does not, and loses characters.
func escape(text, special string) string {
	var b strings.Builder
	units := utf16.Encode([]rune(text))
	for i, u := range units {
		switch {
		case u < ' ' || u > '~' || u == ' ' && (i == 0 || i == len(units)-1):
			fmt.Fprintf(&b, `\u%04X`, u)
		case u == '\\' || strings.ContainsRune(special, rune(u)):
			b.WriteByte('\\')
			fallthrough
		default:
			b.WriteByte(byte(u))
		}
	}
	return b.String()
}
