package llmtest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/errand/errand/llm"
)

type responsesAPI struct{}

type responsesItem struct {
	Type, ID, Role  string
	Phase           string
	Content, Output contentParts
	Name, Arguments string
	CallID          string `json:"call_id"`
	Summary         contentParts
	Encrypted       string `json:"encrypted_content"`
}

func (responsesAPI) decodeRequest(req *Request) error {
	var body struct {
		Model, Instructions string
		Stream              bool
		Temperature         *float64
		MaxOutputTokens     int    `json:"max_output_tokens"`
		PromptCacheKey      string `json:"prompt_cache_key"`
		Reasoning           struct{ Effort llm.Effort }
		Input               []responsesItem
		Tools               []struct {
			Type, Name, Description string
			Parameters              json.RawMessage
		}
	}
	if err := json.Unmarshal(req.Body, &body); err != nil {
		return err
	}
	req.Model = body.Model
	req.System = body.Instructions
	req.MaxTokens = body.MaxOutputTokens
	req.Temperature = body.Temperature
	req.Reasoning = body.Reasoning.Effort
	req.CacheKey = body.PromptCacheKey
	for _, tool := range body.Tools {
		if tool.Type == "function" {
			req.Tools = append(req.Tools, llm.ToolSpec{Name: tool.Name, Description: tool.Description, Schema: tool.Parameters})
		}
	}
	for i, item := range body.Input {
		if err := addResponsesItem(req, item); err != nil {
			return fmt.Errorf("input[%d]: %w", i, err)
		}
		if item.Type == "reasoning" && (i+1 == len(body.Input) || !body.Input[i+1].isModelOutput()) {
			return fmt.Errorf("input[%d]: item of type 'reasoning' was provided without its required following item", i)
		}
	}
	switch {
	case body.MaxOutputTokens != 0 && body.MaxOutputTokens < 16:
		return errors.New("max_output_tokens: expected a value >= 16")
	case len(body.PromptCacheKey) > 64:
		return errors.New("prompt_cache_key: expected a string with maximum length 64")
	case !body.Stream:
		return newNotStreamingError()
	}
	return checkGPTParameters(req)
}

func (item responsesItem) isModelOutput() bool {
	return item.Role == "assistant" || item.Type == "function_call" || item.Type == "reasoning"
}

func addResponsesItem(req *Request, item responsesItem) error {
	var blocks []llm.Block
	var err error
	switch cmp.Or(item.Type, "message") {
	case "reasoning":
		if item.Summary == nil {
			return errors.New("missing required parameter 'summary'")
		}
		blocks = []llm.Block{newSignedBlock(item.Summary.joinText(), item.Encrypted)}
	case "function_call":
		if len(item.CallID) > 64 || !isValidName(item.Name) || item.ID != "" && !strings.HasPrefix(item.ID, "fc") {
			return fmt.Errorf("invalid id %q, call_id %q or name %q", item.ID, item.CallID, item.Name)
		}
		blocks = []llm.Block{newCallBlock(item.CallID, item.Name, item.Arguments)}
	case "function_call_output":
		if item.Output == nil {
			return errors.New("missing required parameter 'output'")
		}
		blocks, err = decodeResponsesBlocks(item.Output, "input_text")
		req.addMessage(&llm.Message{Role: llm.Tool, CallID: item.CallID, Blocks: blocks})
		return err
	case "message":
		switch item.Role {
		case "system", "developer":
			req.addSystem(item.Content.joinText())
			return nil
		case "user":
			blocks, err = decodeResponsesBlocks(item.Content, "input_text")
			req.addMessage(&llm.Message{Role: llm.User, Blocks: blocks})
			return err
		case "assistant":
			if item.Phase != "" && item.Phase != "commentary" && item.Phase != "final_answer" {
				return fmt.Errorf("phase: expected commentary or final_answer, got %q", item.Phase)
			}
			blocks, err = decodeResponsesBlocks(item.Content, "output_text")
			for i := range blocks {
				blocks[i].Commentary = item.Phase == "commentary"
			}
		default:
			return fmt.Errorf("unexpected role %q", item.Role)
		}
	default:
		return fmt.Errorf("unexpected item of type %q", item.Type)
	}
	// Consecutive output items form one message.
	if len(req.Messages) == 0 || req.Last().Role != llm.Assistant {
		req.addMessage(&llm.Message{Role: llm.Assistant})
	}
	req.Last().Blocks = append(req.Last().Blocks, blocks...)
	return err
}

func decodeResponsesBlocks(parts contentParts, textType string) ([]llm.Block, error) {
	var blocks []llm.Block
	for _, part := range parts {
		switch part.Type {
		case "string", textType:
			blocks = append(blocks, llm.Text(part.Text))
		case "refusal":
			blocks = append(blocks, llm.Text(part.Refusal))
		case "input_image", "input_file":
			url := part.FileData
			_ = json.Unmarshal(part.ImageURL, &url)
			block, err := parseDataURL(url)
			if err != nil {
				return nil, err
			}
			blocks = append(blocks, block)
		default:
			return nil, fmt.Errorf("invalid content type %q; text here is %q", part.Type, textType)
		}
	}
	return blocks, nil
}

// responsesStream collects the events of one response.
type responsesStream struct {
	frames []string
	output []rawJSON
}

