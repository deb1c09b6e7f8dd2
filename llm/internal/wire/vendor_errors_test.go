package wire

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestModelNotFoundIsRecognized(t *testing.T) {
	for name, test := range map[string]struct {
		status   int
		body     string
		expected bool
	}{
		"Anthropic":      {404, `{"error":{"type":"not_found_error","message":"model: claude-sonnet-9"}}`, true},
		"OpenAI":         {400, `{"error":{"code":"model_not_found","message":"The requested model 'gpt-9' does not exist."}}`, true},
		"OpenAI project": {403, `{"error":{"code":"model_not_found","message":"Project p does not have access to model gpt-9"}}`, true},
		"Azure":          {404, `{"error":{"code":"DeploymentNotFound","message":"The API deployment for this resource does not exist."}}`, true},
		"Gemini":         {404, `{"error":{"code":404,"message":"models/gemini-9 is not found for API version v1beta"}}`, true},
		"Bedrock":        {400, `{"message":"The provided model identifier is invalid."}`, true},
		"Bedrock IAM":    {403, `{"message":"User: u is not authorized to perform: bedrock:InvokeModelWithResponseStream on resource: r"}`, true},
		"OpenRouter":     {400, `{"error":{"code":400,"message":"a/b is not a valid model ID"}}`, true},
		"Mistral":        {400, `{"type":"invalid_model","message":"Invalid model: m"}`, true},
		"wrong base URL": {404, `404 page not found`, false},
		"overflow":       {404, `{"error":{"code":"model_not_found","message":"Input exceeds the maximum context length"}}`, false},
		"bad parameter":  {400, `{"error":{"message":"temperature is deprecated for this model"}}`, false},
	} {
		response := &http.Response{StatusCode: test.status, Request: httptest.NewRequest(http.MethodPost, "/v1", nil)}
		if actual := classifyResponse(response, strings.NewReader(test.body), nil).ModelNotFound; actual != test.expected {
			t.Errorf("%s: expected %v, actual %v", name, test.expected, actual)
		}
	}
}
