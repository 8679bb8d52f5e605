package guard

import "strings"

// ElasticsearchRules suit Elasticsearch and OpenSearch. They refuse every POST,
// PUT and PATCH but reads, logins, taking snapshots and the calls that an
// operator needs to make room. A force merge is refused, since it takes room
// before it frees any, and so is restoring or mounting a snapshot.
func ElasticsearchRules() Rules {
	rules := DefaultRules()
	// allow lets through each of the paths, which white space separates, under
	// each of the prefixes. NAME stands for any name that is not an API's.
	allow := func(methods string, prefixes []string, paths string) {
		for _, prefix := range prefixes {
			for path := range strings.FieldsSeq(paths) {
				rules.Allow = append(rules.Allow, methods+" "+strings.ReplaceAll(prefix+path, "NAME", noUnderscore))
			}
		}
	}
	var (
		root        = []string{"/"}
		index       = []string{"/NAME/", "/_all/"}
		rootOrIndex = []string{"/", "/NAME/", "/_all/"}
		mappingType = []string{"/NAME/NAME/"} // up to Elasticsearch 7
		security    = []string{"/_security/"}
		plugins     = []string{"/_plugins/", "/_opendistro/"} // OpenSearch's, and their older home
	)

	// Reads.
	allow("POST", rootOrIndex, `_search _search/template _msearch _msearch/template _async_search _count _mget _field_caps
		_validate/query _analyze _mtermvectors _rank_eval _search_shards _fleet/_fleet_msearch`)
	allow("POST", index, `_explain/* _termvectors _termvectors/* _mvt/*/*/*/* _eql/search _knn_search _graph/explore
		_fleet/_fleet_search _pit _search/point_in_time _terms_enum _rollup_search _disk_usage`)
	allow("POST", mappingType, `_search _search/template _msearch _count _mget`)
	allow("POST", root, `_search/scroll/** _sql _sql/close _sql/translate _query _query/async _query/async/*/stop
		_resolve/index/* _resolve/cluster/** _cat/count/** _render/template/** _scripts/painless/_execute
		_application/search_application/*/_search _application/search_application/*/_render_query _query_rules/*/_test
		_index_template/_simulate/** _index_template/_simulate_index/* _ingest/_simulate _ingest/*/_simulate _ingest/pipeline/*/_simulate
		_transform/_preview _transform/*/_preview _text_structure/* _watcher/_query/watches _project/tags
		_inference/NAME _inference/NAME/NAME _inference/NAME/NAME/_stream _profiling/flamegraph _profiling/stacktraces _profiling/topn/functions`)
	allow("POST", []string{"/_ml/"}, `anomaly_detectors/*/results/** anomaly_detectors/*/model_snapshots anomaly_detectors/*/model_snapshots/NAME
		anomaly_detectors/_validate/** anomaly_detectors/_estimate_model_memory calendars calendars/NAME trained_models/*/_infer
		datafeeds/_preview datafeeds/*/_preview data_frame/_evaluate data_frame/analytics/_explain data_frame/analytics/*/_explain
		data_frame/analytics/_preview data_frame/analytics/*/_preview`)
	allow("POST", []string{"/_prometheus/api/v1/", "/_prometheus/NAME/api/v1/"}, `labels query query_exemplars query_range series`)
	allow("POST", plugins, `_sql _sql/_explain _sql/close _sql/stats _ppl _ppl/_explain _ppl/stats _asynchronous_search
		_knn/models/_search _ml/NAME/_search _ml/memory/*/_search _transform/_preview _search_relevance/*/_search
		_flow_framework/workflow/_search _flow_framework/workflow/state/_search _ml/models/*/_predict/** _ml/_predict/*/*`)

	// Logins. Some store a token, which is small, and nobody can make room without one.
	allow("POST", security, `oauth2/token saml/* oidc/* delegate_pki api_key/grant profile/_activate profile/_suggest
		profile/_has_privileges user/_has_privileges user/*/_has_privileges _query/*`)
	allow("POST,PUT", security, `api_key service/*/*/credential/token service/*/*/credential/token/*`)
	allow("POST", plugins, `_security/authinfo _security/whoami _security/dashboardsinfo _security/tenantinfo _security/health
		_security/api/authtoken _security/api/generateonbehalfoftoken _security/api/internalusers/*/authtoken _security/api/user/*/authtoken`)

	// Snapshots, which go to a repository and let an operator delete an index.
	allow("POST,PUT", root, `_snapshot/NAME _snapshot/NAME/NAME _slm/policy/* _slm/policy/*/_execute`)
	allow("POST", root, `_snapshot/NAME/_verify _snapshot/NAME/_verify_integrity _snapshot/NAME/_cleanup _slm/_execute_retention _slm/start _slm/stop`)
	allow("POST,PUT", plugins, `_sm/policies/* _sm/policies/*/_start _sm/policies/*/_stop`)

	// Making room, and stopping what takes it.
	allow("PUT", rootOrIndex, `_settings`)
	allow("POST", rootOrIndex, `_flush _refresh _cache/clear`)
	allow("POST", index, `_delete_by_query _ilm/retry _ilm/remove _ccr/pause_follow ingestion/_pause`)
	allow("PUT", index, `_block/*`)
	allow("PUT", root, `_cluster/settings _ilm/policy/* _data_stream/*/_lifecycle _data_stream/*/_settings`)
	allow("POST", root, `_cluster/reroute _cluster/allocation/explain _ilm/start _ilm/stop _ilm/move/*
		_tasks/_cancel _tasks/*/_cancel _reindex/*/_cancel _delete_by_query/*/_rethrottle _transform/*/_stop _rollup/job/*/_stop
		_reindex/*/_rethrottle _update_by_query/*/_rethrottle _migration/reindex/*/_cancel _ccr/auto_follow/*/pause
		_ml/datafeeds/*/_stop _ml/data_frame/analytics/*/_stop _watcher/_stop`)
	allow("POST,PUT", root, `_watcher/watch/*/_deactivate`)
	allow("PUT", plugins, `_ism/policies/**`)
	allow("POST", plugins, `_ism/add/** _ism/remove/** _ism/change_policy/** _ism/retry/** _ism/explain/**
		_transform/*/_stop _rollup/jobs/*/_stop _replication/*/_pause _replication/*/_stop`)
	return rules
}
