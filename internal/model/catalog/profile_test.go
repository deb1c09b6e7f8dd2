package catalog

import (
	"strings"
	"testing"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/llmtest"
)

func TestProfileFollowsServerReport(t *testing.T) {
	const answerCall = `{"name":"FinalAnswer","arguments":{"text":"hi"}}`
	for name, test := range map[string]struct {
		model, parameterCount, supportsCalls string
		forcedProfile, expected              llm.Profile
		expectedInBody                       []string
	}{
		"small, without call parsing": {"llamacpp/big-70b", "3075098624", "false", "", llm.ProfileSmall, []string{`"enable_thinking":false`, `"response_format"`}},
		"large":                       {"llamacpp/tiny-350m", "30000000000", "true", "", llm.ProfileOpen, []string{`"thinking_budget_tokens":2048`, `"tools"`}},
		"behind compat":               {"compat/m", "350000000", "true", "", llm.ProfileSmall, []string{`"enable_thinking":false`, `"tools"`}},
		"forced by the setting":       {"llamacpp/m", "350000000", "true", llm.ProfileStandard, llm.ProfileStandard, []string{`"tools"`}},
	} {
		t.Run(name, func(t *testing.T) {
			url, server := startMetadataServer(t, map[string]string{
				"/v1/models": `{"data":[{"id":"weights.gguf","meta":{"n_params":` + test.parameterCount + `}}]}`,
				"/props":     `{"default_generation_settings":{"n_ctx":16384},"chat_template_caps":{"supports_tools":true,"supports_tool_calls":` + test.supportsCalls + `}}`,
			}, llmtest.Say(answerCall))
			resolver := newResolver(t, test.model, "")
			resolver.Settings.BaseURL = url
			resolver.Settings.Profile = test.forcedProfile
			model := mustResolve(t, resolver, test.model)
			if model.Profile != test.expected {
				t.Errorf("Profile: expected %q, got %q", test.expected, model.Profile)
			}
			if model.DefaultMaxTokens != 4096 {
				t.Errorf("DefaultMaxTokens: expected 4096, got %d", model.DefaultMaxTokens)
			}
			if _, err := sendTestRequest(t, model); err != nil {
				t.Fatalf("Stream: expected no error, got %v", err)
			}
			for _, expected := range test.expectedInBody {
				if body := string(server.Requests()[0].Body); !strings.Contains(body, expected) {
					t.Errorf("request body: expected it to contain %s, got %s", expected, body)
				}
			}
		})
	}
}

func TestReasoningBudgetLeavesRoomForReply(t *testing.T) {
	for _, test := range []struct {
		effort              llm.Effort
		maxTokens, expected int
	}{{llm.EffortOff, 0, 0}, {llm.EffortLow, 8192, 512}, {"", 0, 2048}, {llm.EffortMax, 8192, 4096}} {
		if actual := getReasoningBudget(test.effort, test.maxTokens); actual != test.expected {
			t.Errorf("getReasoningBudget(%q, %d): expected %d, got %d", test.effort, test.maxTokens, test.expected, actual)
		}
	}
}
