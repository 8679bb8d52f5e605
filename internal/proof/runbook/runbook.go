// Package runbook gives tests the commands of docs/runbook.md, so that what they
// run is what an operator reads.
package runbook

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The first line of a block of commands says which broker it is for.
const (
	Kafka       = "# Kafka"
	Static      = "# Kafka, with a static quorum"
	Dynamic     = "# Kafka, with a dynamic quorum"
	BesideKafka = "# Beside Kafka"
	Node        = "# A node"
	Stopped     = "# A stopped broker"
)

// Book is the runbook, for one test's broker.
type Book struct {
	text     string
	examples *strings.Replacer
}

// Read reads the runbook of the repository at root. Each pair of examples is a text in
// the commands, such as a path, and what stands for it in the test.
func Read(t testing.TB, root string, examples ...string) Book {
	text, err := os.ReadFile(filepath.Join(root, "docs", "runbook.md"))
	require.NoError(t, err)
	return Book{string(text), strings.NewReplacer(examples...)}
}

// Commands returns the words of each command that a section has for one kind of broker.
// It fails unless there are count of them, so that no new command goes untested.
func (b Book) Commands(t testing.TB, heading, broker string, count int) (commands [][]string) {
	t.Helper()
	wanted := false
	for line := range strings.Lines(b.section(heading)) {
		switch line = strings.TrimSpace(line); {
		case line == broker:
			wanted = true
		case line == "```":
			wanted = false
		case wanted:
			commands = append(commands, b.words(line))
		}
	}
	require.Len(t, commands, count, "%s: %s", heading, broker)
	return commands
}

// Inline returns the words of the first command in a section's sentences and tables that starts with prefix.
func (b Book) Inline(t testing.TB, heading, prefix string) []string {
	t.Helper()
	_, rest, found := strings.Cut(b.section(heading), "`"+prefix)
	require.True(t, found, "%s: %s", heading, prefix)
	rest, _, _ = strings.Cut(rest, "`")
	return b.words(prefix + rest)
}

func (b Book) section(heading string) string {
	_, section, _ := strings.Cut(b.text, "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	return section
}

func (b Book) words(command string) []string {
	words := strings.Fields(command)
	for i, word := range words {
		words[i] = b.examples.Replace(word)
	}
	return words
}
