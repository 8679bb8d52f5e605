//go:build browser

package timeline

import (
	"cmp"
	"context"
	"encoding/json"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestInABrowser opens a page in headless Chromium, or in $CHROMIUM, and runs
// testdata/checks.js in it.
func TestInABrowser(t *testing.T) {
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join("testdata", name))
		require.NoError(t, err)
		return string(text)
	}
	r, report := play(t, read("one-replica-each.txt"))
	page, _ := draw(t, r, "run", report)
	dir, checks := t.TempDir(), read("checks.js")
	file := filepath.Join(dir, "page.html")
	require.NoError(t, os.WriteFile(file, []byte(strings.Replace(page, "</body>", "<script>"+checks+"</script></body>", 1)), 0o600))

	args := strings.Fields(`--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
		--disable-component-update --disable-sync --window-size=1280,600 --dump-dom`)
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium does not start as root without it.
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	browser := exec.CommandContext(ctx, cmp.Or(os.Getenv("CHROMIUM"), "chromium"), append(args, "--user-data-dir="+filepath.Join(dir, "profile"), file)...)
	dom, err := browser.Output()
	require.NoError(t, err)

	found := regexp.MustCompile(`<output id="failures">(.*?)</output>`).FindSubmatch(dom)
	require.NotNil(t, found, "the checks did not run")
	var failures map[string]string
	require.NoError(t, json.Unmarshal([]byte(html.UnescapeString(string(found[1]))), &failures))
	require.Len(t, failures, strings.Count(checks, "\ncheck("))
	for name, failure := range failures {
		assert.Empty(t, failure, name)
	}
}
