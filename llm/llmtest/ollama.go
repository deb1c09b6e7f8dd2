package llmtest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/errand/errand/llm"
)

type ollamaAPI struct{}

type ollamaMessage struct {
	Role, Content, Thinking string
	Images                  [][]byte
	ToolName                string `json:"tool_name"`
	ToolCallID              string `json:"tool_call_id"`
	ToolCalls               []struct {
		ID       string
		Function struct {
			Name      string
			Arguments json.RawMessage
		}
	} `json:"tool_calls"`
}

// ollamaDefaultWindow is the context length, in tokens, of a request that sets none.
const ollamaDefaultWindow = 4096

func (ollamaAPI) decodeRequest(req *Request) error {
	var body struct {
		Model            string
		Stream, Truncate *bool
		Messages         []ollamaMessage
		Tools            chatTools
		Options          struct {
			NumCtx      int `json:"num_ctx"`
			NumPredict  int `json:"num_predict"`
			Temperature *float64
		}
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	}
	req.Model = body.Model
	req.Tools = body.Tools.toToolSpecs()
	req.MaxTokens = body.Options.NumPredict
	req.Temperature = body.Options.Temperature
	for i, message := range body.Messages {
		if err := addOllamaMessage(req, message); err != nil {
			return fmt.Errorf("messages[%d]: %w", i, err)
		}
	}
	req.windowBytes = cmp.Or(body.Options.NumCtx, ollamaDefaultWindow) * llm.BytesPerToken
	switch {
	case req.Size > req.windowBytes && (body.Truncate == nil || *body.Truncate):
		return errors.New("llmtest: Ollama would truncate this context silently; send options.num_ctx and truncate:false")
	case body.Stream != nil && !*body.Stream:
		return newNotStreamingError()
	}
	return nil
}

func addOllamaMessage(req *Request, wireMessage ollamaMessage) error {
	switch wireMessage.Role {
	case "system":
		req.addSystem(wireMessage.Content)
		return nil
	case "user", "assistant", "tool":
	default:
		return fmt.Errorf("unexpected role %q", wireMessage.Role)
	}
	message := &llm.Message{Role: llm.Role(wireMessage.Role), CallID: wireMessage.ToolCallID, CallName: wireMessage.ToolName}
	if wireMessage.Thinking != "" {
		message.Blocks = append(message.Blocks, llm.Block{Type: llm.ThinkingBlock, Text: wireMessage.Thinking})
	}
	message.Blocks = append(message.Blocks, llm.Blocks(wireMessage.Content)...)
	for _, image := range wireMessage.Images {
		message.Blocks = append(message.Blocks, newMediaBlock(http.DetectContentType(image), image))
	}
	for i, call := range wireMessage.ToolCalls {
		if !isObject(call.Function.Arguments) {
			return errors.New("the arguments of a tool call must be an object")
		}
		message.Blocks = append(message.Blocks, newCallBlock(cmp.Or(call.ID, fmt.Sprint("part_", i)), call.Function.Name, string(call.Function.Arguments)))
	}
	req.addMessage(message)
	return nil
}

func (ollamaAPI) renderStream(req *Request, step Step) []string {
	var frames []string
	emitLine := func(message, state rawJSON) {
		frames = append(frames, string(formatJSON(`{"model":%s,"created_at":"2027-01-01T00:00:00Z","message":{"role":"assistant",%s},%s}`+"\n",
			req.Model, message, state)))
	}
	for _, fragment := range splitInHalf(step.thinking) {
		emitLine(formatJSON(`"content":"","thinking":%s`, fragment), `"done":false`)
	}
	for _, fragment := range splitInHalf(step.text) {
		emitLine(formatJSON(`"content":%s`, fragment), `"done":false`)
	}
	for i, call := range step.calls {
		args, ok := compactArguments(call)
		if !ok && step.stop == llm.StopMaxTokens {
			break
		} else if !ok {
			return append(frames, string(formatJSON(`{"error":%s}`+"\n", "error parsing tool call: raw='"+call.Args+"'")))
		}
		emitLine(formatJSON(`"content":"","tool_calls":[{"id":%s,"function":{"index":%s,"name":%s,"arguments":%s}}]`, call.ID, i, call.Name, args), `"done":false`)
	}
	reason := "stop"
	if step.stop == llm.StopMaxTokens {
		reason = "length"
	}
	emitLine(`"content":""`, formatJSON(`"done":true,"done_reason":%s,"prompt_eval_count":%s,"eval_count":%s`, reason, step.usage.Prompt(), step.usage.Output))
	return frames
}

func (ollamaAPI) renderStreamError() string {
	return `{"error":"an error was encountered while running the model: unexpected EOF"}` + "\n"
}

func (ollamaAPI) renderError(err *llm.Error) string {
	message := err.Message
	switch err.Kind {
	case llm.Overflow:
		message = "the input length exceeds the context length"
	case llm.InvalidMedia:
		message = "invalid image input"
	}
	return string(formatJSON(`{"error":%s}`, message))
}
