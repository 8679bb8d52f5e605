// Package textfile splits Kafka's small text files into lines, in whichever
// way an editor saved them.
package textfile

import (
	"bytes"
	"iter"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Blank is the white space within a line.
const Blank = " \t\f"

// Decode returns data as text. A byte-order mark, which Kafka never expects,
// overrides the encoding that Kafka reads the file in.
func Decode(data []byte, kafkas encoding.Encoding) (text string, marked bool) {
	// These decoders replace what they cannot read, and never fail.
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(kafkas.NewDecoder()), data)
	return string(decoded), bytes.HasPrefix(data, []byte("\ufeff")) || Wide(data)
}

// Wide reports whether data is marked as UTF-16.
func Wide(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
}

// Lines yields each line with its number. As in Java, a line ends in LF, CR
// or CRLF.
func Lines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for number, rest := 1, text; rest != ""; number++ {
			line := rest
			if end := strings.IndexAny(rest, "\r\n"); end >= 0 {
				line = rest[:end]
			}
			rest = strings.TrimPrefix(strings.TrimPrefix(rest[len(line):], "\r"), "\n")
			if !yield(number, line) {
				return
			}
		}
	}
}

// Unfinished returns the number of the last line if it lacks its line break,
// and otherwise 0.
func Unfinished(text string) (number int) {
	if !strings.HasSuffix(text, "\n") && !strings.HasSuffix(text, "\r") {
		for number = range Lines(text) { //nolint:revive // Only the last number matters.
		}
	}
	return number
}
