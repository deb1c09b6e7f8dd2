package e2e

import (
	"strings"
	"testing"

	"github.com/errand/errand/llm/llmtest"
)

func TestConcurrentRunsShareNewHomeDirectory(t *testing.T) {
	f := newFixture(t)
	f.serveModel(llmtest.Anthropic, llmtest.Say("hi").Times(100))
	var runs []*errandProcess
	for range 100 {
		runs = append(runs, f.newProcess("-p", "hello").start())
	}
	for _, r := range runs {
		r.expectExit(0)
	}
	listing := f.runErrand(0, "sessions", "list", "--limit", "0").stdout.String()
	assertEqual(t, "successful sessions in the listing", strings.Count(listing, " success "), 100)
}
