package suite

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/llmtest"
)

func captureError(t *testing.T, api llmtest.API, stub *recording.StubTransport) *llm.Error {
	t.Helper()
	_, err := newProvider(api, stub.Endpoint()).Stream(t.Context(), newHelloRequest(), nil)
	failure, ok := errors.AsType[*llm.Error](err)
	if !ok {
		t.Fatalf("expected an *llm.Error, got %v for response %s", err, stub.Response)
	}
	return failure
}

func formatErrorBody(message string) string { return `{"error":{"message":"` + message + `"}}` }

func TestErrorBodies(t *testing.T) {
	const quotaErrorBody = `{"error":{"code":429,"message":"You exceeded your current quota","details":[{"violations":[{"quotaId":"RequestsPerX"}]},{"retryDelay":"34.4s"}]}}`
	for _, test := range []struct {
		kind   llm.ErrorKind
		status int
		body   string
	}{
		{llm.Transient, 408, ""},
		{llm.Transient, 409, ""},
		{llm.Transient, 502, "<html>Bad gateway</html>"},
		{llm.Transient, 529, `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`},
		{llm.Transient, 400, `{"error":{"message":"Failed to call","code":"tool_use_failed","failed_generation":"prompt is too long"}}`},
		{llm.RateLimited, 429, `{"message":"Too many tokens, please wait before trying again."}`},
		{llm.RateLimited, 429, strings.Replace(quotaErrorBody, "PerX", "PerMinute", 1)},
		{llm.Forbidden, 429, strings.Replace(quotaErrorBody, "PerX", "PerDay", 1)},
		{llm.Forbidden, 429, `{"error":{"message":"You exceeded your current quota","type":"insufficient_quota","code":null}}`},
		{llm.Forbidden, 429, `{"error":{"type":"rate_limit_error","message":"Limit","details":{"error_code":"enforced_spend_limit_reached"}}}`},
		{llm.Forbidden, 400, formatErrorBody("Your credit balance is too low")},
		{llm.Forbidden, 402, formatErrorBody("Insufficient credits")},
		{llm.Forbidden, 403, `{"Message":"You don't have access to the model"}`},
		{llm.Forbidden, 401, formatErrorBody("You have insufficient permissions for this operation. Missing scopes: api.model.read.")},
		{llm.Unauthenticated, 401, "Unauthorized"},
		{llm.Unauthenticated, 400, `[{"error":{"code":400,"message":"Expired","details":[{"reason":"API_KEY_INVALID"}]}}]`},
		{llm.Unauthenticated, 400, `{"code":"Client specified an invalid argument","error":"Incorrect API key provided"}`},
		{llm.Unauthenticated, 403, `{"message":"The security token included in the request is expired"}`},
		{llm.Overflow, 429, formatErrorBody("Request too large for m on tokens per min (TPM): Limit 30000")},
		{llm.Overflow, 413, "<html>Too large</html>"},
		{llm.Overflow, 400, formatErrorBody("prompt is too long: 210000 tokens > 200000 maximum")},
		{llm.Overflow, 400, `{"error":{"message":"No","code":"context_length_exceeded"}}`},
		{llm.Overflow, 400, formatErrorBody("Your input exceeds the context window of this model")},
		{llm.Overflow, 400, `{"object":"error","message":"This model's maximum context length is 4096 tokens","code":400}`},
		{llm.Overflow, 400, formatErrorBody("The input token count (9) exceeds the maximum number of tokens allowed (8)")},
		{llm.Overflow, 400, `{"message":"Input is too long for requested model."}`},
		{llm.Overflow, 400, formatErrorBody("Please reduce the length of the messages or completion.")},
		{llm.Overflow, 400, `{"error":"This model's maximum prompt length is 131072"}`},
		{llm.Overflow, 500, `{"error":{"message":"No","type":"exceed_context_size_error","n_ctx":512}}`},
		{llm.Overflow, 400, `{"error":"tokens to keep is greater than the context length"}`},
		{llm.Overflow, 400, `{"error":"the input length exceeds the context length"}`},
		{llm.Overflow, 400, `{"error":"{\"error\":{\"message\":\"request exceeds the available context size\"}}"}`},
		{llm.Overflow, 400, `{"error":{"message":"Provider returned error","metadata":{"raw":"{\"message\":\"prompt is too long\"}"}}}`},
		{llm.StaleReasoning, 400, formatErrorBody("This block is bound to a different conversation")},
		{llm.StaleReasoning, 400, formatErrorBody("messages.1.content.0: Invalid `signature` in `thinking` block")},
		{llm.StaleReasoning, 400, `{"error":{"message":"Could not be verified","code":"invalid_encrypted_content"}}`},
		{llm.StaleReasoning, 400, formatErrorBody("Corrupted thought signature.")},
		{llm.Rejected, 400, formatErrorBody("temperature: Extra inputs are not permitted")},
		{llm.Forbidden, 429, `{"error":{"message":"No funds","code":"credit_balance_exhausted"}}`},
		{llm.Forbidden, 429, `{"error":{"message":"Over the cap","code":"project_spend_limit_exceeded"}}`},
		{llm.Forbidden, 429, `{"error":{"message":"Plan used up","type":"usage_limit_reached"}}`},
		{llm.Forbidden, 429, `{"error":{"message":"Check your account balance","type":"exceeded_current_quota_error"}}`},
		{llm.Forbidden, 400, `{"error":{"message":"Over the cap","code":"billing_hard_limit_reached"}}`},
		{llm.Forbidden, 400, formatErrorBody("The workspace API usage limits were reached")},
		{llm.Forbidden, 400, formatErrorBody("To use this model, enable billing")},
		{llm.Forbidden, 400, formatErrorBody("This call exceeds the service quota")},
		{llm.Transient, 498, formatErrorBody("No capacity")},
		{llm.Overflow, 400, formatErrorBody("9 tokens is longer than the model's context length")},
		{llm.Overflow, 400, formatErrorBody("9 tokens exceeded model token limit 8")},
		{llm.Overflow, 400, formatErrorBody("9 is over the maximum allowed input length")},
		{llm.Overflow, 400, formatErrorBody("prompt token count 9 exceeds the limit 8")},
		{llm.Overflow, 400, formatErrorBody("Error: context window exceeded")},
		{llm.Overflow, 400, formatErrorBody("The prompt exceeds max length 8")},
		{llm.Overflow, 400, formatErrorBody("The range of input length should be 1 to 8")},
		{llm.InvalidMedia, 400, formatErrorBody("messages.0.content.0.image.source.base64: exceeds 5 MB")},
		{llm.InvalidMedia, 400, formatErrorBody("The PDF has too many pages")},
		{llm.Rejected, 400, formatErrorBody("Invalid schema for function 'resize_image'")},
		{llm.Rejected, 404, `{"detail":"Not Found"}`},
	} {
		actual := captureError(t, llmtest.Chat, &recording.StubTransport{Status: test.status, Response: test.body})
		if actual.Kind != test.kind || actual.Status != test.status || actual.Message == "" || strings.Contains(actual.Message, "{") {
			t.Errorf("%d %s: expected kind %s and a message without JSON, got %+v", test.status, test.body, test.kind, *actual)
		}
	}
}

