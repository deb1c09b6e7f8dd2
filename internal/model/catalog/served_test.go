package catalog

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

// startMetadataServer serves replies by request path; the key for /api/show also includes the model
// name. Chat requests go to a scripted model that replies with steps.
func startMetadataServer(t *testing.T, replies map[string]string, steps ...llmtest.Step) (url string, model *llmtest.Server) {
	model = &llmtest.Server{}
	model.Add(steps...)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := r.URL.Path
		if strings.Contains(path, "/chat") {
			model.ServeHTTP(w, r)
			return
		}
		var showRequest struct{ Model string }
		if json.NewDecoder(r.Body).Decode(&showRequest) == nil {
			path += " " + showRequest.Model
		}
		if replies[path] == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, replies[path])
	}))
	t.Cleanup(server.Close)
	return server.URL, model
}

func newOllamaReplies() map[string]string {
	const info = `"model_info":{"general.architecture":"q","q.context_length":262144}`
	return map[string]string{
		"/api/version": `{"version":"0.24.0"}`,
		"/api/tags": `{"models":[{"name":"big:cloud","remote_host":"https://cloud.example"},` +
			`{"name":"embed:1"},{"name":"plain:1"},{"name":"tools:1"}]}`,
		"/api/show big:cloud": `{"capabilities":["completion","tools"],"remote_host":"https://cloud.example",` + info + `}`,
		"/api/show embed:1":   `{"capabilities":["embedding"]}`,
		"/api/show plain:1":   `{"capabilities":["completion"],"model_info":{"general.architecture":"l","l.context_length":8192}}`,
		"/api/show tools:1":   `{"capabilities":["completion","tools"],` + info + `}`,
		"/api/show tuned":     `{"parameters":"stop   \"x\"\nnum_ctx      65536",` + info + `}`,
	}
}

func sendTestRequest(t *testing.T, model llm.Model) (*llm.Reply, error) {
	return model.Provider.Stream(t.Context(), &llm.Request{
		Messages: []*llm.Message{llm.UserText("hi")},
		Tools:    []llm.ToolSpec{{Name: "Bash", Description: "Runs.", Schema: json.RawMessage(`{"type":"object"}`)}},
	}, nil)
}

func TestOllamaModels(t *testing.T) {
	url, _ := startMetadataServer(t, newOllamaReplies())
	for name, expected := range map[string]llm.Model{
		"":          {Name: "ollama/tools:1", Window: 32768, Price: &llm.Price{}},
		"plain:1":   {Name: "ollama/plain:1", Window: 8192, Price: &llm.Price{}},
		"tuned":     {Name: "ollama/tuned", Window: 65536, Price: &llm.Price{}},
		"big:cloud": {Name: "ollama/big:cloud", Window: 262144},
	} {
		actual := mustResolve(t, newResolver(t, name, "OLLAMA_HOST="+url), name)
		if actual.Name != expected.Name {
			t.Errorf("%q: expected name %q, got %q", name, expected.Name, actual.Name)
		}
		if actual.Window != expected.Window {
			t.Errorf("%q: expected context window %d, got %d", name, expected.Window, actual.Window)
		}
		if (actual.Price == nil) != (expected.Price == nil) {
			t.Errorf("%q: expected price %v, got %v", name, expected.Price, actual.Price)
		}
	}
}

func TestOllamaReceivesNumCtxThroughAnyProvider(t *testing.T) {
	url, server := startMetadataServer(t, newOllamaReplies(), llmtest.Say("hello").Always())
	for name, settings := range map[string]Settings{
		"tools:1":           {BaseURL: url + "/v1"},
		"mine/tools:1":      {Providers: map[string]Provider{"mine": {BaseURL: url + "/v1"}}},
		"openai/tools:1":    {},
		"anthropic/tools:1": {},
	} {
		r := newResolver(t, name, "OPENAI_BASE_URL="+url+"/v1 ANTHROPIC_BASE_URL="+url)
		r.Settings = settings
		r.Settings.ContextWindow = 50_000
		if _, err := sendTestRequest(t, mustResolve(t, r, name)); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		requests := server.Requests()
		sentRequest := requests[len(requests)-1]
		if sentRequest.API != llmtest.Ollama {
			t.Errorf("%s: expected API %s, got %s", name, llmtest.Ollama, sentRequest.API)
		}
		if expected := `"num_ctx":50000`; !strings.Contains(string(sentRequest.Body), expected) {
			t.Errorf("%s: expected a body that contains %s, got %s", name, expected, sentRequest.Body)
		}
	}
}

