package llmtest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/errand/errand/llm"
)

type chatAPI struct{}

// chatTools is the list of tools in Chat Completions and in Ollama's API.
type chatTools []struct {
	Function struct {
		Name, Description string
		Parameters        json.RawMessage
	}
}

func (tools chatTools) toToolSpecs() []llm.ToolSpec {
	var specs []llm.ToolSpec
	for _, tool := range tools {
		specs = append(specs, llm.ToolSpec{Name: tool.Function.Name, Description: tool.Function.Description, Schema: tool.Function.Parameters})
	}
	return specs
}

type chatMessage struct {
	Role             string
	Content          contentParts
	ReasoningContent *string `json:"reasoning_content"`
	ToolCallID       string  `json:"tool_call_id"`
	ToolCalls        []struct {
		ID, Type string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

func (chatAPI) decodeRequest(req *Request) error {
	var body struct {
		Model               string
		Stream              bool
		Temperature         *float64
		MaxTokens           int        `json:"max_tokens"`
		MaxCompletionTokens int        `json:"max_completion_tokens"`
		ReasoningEffort     llm.Effort `json:"reasoning_effort"`
		Thinking            struct{ Type string }
		Messages            []chatMessage
		Tools               chatTools
		StreamOptions       struct {
			IncludeUsage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	}
	req.Model = body.Model
	req.Tools = body.Tools.toToolSpecs()
	req.MaxTokens = cmp.Or(body.MaxCompletionTokens, body.MaxTokens)
	req.Temperature = body.Temperature
	req.Reasoning = body.ReasoningEffort
	req.includeUsage = body.StreamOptions.IncludeUsage
	for i, message := range body.Messages {
		if err := addChatMessage(req, message); err != nil {
			return fmt.Errorf("messages[%d]: %w", i, err)
		}
	}
	switch {
	case body.Tools != nil && len(body.Tools) == 0:
		return errors.New("tools: empty array; expected an array with minimum length 1")
	case !body.Stream:
		return newNotStreamingError()
	}
	return cmp.Or(checkGPTParameters(req), checkChatReasoning(req.Model, body.Thinking.Type, req.Reasoning))
}

func addChatMessage(req *Request, wireMessage chatMessage) error {
	switch wireMessage.Role {
	case "system", "developer":
		req.addSystem(wireMessage.Content.joinText())
		return nil
	case "user", "assistant", "tool":
	default:
		return fmt.Errorf("unexpected role %q", wireMessage.Role)
	}
	message := &llm.Message{Role: llm.Role(wireMessage.Role), CallID: wireMessage.ToolCallID}
	if reasoning := wireMessage.ReasoningContent; reasoning != nil && *reasoning != "" {
		message.Blocks = append(message.Blocks, llm.Block{Type: llm.ThinkingBlock, Text: *reasoning})
	} else if reasoning == nil && len(wireMessage.ToolCalls) > 0 && strings.HasPrefix(req.Model, "deepseek-") {
		return errors.New("the `reasoning_content` in the thinking mode must be passed back to the API")
	}
	if wireMessage.Content == nil && len(wireMessage.ToolCalls) == 0 {
		return errors.New("content: expected a string, got null")
	}
	for _, part := range wireMessage.Content {
		switch {
		case part.Type == "string" || part.Type == "text":
			message.Blocks = append(message.Blocks, llm.Blocks(part.Text)...)
		case wireMessage.Role == "user" && (part.Type == "image_url" || part.Type == "file"):
			var image struct{ URL string }
			_ = json.Unmarshal(part.ImageURL, &image)
			block, err := parseDataURL(cmp.Or(image.URL, part.File.FileData))
			if err != nil {
				return err
			}
			message.Blocks = append(message.Blocks, block)
		default:
			return fmt.Errorf("content of type %q is not allowed in a %s message", part.Type, wireMessage.Role)
		}
	}
	for _, call := range wireMessage.ToolCalls {
		if len(call.ID) > 40 || call.Type != "function" || !isValidName(call.Function.Name) {
			return fmt.Errorf("invalid id %q, type %q or name %q of a tool call", call.ID, call.Type, call.Function.Name)
		}
		message.Blocks = append(message.Blocks, newCallBlock(call.ID, call.Function.Name, call.Function.Arguments))
	}
	req.addMessage(message)
	return nil
}

func (chatAPI) renderStream(req *Request, step Step) []string {
	var frames []string
	emitChunk := func(fields rawJSON) {
		frames = append(frames, string(formatJSON(`data: {"id":%s,"object":"chat.completion.chunk","created":1,"model":%s,%s}`+"\n\n",
			fmt.Sprint("chatcmpl-", req.Number), req.Model, fields)))
	}
	emitDelta := func(format string, args ...any) {
		emitChunk(formatJSON(`"choices":[{"index":0,"delta":%s,"finish_reason":null}]`, formatJSON(format, args...)))
	}
	emitDelta(`{"role":"assistant","content":""}`)
	frames = append(frames, ": keep-alive\n")
	for _, fragment := range splitInHalf(step.thinking) {
		emitDelta(`{"reasoning_content":%s}`, fragment)
	}
	for _, fragment := range splitInHalf(step.text) {
		emitDelta(`{"content":%s}`, fragment)
	}
	for i, call := range step.calls {
		emitDelta(`{"tool_calls":[{"index":%s,"id":%s,"type":"function","function":{"name":%s,"arguments":""}}]}`, i, call.ID, call.Name)
		for _, fragment := range splitInHalf(call.Args) {
			emitDelta(`{"tool_calls":[{"index":%s,"function":{"arguments":%s}}]}`, i, fragment)
		}
	}
	finishReason := "stop"
	switch step.stop {
	case llm.StopToolUse:
		finishReason = "tool_calls"
	case llm.StopMaxTokens:
		finishReason = "length"
	case llm.StopRefusal:
		finishReason = "content_filter"
	}
	emitChunk(formatJSON(`"choices":[{"index":0,"delta":{},"finish_reason":%s}]`, finishReason))
	if usage := step.usage; req.includeUsage {
		emitChunk(formatJSON(`"choices":[],"usage":{"prompt_tokens":%s,"completion_tokens":%s,"total_tokens":%s,`+
			`"prompt_tokens_details":{"cached_tokens":%s,"cache_write_tokens":%s}}`,
			usage.Prompt(), usage.Output, usage.Total(), usage.CacheRead, usage.CacheWrite))
	}
	return append(frames, "data: [DONE]\n\n")
}

func (chatAPI) renderStreamError() string {
	return `data: {"error":{"code":502,"message":"Upstream error"},"choices":[{"index":0,"delta":{},"finish_reason":"error"}]}` + "\n\n"
}

func (chatAPI) renderError(err *llm.Error) string {
	return renderOpenAIError(err, "This model's maximum context length was exceeded. Please reduce the length of the messages.")
}
