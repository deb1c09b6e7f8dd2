//go:build linux

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/errand/errand/internal/test/testenv"
	"github.com/errand/errand/llm/llmtest"
)

func TestChecksPassOnlyAfterReferenceSolution(t *testing.T) {
	splitSizes := map[string]int{}
	for _, task := range loadTasks() {
		splitSizes[task.split]++
		t.Run(task.name, func(t *testing.T) {
			t.Parallel()
			for _, program := range []string{"git", "python3", "node", "gcc", "perl", "java", "make"} {
				if program == "git" || strings.Contains(task.visibleCheck+task.hiddenCheck, program+" ") {
					testenv.RequireProgram(t, program)
				}
			}
			p := taskProject{dir: t.TempDir(), env: append(os.Environ(), "PYTHONDONTWRITEBYTECODE=1", "GIT_CONFIG_GLOBAL=/dev/null")}
			if err := p.createRepository(task); err != nil {
				t.Fatal(err)
			}
			if task.prompt == "" {
				t.Fatal("expected a prompt, got none")
			}
			if task.hiddenCheck == "" {
				t.Fatal("expected a hidden check, got none")
			}
			if p.runScript(task.visibleCheck) == nil {
				t.Fatal("expected the visible check to fail before the solution, got success")
			}
			if err := p.runScript(task.solution); err != nil {
				t.Fatal(err)
			}
			if err := p.runChecks(task); err != nil {
				t.Fatal(err)
			}
		})
	}
	if splitSizes["tune"] != splitSizes["report"] {
		t.Errorf("expected splits of equal size, got %v", splitSizes)
	}
	if splitSizes["tune"] < 15 {
		t.Errorf("expected at least 15 tuning tasks, got %d", splitSizes["tune"])
	}
}

func TestHiddenCheckRejectsWrongSolution(t *testing.T) {
	p := taskProject{dir: t.TempDir()}
	version := loadTasks()[0]
	if err := p.runScript("echo wrong > VERSION; " + version.visibleCheck); err != nil {
		t.Fatalf("expected the visible check to pass, got %v", err)
	}
	if p.runChecks(version) == nil {
		t.Error("expected the hidden check to fail, got success")
	}
}

func TestProxyCountsUsageAndEnforcesLimits(t *testing.T) {
	var requests []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests = append(requests, r.Header.Get("Authorization")+" "+r.URL.Path+" "+string(body))
		if strings.Contains(string(body), "stream") {
			fmt.Fprint(w, "data: {\"usage\":{\"prompt_tokens\":100,\"completion_tokens\":1}}\n\n",
				"data: {\"usage\":{\"prompt_tokens\":100,\"completion_tokens\":7}}\n\ndata: {\"usage\":null}\n\ndata: [DONE]\n\n")
		} else {
			fmt.Fprint(w, "{\n\"usage\":{\"prompt_tokens\":20,\"completion_tokens\":3}}")
		}
	}))
	defer server.Close()
	address, _ := url.Parse(server.URL + "/api")
	socket := filepath.Join(t.TempDir(), socketName)
	relay, err := startRelay(socket, address, "key")
	if err != nil {
		t.Fatal(err)
	}
	defer relay.Close()

	stopCount := 0
	m := &meteringProxy{limits: requestLimits{maxRequests: 2, maxOutputTokens: 50}, transport: newRelayTransport(socket), stop: func() { stopCount++ }}
	for _, body := range []string{`{"stream":true,"temperature":1}`, `{"max_completion_tokens":9999}`, `{}`} {
		m.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(body)))
	}
	const expected = `Bearer key /api/v1/chat/completions {"max_tokens":50,"stream":true,"stream_options":{"include_usage":true},"temperature":0}
Bearer key /api/v1/chat/completions {"max_completion_tokens":50,"temperature":0}`
	if actual := strings.Join(requests, "\n"); actual != expected {
		t.Errorf("requests: expected %q, got %q", expected, actual)
	}
	if expectedUsage := (tokenUsage{2, 120, 10}); m.usage != expectedUsage {
		t.Errorf("usage: expected %+v, got %+v", expectedUsage, m.usage)
	}
	if stopCount != 1 {
		t.Errorf("expected 1 call of stop, got %d", stopCount)
	}
}

func TestCommandScoresErrand(t *testing.T) {
	testenv.RequireProgram(t, "git")
	if out, err := exec.Command("unshare", "--user", "--net", "--mount", "--pid", "--fork", "test", "-d", scratchMount).CombinedOutput(); err != nil {
		testenv.SkipUnavailable(t, fmt.Sprintf("user namespaces and %s are required: %v %s", scratchMount, err, out))
	}
	// The model solves one task and falsely reports success on the other.
	server := llmtest.NewServer(llmtest.Func(func(r *llmtest.Request) llmtest.Step {
		if task := loadTasks()[1]; r.Turn() == 0 && strings.Contains(r.Text(), task.prompt) {
			return llmtest.Call("Bash", map[string]string{"command": task.solution})
		}
		return llmtest.Say("Done.")
	}).Always())
	defer server.Close()
	out, err := exec.CommandContext(t.Context(), "go", "run", ".", "-url", server.URL, "-model", "scripted", "-turns", "8", "-max-tokens", "400",
		"-agents", "errand", "-tasks", "^0[24]", "-out", t.TempDir()).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if expected := "| errand | 1 of 2 | 9–91% | 1 |"; !strings.Contains(string(out), expected) {
		t.Errorf("expected output that contains %q, got:\n%s", expected, out)
	}
}

func TestPrintScores(t *testing.T) {
	var out strings.Builder
	printScores(&out, []agentScore{{"a", []attemptResult{{solved: true, exitCode: 4, tokenUsage: tokenUsage{1, 360, 40}}, {exitCode: 0}, {exitCode: -1}, {exitCode: 4}}}})
	if expected := "| a | 1 of 4 | 5–70% | 1 | 100 | 10 | 0.0 |\n"; !strings.HasSuffix(out.String(), expected) {
		t.Errorf("expected a table that ends with %q, got %q", expected, &out)
	}
}