func TestTaggedIDDoesNotImplyOllama(t *testing.T) {
	url, server := startMetadataServer(t, nil, llmtest.Say("hello"))
	const name = "openrouter/a/b:free"
	if _, err := sendTestRequest(t, mustResolve(t, newResolver(t, name, "OPENROUTER_BASE_URL="+url), name)); err != nil {
		t.Fatal(err)
	}
	if actual := server.Requests()[0].API; actual != llmtest.Chat {
		t.Errorf("expected API %s, got %s", llmtest.Chat, actual)
	}
}

func TestModelWithoutToolSupportUsesGrammar(t *testing.T) {
	replies := newOllamaReplies()
	replies["/props"] = `{"chat_template_caps":{"supports_tools":false}}`
	for name, field := range map[string]string{"plain:1": `"format":{"anyOf"`, "llamacpp/m": `"response_format"`} {
		url, server := startMetadataServer(t, replies, llmtest.Say(`{"name":"Bash","arguments":{}}`))
		reply, err := sendTestRequest(t, mustResolve(t, newResolver(t, name, "OLLAMA_HOST="+url+" LLAMACPP_BASE_URL="+url), name))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if actual := len(reply.Message.Calls()); actual != 1 {
			t.Fatalf("%s: expected 1 tool call, got %d", name, actual)
		}
		sentRequest := server.Requests()[0]
		if len(sentRequest.Tools) > 0 {
			t.Errorf("%s: expected no tools in the request, got %v", name, sentRequest.Tools)
		}
		if !strings.Contains(string(sentRequest.Body), field) {
			t.Errorf("%s: expected a body that contains %s, got %s", name, field, sentRequest.Body)
		}
	}
}

func TestContextWindowComesFromServer(t *testing.T) {
	for provider, replies := range map[string]map[string]string{
		"llamacpp": {"/v1/models": `{"data":[{"id":"m"}]}`, "/props": `{"default_generation_settings":{"n_ctx":4096}}`},
		"vllm":     {"/v1/models": `{"data":[{"id":"m","max_model_len":4096}]}`},
		"lmstudio": {"/v1/models": `{"data":[{"id":"embedder"},{"id":"m"}]}`, "/api/v0/models/m": `{"loaded_context_length":4096}`},
	} {
		url, _ := startMetadataServer(t, replies)
		model := mustResolve(t, newResolver(t, provider, strings.ToUpper(provider)+"_BASE_URL="+url), provider)
		if expected := provider + "/m"; model.Name != expected {
			t.Errorf("expected name %q, got %q", expected, model.Name)
		}
		if model.Window != 4096 {
			t.Errorf("%s: expected context window 4096, got %d", provider, model.Window)
		}
		if model.Price == nil {
			t.Errorf("%s: expected a price, got nil", provider)
		}
	}
}

func TestStoppedServerIsUnreachable(t *testing.T) {
	stoppedServer := httptest.NewServer(nil)
	stoppedServer.Close()
	r := newResolver(t, "vllm/m", "VLLM_BASE_URL="+stoppedServer.URL)
	_, resolveErr := r.Resolve(t.Context(), r.Main)
	_, validateErr := r.ValidateKey(t.Context(), r.Main)
	for _, err := range []error{resolveErr, validateErr} {
		if !hasErrorKind(err, llm.Unreachable) {
			t.Fatalf("expected error kind %v, got %v", llm.Unreachable, err)
		}
		if expected := "start it, or set VLLM_BASE_URL"; !strings.Contains(err.Error(), expected) {
			t.Errorf("expected an error that contains %q, got %v", expected, err)
		}
	}
}

func TestValidateKeyReportsMissingLlamaServer(t *testing.T) {
	_, err := newResolver(t, "", "PATH="+t.TempDir()).ValidateKey(t.Context(), "local")
	if failure, ok := errors.AsType[*agent.Failure](err); !ok || failure.Reason != agent.NoModels {
		t.Fatalf("expected a failure with reason %v, got %v", agent.NoModels, err)
	}
	if !strings.Contains(err.Error(), "llama-server") {
		t.Errorf("expected an error that names llama-server, got %v", err)
	}
}