func TestErrorHeaders(t *testing.T) {
	const serverTime = "Wed, 21 Oct 2015 12:00:00 GMT"
	for _, test := range []struct {
		status     int
		header     http.Header
		body       string
		kind       llm.ErrorKind
		retryAfter time.Duration
	}{
		{429, http.Header{"Retry-After": {"7"}}, "", llm.RateLimited, 7 * time.Second},
		{503, http.Header{"Retry-After": {"1.5"}}, "", llm.Transient, 1500 * time.Millisecond},
		{429, http.Header{"Retry-After": {"7"}, "Retry-After-Ms": {"250"}}, "", llm.RateLimited, 250 * time.Millisecond},
		{429, http.Header{"Retry-After": {"Wed, 21 Oct 2015 12:01:30 GMT"}, "Date": {serverTime}}, "", llm.RateLimited, 90 * time.Second},
		{429, http.Header{"Retry-After": {serverTime}}, "", llm.RateLimited, 0},
		{429, http.Header{"Retry-After": {"-1"}, "Retry-After-Ms": {"NaN"}}, "", llm.RateLimited, 0},
		{429, http.Header{"Retry-After": {"1e30"}}, "", llm.RateLimited, 365 * 24 * time.Hour},
		{429, nil, `{"error":{"details":[{"retryDelay":"34.4s"},{}]}}`, llm.RateLimited, 34400 * time.Millisecond},
		{429, nil, formatErrorBody("Please try again in 1m2.5s. Visit us."), llm.RateLimited, 62500 * time.Millisecond},
		{402, http.Header{"Retry-After": {"2"}}, "", llm.RateLimited, 2 * time.Second},
		{429, http.Header{"X-Ratelimit-Limit-Tokens-Minute": {"9"}, "X-Ratelimit-Remaining-Tokens-Minute": {"9"}}, `{"code":"1300"}`, llm.Overflow, 0},
		{429, http.Header{"X-Ratelimit-Limit-Tokens-Minute": {"9"}, "X-Ratelimit-Remaining-Tokens-Minute": {"2"}}, `{"code":"1300"}`, llm.RateLimited, 0},
		{500, http.Header{"X-Should-Retry": {"false"}}, "", llm.Rejected, 0},
		{400, http.Header{"X-Should-Retry": {"true"}}, "", llm.Transient, 0},
		{401, http.Header{"X-Should-Retry": {"false"}}, "", llm.Unauthenticated, 0},
	} {
		actual := captureError(t, llmtest.Chat, &recording.StubTransport{Status: test.status, Header: test.header, Response: test.body})
		label := fmt.Sprint(test.status, test.header, test.body)
		assertEqual(t, label+": Kind", actual.Kind, test.kind)
		assertEqual(t, label+": RetryAfter", actual.RetryAfter, test.retryAfter)
	}
}

