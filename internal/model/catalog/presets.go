package catalog

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/errand/errand/llm/openai"
)

// Provider names that the code references.
const (
	azureName   = "azure"
	bedrockName = "bedrock"
	vertexName  = "vertex"
	ollamaName  = "ollama"
	compatName  = "compat"
	localName   = "local"

	openRouterName = "openrouter"
)

// Values of preset.maxTokens.
const (
	// modelMaxTokens selects the model's own output limit.
	modelMaxTokens = math.MaxInt
	// hostedMaxTokens is sufficient for long reasoning followed by a large file.
	hostedMaxTokens = 65_536
	// reservedMaxTokens is for hosts that reserve credit or quota by the limit.
	reservedMaxTokens = 32_000
)

// providerPreset is the static configuration of a provider.
type providerPreset struct {
	name string
	api  API
	// url is the default base URL. In urlVars and keyVars, the first variable that is set
	// takes precedence.
	url     string
	urlVars []string
	keyVars []string
	// roles holds model ids, without the provider prefix. In a built-in preset, "*"
	// stands for the highest version in the table; [Settings.findPreset] resolves it.
	roles Roles
	// maxTokens is the default output limit, if the model's own is not lower. It is
	// zero for OpenAI and Azure, which default to the model's limit but count an
	// explicit one against the rate limit.
	maxTokens   int
	chatOptions openai.ChatConfig
	// apiPath is appended to a base URL that has no path. It defaults to "/v1".
	apiPath string
	// keyPath is a free endpoint that requires a key, for providers whose model listing
	// is public.
	keyPath string

	// isVendor is set if the provider's models can be named without the provider prefix.
	isVendor bool
	// hostsOpenModels is set for hosts of open-weight models, whose tool calls may need repair.
	hostsOpenModels bool
	// selfHosted servers are free, have longer timeouts, and are queried for model
	// metadata.
	selfHosted bool
	// isKeyless providers do not require an API key.
	isKeyless bool
	// isExplicitOnly providers are never the default, because their key has other uses.
	isExplicitOnly bool

	headers       map[string]string
	models        []string
	contextWindow int
	cacheTTL      CacheTTL
}

