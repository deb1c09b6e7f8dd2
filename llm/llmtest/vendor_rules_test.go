package llmtest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/errand/errand/llm/llmtest"
)

func TestServerAppliesVendorRules(t *testing.T) {
	const (
		messages  = "/v1/messages"
		responses = "/v1/responses"
		chat      = "/v1/chat/completions"
		gemini    = "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse"
		input     = `[{"role":"user","content":"Hi"}]`
	)
	formatTool := func(properties string) string {
		return `"max_tokens":9,"tools":[{"name":"f","input_schema":{"type":"object","properties":` + properties + `}}]`
	}
	for _, test := range []struct{ path, model, fields, expectedError string }{
		{messages, "claude-opus-4-7", `"max_tokens":9,"temperature":0`, "deprecated"},
		{messages, "claude-opus-4-6", `"max_tokens":9,"temperature":0`, ""},
		{messages, "claude-opus-4-6", `"max_tokens":9,"temperature":0,"thinking":{"type":"adaptive"}`, "thinking is enabled"},
		{messages, "claude-haiku-4-5-20251001", `"max_tokens":64001`, "64001 > 64000"},
		{messages, "claude-haiku-4-5", `"max_tokens":9,"thinking":{"type":"adaptive"}`, "not supported"},
		{messages, "claude-haiku-4-5", `"max_tokens":9,"thinking":{"type":"enabled","budget_tokens":8}`, "at least 1024"},
		{messages, "claude-sonnet-5", `"max_tokens":128000`, ""},
		{messages, "m", formatTool(`{"$top":{}}`), "Property keys"},
		{messages, "m", formatTool(`{"a":{"items":{"minimum":0,"exclusiveMinimum":true}}}`), "exclusiveMinimum"},
		{messages, "m", formatTool(`{"a.b":{"exclusiveMinimum":0},"required":true}`), ""},
		{responses, "gpt-6.2-sol", `"temperature":0`, "temperature"},
		{responses, "gpt-5.4", `"temperature":0`, ""},
		{responses, "gpt-5.5", `"temperature":0,"reasoning":{"effort":"none"}`, ""},
		{responses, "gpt-5.5", `"max_output_tokens":128001`, "at most 128000"},
		{chat, "glm-5.3", `"thinking":{"type":"disabled"}`, "disabling thinking"},
		{chat, "kimi-k2.6", `"reasoning_effort":"none"`, "use thinking.type"},
		{gemini, "", `"generationConfig":{"thinkingConfig":{"thinkingBudget":0}}`, "thinking_budget"},
	} {
		body := fmt.Sprintf(`{"model":%q,"stream":true,"messages":%s,"input":%[2]s,"contents":[{"role":"user","parts":[{"text":"Hi"}]}],%s}`,
			test.model, input, test.fields)
		request := httptest.NewRequest(http.MethodPost, test.path, strings.NewReader(body))
		request.Header.Set("Anthropic-Version", "2023-06-01")
		server := new(llmtest.Server)
		server.Add(llmtest.Say("OK"))
		server.ServeHTTP(httptest.NewRecorder(), request)
		actual := server.Err()
		if (actual == nil) != (test.expectedError == "") || actual != nil && !strings.Contains(actual.Error(), test.expectedError) {
			t.Errorf("%s with %s: expected error %q, got %v", test.model, test.fields, test.expectedError, actual)
		}
	}
}
