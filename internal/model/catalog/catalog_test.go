package catalog

import (
	"cmp"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
)

// newResolver returns a resolver whose environment is env, formatted as "NAME=value
// NAME=value". By default OLLAMA_HOST is a test server that responds with 404.
func newResolver(t testing.TB, mainModel, env string) *Resolver {
	notFoundServer := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(notFoundServer.Close)
	vars := map[string]string{"OLLAMA_HOST": notFoundServer.URL}
	for pair := range strings.FieldsSeq(env) {
		name, value, _ := strings.Cut(pair, "=")
		vars[name] = value
	}
	r := &Resolver{Main: mainModel, Getenv: func(name string) string { return vars[name] }}
	t.Cleanup(r.Close)
	return r
}

func mustResolve(t *testing.T, r *Resolver, name string) llm.Model {
	t.Helper()
	model, err := r.Resolve(t.Context(), name)
	if err != nil {
		t.Fatalf("%q: expected no error, got %v", name, err)
	}
	return model
}

func assertEqual[T comparable](t *testing.T, label string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: expected %v, got %v", label, expected, actual)
	}
}

func TestModelNameResolution(t *testing.T) {
	const keyVariables = "ANTHROPIC_API_KEY=a OPENAI_API_KEY=o OPENROUTER_API_KEY=r GEMINI_API_KEY=g"
	for name, expected := range map[string]string{
		"":                         "anthropic/claude-sonnet-5-6",
		"auto":                     "anthropic/claude-sonnet-5-6",
		"Opus":                     "anthropic/claude-opus-5-6",
		"opus[1m]":                 "anthropic/claude-opus-5-6",
		"claude-opus-5[1m]":        "anthropic/claude-opus-5",
		"gpt-4o":                   "openai/gpt-4o",
		"claude-sonnet-9":          "anthropic/claude-sonnet-9",
		"OpenAI/not-yet-made":      "openai/not-yet-made",
		"openai":                   "openai/gpt-6.2-sol",
		"gemini/gemini-2.5-pro":    "google/gemini-2.5-pro",
		"openrouter/openai/gpt-4o": "openrouter/openai/gpt-4o",
		"bedrock/a.b-v1:0":         "bedrock/a.b-v1:0",
	} {
		if actual := mustResolve(t, newResolver(t, name, keyVariables), name).Name; actual != expected {
			t.Errorf("%q: expected %s, got %s", name, expected, actual)
		}
	}
}

func TestOllamaNamesDoNotResolveToHostedProviders(t *testing.T) {
	r := newResolver(t, "", "OPENAI_API_KEY=o MISTRAL_API_KEY=m DEEPSEEK_API_KEY=d")
	for _, name := range []string{"mistral", "gpt-oss", "gpt-oss:20b", "deepseek-r1", "olmo2", "hf.co/a/b:Q4_0"} {
		if p, _ := r.splitModelName(name); p.name != "" && p.name != ollamaName {
			t.Errorf("%s: expected Ollama or no provider, got %s", name, p.name)
		}
	}
}

func TestErrorsIncludeHint(t *testing.T) {
	for _, c := range []struct {
		name, env string
		reason    agent.Reason
		hint      string
	}{
		{"", "", agent.NoModels, "ANTHROPIC_API_KEY"},
		{"", "HF_TOKEN=h AZURE_OPENAI_API_KEY=z", agent.NoModels, "OLLAMA_HOST"},
		{"opus", "OPENAI_API_KEY=o", agent.NotAuthenticated, "set ANTHROPIC_API_KEY or run `errand login anthropic`"},
		{"groq/x", "GROQ_API_KEY=“k”", agent.NotAuthenticated, "GROQ_API_KEY contains a non-ASCII or control character"},
		{"azure/x", "AZURE_OPENAI_ENDPOINT=https://x.example", agent.NotAuthenticated, "AZURE_OPENAI_API_KEY"},
		{"azure/x", "AZURE_OPENAI_API_KEY=z", agent.InvalidConfig, "AZURE_OPENAI_BASE_URL"},
		{"compat/x", "", agent.InvalidConfig, "--base-url"},
		{"openai/x", "OPENAI_BASE_URL=localhost:1", agent.InvalidConfig, "OPENAI_BASE_URL: must be"},
		{"sonet", "", agent.BadUsage, "did you mean sonnet?"},
		{"antropic/x", "", agent.BadUsage, "did you mean anthropic/x?"},
		{"qwen3:4b", "", agent.NoModels, "ollama pull qwen3:4b"},
		{"local", "", agent.NoModels, "llama-server"},
	} {
		_, err := newResolver(t, c.name, c.env).Resolve(t.Context(), c.name)
		if failure, ok := errors.AsType[*agent.Failure](err); !ok || failure.Reason != c.reason || !strings.Contains(failure.Message, c.hint) {
			t.Errorf("%q with %q: expected reason %v and a message containing %q, got %#v", c.name, c.env, c.reason, c.hint, err)
		}
	}
}

