package suite

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/llmtest"
)

// The expected values are computed without the providers' code: text and usage by JSON
// path from the raw events, and tool calls from the next recorded request.
func TestRecordings(t *testing.T) {
	recording.RunEach(t, func(t *testing.T, exchanges []recording.Exchange) {
		req := newHelloRequest()
		for i, exchange := range exchanges {
			streamedText := map[bool]string{}
			reply, requestBody := exchange.Replay(t, req, func(d llm.Delta) { streamedText[d.Thinking] += d.Text })
			expected := computeExpectedReply(exchange)
			assertEqual(t, "text", reply.Message.Text(), expected.text)
			assertEqual(t, "streamed text", streamedText[false], expected.text)
			assertEqual(t, "thinking", joinThinking(reply.Message), expected.thinking)
			assertEqual(t, "streamed thinking", streamedText[true], expected.thinking)
			assertEqual(t, "usage", reply.Usage, expected.usage)
			if expected.usage.Prompt() == 0 || expected.usage.Output == 0 {
				t.Errorf("expected nonzero usage in the recording, got %+v", expected.usage)
			}
			if actual := reply.CostUSD; (actual != nil) != (expected.cost > 0) || actual != nil && math.Abs(*actual-expected.cost) > 1e-12 {
				t.Errorf("cost: expected %v, got %v", expected.cost, actual)
			}

			expectedStop := llm.StopEndTurn
			expectedCalls := []string(nil)
			if i+1 < len(exchanges) {
				expectedStop = llm.StopToolUse
				expectedCalls = listCalls(exchanges[i+1].Request.Body)[len(listCalls(exchange.Request.Body)):]
			} else if expected.text == "" {
				t.Error("expected text in the last recorded reply, got none")
			}
			var calls []string
			for _, call := range reply.Message.Calls() {
				calls = append(calls, call.Name+canonicalizeJSON(call.Args))
			}
			assertEqual(t, "calls", calls, expectedCalls)
			assertEqual(t, "stop", reply.Stop, expectedStop)
			if i > 0 {
				assertEchoed(t, exchanges[i-1], exchange, string(requestBody))
			}
			req = buildNextRequest(req, reply)
		}
	})
}

func assertEchoed(t *testing.T, previousExchange, exchange recording.Exchange, requestBody string) {
	assertEqual(t, "calls sent back", listCalls(requestBody), listCalls(exchange.Request.Body))
	actualValues := listEchoedValues(requestBody)
	for _, echoedValue := range listEchoedValues(exchange.Request.Body) {
		// The recorded client generated numeric ids for Gemini calls that had none.
		hasGeneratedID := exchange.API() == llmtest.Gemini && len(echoedValue) == len("id=1")
		if !hasGeneratedID && !slices.Contains(actualValues, echoedValue) {
			t.Errorf("expected the next request to contain %.200q, got %.200q", echoedValue, actualValues)
		}
	}
	// The recorded client omitted encrypted reasoning, so compare with the stream
	// instead.
	for _, event := range parseEvents(previousExchange) {
		if encryptedContent := joinStrings(event, "item.encrypted_content"); encryptedContent != "" && joinStrings(event, "type") == "response.output_item.done" {
			assertContains(t, requestBody, encryptedContent)
		}
	}
}

type expectedReply struct {
	text, thinking string
	usage          llm.Usage
	cost           float64
}

func computeExpectedReply(exchange recording.Exchange) (expected expectedReply) {
	events := parseEvents(exchange)
	getCount := func(paths ...string) int { return int(findLastNumber(events, paths...)) }
	newUsage := func(inputTokens, cacheReadTokens, cacheWriteTokens, totalTokens int) llm.Usage {
		return llm.Usage{Input: inputTokens - cacheReadTokens - cacheWriteTokens, CacheRead: cacheReadTokens, CacheWrite: cacheWriteTokens, Output: totalTokens - inputTokens}
	}
	switch exchange.API() {
	case llmtest.Anthropic:
		expected.text = joinStrings(events, "delta.text")
		expected.thinking = joinStrings(events, "delta.thinking")
		getUsageField := func(name string) int { return getCount("message.usage."+name, "usage."+name) }
		expected.usage = llm.Usage{
			Input: getUsageField("input_tokens"), Output: getUsageField("output_tokens"),
			CacheRead: getUsageField("cache_read_input_tokens"), CacheWrite: getUsageField("cache_creation_input_tokens"),
		}
	case llmtest.Responses:
		finalEvent := events[len(events)-1]
		expected.text = joinStrings(finalEvent, "response.output.content.text")
		for _, item := range selectValues(finalEvent, "response.output") {
			var paragraphs []string
			for _, part := range selectValues(item, "summary") {
				paragraphs = append(paragraphs, joinStrings(part, "text"))
			}
			expected.thinking += strings.Join(paragraphs, "\n\n")
		}
		expected.usage = newUsage(getCount("response.usage.input_tokens"), getCount("response.usage.input_tokens_details.cached_tokens"),
			0, getCount("response.usage.total_tokens"))
	case llmtest.Chat:
		expected.text = joinStrings(events, "choices.delta.content")
		expected.thinking = joinStrings(events, "choices.delta.reasoning") + joinStrings(events, "choices.delta.reasoning_content")
		expected.usage = newUsage(getCount("usage.prompt_tokens"), getCount("usage.prompt_tokens_details.cached_tokens"),
			getCount("usage.prompt_tokens_details.cache_write_tokens"), getCount("usage.total_tokens"))
		expected.cost = findLastNumber(events, "usage.cost") + findLastNumber(events, "usage.cost_in_usd_ticks")*1e-10
	default:
		for _, part := range selectValues(events, "candidates.content.parts") {
			if len(selectValues(part, "thought")) > 0 {
				expected.thinking += joinStrings(part, "text")
			} else {
				expected.text += joinStrings(part, "text")
			}
		}
		expected.usage = newUsage(getCount("usageMetadata.promptTokenCount"), getCount("usageMetadata.cachedContentTokenCount"),
			0, getCount("usageMetadata.totalTokenCount"))
	}
	return expected
}

