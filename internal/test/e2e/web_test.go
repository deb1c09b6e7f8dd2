package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand/errand/llm/llmtest"
)

func TestWebFetchNeedsARuleForEachHost(t *testing.T) {
	f := newFixture(t)
	var requestCount atomic.Int32
	site := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		requestCount.Add(1)
		if r.URL.Path == "/away" {
			http.Redirect(out, r, "http://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1), http.StatusFound)
			return
		}
		fmt.Fprint(out, `<html><nav>menu</nav><h1>Guide</h1><script>track()</script><a href="/next">Next</a>`)
	}))
	defer site.Close()
	for _, c := range []struct {
		flag, path, expected string
		requestCount         int32
	}{
		{"--allow=WebFetch(domain:127.0.0.1)", "/", "\n# Guide\n\n[Next](" + site.URL + "/next)", 1},
		{"--allow=WebFetch(domain:127.0.0.1)", "/away", "was not followed", 1},
		{"--allow=WebFetch", "/", "private or local address", 0},
		{"--godmode", "/", "private or local address", 0},
		{"--verbose", "/", "--allow", 0},
	} {
		requestCount.Store(0)
		model := f.serveModel(llmtest.Anthropic, llmtest.Call("WebFetch", map[string]string{"url": site.URL + c.path, "prompt": "sum up"}), llmtest.Say("OK").Always())
		run := f.runErrand(0, "-p", "read it", c.flag)
		assertContains(t, "output for "+c.flag+" "+c.path, model.Requests()[1].Text()+run.stderr.String(), c.expected)
		assertEqual(t, "HTTP requests for "+c.flag+" "+c.path, requestCount.Load(), c.requestCount)
	}
}

func TestWebSearchDoesNotLeakAPIKey(t *testing.T) {
	const key = "BSAq7Zr2LxV9mKp4TnB8wYc3HdF"
	f := newFixture(t)
	backend := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if token := r.Header.Get("X-Subscription-Token"); token != key || r.FormValue("q") != "go iterators" {
			http.Error(out, "no plan for "+token, http.StatusPaymentRequired)
			return
		}
		fmt.Fprint(out, `{"web":{"results":[{"title":"Range &amp; func","url":"https://example.com/r","description":"How to"}]}}`)
	}))
	defer backend.Close()
	f.setenv("BRAVE_API_KEY", key)
	model := f.serveModel(llmtest.Anthropic,
		llmtest.Call("WebSearch", `{"query":"go iterators"}`).Call("WebSearch", `{"query":"other"}`).Call("Bash", `{"command":"echo \"key=$BRAVE_API_KEY.\""}`),
		llmtest.Say("found"))
	f.runErrand(0, "-p", "search", "--godmode", "--settings", `{"webSearch":{"backend":"brave","url":"`+backend.URL+`"}}`)
	requestText := model.Requests()[1].Text()
	const expected = `(?s)Range & func\nhttps://example.com/r\nHow to.*402 Payment Required.*key=\.`
	if !f.compileRegexp(expected).MatchString(requestText) {
		t.Errorf("tool results: expected a match for %s, actual:\n%s", expected, requestText)
	}
	assertNotContains(t, "tool results", requestText, key)
}
