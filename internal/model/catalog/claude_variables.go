package catalog

import (
	"cmp"
	"slices"
	"strings"
)

// Provider names that the vendors' environment variables refer to.
const (
	anthropicName = "anthropic"
	openAIName    = "openai"
	foundryName   = "azure-foundry"
)

const mantleVariable = "CLAUDE_CODE_USE_MANTLE"

func (r *Resolver) isVariableTrue(name string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(r.getVariable(name)))
}

// getClaudeProvider returns the provider that Claude Code's variables select for Claude models.
func (r *Resolver) getClaudeProvider() string {
	switch {
	case r.isVariableTrue("CLAUDE_CODE_USE_BEDROCK"), r.isVariableTrue(mantleVariable):
		return bedrockName
	case r.isVariableTrue("CLAUDE_CODE_USE_VERTEX"):
		return vertexName
	case r.isVariableTrue("CLAUDE_CODE_USE_FOUNDRY"):
		return foundryName
	}
	return anthropicName
}

// expandModelName returns the name that results from errand's aliases and Claude
// Code's variables. A name with a provider prefix is returned unchanged.
func (r *Resolver) expandModelName(name string) string {
	expandedName := expandAlias(name)
	provider := r.getClaudeProvider()
	if expandedName == "" {
		return r.getClaudeDefault(provider)
	}
	if id := r.expandClaudeAlias(provider, name); id != "" {
		return provider + "/" + id
	}
	_, _, hasPrefix := r.cutProvider(expandedName)
	isClaudeID := strings.HasPrefix(expandedName, "claude-") ||
		provider == bedrockName && (strings.Contains(expandedName, "anthropic.claude-") || strings.HasPrefix(expandedName, "arn:"))
	if !hasPrefix && isClaudeID && provider != anthropicName && r.Settings.BaseURL == "" {
		return provider + "/" + r.qualifyClaudeID(provider, expandedName)
	}
	return expandedName
}

// getClaudeDefault returns the default model that the variables select, or ""
// if they select none or provider is not configured.
func (r *Resolver) getClaudeDefault(provider string) string {
	if r.Settings.BaseURL != "" {
		return ""
	}
	p, _ := r.Settings.findPreset(provider)
	name := trimWindowSuffix(r.getVariable("ANTHROPIC_MODEL"))
	address, _ := r.getAddress(p)
	if provider == anthropicName && (name == "" || address == "" && !r.isConfigured(p)) {
		return ""
	}
	if name == "" || strings.EqualFold(name, "default") || strings.EqualFold(name, "opusplan") {
		return provider + "/" + r.getRoles(p).Standard
	}
	return provider + "/" + cmp.Or(r.expandClaudeAlias(provider, name), r.qualifyClaudeID(provider, name))
}

// expandClaudeAlias returns provider's model ID for an alias such as "opus", or
// "" if name is not an alias of a Claude model.
func (r *Resolver) expandClaudeAlias(provider, name string) string {
	id, isClaude := strings.CutPrefix(expandAlias(name), anthropicName+"/")
	if !isClaude || strings.Contains(name, "/") {
		return ""
	}
	return cmp.Or(r.getAliasOverride(trimWindowSuffix(name)), r.qualifyClaudeID(provider, id))
}

func (r *Resolver) getAliasOverride(alias string) string {
	return trimWindowSuffix(r.getVariable("ANTHROPIC_DEFAULT_" + strings.ToUpper(alias) + "_MODEL"))
}

// qualifyClaudeID converts an Anthropic model ID to provider's format.
func (r *Resolver) qualifyClaudeID(provider, id string) string {
	switch {
	case provider != bedrockName || !strings.HasPrefix(id, "claude-"):
		return id
	case r.isVariableTrue(mantleVariable):
		return "anthropic." + id
	}
	return "global.anthropic." + id
}

// getRoles returns the model IDs of p's roles, with ANTHROPIC_DEFAULT_*_MODEL
// applied unless the settings list p's models.
func (r *Resolver) getRoles(p providerPreset) Roles {
	if p.name != r.getClaudeProvider() || len(p.models) > 0 {
		return p.roles
	}
	qualifyID := func(id string) string { return r.qualifyClaudeID(p.name, strings.TrimPrefix(id, "global.anthropic.")) }
	return Roles{
		Cheap:     cmp.Or(r.getAliasOverride("haiku"), qualifyID(p.roles.Cheap)),
		Standard:  cmp.Or(r.getAliasOverride("sonnet"), qualifyID(p.roles.Standard)),
		Strongest: cmp.Or(r.getAliasOverride("fable"), r.getAliasOverride("opus"), qualifyID(p.roles.Strongest)),
	}
}

// trimWindowSuffix removes Claude Code's selector for the long context window.
func trimWindowSuffix(name string) string { return strings.TrimSuffix(strings.TrimSpace(name), "[1m]") }
