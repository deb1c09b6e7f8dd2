package llmtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/errand/errand/llm"
)

type anthropicAPI struct{}

type anthropicRequest struct {
	Model       string
	MaxTokens   int `json:"max_tokens"`
	Stream      bool
	Temperature *float64
	System      contentParts
	Messages    []struct {
		Role    string
		Content contentParts
	}
	Tools []struct {
		Name, Description string
		InputSchema       json.RawMessage `json:"input_schema"`
		CacheControl      json.RawMessage `json:"cache_control"`
	}
	Thinking struct {
		Type         string
		BudgetTokens int `json:"budget_tokens"`
		BlockBinding struct {
			OnMismatch string `json:"prefix_mismatch_behavior"`
		} `json:"block_binding"`
	}
	OutputConfig struct{ Effort llm.Effort } `json:"output_config"`
}

func (anthropicAPI) decodeRequest(req *Request) error {
	var body anthropicRequest
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	}
	req.Model = body.Model
	req.System = body.System.joinText()
	req.MaxTokens = body.MaxTokens
	req.Temperature = body.Temperature
	req.Reasoning = body.OutputConfig.Effort
	req.bindsPrefix = body.Thinking.BlockBinding.OnMismatch != "drop_block" ||
		!strings.Contains(strings.Join(req.Header.Values("Anthropic-Beta"), ","), "thinking-binding-controls")
	for _, tool := range body.Tools {
		var root struct{ AnyOf, OneOf, AllOf json.RawMessage }
		if json.Unmarshal(tool.InputSchema, &root) != nil || root.AnyOf != nil || root.OneOf != nil || root.AllOf != nil {
			return fmt.Errorf("tools: %s must have an input_schema without oneOf, allOf or anyOf at the top level", tool.Name)
		}
		if err := checkClaudeSchema(tool.InputSchema); err != nil {
			return fmt.Errorf("tools: %s: input_schema: %w", tool.Name, err)
		}
		req.Tools = append(req.Tools, llm.ToolSpec{Name: tool.Name, Description: tool.Description, Schema: tool.InputSchema})
	}
	ids := map[string]bool{}
	for i, message := range body.Messages {
		if err := addAnthropicMessage(req, message.Role, message.Content, ids); err != nil {
			return fmt.Errorf("messages.%d: %w", i, err)
		}
	}
	switch version := req.Header.Get("Anthropic-Version"); {
	case version == "":
		return errors.New("anthropic-version: header is required")
	case version >= "2026-10-21" && body.Temperature != nil:
		return errors.New("temperature: Extra inputs are not permitted")
	case body.MaxTokens < 1:
		return errors.New("max_tokens: Field required")
	case body.Thinking.BudgetTokens >= body.MaxTokens:
		return errors.New("`max_tokens` must be greater than `thinking.budget_tokens`")
	case body.countCacheMarkers() > 4:
		return errors.New("a maximum of 4 blocks with cache_control may be provided")
	case !body.Stream:
		return newNotStreamingError()
	}
	return checkClaudeParameters(&body)
}

func (body *anthropicRequest) countCacheMarkers() int {
	parts := append(contentParts{}, body.System...)
	for _, tool := range body.Tools {
		parts = append(parts, contentPart{CacheControl: tool.CacheControl})
	}
	markers := parts.countCacheMarkers()
	for _, message := range body.Messages {
		markers += message.Content.countCacheMarkers()
	}
	return markers
}

func (c contentParts) countCacheMarkers() int {
	markers := 0
	for i := range c {
		if isObject(c[i].CacheControl) {
			markers++
		}
	}
	return markers
}

// addAnthropicMessage appends parts to req.Messages, with a separate message for each
// tool result.
func addAnthropicMessage(req *Request, role string, parts contentParts, ids map[string]bool) error {
	if role == "system" {
		req.addSystem(parts.joinText())
		return nil
	}
	if len(parts) == 0 {
		return errors.New("all messages must have non-empty content")
	}
	if role != "user" && role != "assistant" {
		return fmt.Errorf("unexpected role %q", role)
	}
	var currentMessage *llm.Message
	for _, part := range parts {
		if part.Type == "tool_result" && role == "user" {
			result, err := decodeAnthropicResult(part)
			if err != nil {
				return err
			}
			req.addMessage(result)
			currentMessage = nil
			continue
		}
		block, err := decodeAnthropicBlock(part)
		if err != nil {
			return err
		}
		if block.Call != nil {
			if !isValidName(part.ID) || ids[part.ID] {
				return fmt.Errorf("tool_use id %q must be unique and match ^[a-zA-Z0-9_-]{1,64}$", part.ID)
			}
			ids[part.ID] = true
		}
		if currentMessage == nil {
			currentMessage = &llm.Message{Role: llm.Role(role)}
			req.addMessage(currentMessage)
		}
		currentMessage.Blocks = append(currentMessage.Blocks, block)
	}
	return nil
}

