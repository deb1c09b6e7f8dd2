package suite

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/anthropic"
	"github.com/errand/errand/llm/gemini"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/internal/wire"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/llm/ollama"
	"github.com/errand/errand/llm/openai"
)

// captureRequest returns the URL, headers and body that the provider for config sends
// for req.
func captureRequest(t *testing.T, config any, req *llm.Request) string {
	stub := new(recording.StubTransport)
	endpoint := stub.Endpoint()
	endpoint.BaseURL = "" // The stub transport has no network access, so the default URLs are safe.
	var p llm.Provider
	switch c := config.(type) {
	case anthropic.Config:
		c.Endpoint = endpoint
		c.Model = "m"
		p = anthropic.New(c)
	case openai.ResponsesConfig:
		c.Endpoint = endpoint
		c.Model = "m"
		p = openai.NewResponses(c)
	case openai.ChatConfig:
		c.Endpoint = endpoint
		c.Model = "m"
		p = openai.NewChat(c)
	case gemini.Config:
		c.Endpoint = endpoint
		c.Model = "m"
		p = gemini.New(c)
	case ollama.Config:
		c.Endpoint = stub.Endpoint()
		c.Model = "m"
		p = ollama.New(c)
	}
	_, _ = p.Stream(t.Context(), req, nil)
	if !json.Valid(stub.RequestBody) {
		t.Fatalf("expected a JSON request body, got %s", stub.RequestBody)
	}
	var header strings.Builder
	_ = stub.Request.Header.Write(&header)
	return stub.Request.URL.String() + "\n" + header.String() + string(stub.RequestBody)
}

func TestRequestCompatibilityOptions(t *testing.T) {
	const effortOff = llm.EffortOff
	const effortMedium = llm.EffortMedium
	const effortMax = llm.EffortMax
	lowHigh := []llm.Effort{llm.EffortLow, llm.EffortHigh}
	for _, test := range []struct {
		config   any
		effort   llm.Effort
		expected string // Substrings separated by "|". A "!" prefix means that it must be absent.
	}{
		{anthropic.Config{}, "", `https://api.anthropic.com/v1/messages|X-Api-Key: dummy|Anthropic-Version: 2023-06-01|!thinking|!temperature`},
		{anthropic.Config{Bearer: true, NoCache: true}, effortOff, `Authorization: Bearer dummy|!X-Api-Key|!cache_control|"thinking":{"type":"disabled"}`},
		{anthropic.Config{Efforts: lowHigh}, effortMax, `{"type":"adaptive","display":"summarized"},"output_config":{"effort":"high"}`},
		{anthropic.Config{Thinking: anthropic.ThinkingAlways}, effortOff, `"effort":"low"|!disabled`},
		{anthropic.Config{Thinking: anthropic.ThinkingBudget}, effortMax, `"max_tokens":4000|{"type":"enabled","budget_tokens":3000}|!output_config`},
		{anthropic.Config{Thinking: anthropic.ThinkingNone}, effortMax, `!thinking`},

		{openai.ResponsesConfig{}, "", `https://api.openai.com/v1/responses|Bearer dummy|"store":false|encrypted_content|"prompt_cache_key":"k"|"strict":false|!effort`},
		{openai.ResponsesConfig{KeyHeader: "api-key"}, effortOff, `Api-Key: dummy|!Authorization|"reasoning":{"effort":"none"}`},
		{openai.ResponsesConfig{Efforts: lowHigh}, effortMedium, `"reasoning":{"effort":"high","summary":"auto"}`},
		{openai.ResponsesConfig{NoReasoning: true}, effortMax, `!reasoning`},

		{openai.ChatConfig{}, "", `"max_tokens":4000|include_usage|"json_schema":{"name":"reply"|!cache|!reasoning`},
		{openai.ChatConfig{MaxCompletionTokens: true, CacheKey: true}, effortMedium, `"max_completion_tokens":4000|!max_tokens|prompt_cache_key|"reasoning_effort":"medium"`},
		{openai.ChatConfig{Effort: openai.EffortObject, CacheMarkers: true}, effortOff, `"reasoning":{"effort":"none"}|"Be brief."` + wire.CacheMarker + `|Last."` + wire.CacheMarker},
		{openai.ChatConfig{Effort: openai.EffortSwitch, Echo: openai.EchoAlways}, effortMax, `"thinking":{"type":"enabled"}|"reasoning_content":""`},
		{openai.ChatConfig{Effort: openai.EffortTemplate}, effortOff, `"enable_thinking":false`},
		{openai.ChatConfig{Effort: openai.EffortIgnored, NoStreamOptions: true, NoUserAfterTool: true}, effortMax, `!effort|!stream_options|"Noted."},{"role":"user"`},

		{gemini.Config{}, "", `googleapis.com/v1beta/models/m:streamGenerateContent?alt=sse|X-Goog-Api-Key: dummy|skip_thought_signature|!thinkingConfig|!"id"`},
		{gemini.Config{}, effortMax, `{"includeThoughts":true,"thinkingLevel":"HIGH"}`},
		{gemini.Config{}, effortOff, `{"thinkingLevel":"LOW"}`},
		{gemini.Config{Thinking: gemini.ThinkingBudget}, effortOff, `{"thinkingBudget":0}|!skip_thought_signature|}}},{"functionResponse"|}}}]},{"role":"user","parts":[{"inlineData"`},
		{gemini.Config{Thinking: gemini.ThinkingBudget, Efforts: lowHigh}, effortOff, `{"thinkingBudget":2048}`},

		{ollama.Config{Window: 8192}, "", `/api/chat|"truncate":false,"shift":false|"num_ctx":8192,"num_predict":4000|"format":{|!think`},
		{ollama.Config{}, effortOff, `"think":false`},
		{ollama.Config{Thinking: ollama.ThinkingLevel}, effortMax, `"think":"high"`},
	} {
		req := recording.NewEdgeCaseRequest()
		req.Reasoning = test.effort
		req.MaxTokens = 4000
		req.CacheKey = "k"
		req.ReplySchema = json.RawMessage(`{"type":"object"}`)
		assertContains(t, captureRequest(t, test.config, req), strings.Split(test.expected, "|")...)
	}
}

