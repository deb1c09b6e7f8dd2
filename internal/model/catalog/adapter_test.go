package catalog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

// resolveOnServer resolves name with its provider redirected to a strict server.
func resolveOnServer(t *testing.T, name string) (llm.Model, *llmtest.Server) {
	t.Helper()
	server := llmtest.NewServer(llmtest.Say("OK").Always())
	t.Cleanup(server.Close)
	resolver := newResolver(t, name, "ERRAND_API_KEY=dummy")
	resolver.Settings.BaseURL = server.URL
	return mustResolve(t, resolver, name), server
}

// sendRequest sends req with a default prompt, and returns what the server received.
func sendRequest(t *testing.T, model llm.Model, server *llmtest.Server, req llm.Request) *llmtest.Request {
	t.Helper()
	req.Messages = append(req.Messages, llm.UserText("Hello."))
	if _, err := model.Provider.Stream(t.Context(), &req, nil); err != nil {
		t.Fatalf("%s with effort %q: expected no error, got %v", model.Name, req.Reasoning, err)
	}
	requests := server.Requests()
	return requests[len(requests)-1]
}

func TestVendorsAcceptEveryOptionCombination(t *testing.T) {
	names := []string{"anthropic/claude-sonnet-9", "openai/gpt-9", "google/gemini-2.5-pro"}
	for _, provider := range []string{"anthropic", "openai", "zai", "moonshot"} {
		for id := range listTableIDs(provider) {
			names = append(names, provider+"/"+id)
		}
	}
	for _, name := range names {
		model, server := resolveOnServer(t, name)
		for _, effort := range []llm.Effort{"", llm.EffortOff, llm.EffortMax} {
			sendRequest(t, model, server, llm.Request{Reasoning: effort, MaxTokens: model.DefaultMaxTokens})
			sendRequest(t, model, server, llm.Request{Reasoning: effort, MaxTokens: 2 * model.MaxOutput, Temperature: new(0.5)})
		}
	}
}

func TestRequestOptionsByModel(t *testing.T) {
	temperature := llm.Request{Temperature: new(0.5)}
	effortOff := llm.Request{Reasoning: llm.EffortOff}
	effortMax := llm.Request{Reasoning: llm.EffortMax}
	cacheKey := llm.Request{CacheKey: "session"}
	for _, test := range []struct {
		name string
		req  llm.Request
		// expected is a substring of the headers and body, or is absent if it starts with "!".
		expected string
	}{
		{"anthropic/claude-opus-4-6", llm.Request{}, `{"type":"adaptive","display":"summarized"},"output_config":{"effort":"medium"}`},
		{"anthropic/claude-opus-4-6", temperature, `"temperature":0.5`},
		{"sonnet", temperature, `"effort":"medium"`},
		{"openrouter/anthropic/claude-fable-5", temperature, "!temperature"},
		{"openai/gpt-5.4", llm.Request{}, `"effort":"medium"`},
		{"openai/gpt-5.4", temperature, `"temperature":0.5`},
		{"openai/gpt-4.1", temperature, `"temperature":0.5`},
		{"compat/gpt-5.4", llm.Request{}, "!effort"},
		{"gpt", llm.Request{NoCache: true}, `"mode":"explicit"`},
		{"google/gemini-4-neon", llm.Request{}, `"includeThoughts":true`},
		{"zai/glm-5.3", effortOff, `"reasoning_effort":"low","thinking":{"type":"enabled","clear_thinking":false}`},
		{"zai/glm-5.3", llm.Request{Tools: []llm.ToolSpec{{Name: "f"}}}, `"tool_stream":true`},
		{"deepseek/deepseek-flash", effortMax, `"reasoning_effort":"max","thinking":{"type":"enabled"}`},
		{"deepseek/deepseek-flash", effortOff, `"thinking":{"type":"disabled"}`},
		{"moonshot/kimi-k2.6", effortOff, `"thinking":{"type":"disabled"}`},
		{"moonshot/kimi-k3", effortMax, `"reasoning_effort":"max"`},
		{"together/zai-org/GLM-5.2", effortOff, `"reasoning":{"enabled":false}`},
		{"mistral/mistral-large-latest", cacheKey, `"prompt_cache_key":"session"`},
		{"xai", cacheKey, "X-Grok-Conv-Id:[session]"},
		{"openrouter", cacheKey, "X-Session-Id:[session]"},
		{"fireworks", cacheKey, "X-Session-Affinity:[session]"},
		// 131,072 tokens of window, less the estimate for 300,000 bytes.
		{"groq", llm.Request{MaxTokens: 60_000, System: strings.Repeat("x", 300_000-len("Hello."))}, `"max_tokens":31072`},
	} {
		model, server := resolveOnServer(t, test.name)
		receivedRequest := sendRequest(t, model, server, test.req)
		actual := fmt.Sprint(receivedRequest.Header, string(receivedRequest.Body))
		if substring, isAbsent := strings.CutPrefix(test.expected, "!"); strings.Contains(actual, substring) == isAbsent {
			t.Errorf("%s: expected %s, got %.600s", test.name, test.expected, actual)
		}
	}
}