func TestAPIKeyRouting(t *testing.T) {
	const gatewayURL = "https://gateway.example/v1"
	for _, c := range []struct{ mainModel, name, baseURL, env, url, key string }{
		{mainModel: "openai/x", url: "https://api.openai.com/v1", key: "openai"},
		{mainModel: "groq/x", url: "https://api.groq.com/openai/v1", key: "stored"},
		{mainModel: "openai/x", env: "OPENAI_BASE_URL=" + gatewayURL, url: gatewayURL, key: "openai"},
		{mainModel: "opus", env: "ANTHROPIC_BASE_URL=" + gatewayURL + " ANTHROPIC_AUTH_TOKEN=t", url: "https://gateway.example", key: "t"},
		{mainModel: "openai/x", env: "ERRAND_API_KEY=e", url: "https://api.openai.com/v1", key: "openai"},

		{mainModel: "gpt-4o", baseURL: gatewayURL, url: gatewayURL},
		{mainModel: "openai/gpt-oss-20b", baseURL: gatewayURL, url: gatewayURL},
		{mainModel: "groq/x", baseURL: gatewayURL, url: gatewayURL},
		{mainModel: "opus", baseURL: "http://localhost:4000", url: "http://localhost:4000", key: "anthropic"},
		{mainModel: "openai/x", baseURL: "http://[::1]:4000/v1", env: "ERRAND_API_KEY=e", url: "http://[::1]:4000/v1", key: "e"},
		{mainModel: "gpt-4o", baseURL: "http://127.0.0.1:4000/v1", url: "http://127.0.0.1:4000/v1"},
		{mainModel: "openai/x", baseURL: "http://localhost.example/v1", url: "http://localhost.example/v1"},
		{mainModel: "openai/x", baseURL: "http://10.0.0.7/v1", url: "http://10.0.0.7/v1"},
		{mainModel: "opus", baseURL: gatewayURL, url: "https://gateway.example"},
		{mainModel: "openai/x", baseURL: "http://api.openai.com/v1", url: "http://api.openai.com/v1"},
		{mainModel: "openai/x", baseURL: "https://api.openai.com/v2/", url: "https://api.openai.com/v2", key: "openai"},
		{mainModel: "x", baseURL: "https://gateway.example", env: "ERRAND_API_KEY=e", url: gatewayURL, key: "e"},

		{mainModel: "x", baseURL: "https://gateway.example?v=1", url: gatewayURL + "?v=1"},

		{mainModel: "x", name: "opus", baseURL: gatewayURL, env: "ERRAND_API_KEY=e", url: "https://api.anthropic.com", key: "anthropic"},
		{mainModel: "x", name: "gpt-4o", baseURL: gatewayURL, url: gatewayURL},
	} {
		r := newResolver(t, c.mainModel, "OPENAI_API_KEY=openai ANTHROPIC_API_KEY=anthropic "+c.env)
		r.Settings.BaseURL = c.baseURL
		r.Keys = map[string]string{"groq": "stored", "openai": "stored", "compat": "stored"}
		p, _ := r.splitModelName(cmp.Or(c.name, c.mainModel))
		if rt, err := r.resolveRoute(p); err != nil || rt.BaseURL != c.url || rt.APIKey != c.key {
			t.Errorf("%+v: expected key %q at %s, got key %q at %s (error: %v)", c, c.key, c.url, rt.APIKey, rt.BaseURL, err)
		}
	}
}

