package web

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"github.com/errand/errand/tool"
)

// prefixGate explicitly allows the URLs that start with one of its prefixes, and denies /denied.
type prefixGate []string

func (prefixGate) Hidden(string) bool { return false }

func (g prefixGate) Permit(_ context.Context, a tool.Access) (bool, error) {
	if strings.HasSuffix(a.Target, "/denied") {
		return false, errors.New("denied by a rule")
	}
	return slices.ContainsFunc(g, func(prefix string) bool { return strings.HasPrefix(a.Target, prefix+"/") }), nil
}

// runTool returns the text of a call, or its error prefixed with "error: ".
func runTool(t *testing.T, webTool tool.Tool, g prefixGate, format string, args ...any) string {
	action, err := webTool.Prepare(fmt.Appendf(nil, format, args...))
	var result tool.Result
	if err == nil {
		result, err = action.Run(t.Context(), &tool.Call{Gate: g})
	}
	if err != nil {
		return "error: " + err.Error()
	}
	return result.Text
}

func startServer(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func newGetenv(variables map[string]string) func(string) string {
	return func(name string) string { return variables[name] }
}

func assertContains(t *testing.T, actual, expected string) {
	t.Helper()
	if !strings.Contains(actual, expected) {
		t.Errorf("expected text containing %q, got %.300q", expected, actual)
	}
}

func TestFetchRequiresRuleForPrivateAddress(t *testing.T) {
	var requestCount atomic.Int32
	privateServer := startServer(t, func(w http.ResponseWriter, _ *http.Request) { requestCount.Add(1); fmt.Fprint(w, "inside") })
	redirectServer := startServer(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.FormValue("to"), http.StatusFound) })
	fetchTool := Client{}.NewFetchTool()
	assertContains(t, runTool(t, fetchTool, nil, `{"url":"%s/"}`, privateServer), "--allow 'WebFetch(domain:127.0.0.1)'")
	assertContains(t, runTool(t, fetchTool, nil, `{"url":"%s/"}`, strings.Replace(privateServer, "127.0.0.1", "localhost", 1)), "private or local")
	assertContains(t, runTool(t, fetchTool, prefixGate{redirectServer}, `{"url":"%s/?to=%s/"}`, redirectServer, privateServer), "private or local")
	assertContains(t, runTool(t, fetchTool, prefixGate{redirectServer, privateServer}, `{"url":"%s/?to=%s/denied&"}`, redirectServer, privateServer), "not followed: denied by a rule")
	assertContains(t, runTool(t, fetchTool, prefixGate{redirectServer}, `{"url":"%s/?to=file:///notes"}`, redirectServer), "not an http or https URL")
	if requestCount.Load() != 0 {
		t.Fatalf("expected no request to the denied address, got %d", requestCount.Load())
	}
	assertContains(t, runTool(t, fetchTool, prefixGate{redirectServer, privateServer}, `{"url":"%s/?to=%s/","prompt":"x"}`, redirectServer, privateServer), "[redirected to "+privateServer+"/]\ninside")
}

func TestFetchRejectsPrivateHostsThroughProxy(t *testing.T) {
	proxy := startServer(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "proxied "+r.Host) })
	fetchTool := Client{
		Getenv: newGetenv(map[string]string{"http_proxy": proxy}),
		lookupIP: func(_ context.Context, _, host string) ([]netip.Addr, error) {
			if host == "wiki.example.test" {
				return []netip.Addr{netip.MustParseAddr("10.0.0.1")}, nil
			}
			return nil, errors.New("no such host")
		},
	}.NewFetchTool()
	assertContains(t, runTool(t, fetchTool, nil, `{"url":"http://Bücher.example.test/"}`), "proxied xn--bcher-kva.example.test")
	for _, host := range []string{"wiki.example.test", "wiki", "wiki.internal.", "0x7f.1"} {
		assertContains(t, runTool(t, fetchTool, nil, `{"url":"http://%s/"}`, host), "private or local")
	}
}

func TestFetchRendersPages(t *testing.T) {
	pages := map[string]struct{ mediaType, body, expected string }{
		"/a/html": {"text/html", `<nav>menu</nav><script>x</script><h1>Hi</h1><a href="next">on</a><img src="data:image/png;base64,AAAA">` +
			`<table><tr><th>k<tr><td>v</table>`, "# Hi\n\n[on](SITE/a/next)\n\n|k|\n|---|\n|v|"},
		"/meta":  {"text/html", "<meta charset=shift_jis><p>\x93\xfa\x96\x7b", "日本"},
		"/latin": {"text/plain; charset=iso-8859-1", "caf\xe9", "café"},
		"/json":  {"application/json", strings.Repeat(" ", 2000) + `"é"`, strings.Repeat(" ", 2000) + `"é"`},
		"/zip":   {"application/zip", "PK\x03\x04\x00", "error: SITE/zip: unsupported content type application/zip (5 bytes); download it with a shell command"},
		"/wide":  {"text/html", "<table><tr><th colspan=999999999>x</table>", "|x" + strings.Repeat("|", 16) + "\n" + strings.Repeat("|---", 16) + "|"},
		"/deep":  {"text/html", strings.Repeat("<blockquote>", 200) + "x", strings.Repeat("> ", 10) + "x"},
	}
	serverURL := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", pages[r.URL.Path].mediaType)
		fmt.Fprint(w, pages[r.URL.Path].body)
	})
	for path, page := range pages {
		if actual := runTool(t, Client{}.NewFetchTool(), prefixGate{serverURL}, `{"url":%q}`, serverURL+path); actual != strings.ReplaceAll(page.expected, "SITE", serverURL) {
			t.Errorf("%s: expected %q, got %q", path, page.expected, actual)
		}
	}
}

