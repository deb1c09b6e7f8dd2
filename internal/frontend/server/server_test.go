package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

const helloBody = `{"prompt":"hello"}`

func stallUnless(keyword string) llmtest.Step {
	lacksWord := func(r *llmtest.Request) bool { return !strings.Contains(r.Text(), keyword) }
	return llmtest.Say("never").Break(llmtest.StallBefore).When(lacksWord).Always()
}

func newWriteStep(name string) llmtest.Step {
	return llmtest.Call("Write", map[string]string{"file_path": name, "content": "new\n"})
}

func TestOneRequestStartsAndStreamsARun(t *testing.T) {
	f := newFixture(t, llmtest.Call("Read", `{"file_path":"a.txt"}`), llmtest.Say("a greeting\n\nid: 99\ndata: {}"))
	f.writeFile("a.txt", "hello")
	resp := f.startServer().sendRequest("POST", "/v1/runs", "\ufeff"+helloBody+"\r\n", "Accept", eventStreamType)
	defer resp.Body.Close()
	var kinds []string
	var lastEvent string
	for _, event := range f.parseFrames(resp, 0) {
		kinds = append(kinds, event.Get("type").Str)
		lastEvent = event.Raw
	}
	f.assertEqual(slices.Compact(kinds), "[init turn_start usage assistant_message tool_call tool_result turn_start text_delta usage assistant_message done result]")

	run := resp.Header.Get("Location")
	result := f.waitForResult(run)
	f.assertEqual(strings.TrimSpace(result.Raw), lastEvent)
	f.assertEqual(result.Get("[result,exit_code,stdin]"), `["a greeting\n\nid: 99\ndata: {}",0,"none"]`)
	statusBody := f.requestJSON(200, "GET", run, "")
	f.assertEqual(statusBody.Get("[state,subtype,exit_code]"), `["ended","success",0]`)
	f.assertEqual(f.requestJSON(200, "GET", "/v1/runs", "").Get("runs.0").Raw, strings.TrimSpace(statusBody.Raw))
	f.requestJSON(204, "GET", run+"/events", "", "Last-Event-ID", statusBody.Get("last_event_id").Raw)
	for _, id := range []string{"-1", "x", "9999"} {
		f.requestJSON(400, "GET", run+"/events", "", "Last-Event-ID", id)
	}
}

// countingProvider streams count text deltas. Each contains the last message, the delta's index and
// padding.
type countingProvider struct {
	count   int
	padding string
	// barrier, if set, blocks each reply until all replies have started.
	barrier *sync.WaitGroup
}

func (c countingProvider) Stream(_ context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	if c.barrier != nil {
		c.barrier.Done()
		c.barrier.Wait()
	}
	for i := range c.count {
		onDelta(llm.Delta{Text: c.formatDelta(req.Messages[len(req.Messages)-1].Text(), i)})
	}
	return &llm.Reply{Message: &llm.Message{Role: llm.Assistant, Blocks: llm.Blocks("done")}, Stop: llm.StopEndTurn}, nil
}

func (c countingProvider) formatDelta(prompt string, i int) string {
	return fmt.Sprint(prompt, ".", i, c.padding, "\n")
}

func (c countingProvider) buildExpectedText(prompt string) string {
	var text strings.Builder
	for i := range c.count {
		text.WriteString(c.formatDelta(prompt, i))
	}
	return text.String()
}

func TestReconnectingClientsReceiveAllEvents(t *testing.T) {
	const runs = 200
	f := newFixture(t)
	model := countingProvider{count: 300, barrier: new(sync.WaitGroup)}
	model.barrier.Add(runs)
	f.Options.Models[0].Provider = model
	f.startServer()
	var clients sync.WaitGroup
	for i := range runs {
		prompt := fmt.Sprint("run", i)
		rng := rand.New(rand.NewPCG(1, uint64(i)))
		run := f.startRun(fmt.Sprintf(`{"prompt":%q}`, prompt))
		clients.Go(func() {
			var text strings.Builder
			lastEventID := 0
			ended := false
			for !ended && !t.Failed() {
				for id, event := range f.readEvents(run, lastEventID) {
					kind := event.Get("type").Str
					lastEventID = id
					ended = kind == "result"
					if kind == "text_delta" {
						text.WriteString(event.Get("text").Str)
					}
					if rng.IntN(150) == 0 {
						break
					}
				}
			}
			f.assertEqual(text.String(), model.buildExpectedText(prompt))
		})
	}
	clients.Wait()
}