func (s *responsesStream) emitEvent(name, format string, args ...any) {
	s.frames = append(s.frames, formatEvent("response."+name, formatJSON(`"sequence_number":%s,%s`, len(s.frames), formatJSON(format, args...))))
}

// emitItem emits the added event, the events of emitContent, and the done event.
func (s *responsesStream) emitItem(id string, addedItem, doneItem rawJSON, emitContent func(at rawJSON)) {
	index := len(s.output)
	s.emitEvent("output_item.added", `"output_index":%s,"item":%s`, index, addedItem)
	emitContent(formatJSON(`"item_id":%s,"output_index":%s`, id, index))
	s.emitEvent("output_item.done", `"output_index":%s,"item":%s`, index, doneItem)
	s.output = append(s.output, doneItem)
}

func (s *responsesStream) emitDeltas(name string, location rawJSON, text string) {
	for _, fragment := range splitInHalf(text) {
		s.emitEvent(name+".delta", `%s,"delta":%s`, location, fragment)
	}
}

func (responsesAPI) renderStream(req *Request, step Step) []string {
	var s responsesStream
	head := formatJSON(`"id":%s,"object":"response","created_at":1,"model":%s`, fmt.Sprint("resp_", req.Number), req.Model)
	state := "completed"
	details := rawJSON("null")
	if step.stop == llm.StopMaxTokens {
		state = "incomplete"
		details = `{"reason":"max_output_tokens"}`
	} else if step.stop == llm.StopRefusal && step.text == "" {
		state = "incomplete"
		details = `{"reason":"content_filter"}`
	}
	s.emitEvent("created", `"response":{%s,"status":"in_progress","output":[]}`, head)
	if step.thinking != "" {
		id := fmt.Sprint("rs_", req.Number)
		s.emitItem(id, formatJSON(`{"id":%s,"type":"reasoning","summary":[]}`, id),
			formatJSON(`{"id":%s,"type":"reasoning","encrypted_content":%s,"summary":[{"type":"summary_text","text":%s}]}`,
				id, signReasoning(req.getAuthor(), &req.Request, step.thinking), step.thinking),
			func(location rawJSON) {
				s.emitDeltas("reasoning_summary_text", location+`,"summary_index":0`, step.thinking)
			})
	}
	if step.text != "" {
		const message = `{"id":%s,"type":"message","role":"assistant","status":%s,"content":[%s]}`
		id := fmt.Sprint("msg_", req.Number)
		kind := "output_text"
		part := `{"type":"output_text","annotations":[],"text":%s}`
		if step.stop == llm.StopRefusal {
			kind = "refusal"
			part = `{"type":"refusal","refusal":%s}`
		}
		s.emitItem(id, formatJSON(message, id, "in_progress", rawJSON("")), formatJSON(message, id, state, formatJSON(part, step.text)), func(location rawJSON) {
			location += `,"content_index":0`
			s.emitEvent("content_part.added", `%s,"part":%s`, location, formatJSON(part, ""))
			s.emitDeltas(kind, location, step.text)
			s.emitEvent("content_part.done", `%s,"part":%s`, location, formatJSON(part, step.text))
		})
	}
	for _, call := range step.calls {
		const item = `{"id":%s,"type":"function_call","status":%s,"call_id":%s,"name":%s,"arguments":%s}`
		id := "fc_" + call.ID
		s.emitItem(id, formatJSON(item, id, "in_progress", call.ID, call.Name, ""), formatJSON(item, id, state, call.ID, call.Name, call.Args), func(location rawJSON) {
			s.emitDeltas("function_call_arguments", location, call.Args)
			s.emitEvent("function_call_arguments.done", `%s,"arguments":%s`, location, call.Args)
		})
	}
	usage := step.usage
	s.emitEvent(state, `"response":{%s,"status":%s,"incomplete_details":%s,"output":%s,"usage":{"input_tokens":%s,`+
		`"input_tokens_details":{"cached_tokens":%s,"cache_write_tokens":%s},"output_tokens":%s,`+
		`"output_tokens_details":{"reasoning_tokens":0},"total_tokens":%s}}`,
		head, state, details, formatArray(s.output), usage.Prompt(), usage.CacheRead, usage.CacheWrite, usage.Output, usage.Total())
	return s.frames
}

func (responsesAPI) renderStreamError() string {
	return formatEvent("response.failed", `"response":{"status":"failed","error":{"code":"server_error","message":"The server had an error"}}`)
}

func (responsesAPI) renderError(err *llm.Error) string {
	return renderOpenAIError(err, "Your input exceeds the context window of this model.")
}

func renderOpenAIError(err *llm.Error, overflow string) string {
	kind := "invalid_request_error"
	code := rawJSON("null")
	message := err.Message
	switch status := selectStatusCode(err); {
	case err.Kind == llm.Overflow:
		code = `"context_length_exceeded"`
		message = overflow
	case err.Kind == llm.InvalidMedia:
		code = `"invalid_image"`
	case status == http.StatusUnauthorized:
		code = `"invalid_api_key"`
	case status == http.StatusTooManyRequests:
		kind = "requests"
		code = `"rate_limit_exceeded"`
	case status >= 500:
		kind = "server_error"
	}
	return string(formatJSON(`{"error":{"message":%s,"type":%s,"param":null,"code":%s}}`, message, kind, code))
}