func TestCloudCredentialsAreNotSentToBaseURL(t *testing.T) {
	for _, name := range []string{"bedrock/x", "vertex/x"} {
		r := newResolver(t, name, "AWS_BEARER_TOKEN_BEDROCK=b")
		r.Settings.BaseURL = "https://gateway.example"
		if _, err := r.Resolve(t.Context(), name); err == nil {
			t.Errorf("%s: expected an error for cloud credentials with a base URL, got nil", name)
		}
	}
}

func TestTimeouts(t *testing.T) {
	for address, expected := range map[string]time.Duration{
		"https://gateway.example": hostedTimeout, "http://localhost:1": localNetworkTimeout, "http://192.168.1.2": localNetworkTimeout,
	} {
		r := newResolver(t, "x", "")
		r.Settings = Settings{BaseURL: address, IdleTimeout: 1.5}
		p, _ := r.splitModelName("x")
		if rt, _ := r.resolveRoute(p); rt.FirstByteTimeout != expected || rt.IdleTimeout != 1500*time.Millisecond {
			t.Errorf("%s: expected timeouts %v and 1.5s, got %v and %v", address, expected, rt.FirstByteTimeout, rt.IdleTimeout)
		}
	}
}

func TestBaseURLNormalization(t *testing.T) {
	for _, c := range []struct{ provider, path, expected string }{
		{"compat", "/", "/v1"},
		{"compat", "/api/v4/chat/completions", "/api/v4"},
		{"compat", "/chat/completions", ""},
		{"openai", "/v1/responses", "/v1"},
		{"anthropic", "/gateway/v1/messages", "/gateway"},
		{"groq", "", "/openai/v1"},
	} {
		p, _ := new(Settings).findPreset(c.provider)
		if actual := withAPIPath("http://a"+c.path, p); actual != "http://a"+c.expected {
			t.Errorf("%s with path %q: expected http://a%s, got %s", c.provider, c.path, c.expected, actual)
		}
	}
}

func TestOllamaHostFormats(t *testing.T) {
	for host, expected := range map[string]string{
		"box": "http://box:11434", "box:1": "http://box:1", ":1": "http://127.0.0.1:1", "0.0.0.0": "http://127.0.0.1:11434",
		"::1": "http://[::1]:11434", "https://box/ollama": "https://box/ollama", `"http://box:1"`: "http://box:1",
	} {
		if actual := parseOllamaHost(host); actual != expected {
			t.Errorf("%s: expected %s, got %s", host, expected, actual)
		}
	}
}

func TestModelInfoFromTable(t *testing.T) {
	r := newResolver(t, "haiku", "ANTHROPIC_API_KEY=a OPENAI_API_KEY=o OPENROUTER_API_KEY=r")
	r.Settings.ContextWindow = 5000
	haiku := mustResolve(t, r, "haiku")
	shortContextCost := haiku.Price.Cost(llm.Usage{Input: 100_000})
	longContextCost := haiku.Price.Cost(llm.Usage{Input: 200_000})
	assertEqual(t, "haiku: Window", haiku.Window, 5000)
	assertEqual(t, "haiku: Patches", haiku.Patches, false)
	assertEqual(t, "haiku: cost of 100,000 tokens", shortContextCost, 0.01)
	assertEqual(t, "haiku: cost of 200,000 tokens", longContextCost, 0.1)
	gpt := mustResolve(t, r, "gpt-5.1")
	assertEqual(t, "gpt: Window", gpt.Window, 400_000)
	assertEqual(t, "gpt: Patches", gpt.Patches, true)
	for _, name := range []string{"openai/not-yet-made", "openrouter/openrouter/auto"} {
		model := mustResolve(t, r, name)
		assertEqual(t, name+": Price", model.Price, nil)
		assertEqual(t, name+": Patches", model.Patches, false)
	}
}

func TestEveryRoleAndAliasHasAPrice(t *testing.T) {
	r := newResolver(t, "", "")
	names := []string{"fable", "opus", "sonnet", "haiku", "gpt"}
	for _, p := range builtInPresets() {
		if p.roles.Standard != "" {
			p.roles = p.resolveRoles()
			names = append(names, p.name+"/"+p.roles.Cheap, p.name+"/"+p.roles.Standard, p.name+"/"+p.roles.Strongest)
		}
	}
	for _, name := range names {
		p, id := r.splitModelName(name)
		if f := describeModel(route{providerPreset: p}, id); f.price == nil || f.contextWindow == 0 {
			t.Errorf("%s: expected a price and a context window, got %+v", name, f)
		}
	}
}

