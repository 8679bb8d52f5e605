package main

import (
	"cmp"
	"flag"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/pkg/errors"

	"github.com/logdirs/logdirs/disk"
	"github.com/logdirs/logdirs/disk/space/guard"
)

// Secrets come from the environment, since anyone may list a command line.
const (
	tokenEnv         = "DISKGUARD_TOKEN"
	authorizationEnv = "DISKGUARD_ES_AUTHORIZATION"
)

// Elasticsearch blocks its indices by itself at 5% free, so act before that.
const defaultFullPercent = 10

type options struct {
	listen, admin string
	upstream      *url.URL
	guard         guard.Config
	inbox         *guard.Inbox
}

// sourceFlags are the flags that choose what to measure.
type sourceFlags struct {
	paths, hosts, nodes []string
	elasticsearch       bool
}

func parseOptions(args []string, getenv func(string) string, help io.Writer) (o options, err error) {
	var sources sourceFlags
	var extra guard.Rules
	marks := &o.guard.Watermarks
	f := flag.NewFlagSet("diskguard", flag.ContinueOnError)
	f.SetOutput(io.Discard)
	upstream := f.String("upstream", "", "`URL` of the server to guard, such as http://127.0.0.1:9200")
	f.StringVar(&o.listen, "listen", "127.0.0.1:8080", "`address` of the proxy")
	f.StringVar(&o.admin, "admin", "127.0.0.1:8081", "`address` of /health and /figures")
	f.Func("path", "watch the local disk that holds this `folder` (repeatable)", appendTo(&sources.paths))
	f.BoolVar(&sources.elasticsearch, "elasticsearch", false, "watch each data node of the upstream, which may be OpenSearch too, with $"+authorizationEnv+" as the Authorization header")
	f.Func("nodes", "like -elasticsearch, for the nodes that this `filter` picks (repeatable)", appendTo(&sources.nodes))
	f.Func("host", "expect the host of this `name` to post figures, with the token in $"+tokenEnv+" (repeatable)", appendTo(&sources.hosts))
	rules := f.String("rules", "", "`set` of requests to refuse: elasticsearch, solr, writes or none (default elasticsearch if that is watched, else writes)")
	f.Func("refuse", "also refuse this `pattern`, such as 'POST,PUT /logs/**' (repeatable)", appendTo(&extra.Refuse))
	f.Func("allow", "never refuse this `pattern` (repeatable)", appendTo(&extra.Allow))
	f.Float64Var(&marks.FullPercent, "full-percent", 0, "space is short below this `percentage` free (default 10, unless -full-mib is given)")
	f.Func("full-mib", "space is short below so many `MiB` free", mebibytes(&marks.FullBytes))
	f.Func("margin-mib", "resume at so many `MiB` above the mark (default 5% of the disk, at most 4096)", mebibytes(&marks.MarginBytes))
	f.DurationVar(&o.guard.Interval, "interval", guard.DefaultInterval, "pause between measurements")
	f.DurationVar(&o.guard.MaxAge, "max-age", guard.DefaultMaxAge, "age at which a figure is stale")
	f.IntVar(&o.guard.Status, "status", http.StatusServiceUnavailable, "HTTP `status` of a refusal")
	f.DurationVar(&o.guard.RetryAfter, "retry-after", guard.DefaultRetryAfter, "Retry-After of a refusal, or negative for none")
	if err := f.Parse(args); err != nil {
		if errors.Is(err, flag.ErrHelp) {
			f.SetOutput(help)
			f.Usage()
		}
		return o, err
	}
	if f.NArg() > 0 {
		return o, errors.Errorf("unexpected argument %q: run with -h for the flags", f.Arg(0))
	}

	if marks.FullBytes == 0 {
		marks.FullPercent = cmp.Or(marks.FullPercent, defaultFullPercent)
	}
	o.upstream, err = parseUpstream(*upstream)
	if err != nil {
		return o, err
	}
	if sources.elasticsearch || len(sources.nodes) > 0 {
		*rules = cmp.Or(*rules, "elasticsearch")
	}
	o.guard.Rules, err = chooseRules(*rules, extra)
	if err != nil {
		return o, err
	}
	return o, o.addSources(sources, getenv)
}

func appendTo(list *[]string) func(string) error {
	return func(value string) error {
		if value == "" {
			return errors.New("it is empty")
		}
		*list = append(*list, value)
		return nil
	}
}

func mebibytes(bytes *int64) func(string) error {
	return func(value string) error {
		n, err := strconv.ParseUint(value, 10, 63-20)
		if err != nil {
			return errors.New("it must be a whole number of MiB, with no unit")
		}
		*bytes = int64(n) << 20
		return nil
	}
}

// parseUpstream refuses a path, which would make the rules see other paths
// than the upstream does.
func parseUpstream(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || u.RequestURI() != "/" {
		return nil, errors.New("-upstream must be a URL with no user, path or query, such as http://127.0.0.1:9200")
	}
	return u, nil
}

func chooseRules(name string, extra guard.Rules) (rules guard.Rules, err error) {
	switch name {
	case "none":
		if len(extra.Refuse) == 0 {
			return rules, errors.New("-rules none needs a -refuse pattern")
		}
	case "", "writes":
		rules = guard.DefaultRules()
	case "elasticsearch":
		rules = guard.ElasticsearchRules()
	case "solr":
		rules = guard.SolrRules()
	default:
		return rules, errors.Errorf("-rules is %q, and must be elasticsearch, solr, writes or none", name)
	}
	return guard.Rules{Refuse: append(rules.Refuse, extra.Refuse...), Allow: append(rules.Allow, extra.Allow...)}, nil
}

func (o *options) addSources(flags sourceFlags, getenv func(string) string) (err error) {
	sources := map[string]guard.Source{}
	for _, path := range flags.paths {
		sources["path "+path] = guard.Path(disk.OS{}, path)
	}
	cluster := guard.Elasticsearch{URL: o.upstream.String(), Authorization: getenv(authorizationEnv)}
	if flags.elasticsearch {
		sources["cluster"] = cluster
	}
	for _, cluster.Nodes = range flags.nodes {
		sources["nodes "+cluster.Nodes] = cluster
	}
	if len(flags.hosts) > 0 {
		o.inbox, err = guard.NewInbox(getenv(tokenEnv), flags.hosts...)
		if err != nil {
			return errors.Wrap(err, "-host needs $"+tokenEnv)
		}
		for host, source := range o.inbox.Sources() {
			sources["host "+host] = source
		}
	}
	if len(sources) == 0 {
		return errors.New("say what to watch, with -path, -elasticsearch, -nodes or -host")
	}
	o.guard.Sources = sources
	return nil
}
