package guard

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/pkg/errors"
)

// Rules choose the requests to refuse while space is short: those that match a
// pattern in Refuse and none in Allow.
//
// A pattern is a path, after an optional list of methods:
//
//	POST,PUT /logs/*/_bulk
//	/solr/*/update/**
//
// It matches the whole path, bar a trailing slash. "*" stands for one segment,
// "[^_]*" for one that does not start with an underscore, and a final "**" for
// any number, none included. Refuse ignores case and Allow does not.
//
// Servers disagree on what a path means if it has an empty, "." or ".."
// segment, a backslash, a semicolon, a control character, or an encoded slash
// or percent sign. Such a path counts as matching every path in Refuse and none
// in Allow, so only its method can let it through. The exception is the slash in
// Elasticsearch's date math, as in <logs-{now%2Fd}>: Allow takes it as part of the
// segment, and Refuse both ways.
type Rules struct {
	// Refuse defaults to that of [DefaultRules].
	Refuse []string
	Allow  []string
}

// DefaultRules refuse every POST, PUT and PATCH.
func DefaultRules() Rules { return Rules{Refuse: []string{"POST,PUT,PATCH /**"}} }

// noUnderscore tells an Elasticsearch index from an API, whose name starts with one.
const noUnderscore = "[^_]*"

// SolrRules refuse the update handlers, and the two that run streaming
// expressions, which can index documents. They cover both of Solr's APIs and
// every method, since Solr takes updates by GET too.
func SolrRules() Rules {
	var rules Rules
	for _, collection := range []string{"/solr/*", "/api/*/*", "/v2/*/*", "/solr/____v2/*/*"} {
		rules.Refuse = append(rules.Refuse, collection+"/update/**", collection+"/stream/**", collection+"/graph/**")
	}
	return rules
}

type pattern struct {
	methods  []string // empty for any
	segments []string
	open     bool // it ended in **
}

func (g *Guard) compile(rules Rules) (err error) {
	if len(rules.Refuse) == 0 {
		rules.Refuse = DefaultRules().Refuse
	}
	g.refuse, err = parsePatterns(rules.Refuse)
	if err == nil {
		g.allow, err = parsePatterns(rules.Allow)
	}
	return err
}

func parsePatterns(texts []string) ([]pattern, error) {
	patterns := make([]pattern, len(texts))
	for i, text := range texts {
		p := &patterns[i]
		methods, path, found := strings.Cut(strings.TrimSpace(text), "/")
		p.methods = strings.Fields(strings.ReplaceAll(strings.ToUpper(methods), ",", " "))
		if !found || methods != "" && (len(p.methods) == 0 || !strings.HasSuffix(methods, " ")) || slices.ContainsFunc(p.methods, notMethod) {
			return nil, errors.Errorf(`pattern %q must be a path from "/", after any methods, such as "POST,PUT /logs/**"`, text)
		}
		p.segments = split(path)
		if last := len(p.segments) - 1; last >= 0 && p.segments[last] == "**" {
			p.segments, p.open = p.segments[:last], true
		}
		for _, s := range p.segments {
			if ambiguous(s) || s != "*" && s != noUnderscore && strings.ContainsAny(s, "*?{}") {
				return nil, errors.Errorf(`pattern %q cannot match: the segment %q must be a plain name, "*", %q or a final "**"`, text, s, noUnderscore)
			}
		}
	}
	return patterns, nil
}

func notMethod(s string) bool { return strings.Trim(s, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "" }

// split takes a path without its leading slash.
func split(path string) []string {
	if path == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(path, "/"), "/")
}

func ambiguous(segment string) bool {
	return segment == "" || segment == "." || segment == ".." ||
		strings.ContainsFunc(segment, func(r rune) bool { return r < ' ' || r == '\\' || r == ';' || r == '%' })
}

func (p pattern) hasMethod(method string) bool {
	return len(p.methods) == 0 || slices.Contains(p.methods, method)
}

func (p pattern) hasPath(segments []string, same func(a, b string) bool) bool {
	if p.open && len(segments) > len(p.segments) {
		segments = segments[:len(p.segments)]
	}
	return slices.EqualFunc(p.segments, segments, func(want, got string) bool {
		if want == noUnderscore {
			return !strings.HasPrefix(got, "_")
		}
		return want == "*" || same(want, got)
	})
}

// dateMath matches a name such as <logs-{now/d}> or <logs-{now/d{yyyy.MM|Europe/Paris}}>.
var dateMath = regexp.MustCompile(`<[^<>{/]*\{now[^<>]*\}[^<>}/]*>`)

// segmentsAsSent splits a path only at the slashes that are not encoded. It reports
// whether each encoded one lies in date math.
func segmentsAsSent(u *url.URL) (segments []string, plain bool) {
	if !strings.Contains(strings.ToUpper(u.RawPath), "%2F") {
		return split(strings.TrimPrefix(u.Path, "/")), true
	}
	for _, raw := range split(strings.TrimPrefix(u.RawPath, "/")) {
		segment, err := url.PathUnescape(raw)
		if err != nil || strings.Contains(dateMath.ReplaceAllString(segment, ""), "/") {
			return nil, false
		}
		segments = append(segments, segment)
	}
	// Middleware that rewrites Path may have left RawPath as it was.
	return segments, strings.Join(segments, "/") == strings.Trim(u.Path, "/")
}

func (g *Guard) refuses(r *http.Request) bool {
	path, rooted := strings.CutPrefix(r.URL.Path, "/")
	decoded := split(path)
	sent, plain := segmentsAsSent(r.URL)
	unclear := !rooted || !plain || slices.ContainsFunc(decoded, ambiguous)
	method := strings.ToUpper(r.Method)
	refused := slices.ContainsFunc(g.refuse, func(p pattern) bool {
		return p.hasMethod(method) && (unclear || p.hasPath(sent, strings.EqualFold) || p.hasPath(decoded, strings.EqualFold))
	})
	return refused && (unclear || !slices.ContainsFunc(g.allow, func(p pattern) bool {
		return p.hasMethod(r.Method) && p.hasPath(sent, func(a, b string) bool { return a == b })
	}))
}
