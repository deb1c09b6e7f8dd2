package suite

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/llmtest"
)

const (
	chatText   = `{"choices":[{"delta":{"content":"Hi there"}}]}`
	chatFinish = `{"choices":[{"finish_reason":"stop"}]}`
	chatUsage  = `{"choices":[],"usage":{"prompt_tokens":70,"completion_tokens":9}}`
)

func TestNonstandardCompleteReplies(t *testing.T) {
	for _, test := range []struct {
		api    llmtest.API
		stream string
	}{
		{llmtest.Chat, strings.ReplaceAll(formatEvents(chatText, chatFinish, "[DONE]"), "\n\n", "\n")},
		{llmtest.Chat, "{\n" + `"choices":[{"message":{"content":"Hi there","tool_calls":[{"id":7,"function":{"name":"f"}}]}}]}`},
		{llmtest.Chat, formatEvents(chatText, chatFinish, `{"choices":null,"usage":{"prompt_tokens":10.0}}`, "[DONE]")},
		{llmtest.Gemini, formatEvents(`{"candidates":[{"content":{"parts":[{"text":"Hi there"}]},"finishReason":"STOP"}]}`, "[DONE]")},
		{llmtest.Ollama, `{"message":{"content":"Hi there"},"done":true}`},
	} {
		reply, _ := decodeStream(t, test.api, test.stream)
		assertEqual(t, test.stream+": text", reply.Message.Text(), "Hi there")
		assertEqual(t, test.stream+": Estimated", reply.Estimated, true)
		assertEqual(t, test.stream+": has input tokens", reply.Usage.Input > 0, true)
		assertEqual(t, test.stream+": has output tokens", reply.Usage.Output > 0, true)
	}
}

func TestPartialTerminatorIsAcceptedOnlyIfConsistent(t *testing.T) {
	for _, stream := range []string{formatEvents(chatText, chatFinish), formatEvents(chatText, chatUsage, "[DONE]")} {
		stub := &recording.StubTransport{Response: stream}
		p := newProvider(llmtest.Chat, stub.Endpoint())
		assertStreamFails(t, p, llm.Transient)
		assertEqual(t, "text", mustStream(t, p, newHelloRequest()).Message.Text(), "Hi there")

		stub.Response = formatEvents(chatText, chatFinish, "[DONE]")
		mustStream(t, p, newHelloRequest())
		stub.Response = stream
		assertStreamFails(t, p, llm.Transient)
	}
	for _, truncated := range []string{formatEvents(chatText), formatEvents(chatText, "[DONE]"), formatEvents(chatUsage, chatText, "[DONE]")} {
		p := newProvider(llmtest.Chat, (&recording.StubTransport{Response: truncated}).Endpoint())
		assertStreamFails(t, p, llm.Transient)
		if usage := assertStreamFails(t, p, llm.Transient).Usage; usage.Input == 0 || usage.Output == 0 {
			t.Errorf("truncated reply: expected nonzero input and output usage, got %+v", usage)
		}
	}
}

func TestFinalZeroCountDoesNotOverwriteUsage(t *testing.T) {
	reply, _ := decodeStream(t, llmtest.Anthropic, formatEvents(`{"type":"message_start","message":{"usage":{"input_tokens":5000}}}`,
		`{"type":"message_delta","usage":{"input_tokens":0,"output_tokens":4}}`, `{"type":"message_stop"}`))
	assertEqual(t, "usage", reply.Usage, llm.Usage{Input: 5000, Output: 4})
}

func TestKeepAliveOnlyStreamTimesOut(t *testing.T) {
	for _, keepAlive := range []string{": processing\n\n", formatEvents(`{"type":"ping"}`)} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			for range time.Tick(time.Millisecond) {
				if _, err := w.Write([]byte(keepAlive)); err != nil || http.NewResponseController(w).Flush() != nil || r.Context().Err() != nil {
					return
				}
			}
		}))
		endpoint := llm.Endpoint{BaseURL: server.URL, IdleTimeout: 50 * time.Millisecond}
		assertContains(t, assertStreamFails(t, newProvider(llmtest.Anthropic, endpoint), llm.Transient).Message, "idle timeout")
		server.Close()
	}
}
