package suite

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/llmtest"
)

// infiniteStreamTransport responds with prefix, followed by frame once per interval
// until the request is canceled.
type infiniteStreamTransport struct {
	prefix, frame string
	interval      time.Duration

	ctx     context.Context
	pending string
}

func (e *infiniteStreamTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	e.ctx = req.Context()
	e.pending = e.prefix
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(e)}, nil
}

func (e *infiniteStreamTransport) Read(buffer []byte) (int, error) {
	if e.pending == "" {
		time.Sleep(e.interval)
		e.pending = e.frame
	}
	if err := e.ctx.Err(); err != nil {
		return 0, err
	}
	n := copy(buffer, e.pending)
	e.pending = e.pending[n:]
	return n, nil
}

func (e *infiniteStreamTransport) newEndpoint() llm.Endpoint {
	return llm.Endpoint{BaseURL: "http://127.0.0.1:1", Client: &http.Client{Transport: e}}
}

// newInfiniteStreamTransport returns a stream that appends text to a block of blockType forever.
func newInfiniteStreamTransport(api llmtest.API, blockType llm.BlockType, text string) *infiniteStreamTransport {
	type formats struct{ text, thinking, call string }
	selectFormat := func(f formats) string {
		return map[llm.BlockType]string{llm.TextBlock: f.text, llm.ThinkingBlock: f.thinking, llm.CallBlock: f.call}[blockType]
	}
	formatFrame := func(f formats) string { return fmt.Sprintf(selectFormat(f), text) }
	transport := new(infiniteStreamTransport)
	switch api {
	case llmtest.Anthropic:
		transport.prefix = formatEvents(`{"type":"message_start","message":{"usage":{"input_tokens":70,"output_tokens":1}}}`,
			`{"type":"content_block_start","content_block":{"type":"`+selectFormat(formats{"text", "thinking", "tool_use"})+`"}}`)
		transport.frame = formatEvents(`{"type":"content_block_delta","delta":{` + formatFrame(formats{`"text":%q`, `"thinking":%q`, `"partial_json":%q`}) + `}}`)
	case llmtest.Responses:
		transport.frame = formatEvents(`{"type":"response.` + formatFrame(formats{
			`output_text.delta","delta":%q`, `reasoning_summary_text.delta","delta":%q`, `function_call_arguments.delta","delta":%q`,
		}) + `}`)
	case llmtest.Chat:
		transport.frame = formatEvents(`{"choices":[{"delta":{` + formatFrame(formats{
			`"content":%q`, `"reasoning_content":%q`, `"tool_calls":[{"index":0,"function":{"name":"f","arguments":%q}}]`,
		}) + `}}]}`)
	case llmtest.Gemini:
		transport.frame = formatEvents(`{"candidates":[{"content":{"parts":[{` + formatFrame(formats{
			`"text":%q`, `"thought":true,"text":%q`, `"functionCall":{"name":"f","args":{"a":%q}}`,
		}) + `}]}}]}`)
	case llmtest.Ollama:
		transport.frame = `{"message":{` + formatFrame(formats{
			`"content":%q`, `"thinking":%q`, `"tool_calls":[{"function":{"name":"f","arguments":{"a":%q}}}]`,
		}) + "}}\n"
	}
	return transport
}

func TestAbortAfterTokensEndsInfiniteStream(t *testing.T) {
	const tokenLimit = 500
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		for _, blockType := range []llm.BlockType{llm.TextBlock, llm.ThinkingBlock, llm.CallBlock} {
			t.Run(string(blockType), func(t *testing.T) {
				transport := newInfiniteStreamTransport(api, blockType, "one more line of it ")
				req := newHelloRequest()
				req.AbortAfterTokens = tokenLimit
				reply := mustStream(t, newProvider(api, transport.newEndpoint()), req)
				assertEqual(t, "stop reason", reply.Stop, llm.StopMaxTokens)
				assertEqual(t, "usage is estimated", reply.Estimated, true)
				assertEqual(t, "has input tokens", reply.Usage.Input > 0, true)
				assertEqual(t, "request is canceled", transport.ctx.Err(), context.Canceled)
				assertEqual(t, "unsigned reasoning", joinThinking(reply.Message), "")
				assertEqual(t, "has text", reply.Message.Text() != "", blockType == llm.TextBlock)
				if actual := reply.Usage.Output; actual < tokenLimit || actual > tokenLimit+10 {
					t.Errorf("output tokens: expected %d to %d, got %d", tokenLimit, tokenLimit+10, actual)
				}
			})
		}
	})
}

