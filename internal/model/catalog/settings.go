package catalog

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
)

// Settings is what users can configure about models.
type Settings struct {
	// BaseURL moves the main model's provider to another server.
	BaseURL string `json:"baseUrl,omitempty"`
	// ContextWindow, in tokens, overrides what is known of the main model.
	ContextWindow int `json:"contextWindow,omitempty"`
	// Profile, if set, replaces the profile that errand would select for any model.
	Profile llm.Profile `json:"modelProfile,omitempty"`
	// FirstByteTimeout and IdleTimeout are in seconds. Zero means the default.
	FirstByteTimeout float64 `json:"firstByteTimeout,omitempty"`
	IdleTimeout      float64 `json:"idleTimeout,omitempty"`
	// Providers adds providers by prefix, or changes built-in ones.
	Providers map[string]Provider `json:"providers,omitempty"`
	// Prices adds or replaces prices, by "provider/model" or the bare model.
	Prices map[string]llm.Price `json:"prices,omitempty"`
}

// Provider is a provider as settings describe it.
type Provider struct {
	// API defaults to Chat.
	API     API    `json:"api,omitempty"`
	BaseURL string `json:"baseUrl,omitempty"`
	// APIKeyEnv names the variable that holds the key.
	APIKeyEnv string            `json:"apiKeyEnv,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
	// Models lists what the provider serves; the first is its default.
	Models        []string `json:"models,omitempty"`
	ContextWindow int      `json:"contextWindow,omitempty"`
	// SelfHosted marks a server of one's own: free, maybe slow, and running
	// open models.
	SelfHosted bool `json:"selfHosted,omitempty"`
	// CacheTTL fixes the TTL of Claude's prompt cache. By default it is five
	// minutes, and one hour for a conversation whose cache has expired once.
	CacheTTL CacheTTL `json:"cacheTtl,omitempty"`
}

// CacheTTL is the lifetime of a prompt cache entry.
type CacheTTL string

// The supported cache lifetimes.
const (
	CacheFiveMinutes CacheTTL = "5m"
	CacheOneHour     CacheTTL = "1h"
)

// API is a wire protocol.
type API string

// The wire protocols.
const (
	Chat      API = "chat"
	Responses API = "responses"
	Anthropic API = "anthropic"
	Gemini    API = "gemini"
	Ollama    API = "ollama"
)

// Validate returns an error for the first invalid setting, prefixed with its key.
func (s *Settings) Validate() error {
	switch {
	case s.ContextWindow < 0:
		return newSettingError("contextWindow", "must be a positive number of tokens, got %v", s.ContextWindow)
	case s.FirstByteTimeout < 0:
		return newSettingError("firstByteTimeout", "must be a number of seconds greater than 0, got %v", s.FirstByteTimeout)
	case s.IdleTimeout < 0:
		return newSettingError("idleTimeout", "must be a number of seconds greater than 0, got %v", s.IdleTimeout)
	}
	if err := checkURL("baseUrl", s.BaseURL); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(s.Providers)) {
		if err := s.Providers[name].validateSettings(name); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Prices)) {
		for price := new(s.Prices[name]); price != nil; price = price.Long {
			if min(price.Input, price.Output, price.CacheRead, price.CacheWrite) < 0 {
				return newSettingError("prices."+name, "prices must be >= 0, got %v", min(price.Input, price.Output, price.CacheRead, price.CacheWrite))
			}
			// An omitted price would count as 0, so the cost limit would be enforced too late.
			if isFree := *price == (llm.Price{}); !isFree && min(price.Input, price.Output) == 0 {
				return newSettingError("prices."+name, `"input" and "output" must both be > 0 unless the model is free, got %v and %v`, price.Input, price.Output)
			}
		}
	}
	return nil
}

func (p Provider) validateSettings(name string) error {
	key := "providers." + name
	isBuiltIn := slices.ContainsFunc(builtInPresets(), func(b providerPreset) bool { return strings.EqualFold(b.name, name) })
	switch {
	case name == "" || strings.ContainsAny(name, "/:, "):
		return newSettingError(key, "a provider name must be non-empty and contain no slash, colon, comma or space, got %q", name)
	case strings.EqualFold(name, localName) || strings.EqualFold(name, Auto):
		return newSettingError(key, "the provider name %q is reserved; use a different name", name)
	case !slices.Contains([]API{"", Chat, Responses, Anthropic, Gemini, Ollama}, p.API):
		return newSettingError(key+".api", "must be one of chat, responses, anthropic, gemini, ollama, got %q", p.API)
	case !slices.Contains([]CacheTTL{"", CacheFiveMinutes, CacheOneHour}, p.CacheTTL):
		return newSettingError(key+".cacheTtl", `must be "5m" or "1h", got %q`, p.CacheTTL)
	case p.BaseURL == "" && !isBuiltIn:
		return newSettingError(key+".baseUrl", "a custom provider requires a base URL")
	case p.ContextWindow < 0:
		return newSettingError(key+".contextWindow", "must be a positive number of tokens, got %v", p.ContextWindow)
	case strings.ContainsAny(p.APIKeyEnv, "-$ "):
		return newSettingError(key+".apiKeyEnv", "must be an environment variable name, such as GATEWAY_KEY")
	}
	for _, header := range slices.Sorted(maps.Keys(p.Headers)) {
		if !httpguts.ValidHeaderFieldName(header) || !httpguts.ValidHeaderFieldValue(p.Headers[header]) {
			return newSettingError(key+".headers", `write each header as "X-Name": "value", with no space or colon in the name and no line break`)
		}
	}
	return checkURL(key+".baseUrl", p.BaseURL)
}

// checkURL omits rawURL from its error, because it may contain a password.
func checkURL(source, rawURL string) error {
	if rawURL == "" {
		return nil
	}
	if u, err := url.Parse(rawURL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return newSettingError(source, "must be an http:// or https:// URL, such as http://localhost:8080/v1")
	}
	return nil
}

// KeyVariables lists every environment variable that may contain provider credentials,
// so that they can be removed from the environment of child processes.
func (s *Settings) KeyVariables() []string {
	names := []string{
		baseURLKey, "HUGGING_FACE_HUB_TOKEN", "OPENAI_ADMIN_KEY", "ANTHROPIC_ADMIN_KEY", "CLAUDE_CODE_OAUTH_TOKEN",
		"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN",
		"AWS_CONTAINER_AUTHORIZATION_TOKEN", "GOOGLE_APPLICATION_CREDENTIALS",
	}
	for _, p := range builtInPresets() {
		names = append(names, p.keyVars...)
	}
	for _, p := range s.Providers {
		if p.APIKeyEnv != "" {
			names = append(names, p.APIKeyEnv)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// SettingError is the cause of every error that [Settings.Validate] returns.
type SettingError struct {
	// Key is the dotted path of the invalid setting.
	Key string
	Err error
}

func (e *SettingError) Error() string { return e.Key + ": " + e.Err.Error() }

func newSettingError(key, format string, args ...any) error {
	return agent.Fail(agent.InvalidConfig, "%v", &SettingError{Key: key, Err: fmt.Errorf(format, args...)})
}
