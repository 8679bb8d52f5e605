package kraft_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzJAAS writes a password in the ways that Java's StreamTokenizer reads, and
// expects it back. Each byte of style picks a gap or an escape.
func FuzzJAAS(f *testing.F) {
	f.Add("a b;c", []byte{0})
	f.Add("tab\t7 é", []byte{0, 0, 0, 0, 1, 1, 1, 1, 1})
	f.Add(`"*/ username='x'`, []byte{2, 3, 4})
	f.Fuzz(func(t *testing.T, password string, style []byte) {
		read := func(jaas string) (string, error) {
			cfg, err := with(overSASL, settings{"sasl.jaas.config": jaas}).read(t)
			if err != nil {
				return "", err
			}
			_, message, err := cfg.SASL.Authenticate(t.Context(), "")
			return string(message), err
		}
		_, _ = read(password) // As a whole setting it may be refused, but must not panic.
		if password == "" || len(password) > 1000 || len(style) == 0 || strings.Contains(password, "${") {
			return
		}
		picks := 0
		pick := func(n int) int {
			picks++
			return int(style[(picks-1)%len(style)]) % n
		}
		gap := func() string {
			return []string{" ", "\t", `/* password="old" */`, "// username = old\n", "/***/"}[pick(5)]
		}
		jaas := "M required" + gap() + "username=node" + gap() + "password" + gap() + "=" + gap() + `"`
		var want []rune // Kafka reads its settings as Latin-1.
		for _, b := range []byte(password) {
			r := rune(b)
			want = append(want, r)
			switch {
			case pick(2) == 1 || r < ' ' || r > '~':
				jaas += fmt.Sprintf(`\%03o`, r)
			case r == '"' || r == '\\':
				jaas += `\` + string(r)
			default:
				jaas += string(r)
			}
		}
		jaas += `"` + gap() + ";"
		message, err := read(jaas)
		require.NoError(t, err, jaas)
		require.Equal(t, "\x00node\x00"+string(want), message, jaas)
	})
}
