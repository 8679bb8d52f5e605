package guard

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A pattern that is accepted must match the request that it spells out, whether
// it refuses or allows.
func FuzzPatterns(f *testing.F) {
	for _, seed := range []string{"POST,PUT /logs/*/_bulk", "/", "/[^_]*/a b/**", "post, put /a/", "/a//", "//", ", /a", "POST /a, PUT /b", "POST\t/a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var refusing, allowing Guard
		if err := refusing.compile(Rules{Refuse: []string{text}}); err != nil {
			require.ErrorContains(t, err, "pattern")
			return
		}
		require.NoError(t, allowing.compile(Rules{Refuse: []string{"/**"}, Allow: []string{text}}))
		methods, path, _ := strings.Cut(strings.TrimSpace(text), "/")
		path = strings.NewReplacer(noUnderscore, "index", "*", "any").Replace("/" + path)
		for method := range strings.FieldsSeq(strings.ToUpper(strings.ReplaceAll(methods, ",", " "))) {
			r := &http.Request{Method: method, URL: &url.URL{Path: path}}
			require.True(t, refusing.refuses(r))
			require.False(t, allowing.refuses(r))
		}
		r := &http.Request{Method: "OTHER_", URL: &url.URL{Path: path}}
		require.Equal(t, methods == "", refusing.refuses(r), "only a pattern that starts with its path is for every method")
	})
}

// A post that is accepted must make sense, and mean the same when it is sent again.
func FuzzPosts(f *testing.F) {
	f.Add(`{"host": "a", "bytes": 1000, "free_bytes": 500}`)
	f.Add("\ufeff" + `{"host": "b", "bytes": 9, "free_bytes": 0, "inodes": 100, "free_inodes": 50}`)
	f.Add(`{"host": "b", "bytes": 9, "free_bytes": 0, "inodes": 0, "free_inodes": -1}`)
	f.Fuzz(func(t *testing.T, body string) {
		host, figure, err := parsePost(strings.NewReader(body))
		if err != nil {
			return
		}
		require.NotEmpty(t, host)
		require.True(t, figure.Bytes > 0 && 0 <= figure.FreeBytes && figure.FreeBytes <= figure.Bytes, figure)
		require.True(t, 0 <= figure.FreeInodes && figure.FreeInodes <= figure.Inodes, figure)
		again, err := json.Marshal(struct {
			Host string `json:"host"`
			usageJSON
		}{host, usageJSON(figure.Usage)})
		require.NoError(t, err)
		sameHost, same, err := parsePost(strings.NewReader(string(again)))
		require.NoError(t, err)
		require.Equal(t, host, sameHost)
		require.Equal(t, figure.Usage, same.Usage)
	})
}
