package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

const smallWindowSettings = `{"contextWindow":32000}`

func TestLimitsEndlessReplyStopsAtBudget(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.serveModel(llmtest.Chat)
	infiniteStreamServer := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Type", "text/event-stream")
		// The count bounds the test if the client never disconnects.
		for range 20_000 {
			if _, err := io.WriteString(out, `data: {"choices":[{"delta":{"content":"`+strings.Repeat("word ", 20)+`"}}]}`+"\n\n"); err != nil {
				return
			}
		}
	}))
	defer infiniteStreamServer.Close()
	settings := fmt.Sprintf(`{"maxRetries":0,"providers":{"endless":{"baseUrl":%q}},"prices":{"endless/model":{"input":1,"output":10}}}`, infiniteStreamServer.URL)
	result := f.runErrand(3, "-p", "task", "-m", "endless/model", "--settings", settings, "--max-cost", "0.05", "--json").parseResult()
	if actual := result.Get("total_cost_usd").Float(); actual < 0.05 || actual > 0.06 {
		t.Errorf("cost: expected $0.05 to $0.06, actual $%g", actual)
	}
}

func TestLimitsNestedInstructionsAreEvicted(t *testing.T) {
	t.Parallel()
	const packageCount = 60
	f := newFixture(t)
	f.writeFile("AGENTS.md", "Root rule.")
	for i := range packageCount {
		f.writeFile(fmt.Sprintf("pkg%d/AGENTS.md", i), fmt.Sprintf("Rule of package %d. %s", i, strings.Repeat("Keep it tidy. ", 250)))
		f.writeFile(fmt.Sprintf("pkg%d/a.txt", i), "text")
	}
	// serveReads reads every package and then the first one again.
	serveReads := func(maxBytes int) *modelServer {
		turn := 0
		return f.serveModelWith(llmtest.Anthropic, &llmtest.Server{MaxBytes: maxBytes}, llmtest.Func(func(req *llmtest.Request) llmtest.Step {
			if len(req.Tools) == 0 {
				return llmtest.Say("A summary.")
			}
			turn++
			if turn > packageCount+1 {
				return llmtest.Say("done")
			}
			return llmtest.Call("Read", fmt.Sprintf(`{"file_path":"pkg%d/a.txt"}`, (turn-1)%packageCount))
		}).Always())
	}
	assertLastRequest := func(mockServer *modelServer) {
		t.Helper()
		requests := mockServer.Requests()
		for _, expected := range []string{"Root rule.", "Rule of package 0."} {
			if actual := strings.Count(requests[len(requests)-1].Text(), expected); actual != 1 {
				t.Errorf("occurrences of %q: expected 1, actual %d", expected, actual)
			}
		}
	}
	mockServer := serveReads(128_000)
	f.runErrand(0, "-p", "task", "--settings", smallWindowSettings)
	assertLastRequest(mockServer)

	// This session keeps all instructions, and is then resumed in the small window.
	serveReads(0)
	f.runErrand(0, "-p", "task")
	mockServer = serveReads(128_000)
	f.runErrand(0, "-c", "-p", "again", "--settings", smallWindowSettings)
	assertLastRequest(mockServer)
	if actual := mockServer.Requests()[0].Size; actual > 128_000 {
		t.Errorf("first resumed request: expected at most 128000 bytes, actual %d", actual)
	}
}

func TestLimitsSkillAndAgentListingsAreBounded(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for i := range 600 {
		text := fmt.Sprintf("---\ndescription: Handles topic%dx. %s\n---\nBody %d.", i, strings.Repeat("More detail. ", 20), i)
		f.writeFile(fmt.Sprintf(".errand/skills/long-skill-name-%03d/SKILL.md", i), text)
		f.writeFile(fmt.Sprintf(".errand/agents/long-agent-name-%03d.md", i), text)
	}
	mockServer := f.serveModel(llmtest.Anthropic,
		llmtest.Call("Skill", `{"skill":"topic599x"}`).Call("Agent", `{"prompt":"p","subagent_type":"topic599x"}`),
		llmtest.Call("Skill", `{"skill":"long-skill-name-599"}`), llmtest.Say("done"))
	f.runErrand(0, "-p", "task", "--settings", smallWindowSettings)
	requests := mockServer.Requests()
	if actual := requests[0].Size; actual > 24_000 {
		t.Errorf("first request: expected at most 24000 bytes, actual %d", actual)
	}
	for _, expected := range []string{"long-skill-name-599: Handles", "long-agent-name-599: Handles", "Body 599."} {
		if actual := requests[2].Text(); !strings.Contains(actual, expected) {
			t.Errorf("expected a request containing %q, actual %s", expected, actual)
		}
	}
}

func TestLimitsScreenshotsAreScaledAndOldestRemoved(t *testing.T) {
	t.Parallel()
	const screenshotCount = 16
	noiseImage := image.NewNRGBA(image.Rect(0, 0, 1000, 750))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noiseImage.Pix)
	var screenshot bytes.Buffer
	f := newFixture(t)
	f.requireNoError(png.Encode(&screenshot, noiseImage))
	var steps []llmtest.Step
	for i := range screenshotCount {
		f.writeFile(fmt.Sprintf("%d.png", i), screenshot.String())
		steps = append(steps, llmtest.Call("Read", fmt.Sprintf(`{"file_path":"%d.png"}`, i)))
	}
	// The server's limit is below the size of one unscaled screenshot.
	mockServer := f.serveModelWith(llmtest.Anthropic, &llmtest.Server{MaxBytes: 3_000_000}, append(steps, llmtest.Say("done"))...)
	f.runErrand(0, "-p", "task")
	for _, req := range mockServer.Requests()[1:] {
		blocks := req.Last().Blocks
		if actual := blocks[len(blocks)-1].Type; actual != llm.MediaBlock {
			t.Errorf("last block of request %d: expected media, actual %s", req.Number, actual)
		}
	}
}
