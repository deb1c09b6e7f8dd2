package errand_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm/llmtest"
)

// runPromptAndClose runs one prompt on a new agent, and fails the test unless it succeeds.
func runPromptAndClose(t *testing.T, options errand.Options) errand.Result {
	t.Helper()
	a, err := errand.New(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	result := a.Run(t.Context(), errand.Prompt{Text: "the task"})
	if result.IsError {
		t.Fatalf("expected success, actual %v", result.Errors)
	}
	return result
}

func TestIgnoreSessionModelResumesWithDefaultModel(t *testing.T) {
	const sessionModelID = "claude-haiku-4-5"
	for ignoreSessionModel, expected := range map[bool]string{false: sessionModelID, true: "claude-opus-5"} {
		server := llmtest.NewServer(llmtest.Say("done").Always())
		t.Cleanup(server.Close)
		options := newHostedOptions(t, server.URL)
		options.Settings = []string{`{"model":"claude-opus-5"}`}
		options.Model = sessionModelID
		options.Resume = runPromptAndClose(t, options).SessionID

		options.Model = ""
		options.IgnoreSessionModel = ignoreSessionModel
		runPromptAndClose(t, options)
		if actual := server.Requests()[1].Body; !bytes.Contains(actual, []byte(`"model":"`+expected+`"`)) {
			t.Errorf("IgnoreSessionModel %v: expected the model %s, actual %.60s", ignoreSessionModel, expected, actual)
		}
	}
}

// newHostedOptions returns options whose only provider is Anthropic at baseURL.
func newHostedOptions(t *testing.T, baseURL string) errand.Options {
	options, _ := newIsolatedOptions(t)
	options.Models = nil
	options.Env = append(options.Env, "ANTHROPIC_API_KEY=dummy-key", "ANTHROPIC_BASE_URL="+baseURL)
	return options
}

func TestDefaultModelThatIsNotFoundFallsBackInNewAndResumedSessions(t *testing.T) {
	const availableID = "claude-sonnet-5-5"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if !bytes.Contains(body, []byte(`"model":"`+availableID+`"`)) {
			http.Error(w, `{"type":"error","error":{"type":"not_found_error","message":"model: unknown"}}`, http.StatusNotFound)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, `data: {"type":"content_block_start","index":0,"content_block":{"type":"text","text":"done"}}

data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":10,"output_tokens":1}}

data: {"type":"message_stop"}

`)
	}))
	defer server.Close()
	options := newHostedOptions(t, server.URL)
	for _, label := range []string{"new session", "resumed session"} {
		warnings := ""
		options.Observe = func(event errand.Event) {
			if notice, ok := event.(errand.Notice); ok && notice.Kind == agent.Warning {
				warnings += notice.Text + "\n"
			}
		}
		options.Resume = runPromptAndClose(t, options).SessionID
		if expected := "so this prompt uses anthropic/" + availableID; !strings.Contains(warnings, expected) {
			t.Errorf("%s: expected a warning containing %q, actual %q", label, expected, warnings)
		}
	}
}

func TestBaseURLFlagDoesNotReceiveSessionProviderKey(t *testing.T) {
	server := llmtest.NewServer(llmtest.Say("done").Always())
	t.Cleanup(server.Close)
	options := newHostedOptions(t, server.URL)
	options.Model = "claude-haiku-4-5"
	options.Resume = runPromptAndClose(t, options).SessionID

	options.Model = ""
	options.BaseURL = server.URL
	runPromptAndClose(t, options)
	if actual := server.Requests()[1].API; actual != llmtest.Chat {
		t.Errorf("API of the resumed request: expected %s, actual %s", llmtest.Chat, actual)
	}
}
