package suite

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/llm/openai"
)

func formatAnthropicStop(delta string) string {
	return formatEvents(`{"type":"message_delta","delta":`+delta+`}`, `{"type":"message_stop"}`)
}

func formatChatStop(reason string) string {
	return formatEvents(chatText, `{"choices":[{"finish_reason":"`+reason+`"}]}`, "[DONE]")
}

func TestIncompleteRepliesAreErrors(t *testing.T) {
	const messageStart = `{"type":"message_start"}`
	for _, test := range []struct {
		api      llmtest.API
		stream   string
		expected llm.ErrorKind
	}{
		{llmtest.Anthropic, formatAnthropicStop(`{"stop_reason":"model_context_window_exceeded"}`), llm.Overflow},
		{llmtest.Anthropic, formatAnthropicStop(`{"stop_reason":"server_timeout"}`), llm.Transient},
		{llmtest.Anthropic, formatEvents(messageStart, `{"type":"content_block_start","content_block":{"type":"text","text":"A"}}`, messageStart) +
			formatAnthropicStop(`{"stop_reason":"end_turn"}`), llm.Transient},
		{llmtest.Chat, formatChatStop("model_context_window_exceeded"), llm.Overflow},
		{llmtest.Chat, formatChatStop("upstream_timeout"), llm.Transient},
		{llmtest.Responses, formatEvents(`{"type":"response.completed","response":{"status":"cancelled"}}`), llm.Transient},
		{llmtest.Ollama, `{"done":true,"done_reason":"unload"}`, llm.Transient},
	} {
		assertEqual(t, test.stream, captureError(t, test.api, &recording.StubTransport{Response: test.stream}).Kind, test.expected)
	}
}

func TestRefusalHasStopDetail(t *testing.T) {
	for _, test := range []struct {
		api              llmtest.API
		stream, expected string
	}{
		{llmtest.Anthropic, formatAnthropicStop(`{"stop_reason":"refusal","stop_details":{"category":"bio","explanation":"Blocked."}}`), "bio: Blocked."},
		{llmtest.Anthropic, formatAnthropicStop(`{"stop_reason":"refusal","stop_details":null}`), ""},
		{llmtest.Gemini, formatEvents(`{"candidates":[{"finishReason":"RECITATION","finishMessage":"Quoted."}]}`), "RECITATION: Quoted."},
		{llmtest.Gemini, formatEvents(`{"promptFeedback":{"blockReason":"BLOCKLIST"}}`), "BLOCKLIST"},
		{llmtest.Chat, formatChatStop("content_filter"), "content_filter"},
		{llmtest.Responses, formatEvents(`{"type":"response.incomplete","response":{"incomplete_details":{"reason":"content_filter"}}}`), "content_filter"},
	} {
		reply, _ := decodeStream(t, test.api, test.stream)
		assertEqual(t, "stop reason", reply.Stop, llm.StopRefusal)
		assertEqual(t, "stop detail", reply.StopDetail, test.expected)
	}
}

func formatPhasedResponse(phases ...string) string {
	var items []string
	for _, phase := range phases {
		items = append(items, `{"type":"message","phase":"`+phase+`","content":[{"type":"output_text","text":"Text of `+phase+`"}]}`)
	}
	return formatEvents(`{"type":"response.completed","response":{"output":[` + strings.Join(items, ",") + `]}}`)
}

func TestCommentaryOnlyReplyPauses(t *testing.T) {
	reply, _ := decodeStream(t, llmtest.Responses, formatPhasedResponse("commentary"))
	assertEqual(t, "stop reason", reply.Stop, llm.StopPause)
}

func TestPhaseIsSentBack(t *testing.T) {
	for name, modifyMessage := range map[string]func(*llm.Message){
		"after compaction": func(message *llm.Message) {
			message.Origin = ""
			for i := range message.Blocks {
				message.Blocks[i].Opaque = nil
			}
		},
		"from a session without the commentary field": func(message *llm.Message) { message.Blocks[0].Commentary = false },
	} {
		t.Run(name, func(t *testing.T) {
			stub := &recording.StubTransport{Response: formatPhasedResponse("commentary", "final_answer")}
			p := openai.NewResponses(openai.ResponsesConfig{Endpoint: stub.Endpoint(), Phases: true})
			reply := mustStream(t, p, newHelloRequest())
			assertEqual(t, "stop reason", reply.Stop, llm.StopEndTurn)
			assertEqual(t, "answer", reply.Message.Answer(), "Text of final_answer")
			modifyMessage(reply.Message)
			mustStream(t, p, buildNextRequest(newHelloRequest(), reply))
			assertContains(t, stub.RequestBody, `"phase":"commentary","role":"assistant","content":"Text of commentary"`,
				`"phase":"final_answer","role":"assistant","content":"Text of final_answer"`)
		})
	}
}

func TestGeminiContinuesUpToMaxTokens(t *testing.T) {
	const usage = `"usageMetadata":{"promptTokenCount":10,"candidatesTokenCount":100}}`
	segments := map[string]string{
		"":     `{"candidates":[{"content":{"parts":[{"text":"First "}]},"finishReason":"CONTINUATION","continuationToken":"bmV4"}],` + usage,
		"bmV4": `{"candidates":[{"content":{"parts":[{"text":"second"}]},"finishReason":"STOP"}],` + usage,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body struct{ ContinuationToken string }
		_ = json.NewDecoder(r.Body).Decode(&body)
		_, _ = io.WriteString(w, formatEvents(segments[body.ContinuationToken]))
	}))
	defer server.Close()
	p := newProvider(llmtest.Gemini, llm.Endpoint{BaseURL: server.URL})

	req := newHelloRequest()
	req.MaxTokens = 1000
	reply := mustStream(t, p, req)
	assertEqual(t, "text", reply.Message.Text(), "First second")
	assertEqual(t, "stop reason", reply.Stop, llm.StopEndTurn)
	assertEqual(t, "usage", reply.Usage, llm.Usage{Input: 20, Output: 200})

	req.MaxTokens = 100
	assertEqual(t, "stop reason at the limit", mustStream(t, p, req).Stop, llm.StopMaxTokens)
}
