package catalog

import (
	"cmp"
	"testing"

	"github.com/errand/errand/llm"
)

func getFirstPredecessor(model llm.Model) string { return cmp.Or(model.Predecessors...) }

func TestOnlyUnpinnedModelsHavePredecessors(t *testing.T) {
	const keyVariables = "ANTHROPIC_API_KEY=a OPENAI_API_KEY=o OPENROUTER_API_KEY=r "
	for _, test := range []struct{ name, env, expected string }{
		{"", "", "anthropic/claude-sonnet-5-5"},
		{"auto", "", "anthropic/claude-sonnet-5-5"},
		{"opus[1m]", "", "anthropic/claude-opus-5-5"},
		{"gpt", "", "openai/gpt-6.1-sol"},
		{"openrouter", "", "openrouter/anthropic/claude-sonnet-5.5"},
		{"", "ANTHROPIC_MODEL=opus", "anthropic/claude-opus-5-5"},
		{"opus", "CLAUDE_CODE_USE_BEDROCK=1", "bedrock/global.anthropic.claude-opus-5-5"},
		{"", "CLAUDE_CODE_USE_MANTLE=1", "bedrock/anthropic.claude-sonnet-5-5"},
		{"vertex", "", "vertex/claude-sonnet-5-5"},
		{"claude-sonnet-5-6", "", ""},
		{"anthropic/claude-sonnet-5-6[1m]", "", ""},
		{"claude-opus-5-6", "CLAUDE_CODE_USE_BEDROCK=1", ""},
		{"", "ANTHROPIC_MODEL=claude-sonnet-5-6", ""},
		{"opus", "ANTHROPIC_DEFAULT_OPUS_MODEL=claude-opus-5-6", ""},
	} {
		model := mustResolve(t, newResolver(t, test.name, keyVariables+test.env), test.name)
		assertEqual(t, test.name+" "+test.env, getFirstPredecessor(model), test.expected)
	}
}

func TestAliasDoesNotUnpinItsCachedModel(t *testing.T) {
	resolver := newResolver(t, "", "ANTHROPIC_API_KEY=a")
	name := mustResolve(t, resolver, "sonnet").Name
	assertEqual(t, "predecessor", getFirstPredecessor(mustResolve(t, resolver, name)), "")
}

func TestRolesHavePredecessors(t *testing.T) {
	resolver := newResolver(t, Auto, "OPENAI_API_KEY=o")
	roles, err := resolver.Roles(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	assertEqual(t, "predecessor", getFirstPredecessor(mustResolve(t, resolver, roles.Strongest)), "openai/gpt-6.2-astra")
}

func TestContextWindowSettingAppliesToPredecessors(t *testing.T) {
	resolver := newResolver(t, "", "ANTHROPIC_API_KEY=a")
	resolver.Settings.ContextWindow = 50_000
	name := getFirstPredecessor(mustResolve(t, resolver, ""))
	assertEqual(t, "window", mustResolve(t, resolver, name).Window, 50_000)
}
