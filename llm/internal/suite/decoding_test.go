package suite

import (
	"strings"
	"testing"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/llm/openai"
)

// decodeStream returns the reply in stream, and the body of the next request.
func decodeStream(t *testing.T, api llmtest.API, stream string) (*llm.Reply, string) {
	t.Helper()
	stub := &recording.StubTransport{Response: stream}
	p := newProvider(api, stub.Endpoint())
	reply := mustStream(t, p, newHelloRequest())
	mustStream(t, p, buildNextRequest(newHelloRequest(), reply))
	return reply, string(stub.RequestBody)
}

func formatChatStream(deltas ...string) (stream string) {
	for _, delta := range deltas {
		stream += formatEvents(`{"choices":[{"delta":` + delta + `}]}`)
	}
	return stream + formatEvents(`{"choices":[{"finish_reason":"stop"}]}`, "[DONE]")
}

func TestEventSyntax(t *testing.T) {
	longText := strings.Repeat("é", 100_000)
	stream := "\uFEFFdata:{\"type\":\"content_block_start\",\"content_block\":{\"type\":\"text\"}}   \r\n\r\n" +
		": comment\r\nid: 1\r\nevent: novel\r\n" + formatEvents(`{"type":"novel","index":"x","delta":[]}`) + "data:\n\n" +
		formatEvents(`{"type":"content_block_start","index":1,"content_block":{"type":"novel"}}`, `{"type":"content_block_delta","index":1,"delta":{"text":"No"}}`) +
		"data: {\"type\":\"content_block_delta\",\ndata: \"delta\":{\"text\":\"" + longText + "\"}}\n\n" +
		`data: {"type":"message_stop"}`
	reply, _ := decodeStream(t, llmtest.Anthropic, stream)
	assertEqual(t, "text is complete", reply.Message.Text() == longText, true)

	oversized := &recording.StubTransport{Response: "data: " + strings.Repeat("x", 65<<20)}
	assertContains(t, assertStreamFails(t, newProvider(llmtest.Chat, oversized.Endpoint()), llm.Rejected).Message, "64 MiB")
}

func TestChatCallFragments(t *testing.T) {
	const a = `"function":{"name":"f","arguments":"{\"a\":1}"}`
	const b = `"function":{"name":"f","arguments":"{\"b\":2}"}`
	for name, fragments := range map[string][]string{
		"no index or id":                        {a, b},
		"no index, two fragments in each delta": {`"function":{"name":"f"}},{"function":{"name":"f"}`, `"function":{"arguments":"{\"a\":1}"}},{"function":{"arguments":"{\"b\":2}"}`},
		"one index":                             {`"index":0,"id":"x",` + a, `"index":0,"id":"y",` + b},
		"one id":                                {`"index":0,"id":"x",` + a, `"index":1,"id":"x",` + b},
		"objects":                               {`"index":0,"function":{"name":"f","arguments":{"a":1}}`, `"index":1,` + b},
		"interleaved, with repeated names": {
			`"index":1,"id":"x","function":{"name":"f","arguments":"{\"a\""}`, `"index":2,"id":"y","function":{"name":"f","arguments":null}`,
			`"index":1,"id":"x","function":{"name":"f","arguments":":1}"}`, `"index":2,"id":"z","function":{"arguments":"{\"b\":2}"}`,
		},
	} {
		for i, fragment := range fragments {
			fragments[i] = `{"tool_calls":[{` + fragment + `}]}`
		}
		// The same stream twice: ids must differ within a reply and between replies.
		p := newProvider(llmtest.Chat, (&recording.StubTransport{Response: formatChatStream(fragments...)}).Endpoint())
		firstReply := mustStream(t, p, newHelloRequest())
		secondReply := mustStream(t, p, buildNextRequest(newHelloRequest(), firstReply))
		ids := map[string]bool{"": true}
		calls := ""
		for _, call := range append(firstReply.Message.Calls(), secondReply.Message.Calls()...) {
			ids[call.ID] = true
			calls += call.Name + call.Args
		}
		assertEqual(t, name, calls, `f{"a":1}f{"b":2}f{"a":1}f{"b":2}`)
		assertEqual(t, name+": distinct ids", len(ids)-1, 4)
	}
}

