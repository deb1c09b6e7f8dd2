package llmtest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/errand/errand/llm"
)

type geminiAPI struct{}

type geminiContent struct {
	Role  string
	Parts []geminiPart
}

type geminiPart struct {
	Text             *string
	Thought          bool
	ThoughtSignature string
	InlineData       *struct {
		MimeType string
		Data     []byte
	}
	FunctionCall *struct {
		ID, Name string
		Args     json.RawMessage
	}
	FunctionResponse *struct {
		ID, Name string
		Response json.RawMessage
		Parts    []geminiPart
	}
}

// skipSignature replaces the signature of a tool call that another model generated.
const skipSignature = "skip_thought_signature_validator"

func (geminiAPI) decodeRequest(req *Request) error {
	var body struct {
		SystemInstruction geminiContent
		Contents          []geminiContent
		Tools             []struct {
			FunctionDeclarations []struct {
				Name, Description    string
				ParametersJSONSchema json.RawMessage
			}
		}
		GenerationConfig struct {
			MaxOutputTokens int
			Temperature     *float64
			ThinkingConfig  struct {
				ThinkingLevel  string
				ThinkingBudget *int
			}
		}
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	}
	config := body.GenerationConfig
	req.Model, _, _ = strings.Cut(path.Base(req.url.Path), ":")
	req.MaxTokens = config.MaxOutputTokens
	req.Temperature = config.Temperature
	req.Reasoning = llm.Effort(strings.ToLower(config.ThinkingConfig.ThinkingLevel))
	for _, part := range body.SystemInstruction.Parts {
		if part.Text == nil || *part.Text == "" {
			return errors.New("system_instruction.parts: required oneof field 'data' must have one initialized field")
		}
		req.addSystem(*part.Text)
	}
	for _, group := range body.Tools {
		for _, tool := range group.FunctionDeclarations {
			req.Tools = append(req.Tools, llm.ToolSpec{Name: tool.Name, Description: tool.Description, Schema: tool.ParametersJSONSchema})
		}
	}
	calls := 0
	for i, turn := range body.Contents {
		var err error
		calls, err = addGeminiTurn(req, turn, calls)
		if err != nil {
			return fmt.Errorf("contents[%d]: %w", i, err)
		}
	}
	if budget := config.ThinkingConfig.ThinkingBudget; budget != nil && *budget == 0 && strings.HasPrefix(req.Model, "gemini-2.5-pro") {
		return errors.New("thinking_budget: 0 is invalid; this model only works in thinking mode")
	}
	if req.url.Query().Get("alt") != "sse" {
		return newNotStreamingError()
	}
	return nil
}

// addGeminiTurn appends turn to req.Messages and returns its number of tool calls.
// pendingCallCount is that of the previous turn.
func addGeminiTurn(req *Request, turn geminiContent, pendingCallCount int) (calls int, err error) {
	role := map[string]llm.Role{"user": llm.User, "model": llm.Assistant}[turn.Role]
	if role == "" || len(turn.Parts) == 0 {
		return 0, errors.New("a turn must have at least one part and the role user or model")
	}
	message := &llm.Message{Role: role}
	for i, part := range turn.Parts {
		// Gemini requires only the signature of its reasoning to be sent back.
		if part.ThoughtSignature != "" && part.ThoughtSignature != skipSignature {
			message.Blocks = append(message.Blocks, newSignedBlock("", part.ThoughtSignature))
		}
		switch {
		case part.FunctionResponse != nil:
			if !isObject(part.FunctionResponse.Response) || part.FunctionResponse.Name == "" {
				return 0, errors.New("function_response must have a name and an object as its response")
			}
			req.addMessage(decodeGeminiResult(part))
			pendingCallCount--
		case part.FunctionCall != nil:
			call := part.FunctionCall
			calls++
			if calls == 1 && part.ThoughtSignature == "" && !strings.HasPrefix(req.Model, "gemini-2") {
				return 0, errors.New("function call is missing a thought_signature")
			}
			if call.Args != nil && !isObject(call.Args) {
				return 0, errors.New("function_call.args must be an object")
			}
			message.Blocks = append(message.Blocks, newCallBlock(cmp.Or(call.ID, fmt.Sprint("part_", i)), call.Name, string(call.Args)))
		case part.InlineData != nil:
			message.Blocks = append(message.Blocks, newMediaBlock(part.InlineData.MimeType, part.InlineData.Data))
		case part.Text == nil:
			return 0, errors.New("required oneof field 'data' must have one initialized field")
		case !part.Thought:
			message.Blocks = append(message.Blocks, llm.Text(*part.Text))
		}
	}
	if pendingCallCount != 0 {
		return 0, errors.New("the number of function response parts must equal that of the function call parts in the previous turn")
	}
	if len(message.Blocks) > 0 {
		req.addMessage(message)
	}
	return calls, nil
}