func TestRolesUseOneProvider(t *testing.T) {
	roles, err := newResolver(t, Auto, "OPENAI_API_KEY=o GROQ_API_KEY=g").Roles(t.Context())
	if expected := (Roles{"openai/gpt-6-luna", "openai/gpt-6.2-sol", "openai/gpt-6.3-astra"}); roles != expected {
		t.Errorf("expected %v, got %v (error: %v)", expected, roles, err)
	}
}

func TestCustomProvider(t *testing.T) {
	r := newResolver(t, "", "CORP_KEY=c")
	r.Settings = Settings{
		Providers: map[string]Provider{"corp": {BaseURL: "https://llm.example", APIKeyEnv: "CORP_KEY", Models: []string{"big", "small"}, ContextWindow: 9000}},
		Prices:    map[string]llm.Price{"corp/big": {Input: 3, Output: 15}},
	}
	defaultModel := mustResolve(t, r, "")
	assertEqual(t, "default: Name", defaultModel.Name, "corp/big")
	assertEqual(t, "default: Window", defaultModel.Window, 9000)
	assertEqual(t, "default: input price", defaultModel.Price.Input, 3)
	smallModel := mustResolve(t, r, "small")
	assertEqual(t, "small: Name", smallModel.Name, "corp/small")
	assertEqual(t, "small: Price", smallModel.Price, nil)
	if availableEntries := r.listAvailable(t.Context()); len(availableEntries) != 2 || availableEntries[1].Name != "corp/small" {
		t.Errorf("expected corp/big and corp/small, got %v", availableEntries)
	}
	for _, name := range []string{"CORP_KEY", "ERRAND_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AWS_SECRET_ACCESS_KEY"} {
		if !slices.Contains(r.Settings.KeyVariables(), name) {
			t.Errorf("expected KeyVariables to contain %s, got %v", name, r.Settings.KeyVariables())
		}
	}
}

func TestValidationErrorsNameTheKey(t *testing.T) {
	for key, settings := range map[string]Settings{
		"baseUrl":                 {BaseURL: "localhost:8080"},
		"idleTimeout":             {IdleTimeout: -1},
		"providers.a.baseUrl":     {Providers: map[string]Provider{"a": {}}},
		"providers.a.api":         {Providers: map[string]Provider{"a": {API: "soap"}}},
		"providers.groq.cacheTtl": {Providers: map[string]Provider{"groq": {CacheTTL: "2h"}}},
		"providers.local":         {Providers: map[string]Provider{"local": {}}},
		"providers.a.apiKeyEnv":   {Providers: map[string]Provider{"a": {BaseURL: "http://a", APIKeyEnv: "sk-123"}}},
		"providers.a.headers":     {Providers: map[string]Provider{"a": {BaseURL: "http://a", Headers: map[string]string{"X-Team:": "ci"}}}},
		"prices.half":             {Prices: map[string]llm.Price{"half": {Input: 3}}},
		"prices.m":                {Prices: map[string]llm.Price{"a-free-one": {}, "m": {Input: 1, Output: 1, Long: &llm.Price{Input: 1, Output: -1}}}},
	} {
		if err := settings.Validate(); err == nil || !strings.HasPrefix(err.Error(), key+":") {
			t.Errorf("expected an error that starts with %q, got %v", key, err)
		}
	}
}

func BenchmarkResolve(b *testing.B) {
	r := newResolver(b, "", "ZAI_API_KEY=z")
	for b.Loop() {
		if _, err := r.Resolve(b.Context(), "glm-5.4"); err != nil {
			b.Fatal(err)
		}
		r.Close()
	}
}

func TestAliasDoesNotOverwriteMainModelWindow(t *testing.T) {
	r := newResolver(t, expandAlias("opus"), "ANTHROPIC_API_KEY=a")
	r.Settings.ContextWindow = 5000
	mustResolve(t, r, r.Main)
	mustResolve(t, r, "opus")
	if contextWindow := mustResolve(t, r, r.Main).Window; contextWindow != 5000 {
		t.Errorf("Window: expected 5000, got %d", contextWindow)
	}
}