func parseEvents(exchange recording.Exchange) (events []any) {
	pattern := regexp.MustCompile(`(?m)^data: (\{.*)$|"bytes":"([^"]*)"`)
	for _, match := range pattern.FindAllStringSubmatch(string(exchange.Response.Body), -1) {
		frameData, _ := base64.StdEncoding.DecodeString(match[2])
		events = append(events, mustParseJSON(match[1]+string(frameData)))
	}
	return events
}

func mustParseJSON(data string) (value any) {
	if err := json.Unmarshal([]byte(data), &value); err != nil {
		panic(fmt.Sprintf("%v in %s", err, data))
	}
	return value
}

// selectValues returns the values at a dotted path, flattening every array on the path.
func selectValues(value any, path string) (found []any) {
	if list, ok := value.([]any); ok {
		for _, item := range list {
			found = append(found, selectValues(item, path)...)
		}
		return found
	}
	if path == "" && value != nil {
		return []any{value}
	}
	name, remainder, _ := strings.Cut(path, ".")
	if object, ok := value.(map[string]any); ok {
		return selectValues(object[name], remainder)
	}
	return nil
}

func joinStrings(value any, path string) (joinedText string) {
	for _, fragmentText := range selectValues(value, path) {
		joinedText += fragmentText.(string)
	}
	return joinedText
}

func findLastNumber(value any, paths ...string) (number float64) {
	for _, path := range paths {
		for _, found := range selectValues(value, path) {
			number = found.(float64)
		}
	}
	return number
}

// walkHistory calls visitObject for each JSON object in the history of a request body.
func walkHistory(body string, visitObject func(object map[string]any)) {
	var walkValue func(any)
	walkValue = func(value any) {
		for _, item := range selectValues(value, "") {
			if object, ok := item.(map[string]any); ok {
				visitObject(object)
				for _, name := range slices.Sorted(maps.Keys(object)) {
					walkValue(object[name])
				}
			}
		}
	}
	request := mustParseJSON(body)
	walkValue(slices.Concat(selectValues(request, "messages"), selectValues(request, "input"), selectValues(request, "contents")))
}

func listCalls(body string) (calls []string) {
	walkHistory(body, func(object map[string]any) {
		for _, args := range slices.Concat(selectValues(object, "arguments"), selectValues(object, "input"), selectValues(object, "args")) {
			argumentsJSON, ok := args.(string)
			if !ok {
				data, _ := json.Marshal(args)
				argumentsJSON = string(data)
			}
			calls = append(calls, joinStrings(object, "name")+canonicalizeJSON(argumentsJSON))
		}
	})
	return calls
}

// listEchoedValues lists the ids, reasoning and assistant text in a request body.
func listEchoedValues(body string) (values []string) {
	walkHistory(body, func(object map[string]any) {
		for _, name := range []string{
			"id", "call_id", "tool_call_id", "tool_use_id", "arguments",
			"thinking", "signature", "thoughtSignature", "reasoning", "reasoning_content", "format",
		} {
			if value := joinStrings(object, name); value != "" {
				values = append(values, name+"="+value)
			}
		}
		if role := joinStrings(object, "role"); role == "assistant" || role == "model" {
			assistantText, _ := object["content"].(string)
			assistantText += joinStrings(object, "content.text") + joinStrings(object, "parts.text")
			if strings.TrimSpace(assistantText) != "" {
				values = append(values, "said="+assistantText)
			}
			if details := joinStrings(object, "reasoning_details.text"); details != "" {
				values = append(values, "details="+details)
			}
		}
	})
	return values
}