// builtInPresets lists the providers in order of precedence for the default model.
var builtInPresets = sync.OnceValue(func() []providerPreset {
	return []providerPreset{{
		name: "anthropic", api: Anthropic, url: "https://api.anthropic.com", isVendor: true,
		urlVars: []string{"ANTHROPIC_BASE_URL"}, keyVars: []string{anthropicToken, "ANTHROPIC_API_KEY"},
		roles: Roles{"claude-haiku-*", "claude-sonnet-*", "claude-fable-*"}, maxTokens: modelMaxTokens,
	}, {
		name: "openai", api: Responses, url: "https://api.openai.com/v1", isVendor: true,
		urlVars: []string{"OPENAI_BASE_URL", "OPENAI_API_BASE"}, keyVars: []string{"OPENAI_API_KEY"},
		roles:       Roles{"gpt-*-luna", "gpt-*-sol", "gpt-*-astra"},
		chatOptions: openai.ChatConfig{MaxCompletionTokens: true, CacheKey: true},
	}, {
		name: "google", api: Gemini, url: "https://generativelanguage.googleapis.com", isVendor: true,
		urlVars: []string{"GOOGLE_GEMINI_BASE_URL"}, keyVars: []string{"GEMINI_API_KEY", "GOOGLE_API_KEY"},
		roles: Roles{"gemini-*-flash-lite", "gemini-*-neon", "gemini-*-carbon"}, maxTokens: modelMaxTokens,
	}, {
		name: openRouterName, api: Chat, url: "https://openrouter.ai/api/v1", keyPath: "/key",
		urlVars: []string{"OPENROUTER_BASE_URL"}, keyVars: []string{"OPENROUTER_API_KEY"},
		roles: Roles{"anthropic/claude-haiku-*", "anthropic/claude-sonnet-*", "anthropic/claude-fable-*"}, maxTokens: hostedMaxTokens,
		chatOptions: openai.ChatConfig{Effort: openai.EffortObject, AffinityHeader: "X-Session-Id"},
	}, {
		name: "deepseek", api: Chat, url: "https://api.deepseek.com", isVendor: true,
		urlVars: []string{"DEEPSEEK_BASE_URL"}, keyVars: []string{"DEEPSEEK_API_KEY"},
		roles: Roles{"deepseek-flash", "deepseek-flash", "deepseek-v*-pro"}, maxTokens: hostedMaxTokens,
		chatOptions: openai.ChatConfig{Effort: openai.EffortSwitchAndField, Echo: openai.EchoAlways},
	}, {
		name: "xai", api: Chat, url: "https://api.x.ai/v1", isVendor: true,
		urlVars: []string{"XAI_BASE_URL"}, keyVars: []string{"XAI_API_KEY"},
		roles: Roles{"grok-4.3", "grok-*", "grok-*"}, maxTokens: hostedMaxTokens,
		chatOptions: openai.ChatConfig{ReasoningBilledApart: true, AffinityHeader: "X-Grok-Conv-Id"},
	}, {
		name: "mistral", api: Chat, url: "https://api.mistral.ai/v1", isVendor: true,
		urlVars: []string{"MISTRAL_BASE_URL"}, keyVars: []string{"MISTRAL_API_KEY"},
		roles: Roles{"mistral-small-latest", "mistral-large-latest", "mistral-large-latest"}, maxTokens: hostedMaxTokens,
		chatOptions: openai.ChatConfig{
			ShortCallIDs: true, NoUserAfterTool: true, NoStreamOptions: true, Echo: openai.EchoNever,
			CacheKey: true, AffinityHeader: "X-Affinity",
		},
	}, {
		name: "moonshot", api: Chat, url: "https://api.moonshot.ai/v1", isVendor: true,
		urlVars: []string{"MOONSHOT_BASE_URL"}, keyVars: []string{"MOONSHOT_API_KEY"},
		roles: Roles{"kimi-k*-code", "kimi-k*-pro", "kimi-k*-pro"}, maxTokens: reservedMaxTokens,
		chatOptions: openai.ChatConfig{Echo: openai.EchoAlways},
	}, {
		name: "zai", api: Chat, url: "https://api.z.ai/api/paas/v4", isVendor: true,
		urlVars: []string{"ZAI_BASE_URL"}, keyVars: []string{"ZAI_API_KEY"},
		roles: Roles{"glm-*-flash", "glm-*", "glm-*"}, maxTokens: hostedMaxTokens,
		chatOptions: openai.ChatConfig{
			Effort: openai.EffortSwitchAndField, PreserveThinking: true, ToolStream: true,
			QuotaCodes: strings.Fields("1113 1308 1309 1310 1311 1313 1314 1315 1316 1317 1318 1319 1320 1321"),
		},
	}, {
		name: "groq", api: Chat, url: "https://api.groq.com/openai/v1", apiPath: "/openai/v1", hostsOpenModels: true,
		urlVars: []string{"GROQ_BASE_URL"}, keyVars: []string{"GROQ_API_KEY"},
		roles: Roles{"openai/gpt-oss-20b", "openai/gpt-oss-120b", "openai/gpt-oss-120b"},
		// The limit counts against the tokens per minute, of which the free tier has 8,000.
		maxTokens:   4096,
		chatOptions: openai.ChatConfig{Echo: openai.EchoNever},
	}, {
		name: "cerebras", api: Chat, url: "https://api.cerebras.ai/v1", hostsOpenModels: true,
		urlVars: []string{"CEREBRAS_BASE_URL"}, keyVars: []string{"CEREBRAS_API_KEY"},
		roles: Roles{"gpt-oss-120b", "gpt-oss-120b", "gpt-oss-120b"},
		// The limit counts against the tokens per minute.
		maxTokens:   16_384,
		chatOptions: openai.ChatConfig{MaxCompletionTokens: true},
	}, {
		name: "together", api: Chat, url: "https://api.together.ai/v1", hostsOpenModels: true,
		urlVars: []string{"TOGETHER_BASE_URL"}, keyVars: []string{"TOGETHER_API_KEY"},
		roles: Roles{"zai-org/GLM-*-Flash", "zai-org/GLM-*", "moonshotai/Kimi-K*-Pro"}, maxTokens: hostedMaxTokens,
		chatOptions: openai.ChatConfig{Effort: openai.EffortIgnored},
	}, {
		name: "fireworks", api: Chat, url: "https://api.fireworks.ai/inference/v1", hostsOpenModels: true,
		urlVars: []string{"FIREWORKS_BASE_URL"}, keyVars: []string{"FIREWORKS_API_KEY"},
		roles: Roles{
			"accounts/fireworks/models/glm-*-flash", "accounts/fireworks/models/glm-*",
			"accounts/fireworks/models/kimi-k*-pro",
		},
		maxTokens:   hostedMaxTokens,
		chatOptions: openai.ChatConfig{AffinityHeader: "X-Session-Affinity"},
	}, {
		name: "huggingface", api: Chat, url: "https://router.huggingface.co/v1", hostsOpenModels: true, isExplicitOnly: true,
		keyVars: []string{"HF_TOKEN"},
		roles:   Roles{"zai-org/GLM-*-Flash", "zai-org/GLM-*", "moonshotai/Kimi-K*-Pro"}, maxTokens: reservedMaxTokens,
	}, {
		name: azureName, api: Responses, apiPath: "/openai/v1",
		urlVars: []string{"AZURE_OPENAI_BASE_URL", "AZURE_OPENAI_ENDPOINT"}, keyVars: []string{"AZURE_OPENAI_API_KEY", azureToken},
		roles:       Roles{"gpt-*-luna", "gpt-*-sol", "gpt-*-astra"},
		chatOptions: openai.ChatConfig{KeyHeader: "api-key", MaxCompletionTokens: true},
	}, {
		name: foundryName, api: Anthropic,
		urlVars: []string{"ANTHROPIC_FOUNDRY_BASE_URL"}, keyVars: []string{foundryToken, "ANTHROPIC_FOUNDRY_API_KEY"},
		roles: Roles{"claude-haiku-*", "claude-sonnet-*", "claude-fable-*"}, maxTokens: modelMaxTokens,
	}, {
		name: bedrockName, api: Anthropic, isKeyless: true,
		urlVars: []string{"ANTHROPIC_BEDROCK_BASE_URL"}, keyVars: []string{"AWS_BEARER_TOKEN_BEDROCK"},
		roles:     Roles{"global.anthropic.claude-haiku-*", "global.anthropic.claude-sonnet-*", "global.anthropic.claude-fable-*"},
		maxTokens: reservedMaxTokens,
	}, {
		name: vertexName, api: Anthropic, isKeyless: true, isExplicitOnly: true,
		urlVars: []string{"ANTHROPIC_VERTEX_BASE_URL", "GOOGLE_VERTEX_BASE_URL"}, keyVars: []string{"GOOGLE_OAUTH_ACCESS_TOKEN"},
		roles: Roles{"claude-haiku-*", "claude-sonnet-*", "claude-fable-*"}, maxTokens: modelMaxTokens,
	}, {
		name: ollamaName, api: Ollama, url: "http://127.0.0.1:11434", hostsOpenModels: true, selfHosted: true, isKeyless: true,
		urlVars: []string{"OLLAMA_HOST"}, keyVars: []string{"OLLAMA_API_KEY"},
	}, {
		name: "llamacpp", api: Chat, url: "http://127.0.0.1:8080/v1", hostsOpenModels: true, selfHosted: true, isKeyless: true,
		urlVars: []string{"LLAMACPP_BASE_URL"}, keyVars: []string{"LLAMA_API_KEY"},
		chatOptions: openai.ChatConfig{Effort: openai.EffortTemplate},
	}, {
		name: "vllm", api: Chat, url: "http://127.0.0.1:8000/v1", hostsOpenModels: true, selfHosted: true, isKeyless: true,
		urlVars: []string{"VLLM_BASE_URL"}, keyVars: []string{"VLLM_API_KEY"},
		chatOptions: openai.ChatConfig{Effort: openai.EffortTemplate},
	}, {
		name: "lmstudio", api: Chat, url: "http://127.0.0.1:1234/v1", hostsOpenModels: true, selfHosted: true, isKeyless: true,
		urlVars: []string{"LMSTUDIO_BASE_URL"}, keyVars: []string{"LM_API_TOKEN"},
	}, {
		name: compatName, api: Chat, hostsOpenModels: true, isKeyless: true,
	}}
})