func TestStalledClientDoesNotBlockRun(t *testing.T) {
	// The event stream is much larger than the socket buffers.
	f := newFixture(t)
	model := countingProvider{count: 1500, padding: strings.Repeat(" ", 16<<10)}
	f.Options.Models[0].Provider = model
	stalledResponse := f.startServer(func(s *Server) { s.runs.maxEndedBytes = 1 << 20 }).sendRequest("POST", "/v1/runs", helloBody, "Accept", eventStreamType)
	defer stalledResponse.Body.Close()
	run := stalledResponse.Header.Get("Location")
	f.assertEqual(f.waitForResult(run).Get("exit_code"), 0)

	// The next run evicts this one, but its connected client can still read the whole stream.
	f.waitForResult(f.startRun(helloBody))
	f.assertEqual(f.requestJSON(200, "GET", "/v1/runs", "").Get("runs.#"), 1)
	f.requestJSON(404, "GET", run, "")
	var text strings.Builder
	for _, event := range f.parseFrames(stalledResponse, 0) {
		if event.Get("type").Str == "text_delta" {
			text.WriteString(event.Get("text").Str)
		}
	}
	f.assertEqual(text.String(), model.buildExpectedText("hello"))
}

func TestOldestEndedRunsAreEvicted(t *testing.T) {
	f := newFixture(t, stallUnless("hello"), llmtest.Say("hi").Always()).startServer(func(s *Server) { s.runs.maxEnded = 2 })
	f.startRun(`{"prompt":"wait"}`)
	for range 5 {
		f.waitForResult(f.startRun(helloBody))
	}
	f.assertEqual(f.requestJSON(200, "GET", "/v1/runs", "").Get("runs.#.state"), `["ended","ended","running"]`)
}

func TestJournalBuffersEventsAfterWriteError(t *testing.T) {
	failures := 0
	j, err := newJournal(t.TempDir(), func(error) { failures++ })
	if err != nil {
		t.Fatal(err)
	}
	defer j.release()
	_, _ = io.WriteString(j, "{}\n")
	// A read-only file descriptor simulates a full disk.
	name := filepath.Join(t.TempDir(), "full")
	stored, _ := io.ReadAll(j.newSectionReader(0, j.position().size))
	if err := errors.Join(j.file.Close(), os.WriteFile(name, stored, 0o600)); err != nil {
		t.Fatal(err)
	}
	j.file, _ = os.Open(name)
	_, _ = io.WriteString(j, "[2]\n")
	_, _ = io.WriteString(j, "[3]\n")
	all, _ := io.ReadAll(j.newSectionReader(0, j.position().size))
	lastEvent, _ := io.ReadAll(j.newLastEventReader())
	if expected := "id: 1\ndata: {}\n\nid: 2\ndata: [2]\n\nid: 3\ndata: [3]\n\n"; string(all) != expected {
		t.Errorf("expected frames %q, got %q", expected, all)
	}
	if expected := "[3]\n"; string(lastEvent) != expected {
		t.Errorf("expected last event %q, got %q", expected, lastEvent)
	}
	if failures != 1 {
		t.Errorf("expected 1 write error, got %d", failures)
	}
}

func TestCancelReleasesSlotAndSession(t *testing.T) {
	f := newFixture(t, stallUnless("again"), llmtest.Say("hi").Always())
	f.MaxRuns = 2
	run := f.startServer().startRun(helloBody)
	f.waitForEvent(run, "turn_start")
	resume := fmt.Sprintf(`{"prompt":"again","resume":%q}`, f.waitForEvent(run, "init").Get("session_id").Str)
	f.assertRejected(resume, 409, "session_unavailable", "")
	f.startRun(helloBody)
	f.assertRejected(helloBody, 429, "too_many_runs", "--max-runs")

	for range 2 {
		f.assertEqual(f.requestJSON(200, "POST", run+"/cancel", "").Get("[subtype,errors]"), `["interrupted",["canceled by a client"]]`)
	}
	f.assertEqual(f.waitForResult(f.startRun(resume)).Get("result"), "hi")
}

