package conformance

import (
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	anthropicsdk "github.com/anthropics/anthropic-sdk-go/v2"
	anthropicstream "github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"
	openaisdk "github.com/openai/openai-go/v3"
	openaistream "github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/openai/openai-go/v3/responses"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/llmtest"
)

// replySummary holds the fields on which errand and an SDK must agree.
type replySummary struct {
	Text                   string
	Calls                  []llm.Call
	Prompt, Cached, Output int64
}

func TestStreams(t *testing.T) {
	recording.RunEach(t, func(t *testing.T, exchanges []recording.Exchange) {
		accumulate := map[llmtest.API]func(*testing.T, *http.Response) replySummary{
			llmtest.Anthropic: accumulateMessage, llmtest.Responses: accumulateResponse, llmtest.Chat: accumulateChat,
		}[exchanges[0].API()]
		if accumulate == nil || exchanges[0].IsBedrock() {
			t.Skip("the SDKs' stream decoders do not read this format")
		}
		for _, exchange := range exchanges {
			reply, _ := exchange.Replay(t, &llm.Request{Messages: []*llm.Message{llm.UserText("Hello.")}}, nil)
			usage := reply.Usage
			actual := replySummary{reply.Message.Text(), reply.Message.Calls(), int64(usage.Prompt()), int64(usage.CacheRead), int64(usage.Output)}
			expected := accumulate(t, &http.Response{Body: io.NopCloser(strings.NewReader(string(exchange.Response.Body)))})
			if !reflect.DeepEqual(actual, expected) {
				t.Errorf("expected %+v (SDK), got %+v", expected, actual)
			}
		}
	})
}

func accumulateMessage(t *testing.T, resp *http.Response) (summary replySummary) {
	var message anthropicsdk.Message
	stream := anthropicstream.NewStream[anthropicsdk.MessageStreamEventUnion](anthropicstream.NewDecoder(resp), nil)
	for stream.Next() {
		requireNoError(t, message.Accumulate(stream.Current()))
	}
	requireNoError(t, stream.Err())
	for _, block := range message.Content {
		summary.Text += block.Text
		if block.Type == "tool_use" {
			summary.Calls = append(summary.Calls, llm.Call{ID: block.ID, Name: block.Name, Args: string(block.Input)})
		}
	}
	u := message.Usage
	summary.Prompt = u.InputTokens + u.CacheReadInputTokens + u.CacheCreationInputTokens
	summary.Cached = u.CacheReadInputTokens
	summary.Output = u.OutputTokens
	return summary
}

// accumulateResponse returns the response in the last event, as the SDK does.
func accumulateResponse(t *testing.T, resp *http.Response) (summary replySummary) {
	var response responses.Response
	stream := openaistream.NewStream[responses.ResponseStreamEventUnion](openaistream.NewDecoder(resp), nil)
	for stream.Next() {
		response = stream.Current().Response
	}
	requireNoError(t, stream.Err())
	for _, item := range response.Output {
		if item.Type == "function_call" {
			call := item.AsFunctionCall()
			summary.Calls = append(summary.Calls, llm.Call{ID: call.CallID, Name: call.Name, Args: call.Arguments})
		}
	}
	u := response.Usage
	summary.Text = response.OutputText()
	summary.Prompt = u.InputTokens
	summary.Cached = u.InputTokensDetails.CachedTokens
	summary.Output = u.OutputTokens
	return summary
}

func accumulateChat(t *testing.T, resp *http.Response) (summary replySummary) {
	var completion openaisdk.ChatCompletionAccumulator
	stream := openaistream.NewStream[openaisdk.ChatCompletionChunk](openaistream.NewDecoder(resp), nil)
	for stream.Next() {
		chunk := stream.Current()
		chunk.ID = "one" // Some servers change the id within a stream, which the SDK rejects.
		if !completion.AddChunk(chunk) {
			t.Fatalf("expected the SDK to accept the chunk, but it rejected %s", chunk.RawJSON())
		}
		// The accumulator sums usage, which other vendors repeat in each chunk, and xAI's
		// completion_tokens excludes reasoning.
		if u := chunk.Usage; u.TotalTokens > 0 {
			summary.Prompt = u.PromptTokens
			summary.Cached = u.PromptTokensDetails.CachedTokens
			summary.Output = u.TotalTokens - u.PromptTokens
		}
	}
	requireNoError(t, stream.Err())
	message := completion.Choices[0].Message
	for _, call := range message.ToolCalls {
		summary.Calls = append(summary.Calls, llm.Call{ID: call.ID, Name: call.Function.Name, Args: call.Function.Arguments})
	}
	summary.Text = message.Content
	return summary
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