func TestEachProviderUsesItsWireAPI(t *testing.T) {
	for _, c := range []struct {
		name, urlVar, keyVar string
		api                  llmtest.API
	}{
		{"sonnet", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", llmtest.Anthropic},
		{"openai", "OPENAI_BASE_URL", "OPENAI_API_KEY", llmtest.Responses},
		{"azure/mine", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", llmtest.Responses},
		{"google", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", llmtest.Gemini},
		{"deepseek", "DEEPSEEK_BASE_URL", "DEEPSEEK_API_KEY", llmtest.Chat},
		{"groq", "GROQ_BASE_URL", "GROQ_API_KEY", llmtest.Chat},
		{"cerebras", "CEREBRAS_BASE_URL", "CEREBRAS_API_KEY", llmtest.Chat},
	} {
		server := (&llmtest.Server{Key: "right"}).Start(llmtest.Say("hello"))
		defer server.Close()
		env := c.urlVar + "=" + server.URL + " " + c.keyVar
		_, err := sendTestRequest(t, mustResolve(t, newResolver(t, c.name, env+"=wrong"), c.name))
		if !hasErrorKind(err, llm.Unauthenticated) || !strings.Contains(err.Error(), "came from "+c.keyVar) {
			t.Errorf("%s, request with an invalid key: expected an authentication error that names %s, got %v", c.name, c.keyVar, err)
		}
		_, err = newResolver(t, c.name, env+"=wrong").ValidateKey(t.Context(), c.name)
		if !hasErrorKind(err, llm.Unauthenticated) || !strings.Contains(err.Error(), "came from "+c.keyVar) {
			t.Errorf("%s, ValidateKey with an invalid key: expected an authentication error that names %s, got %v", c.name, c.keyVar, err)
		}
		if isAccepted, err := newResolver(t, c.name, env+"=right").ValidateKey(t.Context(), c.name); !isAccepted || err != nil {
			t.Errorf("%s, ValidateKey with a valid key: expected (true, nil), got (%t, %v)", c.name, isAccepted, err)
		}
		if actual := len(server.Requests()); actual != 1 {
			t.Errorf("%s: expected 1 completion request, got %d", c.name, actual)
		}
		if _, err = sendTestRequest(t, mustResolve(t, newResolver(t, c.name, env+"=right"), c.name)); err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		if sentRequests := server.Requests(); sentRequests[len(sentRequests)-1].API != c.api {
			t.Errorf("%s: expected API %s, got %s", c.name, c.api, sentRequests[len(sentRequests)-1].API)
		}
	}
}

func TestValidateKeyRequiresAuthenticatedResponse(t *testing.T) {
	// Each server accepts the key "right" and requires it for its authenticated path.
	type endpointPaths struct{ publicPath, authenticatedPath, restrictedPath string }
	for _, c := range []struct {
		provider, key string
		endpointPaths
		isAccepted bool
	}{
		{"deepseek", "wrong", endpointPaths{publicPath: "/v1/models"}, false},
		{"deepseek", "right", endpointPaths{}, false},
		{"openai", "right", endpointPaths{restrictedPath: "/v1/models"}, false},
		{"openrouter", "right", endpointPaths{publicPath: "/v1/models", authenticatedPath: "/v1/key"}, true},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch path := r.URL.Path; {
			case path == c.publicPath, path == c.authenticatedPath && r.Header.Get("Authorization") == "Bearer right":
				_, _ = io.WriteString(w, "{}")
			case path == c.authenticatedPath:
				w.WriteHeader(http.StatusUnauthorized)
			case path == c.restrictedPath:
				http.Error(w, `{"error":{"message":"Missing scopes: api.model.read"}}`, http.StatusUnauthorized)
			default:
				http.NotFound(w, r)
			}
		}))
		defer server.Close()
		prefix := strings.ToUpper(c.provider)
		r := newResolver(t, "", prefix+"_BASE_URL="+server.URL+" "+prefix+"_API_KEY="+c.key)
		if isAccepted, err := r.ValidateKey(t.Context(), c.provider+"/"); isAccepted != c.isAccepted || err != nil {
			t.Errorf("%+v: expected (%t, nil), got (%t, %v)", c, c.isAccepted, isAccepted, err)
		}
	}
}