func TestErrorsInsideStreams(t *testing.T) {
	const firstChunk = `{"choices":[{"delta":{"content":"Hi"}}]}`
	for _, test := range []struct {
		api    llmtest.API
		kind   llm.ErrorKind
		stream string
	}{
		{llmtest.Anthropic, llm.RateLimited, formatEvents(`{"type":"error","error":{"type":"rate_limit_error","message":"Why"}}`)},
		{llmtest.Anthropic, llm.Rejected, formatEvents(`{"type":"error","error":{"type":"invalid_request_error","message":"Why"}}`)},
		{llmtest.Anthropic, llm.Transient, formatEvents(`{"type":"content_block_delta","index":"Why"}`, `{"type":"message_stop"}`)},
		{llmtest.Responses, llm.Forbidden, formatEvents(`{"type":"error","code":"insufficient_quota","message":"Why"}`)},
		{llmtest.Responses, llm.Forbidden, formatEvents(`{"type":"error","error":{"code":"insufficient_quota","message":"Why"}}`)},
		{llmtest.Responses, llm.Forbidden, formatEvents(`{"type":"error","code":"credit_balance_exhausted","message":"Why"}`)},
		{llmtest.Responses, llm.InvalidMedia, formatEvents(`{"type":"response.failed","response":{"error":{"code":"image_parse_error","message":"Why"}}}`)},
		{llmtest.Responses, llm.Overflow, formatEvents(`{"type":"response.failed","response":{"error":{"code":"context_length_exceeded","message":"Why"}}}`)},
		{llmtest.Responses, llm.Transient, formatEvents(`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"Why"}}}`)},
		{llmtest.Chat, llm.RateLimited, formatEvents(firstChunk, `{"error":{"code":429,"message":"Why"},"choices":[{"finish_reason":"error"}]}`, "[DONE]")},
		{llmtest.Chat, llm.Transient, formatEvents(`{"choices":[{"error":{"code":502,"message":"Why"},"finish_reason":"stop"}]}`, "[DONE]")},
		{llmtest.Chat, llm.Transient, formatEvents(`{"error":{"type":"invalid_request_error","code":"tool_use_failed","message":"Why"}}`)},
		{llmtest.Chat, llm.Overflow, `error: {"code":400,"message":"Why","type":"exceed_context_size_error"}` + "\n\n"},
		{llmtest.Chat, llm.Unauthenticated, `{"error":{"code":401,"message":"Why"}}`},
		{llmtest.Gemini, llm.RateLimited, formatEvents(`{}`) + "{\n \"error\": {\n  \"code\": 429,\n  \"message\": \"Why\"\n }\n}\n"},
		{llmtest.Gemini, llm.StaleReasoning, formatEvents(`{"candidates":[{"finishReason":"MISSING_THOUGHT_SIGNATURE","finishMessage":"Why"}]}`)},
		{llmtest.Ollama, llm.Overflow, `{"error":"Why: prompt too long"}`},
	} {
		actual := captureError(t, test.api, &recording.StubTransport{Response: test.stream})
		assertEqual(t, test.stream, actual.Kind, test.kind)
		assertContains(t, actual.Message, "Why")
	}
	for _, stream := range []string{formatEvents(firstChunk, "[DONE]"), formatEvents(firstChunk, `{"choices":[{"finish_reason":"error"}]}`, "[DONE]")} {
		assertEqual(t, stream, captureError(t, llmtest.Chat, &recording.StubTransport{Response: stream}).Kind, llm.Transient)
	}
}