// listPresets returns the built-in providers with the settings applied, followed by the
// custom providers.
func (s *Settings) listPresets() []providerPreset {
	if len(s.Providers) == 0 {
		return builtInPresets()
	}
	presets := slices.Clone(builtInPresets())
	for _, name := range slices.Sorted(maps.Keys(s.Providers)) {
		i := slices.IndexFunc(presets, func(p providerPreset) bool { return strings.EqualFold(p.name, name) })
		if i < 0 {
			i = len(presets)
			presets = append(presets, providerPreset{name: name, api: Chat, isKeyless: true})
		}
		presets[i].applySettings(s.Providers[name])
	}
	return presets
}

func (p *providerPreset) applySettings(customProvider Provider) {
	p.api = cmp.Or(customProvider.API, p.api)
	p.headers = customProvider.Headers
	p.models = customProvider.Models
	p.contextWindow = customProvider.ContextWindow
	p.cacheTTL = customProvider.CacheTTL
	if customProvider.BaseURL != "" {
		p.url = customProvider.BaseURL
		p.urlVars = nil
	}
	if customProvider.APIKeyEnv != "" {
		p.keyVars = []string{customProvider.APIKeyEnv}
		p.isKeyless = false
	}
	if customProvider.SelfHosted || customProvider.API == Ollama {
		p.selfHosted = true
		p.hostsOpenModels = true
	}
	if len(customProvider.Models) > 0 {
		p.roles = Roles{customProvider.Models[0], customProvider.Models[0], customProvider.Models[0]}
	}
}