func TestChatReasoningIsEchoed(t *testing.T) {
	id := strings.Repeat("long.", 10)
	stream := formatChatStream(
		`{"reasoning":"A","reasoning_details":[{"type":"reasoning.summary","summary":"A","index":0,"novel":1}]}`,
		`{"reasoning":"B","reasoning_details":[{"type":"reasoning.summary","summary":"B","index":0}]}`,
		`{"reasoning_details":[{"type":"reasoning.encrypted","data":"x","index":0},{"type":"reasoning.encrypted","data":"y","index":0}]}`,
		`{"tool_calls":[{"id":"`+id+`","function":{"name":"f"},"extra_content":{"google":{"thought_signature":"s"}}}]}`)
	_, nextRequest := decodeStream(t, llmtest.Chat, stream)
	assertContains(t, nextRequest, `"reasoning":"AB"`, `"extra_content":{"google":{"thought_signature":"s"}}`, `"tool_call_id":"`+id,
		`[{"index":0,"novel":1,"summary":"AB","type":"reasoning.summary"},{"data":"x","index":0,"type":"reasoning.encrypted"},{"data":"y"`)

	stub := &recording.StubTransport{Response: stream}
	noEchoProvider := openai.NewChat(openai.ChatConfig{Endpoint: stub.Endpoint(), Echo: openai.EchoNever})
	mustStream(t, noEchoProvider, buildNextRequest(newHelloRequest(), mustStream(t, noEchoProvider, newHelloRequest())))
	assertContains(t, stub.RequestBody, `!"reasoning":`)

	reply, nextRequest := decodeStream(t, llmtest.Chat, formatChatStream(`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"Hmm"}]},{"type":"text","text":"Hi"}]}`))
	assertEqual(t, "parts", joinThinking(reply.Message)+"|"+reply.Message.Text(), "Hmm|Hi")
	assertContains(t, nextRequest, `"content":[{"type":"thinking","thinking":[{"type":"text","text":"Hmm"}]},{"type":"text","text":"Hi"}]`)
}

func TestChatUsage(t *testing.T) {
	const usageFields = `"prompt_tokens":100,"completion_tokens":5`
	for chunk, expected := range map[string]llm.Usage{
		`{"usage":{` + usageFields + `,"prompt_cache_hit_tokens":60}}`:                                         {Input: 40, CacheRead: 60, Output: 5},
		`{"usage":{` + usageFields + `,"prompt_tokens_details":{"cached_tokens":60,"cache_write_tokens":30}}}`: {Input: 10, CacheRead: 60, CacheWrite: 30, Output: 5},
		`{"x_groq":{"usage":{` + usageFields + `}}}`:                                                           {Input: 100, Output: 5},
		`{"usage":{` + usageFields + `,"cost":{"total_cost":1}}}`:                                              {Input: 100, Output: 5},
	} {
		reply, _ := decodeStream(t, llmtest.Chat, formatEvents(chunk, chunk)+formatChatStream())
		assertEqual(t, chunk, reply.Usage, expected)
		assertEqual(t, "cost", reply.CostUSD, nil)
	}
	stub := &recording.StubTransport{Response: formatEvents(`{"usage":{`+usageFields+`,"completion_tokens_details":{"reasoning_tokens":20},`+
		`"cost":0.25,"is_byok":true,"cost_details":{"upstream_inference_cost":5}}}`) + formatChatStream()}
	reply := mustStream(t, openai.NewChat(openai.ChatConfig{Endpoint: stub.Endpoint(), ReasoningBilledApart: true}), newHelloRequest())
	assertEqual(t, "output", reply.Usage.Output, 25)
	assertEqual(t, "cost", reply.CostUSD, new(5.25))
}