func decodeAnthropicResult(result contentPart) (*llm.Message, error) {
	message := &llm.Message{Role: llm.Tool, CallID: result.ToolUseID, Failed: result.IsError}
	for _, part := range result.Content {
		if part.Type == "string" {
			message.Blocks = llm.Blocks(part.Text)
			break
		}
		block, err := decodeAnthropicBlock(part)
		if err != nil {
			return nil, err
		}
		if result.IsError && block.Type != llm.TextBlock {
			return nil, errors.New("tool_result: all content must be type `text` if `is_error` is true")
		}
		message.Blocks = append(message.Blocks, block)
	}
	if result.IsError && len(message.Blocks) == 0 {
		return nil, errors.New("tool_result: content cannot be empty if `is_error` is true")
	}
	return message, nil
}

func decodeAnthropicBlock(part contentPart) (llm.Block, error) {
	switch part.Type {
	case "text", "string":
		if strings.TrimSpace(part.Text) == "" {
			return llm.Block{}, errors.New("text content blocks must contain non-whitespace text")
		}
		return llm.Text(part.Text), nil
	case "thinking":
		if isObject(part.CacheControl) {
			return llm.Block{}, errors.New("thinking.cache_control: Extra inputs are not permitted")
		}
		return newSignedBlock(part.Thinking, part.Signature), nil
	case "image", "document":
		return newMediaBlock(part.Source.MediaType, part.Source.Data), nil
	case "tool_use":
		if !isObject(part.Input) || part.Name == "" {
			return llm.Block{}, errors.New("tool_use must have a name and an object as its input")
		}
		return newCallBlock(part.ID, part.Name, string(part.Input)), nil
	}
	return llm.Block{}, fmt.Errorf("unexpected block of type %q", part.Type)
}

func (anthropicAPI) renderStream(req *Request, step Step) []string {
	usage := step.usage
	frames := []string{formatEvent("message_start", formatJSON(`"message":{"id":%s,"type":"message","role":"assistant","model":%s,`+
		`"content":[],"stop_reason":null,"stop_sequence":null,"usage":{"input_tokens":%s,`+
		`"cache_creation_input_tokens":%s,"cache_read_input_tokens":%s,"output_tokens":1}}`,
		fmt.Sprint("msg_", req.Number), req.Model, usage.Input, usage.CacheWrite, usage.CacheRead))}
	index := 0
	emitBlock := func(start rawJSON, delta, text string, extraJSON ...rawJSON) {
		frames = append(frames, formatEvent("content_block_start", formatJSON(`"index":%s,"content_block":%s`, index, start)))
		var deltas []rawJSON
		for _, fragment := range splitInHalf(text) {
			deltas = append(deltas, formatJSON(delta, fragment))
		}
		for _, delta := range append(deltas, extraJSON...) {
			frames = append(frames, formatEvent("content_block_delta", formatJSON(`"index":%s,"delta":%s`, index, delta)))
		}
		frames = append(frames, formatEvent("content_block_stop", formatJSON(`"index":%s`, index)))
		index++
	}
	frames = append(frames, formatEvent("ping", ""))
	if step.thinking != "" {
		emitBlock(`{"type":"thinking","thinking":"","signature":""}`, `{"type":"thinking_delta","thinking":%s}`, step.thinking,
			formatJSON(`{"type":"signature_delta","signature":%s}`, signReasoning(req.getAuthor(), &req.Request, step.thinking)))
	}
	if step.text != "" {
		emitBlock(`{"type":"text","text":""}`, `{"type":"text_delta","text":%s}`, step.text)
	}
	for _, call := range step.calls {
		emitBlock(formatJSON(`{"type":"tool_use","id":%s,"name":%s,"input":{}}`, call.ID, call.Name),
			`{"type":"input_json_delta","partial_json":%s}`, call.Args)
	}
	return append(frames,
		formatEvent("message_delta", formatJSON(`"delta":{"stop_reason":%s,"stop_sequence":null},"usage":{"output_tokens":%s}`, step.stop, usage.Output)),
		formatEvent("message_stop", ""))
}

func (anthropicAPI) renderStreamError() string {
	return formatEvent("error", `"error":{"type":"overloaded_error","message":"Overloaded"}`)
}

func (anthropicAPI) renderError(err *llm.Error) string {
	kind := "invalid_request_error"
	message := err.Message
	switch code := selectStatusCode(err); {
	case err.Kind == llm.Overflow:
		message = ensurePhrase("prompt is too long", message)
	case err.Kind == llm.InvalidMedia:
		message = ensurePhrase("Could not process image", message)
	case err.Kind == llm.StaleReasoning:
		message = ensurePhrase("is bound to a different conversation", message)
	case code == http.StatusUnauthorized:
		kind = "authentication_error"
	case code == http.StatusPaymentRequired:
		kind = "billing_error"
	case code == http.StatusForbidden:
		kind = "permission_error"
	case code == http.StatusNotFound:
		kind = "not_found_error"
	case code == http.StatusRequestEntityTooLarge:
		kind = "request_too_large"
	case code == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case code == 529:
		kind = "overloaded_error"
	case code >= 500:
		kind = "api_error"
	}
	return string(formatJSON(`{"type":"error","error":{"type":%s,"message":%s}}`, kind, message))
}

// ensurePhrase returns message if it contains phrase, by which clients classify the
// error, and otherwise phrase.
func ensurePhrase(phrase, message string) string {
	if strings.Contains(message, phrase) {
		return message
	}
	return phrase
}
