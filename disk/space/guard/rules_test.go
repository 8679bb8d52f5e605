package guard_test

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/logdirs/logdirs/disk/space/guard"
	_ "github.com/logdirs/logdirs/internal/proof/rapidtest"
)

func TestRules(t *testing.T) {
	for name, c := range map[string]struct {
		rules           guard.Rules
		refused, passed []string
	}{
		"default": {
			refused: []string{"POST /", "PUT /a/b", "PATCH /a", "post /a", "POST http://host"},
			passed:  []string{"GET /a", "HEAD /", "DELETE /a", "OPTIONS *", "GET //a/../b%2Fc"},
		},
		"own": {
			rules: guard.Rules{Refuse: []string{"post, PUT /logs/**", "/ingest/"}, Allow: []string{"/logs/*/find"}},
			refused: []string{
				"POST /logs", "PUT /logs/", "POST /logs/a/b", "GET /ingest", "GET /ingest/?a=b", "POST /logs/a/find/more", "POST /logs/a/FIND",
				"POST //logs", "POST /x/../logs", "POST /x/%2e%2e/logs", "POST /%6cogs", "POST /logs%2fa", "POST /%256cogs",
				"POST /LOGS", "POST /logs;v=1/a", "POST /logs%5Ca", "POST /logs%00", "POST /logs/../find", "POST /logs/a%2Ffind",
			},
			passed: []string{"GET /logs/a", "POST /logs2", "POST /", "POST /logs/a/find", "POST /logs/a/find/", "POST /ingest/a"},
		},
		"elasticsearch": {
			rules: guard.ElasticsearchRules(),
			refused: []string{
				"POST /_bulk", "PUT /logs/_bulk", "POST /logs/_doc", "PUT /logs", "POST /logs/_update/1", "POST /_reindex",
				"POST /logs/_update_by_query", "POST /logs/_doc/_search", "POST /logs/_doc?x=/_search", "POST /logs/_forcemerge",
				// These store a script, a template, a repository or a snapshot under an API's name.
				"POST /_scripts/_search", "PUT /_index_template/_settings", "PUT /_snapshot/_settings", "POST /_snapshot/_explain/a",
				"POST /%5Fscripts/_count", "PUT /_inference/text_embedding/e5", "POST /_inference/e5/_update", "POST /_ml/calendars/c/events",
				"POST /%3Clogs-%7Bnow%2Fd%7D%3E/_doc", "PUT /%3Clogs-%7Bnow%2Fd%7D%3E", "POST /logs%2F_doc/_search",
				"POST /%3C%7Bnow%2F..%2Flogs%2F_doc%2F%7D%3E/_search", "POST /logs%2F_doc%2F%3C%7Bnow%7D%3E/_search",
				"POST /_snapshot/s3/monday/_restore", "POST /_snapshot/s3/monday/_mount", "POST /logs/event/1", "POST /logs/event/_bulk",
				"POST /_plugins/_ml/models/_register", "POST /_plugins/_transform/t/_start", "PUT /_security/user/ann", "POST /_prometheus/api/v1/write",
			},
			passed: []string{
				"POST /_search", "POST /logs-*,other/_search?size=1", "POST /_search/scroll", "POST /_msearch", "POST /logs/_count",
				"GET /logs/_doc/a%2Fb", "DELETE /logs", "POST /logs/_delete_by_query", "PUT /_all/_settings", "PUT /_cluster/settings",
				"POST /_async_search", "POST /logs/_async_search", "POST /logs/_termvectors", "POST /logs/_termvectors/_id",
				"POST /_mtermvectors", "POST /logs/_mtermvectors", "POST /_rank_eval", "POST /logs/_rank_eval", "POST /logs/_mvt/place/13/4207/2692",
				"POST /_render/template", "POST /_render/template/mine", "POST /logs/_knn_search", "POST /_all/_search", "POST /.hidden/_pit",
				"POST /logs/_ilm/retry", "PUT /_data_stream/logs/_lifecycle", "POST /_tasks/n:1/_cancel",
				"POST /_resolve/index/logs-*", "POST /_security/oauth2/token", "POST /_security/saml/authenticate", "POST /_security/api_key",
				"PUT /_snapshot/s3", "PUT /_snapshot/s3/monday", "POST /_snapshot/s3/monday", "POST /_slm/policy/daily/_execute", "POST /logs/event/_search",
				"POST /_inference/text_embedding/e5", "POST /_ml/trained_models/e5/_infer", "POST /_ml/datafeeds/_preview", "POST /_profiling/flamegraph",
				"POST /logs/_ccr/pause_follow", "POST /_ml/datafeeds/d/_stop", "PUT /_data_stream/logs/_settings", "POST /_reindex/n:1/_rethrottle",
				// Date math.
				"POST /%3Clogs-%7Bnow%2Fd%7D%3E/_search", "POST /<logs-{now%2fd-2d}>/_delete_by_query", "PUT /_snapshot/s3/%3Cdaily-%7Bnow%2Fd%7D%3E",
				"POST /%3Clogs-%7Bnow%2Fd-1d%7D%3E%2Cfar:%3Clogs-%7Bnow%2Fd%7Byyyy.MM.dd%7CEurope%2FParis%7D%7D-1%3E/_count",
				// OpenSearch.
				"POST /logs/_search/point_in_time?keep_alive=1m", "POST /_plugins/_sql", "POST /_opendistro/_sql/close", "POST /_plugins/_ppl/_explain",
				"PUT /_plugins/_ism/policies/expire", "POST /_plugins/_ism/add/logs-*", "POST /_plugins/_ism/retry", "POST /_plugins/_asynchronous_search",
				"POST /_plugins/_security/api/authtoken", "POST /_plugins/_ml/models/m/_predict", "POST /_plugins/_replication/logs/_pause",
			},
		},
		"solr": {
			rules: guard.SolrRules(),
			refused: []string{
				"POST /solr/films/update?commit=true", "POST /solr/films/update/json/docs", "GET /solr/films/update?stream.body=%3Cadd/%3E",
				"POST /api/collections/films/update", "POST /api/c/films/update/csv", "POST /solr/____v2/cores/films/update",
				"POST /solr/films/stream", "GET /solr/films/stream?expr=update(a)", "POST /api/c/films/stream", "POST /solr/films/graph",
				"POST /solr/<{now%2Fd}>/update", "POST /solr/<{now%2Fupdate%2F}>",
			},
			passed: []string{"POST /solr/films/select", "POST /solr/films/query", "GET /solr/admin/collections?action=DELETE&name=films"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			short := start(t, guard.Config{Sources: only(fixed(free(0), nil)), Rules: c.rules}).Wrap(upstream)
			roomy := start(t, guard.Config{Sources: only(fixed(free(500), nil)), Rules: c.rules}).Wrap(upstream)
			for _, line := range c.refused {
				assert.Equal(t, 503, send(short, line).Code, line)
				assert.Equal(t, 202, send(roomy, line).Code, line)
			}
			for _, line := range c.passed {
				assert.Equal(t, 202, send(short, line).Code, line)
			}
		})
	}
}

func TestNoSpellingOfAPathSlipsPast(t *testing.T) {
	h := start(t, guard.Config{Sources: only(fixed(free(0), nil)), Rules: guard.Rules{
		Refuse: []string{"POST /a/*/write"}, Allow: []string{"/*/*/read", "/read/**"},
	}}).Wrap(upstream)
	slash := rapid.SampledFrom([]string{"/", "//", "/./", "/read/../", "%2f", "%2F", "/x/%2E%2E/", "/x/y/..%2f../"})
	rapid.Check(t, func(t *rapid.T) {
		target := "/"
		for _, spellings := range [][]string{{"a", "%61"}, {"b", "read", "%62"}, {"write", "w%72ite"}} {
			target += slash.Draw(t, "slash") + rapid.SampledFrom(spellings).Draw(t, "name")
		}
		target = strings.Replace(target, "//", "/", 1) + rapid.SampledFrom([]string{"", "/", "/.", "/read/.."}).Draw(t, "end")
		decoded, err := url.PathUnescape(target)
		require.NoError(t, err)
		require.Regexp(t, `^/a/\w+/write$`, path.Clean(decoded))
		require.Equal(t, 503, send(h, "POST "+target).Code, target)
	})
}