func TestAnthropicBlocksAreEchoed(t *testing.T) {
	reply, nextRequest := decodeStream(t, llmtest.Anthropic, formatEvents(
		`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"s"}}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"redacted_thinking","data":"d"}}`,
		`{"type":"content_block_start","index":2,"content_block":{"type":"text","text":"\n\n"}}`,
		`{"type":"content_block_start","index":3,"content_block":{"type":"tool_use","id":"t","name":"f","input":{"a":1}}}`,
		`{"type":"message_delta","delta":{"stop_reason":"pause_turn"}}`, `{"type":"message_stop"}`))
	assertEqual(t, "stop", reply.Stop, llm.StopPause)
	assertContains(t, nextRequest, `[{"type":"thinking","thinking":"","signature":"s"},{"type":"redacted_thinking","data":"d"},{"type":"tool_use","id":"t","name":"f","input":{"a":1}}]`)
}

func TestResponsesItemsAreEchoed(t *testing.T) {
	const (
		unencryptedReasoning = `{"id":"rs_1","type":"reasoning","summary":[]}`
		encryptedReasoning   = `{"id":"rs_1","type":"reasoning","summary":[],"encrypted_content":"e"}`
		message              = `{"id":"msg_1","type":"message","status":"completed","phase":"commentary","content":[{"type":"output_text","text":"Hi"}]}`
		call                 = `{"id":"fc_1","type":"function_call","status":"completed","call_id":"c","name":"f","arguments":"{}"}`
	)
	formatItemDoneEvent := func(item string) string { return `{"type":"response.output_item.done","item":` + item + `}` }
	formatCompletedEvent := func(items ...string) string {
		return `{"type":"response.completed","response":{"output":[` + strings.Join(items, ",") + `]}}`
	}
	for _, stream := range []string{
		formatEvents(formatItemDoneEvent(encryptedReasoning), formatItemDoneEvent(message), formatItemDoneEvent(call), formatCompletedEvent()),
		formatEvents(formatItemDoneEvent(unencryptedReasoning), formatItemDoneEvent(message), formatItemDoneEvent(call), formatCompletedEvent(encryptedReasoning, message, call)),
		formatEvents(formatCompletedEvent(encryptedReasoning, message, call)),
		formatEvents(formatItemDoneEvent(encryptedReasoning), `{"type":"response.output_text.delta","delta":"Draft"}`, formatItemDoneEvent(message), formatItemDoneEvent(call), formatCompletedEvent()),
	} {
		reply, nextRequest := decodeStream(t, llmtest.Responses, stream)
		assertEqual(t, "text", reply.Message.Text(), "Hi")
		assertContains(t, nextRequest, encryptedReasoning+`,{"type":"message","id":"msg_1","status":"completed","phase":"commentary"`, `"id":"fc_1","status":"completed","call_id":"c"`)
	}
	_, nextRequest := decodeStream(t, llmtest.Responses, formatEvents(formatItemDoneEvent(unencryptedReasoning), formatItemDoneEvent(message), formatItemDoneEvent(call), formatCompletedEvent()))
	assertContains(t, nextRequest, "!rs_1", "!msg_1", "!fc_1", `"phase":"commentary"`)
}

func TestGeminiPartsAreEchoed(t *testing.T) {
	formatPartsEvent := func(list string) string { return `{"candidates":[{"content":{"parts":[` + list + `]}}]}` }
	reply, nextRequest := decodeStream(t, llmtest.Gemini, formatEvents(
		formatPartsEvent(`{"text":"A"}`), formatPartsEvent(`{"text":"B"},{"text":"","thoughtSignature":"s"}`), formatPartsEvent(`{"text":"C"},{"functionCall":{"name":"f"}}`),
		`{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":9,"thoughtsTokenCount":3}}`,
		`{"usageMetadata":{"candidatesTokenCount":2}}`))
	assertEqual(t, "usage", reply.Usage, llm.Usage{Input: 9, Output: 5})
	assertContains(t, nextRequest, `[{"text":"AB"},{"text":"","thoughtSignature":"s"},{"text":"C"},{"functionCall":{"name":"f","args":{}}`, `!"id"`)

	reply, _ = decodeStream(t, llmtest.Gemini, formatEvents(`{"promptFeedback":{"blockReason":"SAFETY"}}`))
	assertEqual(t, "stop", reply.Stop, llm.StopRefusal)
}
