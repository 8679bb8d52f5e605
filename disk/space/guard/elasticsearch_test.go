package guard_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/space/guard"
)

const clusterStats = `{
	"_nodes": {"total": 3, "successful": 3, "failed": 0},
	"cluster_name": "logs", "status": "green",
	"nodes": {"count": {"total": 3}, "fs": {"total_in_bytes": 6000000000000, "free_in_bytes": 900000000000, "available_in_bytes": 600000000000}}
}`

func serve(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "//", "//monitor:hunter2@", 1)
}

func TestElasticsearchGivesTheAvailableBytes(t *testing.T) {
	asked := make(chan string, 1)
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		asked <- r.URL.EscapedPath() + " " + r.Header.Get("Authorization")
		_, _ = io.WriteString(w, clusterStats)
	})
	for want, source := range map[string]guard.Elasticsearch{
		"/_cluster/stats Basic bW9uaXRvcjpodW50ZXIy":  {URL: address},
		"/es/_cluster/stats/nodes/data:true ApiKey k": {URL: address + "/es/", Nodes: "data:true", Authorization: "ApiKey k"},
		"/_cluster/stats/nodes/a%2Fb%3F ApiKey k":     {URL: address, Nodes: "a/b?", Authorization: "ApiKey k"},
	} {
		figure, err := source.Measure(t.Context())
		require.NoError(t, err)
		assert.Equal(t, disk.Usage{Bytes: 6e12, FreeBytes: 6e11}, figure.Usage)
		assert.Equal(t, want, <-asked)
	}
}

func TestElasticsearchWithoutAWholeFigureIsAnError(t *testing.T) {
	for cause, c := range map[string]struct {
		status int
		body   string
	}{
		"1 of 3 nodes did not answer":        {200, strings.Replace(clusterStats, `"failed": 0`, `"failed": 1`, 1)},
		"has no nodes.fs.available_in_bytes": {200, `{"_nodes": {"total": 0, "successful": 0, "failed": 0}, "nodes": {"fs": {}}}`},
		"as JSON":                            {200, "<html>"},
		"too large":                          {200, clusterStats + strings.Repeat(" ", 16<<20)},
		"401 Unauthorized":                   {401, clusterStats},
		"302 Found":                          {302, ""},
	} {
		_, err := guard.Elasticsearch{URL: serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})}.Measure(t.Context())
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestElasticsearchErrorsKeepThePasswordOut(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	hung := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	for address, cause := range map[string]string{hung: "canceled", hung + "%": "must look like"} {
		_, err := guard.Elasticsearch{URL: address}.Measure(ctx)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
