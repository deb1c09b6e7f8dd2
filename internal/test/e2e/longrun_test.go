package e2e

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/errand/errand/llm/llmtest"
)

func TestCompactionSustains500Turns(t *testing.T) {
	const turns, prompt = 500, "Read the notes, and keep «these» words\nexactly."
	for _, api := range wireAPIs {
		t.Run(string(api), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.writeFile("AGENTS.md", "House rule: tabs, never spaces.")
			f.writeFile("notes.txt", strings.Repeat("a line of the notes, long enough to count\n", turns+20))
			var turn, summaries int
			f.serveModelWith(api, &llmtest.Server{MaxBytes: 24_000, Forget: true}, llmtest.Func(func(req *llmtest.Request) llmtest.Step {
				if len(req.Tools) == 0 {
					summaries++
					return llmtest.Say("Some of the notes have been read.")
				}
				if text := req.Text(); !strings.Contains(text, prompt) || !strings.Contains(text, "tabs, never spaces") {
					t.Errorf("turn %d: expected the task and the instructions, actual %s", turn, truncateMiddle(text))
				}
				turn++
				if turn == turns {
					return llmtest.Say("done")
				}
				return llmtest.Call("Read", fmt.Sprintf(`{"file_path":"notes.txt","offset":%d,"limit":10}`, turn)).Think("more")
			}).Always())

			result := f.runErrand(0, "-p", prompt, "--max-turns", "600", "--json").parseResult()
			assertEqual(t, "num_turns", result.Get("num_turns").Int(), turns)
			if summaries == 0 {
				t.Error("summary requests: expected at least 1, actual 0")
			}
		})
	}
}

func TestPreviousRequestIsPrefixOfNext(t *testing.T) {
	cacheMarker := regexp.MustCompile(`,"cache_control":\{[^}]*\}`)
	for _, api := range wireAPIs {
		t.Run(string(api), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.writeFile("a.txt", "<é & \u2028>\n")
			f.writeFile("AGENTS.md", "Be brief.")
			f.gitInit(f.workDir)
			readStep := llmtest.Say("Reading.").Think("why <not>?").Call("Read", `{ "file_path": "a.txt" }`).Call("Glob", `{"pattern":"*"}`)
			server := f.serveModel(api, readStep, llmtest.Say("one").Think("so"), readStep, llmtest.Say("two"))

			// These zones are 26 hours apart, so their dates always differ.
			f.setenv("TZ", "Etc/GMT+12")
			f.runErrand(0, "-p", "first")
			f.setenv("TZ", "Etc/GMT-14")
			f.writeFile("new.txt", "a dirty tree")
			f.writeFile("AGENTS.md", "Be very brief.")
			f.runErrand(0, "-c", "-p", "second")

			var previousPrefix []byte
			for _, req := range server.Requests() {
				body := cacheMarker.ReplaceAll(req.Body, nil)
				if !bytes.HasPrefix(body, bytes.TrimRight(previousPrefix, "]}")) {
					t.Fatalf("request %d: expected prefix\n%s\nactual\n%s", req.Number, previousPrefix, body)
				}
				previousPrefix = body
			}
			assertEqual(t, "dates in the last request", bytes.Count(previousPrefix, []byte("Date: ")), 2)
			assertContains(t, "last request", string(previousPrefix), "Be very brief.")
		})
	}
}

func TestFirstRequestSize(t *testing.T) {
	for _, api := range wireAPIs {
		f := newFixture(t)
		for i := range 300 {
			f.writeFile(fmt.Sprintf("package%d/file%d.go", i%40, i), "")
		}
		server := f.serveModel(api, llmtest.Say("hello"))
		f.runErrand(0, "-p", "fix the failing test")
		size := server.Requests()[0].Size
		assertAtMost(t, string(api)+" request size", size, 6000)
		t.Logf("%s: %d bytes", api, size)
	}
}
