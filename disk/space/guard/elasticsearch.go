package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
)

const maxStatsBytes = 16 << 20

// Elasticsearch is the [Source] for a cluster's /_cluster/stats. That figure
// is a sum over nodes, so to notice a single full node, add one source for
// each. A reply that lacks any of the chosen nodes is an error.
type Elasticsearch struct {
	// URL is the cluster's address. It may hold a user and password.
	URL string
	// Nodes is a node filter, such as "data:true" or a node's name. Empty means
	// all nodes.
	Nodes string
	// Authorization is the value of that header, such as "ApiKey ...". The
	// caller needs the cluster privilege "monitor".
	Authorization string
	// Transport defaults to http.DefaultTransport. Redirects are not followed.
	Transport http.RoundTripper
}

type clusterStats struct {
	Asked struct{ Total, Failed int } `json:"_nodes"`
	Nodes struct {
		FS struct {
			Total int64 `json:"total_in_bytes"`
			// Unlike free_in_bytes, this leaves out what only root may use.
			Available *int64 `json:"available_in_bytes"`
		}
	}
}

// Measure implements [Source].
func (e Elasticsearch) Measure(ctx context.Context) (Figure, error) {
	stats, err := e.fetch(ctx)
	switch {
	case err != nil:
		return Figure{}, errors.Wrap(err, "cluster stats")
	case stats.Asked.Failed > 0:
		return Figure{}, errors.Errorf("cluster stats: %d of %d nodes did not answer", stats.Asked.Failed, stats.Asked.Total)
	case stats.Nodes.FS.Available == nil:
		return Figure{}, errors.Errorf("cluster stats: the reply has no nodes.fs.available_in_bytes for the nodes %q", cmp.Or(e.Nodes, "_all"))
	}
	return Figure{Usage: disk.Usage{Bytes: stats.Nodes.FS.Total, FreeBytes: *stats.Nodes.FS.Available}}, nil
}

func (e Elasticsearch) fetch(ctx context.Context) (stats clusterStats, err error) {
	address, err := url.Parse(e.URL)
	if err != nil || address.Host == "" {
		// The parser's error would quote the password.
		return stats, errors.New("the URL must look like http://host:9200, with any password percent-encoded")
	}
	address = address.JoinPath("_cluster", "stats")
	if e.Nodes != "" {
		address = address.JoinPath("nodes", url.PathEscape(e.Nodes))
	}
	address.RawQuery = "filter_path=_nodes,nodes.fs"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return stats, err
	}
	request.Header.Set("Accept", "application/json")
	if e.Authorization != "" {
		request.Header.Set("Authorization", e.Authorization)
	}
	client := http.Client{Transport: e.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return stats, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return stats, errors.Errorf("%s replied %s", address.Host, response.Status)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxStatsBytes))
	if err == nil {
		err = json.Unmarshal(body, &stats)
	}
	return stats, errors.Wrapf(err, "read the reply of %s as JSON of at most %d MiB", address.Host, maxStatsBytes>>20)
}