func TestShutdownSendsResultToClients(t *testing.T) {
	f := newFixture(t, newWriteStep("a.txt"))
	f.Approvals = true
	run := f.startServer().startRun(`{"prompt":"write","permission_mode":"supervise","questions":true}`)
	lastEvent := ""
	for _, event := range f.readEvents(run, 0) {
		lastEvent = event.Get("[type,subtype]").Raw
		if event.Get("type").Str == "question" && f.stop() == nil {
			t.Error("expected Serve to return an error after interrupting a run, got nil")
		}
	}
	f.assertEqual(lastEvent, `["result","interrupted"]`)
}

func TestPermissionPrompts(t *testing.T) {
	f := newFixture(t, newWriteStep("yes.txt"), newWriteStep("no.txt"), llmtest.Say("done"))
	f.Approvals = true
	f.Options.Auto = true
	run := f.startServer().startRun(`{"prompt":"write","permission_mode":"supervise","questions":true}`)
	answers := map[string]string{"1": `{"allow":true}`, "2": `{"allow":false,"message":"not that one"}`}
	var answered []string
	for _, event := range f.readEvents(run, 0) {
		switch id := event.Get("question_id").Str; event.Get("type").Str {
		case "question":
			statusBody := f.requestJSON(200, "GET", run, "")
			f.assertEqual(statusBody.Get("[state,question.question_id,question.tool_name]"), `["asking","`+id+`","Write"]`)
			f.assertEqual(strings.Contains(event.Get("diff").Str, "+new"), true)
			f.requestJSON(409, "POST", run+"/questions/7", answers["1"])
			for _, bad := range []string{`{}`, `{"allow":"yes"}`, `{"allow":true,"tool_input":{}}`} {
				f.requestJSON(400, "POST", run+"/questions/"+id, bad)
			}
			f.requestJSON(204, "POST", run+"/questions/"+id, answers[id])
			f.requestJSON(409, "POST", run+"/questions/"+id, answers["1"])
		case "answer":
			answered = append(answered, event.Get("allow").Raw)
		}
	}
	f.assertEqual(answered, "[true false]")
	f.assertEqual(f.fileExists("yes.txt"), true)
	f.assertEqual(f.fileExists("no.txt"), false)
	f.assertEqual(strings.Contains(f.model.Requests()[2].NewText(), "not that one"), true)
}

func TestPermissionPromptTimeoutDeniesCall(t *testing.T) {
	f := newFixture(t, newWriteStep("a.txt"), llmtest.Say("done"))
	f.Approvals = true
	f.AnswerTimeout = time.Millisecond
	result := f.startServer().waitForResult(f.startRun(`{"prompt":"write","ask":["Write"],"questions":true}`))
	f.assertEqual(result.Get("permission_denials.#"), 1)
	f.assertEqual(f.fileExists("a.txt"), false)
}

func TestRequireAuthorization(t *testing.T) {
	f := newFixture(t)
	f.AllowedHosts = []string{"errand.test"}
	f.AllowedOrigins = []string{"https://app.test"}
	f.startServer()
	for path, handlers := range f.server.buildRoutes() {
		for method := range handlers {
			for _, bad := range [][4]string{
				{"Authorization", "", "bad_token"}, {"Authorization", "Bearer", "bad_token"}, {"Authorization", "Basic " + testToken, "bad_token"},
				{"Authorization", "Bearer " + testToken + "x", "bad_token"}, {"Authorization", "Bearer " + testToken[:16], "bad_token"},
				{"Origin", "https://other.test", "foreign_origin"}, {"Origin", "null", "foreign_origin"},
				{"Host", "other.test", "foreign_host"}, {"Host", "localhost.other.test:7433", "foreign_host"},
			} {
				status := map[bool]int{true: 401, false: 403}[bad[0] == "Authorization"]
				f.assertEqual(f.requestJSON(status, method, path, helloBody, bad[0], bad[1]).Get("reason"), bad[2])
			}
		}
	}
	for _, good := range [][2]string{{"Host", "LocalHost:9"}, {"Host", "[::1]:9"}, {"Host", "errand.test"}, {"Origin", "https://app.test"}, {"Authorization", "bearer " + testToken}} {
		f.assertEqual(f.requestJSON(200, "GET", "/v1/runs", "", good[0], good[1]).Get("runs"), "[]")
	}
	preflight := f.sendRequest("OPTIONS", "/v1/runs", "", "Origin", "https://app.test", "Authorization", "")
	defer preflight.Body.Close()
	f.assertEqual(preflight.Header.Get("Access-Control-Allow-Origin"), "https://app.test")
	f.requestJSON(405, "DELETE", "/v1/runs", "")
	f.requestJSON(404, "GET", "/v2", "")
}

