package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
)

const (
	maxStatsBytes = 16 << 20
	// statsFields keeps the reply to some hundred bytes for each node.
	statsFields = "_nodes.failed,_nodes.failures.node_id,nodes.*.name,nodes.*.roles," +
		"nodes.*.fs.data.path,nodes.*.fs.data.total_in_bytes,nodes.*.fs.data.available_in_bytes"
	// The cluster may wait for a node for this share of a measurement's time.
	// Several tries then fit in before the node's last figure is stale.
	nodeWaitShare = 6
)

// Elasticsearch is the [Source] for an Elasticsearch or OpenSearch cluster. It
// gives a figure for each data path of each node, from /_nodes/stats/fs, which
// looks at no shard. Nodes that only cache searchable snapshots are left out:
// they take no writes, and their disks are meant to be nearly full.
type Elasticsearch struct {
	// URL is the cluster's address. It may hold a user and password.
	URL string
	// Nodes is a node filter, such as "data_hot:true" or a node's name. Empty
	// means all data nodes.
	Nodes string
	// Authorization is the value of that header, such as "ApiKey ...". The
	// caller needs the cluster privilege "monitor".
	Authorization string
	// Transport defaults to http.DefaultTransport. Redirects are not followed.
	Transport http.RoundTripper
}

type clusterStats struct {
	Asked struct {
		Failed   int
		Failures []struct {
			ID string `json:"node_id"`
		}
	} `json:"_nodes"`
	Nodes map[string]nodeStats // by ID
}

type nodeStats struct {
	Name  string
	Roles []string
	FS    struct {
		Data []struct {
			Path  string
			Total int64 `json:"total_in_bytes"`
			// Unlike free_in_bytes, this leaves out what only root may use.
			Available *int64 `json:"available_in_bytes"`
		}
	}
}

func (n nodeStats) onlyCaches() bool {
	// OpenSearch calls the role "search" before version 3, and "warm" since.
	caches := func(role string) bool { return role == "data_frozen" || role == "warm" || role == "search" }
	stores := func(role string) bool { return strings.HasPrefix(role, "data") && !caches(role) }
	return slices.ContainsFunc(n.Roles, caches) && !slices.ContainsFunc(n.Roles, stores)
}

func (n nodeStats) disks() map[string]disk.Usage {
	disks := map[string]disk.Usage{}
	for i, data := range n.FS.Data {
		if data.Available == nil {
			return nil
		}
		// A hosted cluster may keep its paths to itself.
		disks[cmp.Or(data.Path, strconv.Itoa(i))] = disk.Usage{Bytes: data.Total, FreeBytes: *data.Available}
	}
	return disks
}

// Measure implements [Source].
func (e Elasticsearch) Measure(ctx context.Context) (Figure, error) {
	e.Nodes = cmp.Or(e.Nodes, "data:true")
	stats, err := e.fetch(ctx)
	if err != nil {
		return Figure{}, errors.Wrap(err, "node stats")
	}
	var nodes []Node
	for _, id := range slices.Sorted(maps.Keys(stats.Nodes)) {
		if node := stats.Nodes[id]; !node.onlyCaches() {
			nodes = append(nodes, Node{ID: id, Name: node.Name, Disks: node.disks()})
		}
	}
	for _, failure := range stats.Asked.Failures {
		nodes = append(nodes, Node{ID: failure.ID})
	}
	switch {
	case stats.Asked.Failed > len(stats.Asked.Failures):
		return Figure{}, errors.Errorf("node stats: %d nodes did not answer, and the reply does not say which", stats.Asked.Failed)
	case len(nodes) == 0:
		return Figure{}, errors.Errorf("node stats: the filter %q picks no node that takes writes", e.Nodes)
	}
	return Figure{Nodes: nodes}, nil
}

func (e Elasticsearch) fetch(ctx context.Context) (stats clusterStats, err error) {
	address, err := url.Parse(e.URL)
	if err != nil || address.Host == "" {
		// The parser's error would quote the password.
		return stats, errors.New("the URL must look like http://host:9200, with any password percent-encoded")
	}
	limit := DefaultMaxAge
	if deadline, ok := ctx.Deadline(); ok {
		limit = time.Until(deadline)
	}
	address = address.JoinPath("_nodes", url.PathEscape(e.Nodes), "stats", "fs")
	address.RawQuery = fmt.Sprintf("timeout=%dms&filter_path=%s", max(limit/nodeWaitShare, time.Millisecond).Milliseconds(), statsFields)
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
