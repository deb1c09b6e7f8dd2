package web

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

//go:embed search.md
var searchDescription string

const maxResults = 8

// Settings selects the search backend. By default it is the first of BRAVE_API_KEY, TAVILY_API_KEY
// and SEARXNG_URL that is set.
type Settings struct {
	// Backend is brave, tavily, searxng or off.
	Backend string `json:"backend,omitempty"`
	// URL is the SearXNG instance, or overrides the vendor's base URL.
	URL string `json:"url,omitempty"`
	// APIKeyEnv overrides the name of the environment variable that contains the API key.
	APIKeyEnv string `json:"apiKeyEnv,omitempty"`
}

// KeyVariables returns the variables that may contain a search API key. They must not be passed to
// child processes.
func (s Settings) KeyVariables() []string {
	return slices.Compact([]string{"TAVILY_API_KEY", "BRAVE_API_KEY", cmp.Or(s.APIKeyEnv, "BRAVE_API_KEY")})
}

type searchBackend struct {
	name, url, apiKey string
}

// selectBackend returns the configured backend, or the zero value if there is none.
func (c Client) selectBackend(s Settings) (searchBackend, error) {
	name := strings.ToLower(s.Backend)
	switch {
	case name != "":
	case s.URL != "" || s.APIKeyEnv != "":
		return searchBackend{}, errors.New("backend is missing; use brave, tavily or searxng")
	case c.getVariable("BRAVE_API_KEY") != "":
		name = "brave"
	case c.getVariable("TAVILY_API_KEY") != "":
		name = "tavily"
	case c.getVariable("SEARXNG_URL") != "":
		name = "searxng"
	}
	b := searchBackend{name: name}
	switch name {
	case "", "off":
		return searchBackend{}, nil
	case "brave":
		b.url = "https://api.search.brave.com"
	case "tavily":
		b.url = "https://api.tavily.com"
	case "searxng":
		b.url = c.getVariable("SEARXNG_URL")
	default:
		return b, fmt.Errorf("backend %q is unknown; use brave, tavily, searxng or off", s.Backend)
	}
	b.url = strings.TrimRight(cmp.Or(s.URL, b.url), "/")
	if _, err := resolveURL(&url.URL{}, b.url); err != nil {
		return b, fmt.Errorf("%s requires a url: %w", name, err)
	}
	variable := cmp.Or(s.APIKeyEnv, strings.ToUpper(name)+"_API_KEY")
	b.apiKey = strings.TrimSpace(c.getVariable(variable))
	if b.apiKey == "" && name != "searxng" {
		return b, fmt.Errorf("%s requires an API key; set %s", name, variable)
	}
	return b, nil
}

type searchArgs struct {
	Query   string   `json:"query"`
	Allowed []string `json:"allowed_domains"`
	Blocked []string `json:"blocked_domains"`
}

// NewSearchTool returns the WebSearch tool. ok is false if no backend is configured. An error means that
// settings is invalid.
func (c Client) NewSearchTool(settings Settings) (t tool.Tool, ok bool, err error) {
	b, err := c.selectBackend(settings)
	if err != nil || b.name == "" {
		return t, false, err
	}
	return tool.New(tool.Def[searchArgs]{
		Name:        tools.WebSearch,
		Description: searchDescription,
		Schema:      `{"type":"object","properties":{"query":{"type":"string"}},"required":["query"]}`,
		Concurrent:  true,
		Needs:       func(searchArgs) ([]tool.Access, error) { return []tool.Access{{Kind: tool.External}}, nil },
		Run: func(ctx context.Context, _ *tool.Call, in searchArgs) (tool.Result, error) {
			results, err := c.queryBackend(ctx, b, in)
			if err != nil {
				return tool.Result{}, fmt.Errorf("searching with %s: %w", b.name, err)
			}
			return tool.Result{Text: in.formatResults(results)}, nil
		},
	}), true, nil
}

// searchResult is the union of the three backends' result fields.
type searchResult struct {
	Title, URL, Description, Content string
}

func (c Client) queryBackend(ctx context.Context, b searchBackend, in searchArgs) ([]searchResult, error) {
	request, err := b.newRequest(ctx, in)
	if err != nil {
		return nil, err
	}
	proxy, err := c.selectProxy(request.URL)
	if err != nil {
		return nil, err
	}
	r, err := sendRequest(request, proxy, &net.Dialer{}) // The user configured this address, so it may be private.
	switch {
	case err != nil:
		return nil, err
	case r.status == http.StatusForbidden && b.name == "searxng":
		return nil, errors.New("the instance returned 403; its settings.yml must list json under search.formats")
	case r.isError():
		return nil, fmt.Errorf("%s: %s", r.statusText(), sanitize.Line(string(r.body), 300))
	}
	var decodedResponse struct {
		Results []searchResult
		Web     struct{ Results []searchResult }
	}
	if err := json.Unmarshal(r.body, &decodedResponse); err != nil {
		return nil, fmt.Errorf("invalid JSON response: %w", err)
	}
	for _, h := range decodedResponse.Web.Results { // Brave's fields are HTML-escaped.
		decodedResponse.Results = append(decodedResponse.Results, searchResult{Title: html.UnescapeString(h.Title), URL: h.URL, Content: html.UnescapeString(h.Description)})
	}
	return decodedResponse.Results, nil
}

func (b searchBackend) newRequest(ctx context.Context, in searchArgs) (*http.Request, error) {
	query := in.Query
	if len(in.Allowed) > 0 {
		query += " site:" + strings.Join(in.Allowed, " OR site:")
	}
	method := http.MethodGet
	path := ""
	header := http.Header{"Accept": {"application/json"}}
	var body []byte
	switch b.name {
	case "brave":
		path = "/res/v1/web/search?" + url.Values{"q": {query}, "text_decorations": {"false"}}.Encode()
		header.Set("X-Subscription-Token", b.apiKey)
	case "searxng":
		path = "/search?" + url.Values{"q": {query}, "format": {"json"}}.Encode()
	case "tavily":
		method = http.MethodPost
		path = "/search"
		header.Set("Authorization", "Bearer "+b.apiKey)
		header.Set("Content-Type", "application/json")
		body, _ = json.Marshal(struct { // Marshaling strings and integers cannot fail.
			Query   string   `json:"query"`
			Max     int      `json:"max_results"`
			Include []string `json:"include_domains,omitempty"`
			Exclude []string `json:"exclude_domains,omitempty"`
		}{in.Query, maxResults, in.Allowed, in.Blocked})
	}
	request, err := http.NewRequestWithContext(ctx, method, b.url+path, bytes.NewReader(body))
	if err == nil {
		request.Header = header
	}
	return request, err
}

// formatResults formats results after applying the domain filters, which some backends ignore.
func (in searchArgs) formatResults(results []searchResult) string {
	const width = 400
	var entries []string
	for _, h := range results {
		u, err := url.Parse(h.URL)
		if err != nil {
			continue
		}
		matchesDomain := func(domain string) bool {
			return strings.HasSuffix(strings.ToLower("."+u.Hostname()), strings.ToLower("."+domain))
		}
		if len(entries) < maxResults && !slices.ContainsFunc(in.Blocked, matchesDomain) && (len(in.Allowed) == 0 || slices.ContainsFunc(in.Allowed, matchesDomain)) {
			entries = append(entries, sanitize.Line(h.Title, width)+"\n"+u.String()+"\n"+sanitize.Line(h.Content, width))
		}
	}
	return cmp.Or(strings.Join(entries, "\n\n"), "No results; try a different query.")
}