func TestInvalidBodiesAreRejected(t *testing.T) {
	f := newFixture(t).startServer()
	for body, expectedMessage := range map[string]string{
		``: "not JSON", `[]`: "object", `null`: "object", helloBody + helloBody: "not JSON", "{\"prompt\":\"\xff\"}": "UTF-8",
		`{}`: "prompt is required", `{"prompt":" "}`: "prompt is required", `{"prompt":1}`: "prompt has the wrong type",
		`{"prompt":"use ` + testToken + `"}`:            "token",
		`{"prompt":"a","denny":["Bash"]}`:               "deny",
		`{"prompt":"a","deny":["Bash"],"deny":[]}`:      `duplicate field "deny"`,
		`{"prompt":"a","Deny":["Bash"]}`:                "unknown field",
		`{"prompt":"a","allow":["Bash"]}`:               "unknown field",
		`{"prompt":"a","settings":"{}"}`:                "unknown field",
		`{"prompt":"a","deny":["Bash(ls"]}`:             "Bash(ls",
		`{"prompt":"a","deny":[null]}`:                  "empty",
		`{"prompt":"a","tools":["Reed"]}`:               "Read",
		`{"prompt":"a","permission_mode":"paln"}`:       "plan",
		`{"prompt":"a","max_turns":1.5}`:                "must be an integer",
		`{"prompt":"a","max_turns":0}`:                  "must be > 0",
		`{"prompt":"a","max_cost_usd":-1}`:              "must be > 0",
		`{"prompt":"a","max_time_seconds":1e300}`:       "max_time_seconds",
		`{"prompt":"a","resume":""}`:                    "empty",
		`{"prompt":"a","resume":"a.jsonl"}`:             "full session ID",
		`{"prompt":"a","fork":true}`:                    "resume",
		`{"prompt":"a","cwd":"missing"}`:                "not a directory",
		`{"prompt":"a","json_schema":"a.json"}`:         "object",
		`{"prompt":"a","json_schema":{"type":["x",1]}}`: "schema",
	} {
		f.assertRejected(body, 400, "invalid_request", expectedMessage)
	}
	oversizedBody := `{"prompt":"` + strings.Repeat("a", maxBodyBytes) + `"}`
	f.assertEqual(f.requestJSON(413, "POST", "/v1/runs", oversizedBody).Get("reason"), "too_large")
	f.assertEqual(f.requestJSON(200, "GET", "/v1/runs", "").Get("runs"), "[]")
	f.assertEqual(f.server.runs.activeCount, 0)
}

func TestOpenAPICoversEveryRouteAndField(t *testing.T) {
	f := newFixture(t).startServer()
	servedDocument := f.requestJSON(http.StatusOK, "GET", "/v1/openapi.json", "")
	f.assertEqual(strings.Contains(servedDocument.Raw, "schema.json"), false)
	var routedOperations, documentedOperations []string
	for path, handlers := range f.server.buildRoutes() {
		for method := range handlers {
			routedOperations = append(routedOperations, strings.ToLower(method)+path)
		}
	}
	for path, item := range servedDocument.Get("paths").Map() {
		for method := range item.Map() {
			if method != "parameters" {
				documentedOperations = append(documentedOperations, method+path)
			}
		}
	}
	f.assertEqual(slices.Sorted(slices.Values(documentedOperations)), slices.Sorted(slices.Values(routedOperations)))

	for name, value := range map[string]any{"RunRequest": runRequest{}, "AnswerRequest": answerRequest{}, "Run": runStatus{}, "Question": permissionQuestion{}, "Error": apiError{}} {
		var fields []string
		for _, field := range reflect.VisibleFields(reflect.TypeOf(value)) {
			if tag, _, _ := strings.Cut(field.Tag.Get("json"), ","); tag != "" {
				fields = append(fields, tag)
			}
		}
		f.assertEqual(slices.Sorted(maps.Keys(servedDocument.Get("components.schemas."+name+".properties").Map())), slices.Sorted(slices.Values(fields)))
	}
}