func (s *Settings) findPreset(name string) (providerPreset, bool) {
	if strings.EqualFold(name, "gemini") && s.Providers[name].BaseURL == "" {
		name = "google"
	}
	for _, p := range s.listPresets() {
		if strings.EqualFold(p.name, name) {
			p.roles = p.resolveRoles()
			return p, true
		}
	}
	return providerPreset{}, false
}

// resolveRoles replaces the patterns in p.roles with the newest matching models.
func (p providerPreset) resolveRoles() Roles {
	provider := p.name
	if provider == vertexName || provider == foundryName {
		provider = "anthropic" // The table lists their Claude models only under "anthropic".
	}
	return Roles{
		Cheap:     findNewestModel(provider, p.roles.Cheap),
		Standard:  findNewestModel(provider, p.roles.Standard),
		Strongest: findNewestModel(provider, p.roles.Strongest),
	}
}

// modelAliases maps each short name to a pattern for [findNewestModel].
var modelAliases = [...]struct{ name, provider, pattern string }{
	{"fable", "anthropic", "claude-fable-*"},
	{"opus", "anthropic", "claude-opus-*"},
	{"sonnet", "anthropic", "claude-sonnet-*"},
	{"haiku", "anthropic", "claude-haiku-*"},
	{"gpt", "openai", "gpt-*-sol"},
}

// expandAlias returns the qualified name for an alias, "" for Auto, and otherwise name.
func expandAlias(name string) string {
	// Claude Code selects the 1M-token window with this suffix; errand always uses the
	// full window.
	name = strings.TrimSuffix(strings.TrimSpace(name), "[1m]")
	if strings.EqualFold(name, Auto) {
		return ""
	}
	for _, alias := range modelAliases {
		if strings.EqualFold(alias.name, name) {
			return alias.provider + "/" + findNewestModel(alias.provider, alias.pattern)
		}
	}
	return name
}