func TestFetchEnforcesLimits(t *testing.T) {
	longText := strings.Repeat("日", pageSize/2)
	serverURL := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/long":
			fmt.Fprint(w, longText)
		case "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case "/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			compressor := gzip.NewWriter(w)
			_, _ = compressor.Write(make([]byte, 2*maxBodyBytes))
			compressor.Close()
		default:
			http.NotFound(w, r)
		}
	})
	fetchPage := func(path string, offset int) string {
		return runTool(t, Client{}.NewFetchTool(), prefixGate{serverURL}, `{"url":%q,"offset":%d}`, serverURL+path, offset)
	}
	assertContains(t, fetchPage("/loop", 0), "exceeds the limit of 10 redirects")
	assertContains(t, fetchPage("/gzip", 0), "exceeds the limit of 5 MiB")
	assertContains(t, fetchPage("/none", 0), "returned 404 Not Found")
	firstPage, hasMore := strings.CutSuffix(fetchPage("/long", 0), "\n[the page has 60000 bytes; continue at offset 39999]")
	if !hasMore || !utf8.ValidString(firstPage) {
		t.Errorf("expected valid UTF-8 and a continuation marker, got suffix %q", firstPage[max(len(firstPage)-80, 0):])
	}
	if actual := firstPage + fetchPage("/long", 39999); actual != longText {
		t.Errorf("expected the parts to equal the %d-byte page, got %d bytes", len(longText), len(actual))
	}
}

func TestSearchSupportsEachBackend(t *testing.T) {
	const results = `{"results":[{"title":"Go","url":"https://go.test/doc","content":"a & b"},{"title":"No","url":"https://x.spam.test/"}]}`
	serverURL := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Query string }
		_ = json.NewDecoder(r.Body).Decode(&body)
		switch query := r.FormValue("q") + body.Query; {
		case query != "a&b":
			http.Error(w, "bad query", http.StatusBadRequest)
		case r.URL.Path == "/res/v1/web/search" && r.Header.Get("X-Subscription-Token") == "key":
			fmt.Fprint(w, `{"web":{"results":[{"title":"Go","url":"https://go.test/doc","description":"a &amp; b"}]}}`)
		case r.URL.Path == "/search" && (r.Method == http.MethodPost && r.Header.Get("Authorization") == "Bearer key" || r.FormValue("format") == "json"):
			fmt.Fprint(w, results)
		default:
			http.Error(w, "bad key", http.StatusUnauthorized)
		}
	})
	for _, name := range []string{"brave", "tavily", "SearXNG"} {
		searchTool, ok, err := Client{Getenv: newGetenv(map[string]string{"KEY": "key"})}.NewSearchTool(Settings{Backend: name, URL: serverURL + "/", APIKeyEnv: "KEY"})
		if !ok || err != nil {
			t.Fatalf("%s: expected a search tool, got ok=%v, error %v", name, ok, err)
		}
		const expected = "Go\nhttps://go.test/doc\na & b"
		if actual := runTool(t, searchTool, nil, `{"query":"a&b","blocked_domains":["spam.test"]}`); actual != expected {
			t.Errorf("%s: expected %q, got %q", name, expected, actual)
		}
		assertContains(t, runTool(t, searchTool, nil, `{"query":"other"}`), "400 Bad Request: bad query")
	}
}

func TestSearchIsOfferedOnlyWithABackend(t *testing.T) {
	for settings, expected := range map[Settings]string{
		{}: "<nil>", {Backend: "off"}: "<nil>", {Backend: "bing"}: "unknown", {Backend: "brave"}: "set BRAVE_API_KEY", {Backend: "searxng"}: "requires a url",
	} {
		if _, ok, err := (Client{}).NewSearchTool(settings); ok || !strings.Contains(fmt.Sprint(err), expected) {
			t.Errorf("%+v: expected no tool and error %q, got ok=%v, error %v", settings, expected, ok, err)
		}
	}
	if _, ok, err := (Client{Getenv: newGetenv(map[string]string{"TAVILY_API_KEY": "key"})}).NewSearchTool(Settings{}); !ok {
		t.Errorf("expected a search tool with only an API key set, got error %v", err)
	}
}