func TestShortCallIDsMatchResults(t *testing.T) {
	body := captureRequest(t, openai.ChatConfig{ShortCallIDs: true}, recording.NewEdgeCaseRequest())
	ids := regexp.MustCompile(`id":"([a-zA-Z0-9]{9})"`).FindAllString(body, -1)
	assertEqual(t, "id count", len(ids), 6)
	if !t.Failed() {
		assertEqual(t, "ids of results", ids[3:], ids[:3])
	}
}

func TestCacheMarkersAreOnLastTwoUserTurns(t *testing.T) {
	req := &llm.Request{System: "System"}
	for _, text := range []string{"One", "Two", "Three"} {
		req.Messages = append(req.Messages, llm.UserText(text), &llm.Message{Role: llm.Assistant, Blocks: llm.Blocks("Yes")})
	}
	req.Messages = req.Messages[:5]
	for _, config := range []any{anthropic.Config{}, openai.ChatConfig{CacheMarkers: true}} {
		markedTexts := regexp.MustCompile(`\w+",.cache`).FindAllString(captureRequest(t, config, req), -1)
		assertEqual(t, "blocks with cache markers", markedTexts, []string{`System","cache`, `Two","cache`, `Three","cache`})
	}
}

func TestBudgetThinkingStartsOnlyInNewTurn(t *testing.T) {
	req := recording.NewEdgeCaseRequest()
	req.Reasoning = llm.EffortLow
	req.Messages = req.Messages[:len(req.Messages)-2]
	assertContains(t, captureRequest(t, anthropic.Config{Thinking: anthropic.ThinkingBudget}, req), "!thinking")

	server, endpoint := startServer(t, newTwoCallStep(), llmtest.Call("bare", "{}"), llmtest.Say("Done."))
	p := anthropic.New(anthropic.Config{Endpoint: endpoint, Model: "m", Thinking: anthropic.ThinkingBudget})
	req = newHelloRequest()
	req.Reasoning = llm.EffortLow
	for i := range 3 {
		req = buildNextRequest(req, mustStream(t, p, req))
		assertContains(t, server.Requests()[i].Body, `"budget_tokens":2048`)
	}
}

func TestSchemaRoots(t *testing.T) {
	for schema, expected := range map[string]string{
		``:                                  `{"properties":{},"type":"object"}`,
		`{"type":"object","properties":{}}`: `{"type":"object","properties":{}}`,
		`{"required":["a"],"oneOf":[{"properties":{"a":{"const":1}}},{"properties":{"a":{"const":2},"b":{}}}]}`: `{"properties":{"a":{"anyOf":[{"const":1},{"const":2}]},"b":{}},"required":["a"],"type":"object"}`,
	} {
		assertEqual(t, schema, string(wire.NormalizeSchema(json.RawMessage(schema))), expected)
	}
	req := newHelloRequest()
	req.Tools = []llm.ToolSpec{{Name: "bad", Schema: json.RawMessage(`{`)}}
	_, err := newProvider(llmtest.Chat, new(recording.StubTransport).Endpoint()).Stream(t.Context(), req, nil)
	assertContains(t, err.Error(), "cannot encode the request")
}

func TestBaseURLNormalization(t *testing.T) {
	for _, test := range []struct {
		api            llmtest.API
		base, expected string
	}{
		{llmtest.Anthropic, "/proxy/v1/", "/proxy/v1/messages"},
		{llmtest.Chat, "/v1/?api-version=preview", "/v1/chat/completions?api-version=preview"},
		{llmtest.Gemini, "/v1beta", "/v1beta/models/m:streamGenerateContent?alt=sse"},
		{llmtest.Ollama, "/v1", "/api/chat"},
	} {
		stub := new(recording.StubTransport)
		endpoint := stub.Endpoint()
		endpoint.BaseURL += test.base
		endpoint.APIKey = dummyKey + "\r\n"
		endpoint.Header = http.Header{"x-team": {"a"}}
		_, _ = newProvider(test.api, endpoint).Stream(t.Context(), newHelloRequest(), nil)
		assertEqual(t, "URL", stub.Request.URL.RequestURI(), test.expected)
		assertEqual(t, "header", stub.Request.Header.Get("X-Team"), "a")
	}
}