func decodeGeminiResult(part geminiPart) *llm.Message {
	result := part.FunctionResponse
	var response struct{ Output, Error *string }
	_ = json.Unmarshal(result.Response, &response)
	text := cmp.Or(response.Error, response.Output, new(string(result.Response)))
	message := &llm.Message{Role: llm.Tool, CallID: result.ID, CallName: result.Name, Failed: response.Error != nil, Blocks: llm.Blocks(*text)}
	for _, part := range result.Parts {
		if part.InlineData != nil {
			message.Blocks = append(message.Blocks, newMediaBlock(part.InlineData.MimeType, part.InlineData.Data))
		}
	}
	return message
}

func (geminiAPI) renderStream(req *Request, step Step) []string {
	var frames []string
	usage := step.usage
	emitChunk := func(part, extraJSON rawJSON) {
		frames = append(frames, string(formatJSON(`data: {"candidates":[{"content":{"parts":[%s],"role":"model"}%s,"index":0}],`+
			`"usageMetadata":{"promptTokenCount":%s,"cachedContentTokenCount":%s,"candidatesTokenCount":%s,"totalTokenCount":%s},`+
			`"modelVersion":%s}`+"\r\n\r\n", part, extraJSON, usage.Prompt(), usage.CacheRead, usage.Output, usage.Total(), req.Model)))
	}
	for _, fragment := range splitInHalf(step.thinking) {
		emitChunk(formatJSON(`{"text":%s,"thought":true}`, fragment), "")
	}
	for _, fragment := range splitInHalf(step.text) {
		emitChunk(formatJSON(`{"text":%s}`, fragment), "")
	}
	// The signature is attached to the first tool call, or else to an empty last part.
	var signature rawJSON
	if step.thinking != "" || len(step.calls) > 0 {
		signature = formatJSON(`,"thoughtSignature":%s`, signReasoning(req.getAuthor(), &req.Request, ""))
	}
	finishReason := "STOP"
	for _, call := range step.calls {
		args, ok := compactArguments(call)
		if !ok {
			finishReason = "MALFORMED_FUNCTION_CALL"
			signature = ""
			break
		}
		emitChunk(formatJSON(`{"functionCall":{"id":%s,"name":%s,"args":%s}%s}`, call.ID, call.Name, args, signature), "")
		signature = ""
	}
	switch step.stop {
	case llm.StopMaxTokens:
		finishReason = "MAX_TOKENS"
	case llm.StopRefusal:
		finishReason = "SAFETY"
	}
	emitChunk(formatJSON(`{"text":""%s}`, signature), formatJSON(`,"finishReason":%s`, finishReason))
	return frames
}

func (geminiAPI) renderStreamError() string {
	return `data: {"error":{"code":503,"message":"The model is overloaded.","status":"UNAVAILABLE"}}` + "\r\n\r\n"
}

func (geminiAPI) renderError(err *llm.Error) string {
	state := "INVALID_ARGUMENT"
	message := err.Message
	details := rawJSON("")
	switch code := selectStatusCode(err); {
	case err.Kind == llm.Overflow:
		message = "The input token count exceeds the maximum number of tokens allowed."
	case err.Kind == llm.InvalidMedia:
		message = "Unable to process input image."
	case err.Kind == llm.Unauthenticated && err.Status == 0:
		err.Status = http.StatusBadRequest
		details = `{"@type":"type.googleapis.com/google.rpc.ErrorInfo","reason":"API_KEY_INVALID"}`
	case code == http.StatusUnauthorized:
		state = "UNAUTHENTICATED"
	case code == http.StatusForbidden:
		state = "PERMISSION_DENIED"
	case code == http.StatusNotFound:
		state = "NOT_FOUND"
	case code == http.StatusTooManyRequests:
		state = "RESOURCE_EXHAUSTED"
	case code >= 500:
		state = "UNAVAILABLE"
	}
	if err.RetryAfter > 0 {
		details = formatJSON(`{"@type":"type.googleapis.com/google.rpc.RetryInfo","retryDelay":"%ss"}`, err.RetryAfter.Seconds())
		err.RetryAfter = 0 // Gemini sends no header
	}
	return string(formatJSON(`{"error":{"code":%s,"message":%s,"status":%s,"details":[%s]}}`, selectStatusCode(err), message, state, details))
}
