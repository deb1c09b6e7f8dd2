// Package config loads, validates and merges errand's settings, limits what an
// untrusted project may set, and stores the user's trust records and API keys.
package config

import (
	"cmp"
	"time"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/config/jsonc"
	"github.com/errand/errand/internal/model/catalog"
	"github.com/errand/errand/internal/sandbox"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/tools/lsp"
	"github.com/errand/errand/internal/tools/mcp"
	"github.com/errand/errand/internal/tools/web"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/permission"
)

// Settings is the content of a settings file, or of all of them merged. A later
// file replaces values and named entries, and adds to lists other than a [List].
type Settings struct {
	Schema  string        `json:"$schema,omitempty" jsonschema:"The JSON Schema, for editors."`
	Version jsonc.Version `json:"version,omitempty" jsonschema:"The version of this format."`

	Model         string                      `json:"model,omitempty" jsonschema:"The model, as for --model."`
	FallbackModel List                        `json:"fallbackModel,omitempty" jsonschema:"Fallback models, tried in order when a request fails or is refused."`
	Advisor       string                      `json:"advisor,omitempty" jsonschema:"A second model to consult, or off."`
	BaseURL       string                      `json:"baseUrl,omitempty" jsonschema:"The model's endpoint, as for --base-url."`
	Providers     map[string]catalog.Provider `json:"providers,omitempty" jsonschema:"Additional providers, or overrides of built-in ones, by prefix."`
	Prices        map[string]llm.Price        `json:"prices,omitempty" jsonschema:"US dollars per million tokens, by model."`
	Reasoning     llm.Effort                  `json:"reasoning,omitempty" jsonschema:"The reasoning effort."`
	ModelProfile  llm.Profile                 `json:"modelProfile,omitempty" jsonschema:"The assistance that the model gets, in place of the automatic choice."`
	Temperature   *float64                    `json:"temperature,omitempty" jsonschema:"The sampling temperature."`
	MaxTokens     int                         `json:"maxTokens,omitempty" jsonschema:"The maximum output tokens per reply."`
	ContextWindow int                         `json:"contextWindow,omitempty" jsonschema:"The model's context window, in tokens."`

	MaxTurns         int     `json:"maxTurns,omitempty" jsonschema:"The maximum number of turns per prompt."`
	Budget           Budget  `json:"budget,omitzero" jsonschema:"Limits for the whole process."`
	MaxRetries       *int    `json:"maxRetries,omitempty" jsonschema:"The maximum number of retries per request."`
	FirstByteTimeout Seconds `json:"firstByteTimeout,omitempty" jsonschema:"The timeout for the first byte of a reply."`
	IdleTimeout      Seconds `json:"idleTimeout,omitempty" jsonschema:"The timeout between events of a streaming reply."`
	StartupTimeout   Seconds `json:"startupTimeout,omitempty" jsonschema:"The startup timeout for an MCP server."`

	PermissionMode permission.Mode  `json:"permissionMode,omitempty" jsonschema:"The permission mode, as for --permission-mode."`
	Permissions    Permissions      `json:"permissions,omitzero" jsonschema:"Permission rules."`
	Sandbox        sandbox.Settings `json:"sandbox,omitzero" jsonschema:"File system and network access of sandboxed commands."`

	Checks         List `json:"checks,omitempty" jsonschema:"Commands that must pass before a run succeeds, as for --check."`
	MaxCheckRounds int  `json:"maxCheckRounds,omitempty" jsonschema:"The maximum number of check rounds before the run fails."`

	Hooks      hook.Config                 `json:"hooks,omitempty" jsonschema:"Hook commands, by event."`
	MCPServers map[string]mcp.ServerConfig `json:"mcpServers,omitempty" jsonschema:"MCP servers, by name."`
	LSP        map[string]lsp.ServerConfig `json:"lsp,omitempty" jsonschema:"Language servers, by name."`
	WebSearch  web.Settings                `json:"webSearch,omitzero" jsonschema:"The backend of the WebSearch tool."`
}

// Catalog returns the settings that model name resolution uses.
func (s *Settings) Catalog() catalog.Settings {
	return catalog.Settings{
		BaseURL: s.BaseURL, ContextWindow: s.ContextWindow, Providers: s.Providers, Prices: s.Prices,
		Profile:          s.ModelProfile,
		FirstByteTimeout: s.FirstByteTimeout.Duration().Seconds(), IdleTimeout: s.IdleTimeout.Duration().Seconds(),
	}
}

// Secrets returns the literal credentials in provider headers and in MCP server headers and environments.
func (s *Settings) Secrets() []string {
	var literals secret.Env
	addValues := func(valuesByName map[string]string) {
		for name, value := range valuesByName {
			literals.Environ = append(literals.Environ, name+"="+value)
		}
	}
	for _, provider := range s.Providers {
		addValues(provider.Headers)
	}
	for _, server := range s.MCPServers {
		addValues(server.Headers)
		addValues(server.Env)
	}
	return literals.Values()
}

func newDefaultSettings() Settings {
	return Settings{MaxTurns: 200, MaxCheckRounds: 5}
}

// Budget holds the limits for the process and for each prompt.
type Budget struct {
	Limits
	PerPrompt Limits `json:"perPrompt,omitzero" jsonschema:"The same limits for each prompt."`
}

// Limits holds maximum usage. A zero field means no limit.
type Limits struct {
	Tokens    int     `json:"tokens,omitempty" jsonschema:"Input and output tokens."`
	ToolCalls int     `json:"toolCalls,omitempty" jsonschema:"Tool calls."`
	Cost      float64 `json:"cost,omitempty" jsonschema:"US dollars."`
	Time      Minutes `json:"time,omitempty" jsonschema:"Wall-clock time."`
}

// ToBudgetLimits converts l to [agent.Limits]. A nonzero cost or time overrides the corresponding field.
func (l Limits) ToBudgetLimits(cost float64, time time.Duration) agent.Limits {
	return agent.Limits{Tokens: l.Tokens, ToolCalls: l.ToolCalls, CostUSD: cmp.Or(cost, l.Cost), Time: cmp.Or(time, l.Time.Duration())}
}

// Permissions holds the permission rules. Each rule records its source file.
type Permissions struct {
	Allow      []permission.Rule `json:"allow,omitempty" jsonschema:"Calls that run without a permission prompt."`
	Ask        []permission.Rule `json:"ask,omitempty" jsonschema:"Calls that always require approval."`
	Deny       []permission.Rule `json:"deny,omitempty" jsonschema:"Calls that are always denied."`
	Strictness Strictness        `json:"strictness,omitempty" jsonschema:"With strict, no command runs without a rule."`
	// AdditionalDirectories are absolute once loaded.
	AdditionalDirectories []string `json:"additionalDirectories,omitempty" jsonschema:"Additional workspace directories, as for --add-dir."`
	// DefaultMode is empty once loaded, having been moved to PermissionMode.
	DefaultMode permission.Mode `json:"defaultMode,omitempty" jsonschema:"An alias of permissionMode."`
}