func TestDefaultMaxTokens(t *testing.T) {
	for name, expected := range map[string]int{
		"opus": 128_000, "anthropic/claude-haiku-4-5": 64_000, "anthropic/unlisted": 32_000, "bedrock": 32_000,
		"groq": 4096, "cerebras": 16_384, "together": 65_536, "together/unlisted": 8192,
		"mistral/codestral-2508": 8192, "google": 65_536, "openai": 0, "compat/unlisted": 0,
	} {
		model, _ := resolveOnServer(t, name)
		if model.DefaultMaxTokens != expected {
			t.Errorf("%s: expected %d, got %d", name, expected, model.DefaultMaxTokens)
		}
	}
}

func TestCacheTTLSelection(t *testing.T) {
	intervals := []time.Duration{0, time.Minute, 2 * time.Hour, 6 * time.Minute, time.Minute}
	for setting, expected := range map[CacheTTL][]bool{
		"":               {false, false, false, true, true},
		CacheFiveMinutes: {false, false, false, false, false},
		CacheOneHour:     {true, true, true, true, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			settings := Settings{Providers: map[string]Provider{"anthropic": {CacheTTL: setting}}}
			p, _ := settings.findPreset("anthropic")
			provider := llmtest.NewProvider(llmtest.Say("OK").Always())
			adapter := newRequestAdapter(provider, route{providerPreset: p}, describeModel(route{providerPreset: p}, p.roles.Standard))
			req := &llm.Request{Messages: []*llm.Message{llm.UserText("Hello.")}}
			var actual []bool
			for i, interval := range intervals {
				time.Sleep(interval) // The clock is fake.
				if _, err := adapter.Stream(t.Context(), req, nil); err != nil {
					t.Fatal(err)
				}
				actual = append(actual, provider.Requests()[i].LongCache)
			}
			if !slices.Equal(actual, expected) {
				t.Errorf("cacheTtl %q: expected LongCache %v, got %v", setting, expected, actual)
			}
		})
	}
}

func TestQuotaCodesApplyToOneProvider(t *testing.T) {
	for name, expected := range map[string]llm.ErrorKind{"zai": llm.Forbidden, "deepseek": llm.RateLimited} {
		server := llmtest.NewServer(llmtest.Status(429).Body(`{"error":{"message":"Plan expired","code":"1309"}}`))
		defer server.Close()
		resolver := newResolver(t, name, "ERRAND_API_KEY=dummy")
		resolver.Settings.BaseURL = server.URL
		req := &llm.Request{Messages: []*llm.Message{llm.UserText("Hello.")}}
		if _, err := mustResolve(t, resolver, name).Provider.Stream(t.Context(), req, nil); !hasErrorKind(err, expected) {
			t.Errorf("%s: expected an error of kind %s, got %#v", name, expected, err)
		}
	}
}

func TestUnverifiedOrganizationGetsNoReasoningSummaries(t *testing.T) {
	rejection := &llm.Error{Kind: llm.Rejected, Status: 400, Message: "Your organization must be verified to generate reasoning summaries."}
	server := llmtest.NewServer(llmtest.Fail(rejection), llmtest.Say("OK").Always())
	t.Cleanup(server.Close)
	resolver := newResolver(t, "openai/gpt-5.4", "ERRAND_API_KEY=dummy")
	resolver.Settings.BaseURL = server.URL
	model := mustResolve(t, resolver, resolver.Main)
	sendRequest(t, model, server, llm.Request{})
	sendRequest(t, model, server, llm.Request{})
	var hasSummary []bool
	for _, request := range server.Requests() {
		hasSummary = append(hasSummary, strings.Contains(string(request.Body), `"summary":"auto"`))
	}
	assertEqual(t, "requests for summaries", fmt.Sprint(hasSummary), "[true false false]")
}