func TestAbortKeepsSignedReasoning(t *testing.T) {
	transport := newInfiniteStreamTransport(llmtest.Anthropic, llm.TextBlock, "more")
	transport.prefix += formatEvents(`{"type":"content_block_start","index":1,"content_block":{"type":"thinking","thinking":"Plan.","signature":"s"}}`,
		`{"type":"content_block_stop","index":1}`)
	req := newHelloRequest()
	req.AbortAfterTokens = 50
	assertEqual(t, "reasoning", joinThinking(mustStream(t, newProvider(llmtest.Anthropic, transport.newEndpoint()), req).Message), "Plan.")
}

func TestMemoryLimitEndsReplyWithoutTokenLimit(t *testing.T) {
	fragmentText := strings.Repeat("x", 1<<20)
	for name, frame := range map[string]string{
		"text":              formatEvents(`{"choices":[{"delta":{"content":"` + fragmentText + `"}}]}`),
		"reasoning details": formatEvents(`{"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.encrypted","data":"` + fragmentText + `"}]}}]}`),
	} {
		transport := &infiniteStreamTransport{frame: frame}
		assertEqual(t, name+": stop reason", mustStream(t, newProvider(llmtest.Chat, transport.newEndpoint()), newHelloRequest()).Stop, llm.StopMaxTokens)
	}
}

func TestAbortAfterTokensAllowsManyBytesPerToken(t *testing.T) {
	// Each stream has about 100 tokens, and over 200 at four bytes per token.
	formatDelta := func(text string) string { return `{"content":"` + text + `"}` }
	var runningCounts string
	for count := range 100 {
		runningCounts += formatEvents(fmt.Sprintf(`{"choices":[{"delta":{"content":" internationalization"}}],"usage":{"prompt_tokens":9,"completion_tokens":%d}}`, count+1))
	}
	for name, stream := range map[string]string{
		"indentation":            formatChatStream(formatDelta(strings.Repeat(strings.Repeat(" ", 32)+`}\n`, 40))),
		"multibyte characters":   formatChatStream(formatDelta(strings.Repeat(" которые", 60))),
		"server's running count": runningCounts + formatChatStream(),
		"count after the finish": formatEvents(chatText, chatFinish, `{"usage":{"prompt_tokens":9,"completion_tokens":900}}`, "[DONE]"),
	} {
		req := newHelloRequest()
		req.AbortAfterTokens = 150
		stub := &recording.StubTransport{Response: stream}
		assertEqual(t, name+": stop reason", mustStream(t, newProvider(llmtest.Chat, stub.Endpoint()), req).Stop, llm.StopEndTurn)
	}
}

func TestEmptyDeltasAreNotProgress(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		synctest.Test(t, func(t *testing.T) {
			const idleTimeout = 10 * time.Second
			transport := newInfiniteStreamTransport(api, llm.TextBlock, "")
			transport.interval = 100 * time.Millisecond
			endpoint := transport.newEndpoint()
			endpoint.IdleTimeout = idleTimeout
			start := time.Now()
			assertContains(t, assertStreamFails(t, newProvider(api, endpoint), llm.Transient).Message, "idle timeout")
			assertEqual(t, "elapsed time", time.Since(start).Round(time.Second), 4*idleTimeout)
		})
	})
}
