package openai

import (
	"encoding/json"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

// chatParams holds all request fields except the messages.
type chatParams struct {
	Model               string              `json:"model"`
	Stream              bool                `json:"stream"`
	StreamOptions       streamOptions       `json:"stream_options,omitzero"`
	MaxTokens           int                 `json:"max_tokens,omitempty"`
	MaxCompletionTokens int                 `json:"max_completion_tokens,omitempty"`
	Temperature         *float64            `json:"temperature,omitempty"`
	Effort              string              `json:"reasoning_effort,omitempty"`
	Reasoning           reasoningOptions    `json:"reasoning,omitzero"`
	Thinking            thinkingSwitch      `json:"thinking,omitzero"`
	Template            *templateOptions    `json:"chat_template_kwargs,omitempty"`
	ReasoningBudget     int                 `json:"thinking_budget_tokens,omitempty"`
	Stop                []string            `json:"stop,omitempty"`
	CacheKey            string              `json:"prompt_cache_key,omitempty"`
	ToolStream          bool                `json:"tool_stream,omitempty"`
	Format              replyFormat         `json:"response_format,omitzero"`
	Tools               []wire.FunctionTool `json:"tools,omitempty"`
}

type replyFormat struct {
	Type   string      `json:"type"`
	Schema namedSchema `json:"json_schema"`
}

type namedSchema struct {
	Name   string          `json:"name"`
	Schema json.RawMessage `json:"schema"`
}

type streamOptions struct {
	IncludeUsage bool `json:"include_usage"`
}

type thinkingSwitch struct {
	Type          string `json:"type"`
	ClearThinking *bool  `json:"clear_thinking,omitempty"`
}

// templateOptions holds the chat template variables that open-weight models read.
type templateOptions struct {
	EnableThinking bool       `json:"enable_thinking"`
	Effort         llm.Effort `json:"reasoning_effort"`
}

type assistantMessage struct {
	Role             llm.Role        `json:"role"`
	Content          json.RawMessage `json:"content,omitempty"`
	Reasoning        string          `json:"reasoning,omitempty"`
	ReasoningContent *string         `json:"reasoning_content,omitempty"`
	Details          json.RawMessage `json:"reasoning_details,omitempty"`
	Calls            []chatCall      `json:"tool_calls,omitempty"`
}

type chatCall struct {
	ID       wire.LenientString `json:"id"`
	Type     string             `json:"type"`
	Function chatFunction       `json:"function"`
	// Extra holds the thought signature on Google's Chat Completions endpoint.
	Extra json.RawMessage `json:"extra_content,omitempty"`
}

type chatFunction struct {
	Name      string             `json:"name"`
	Arguments wire.LenientString `json:"arguments"`
}

type toolMessage[Content string | []chatPart] struct {
	Role    llm.Role `json:"role"`
	CallID  string   `json:"tool_call_id"`
	Content Content  `json:"content"`
}

type chatPart struct {
	Type  string      `json:"type"`
	Text  string      `json:"text,omitempty"`
	Image imageURL    `json:"image_url,omitzero"`
	File  fileContent `json:"file,omitzero"`
	// Thinking is the content of a Mistral thinking part.
	Thinking []chatPart `json:"thinking,omitempty"`
}

type imageURL struct {
	URL string `json:"url"`
}

// chatReasoning is the opaque data of a thinking block.
type chatReasoning struct {
	// Field is the name of the delta field that contained the reasoning.
	Field   string          `json:"field,omitempty"`
	Details json.RawMessage `json:"details,omitempty"`
}

func (p *Chat) buildParams(req *llm.Request) chatParams {
	params := chatParams{Model: p.config.Model, Stream: true, Temperature: req.Temperature, Tools: wire.ToFunctionTools(req.Tools)}
	params.Stop = req.StopSequences
	params.ReasoningBudget = req.ReasoningBudget
	params.StreamOptions.IncludeUsage = !p.config.NoStreamOptions
	if p.config.MaxCompletionTokens {
		params.MaxCompletionTokens = req.MaxTokens
	} else {
		params.MaxTokens = req.MaxTokens
	}
	if p.config.CacheKey {
		params.CacheKey = shortenCacheKey(req.CacheKey)
	}
	if len(req.ReplySchema) > 0 {
		params.Format = replyFormat{"json_schema", namedSchema{"reply", req.ReplySchema}}
	}
	params.ToolStream = p.config.ToolStream && len(req.Tools) > 0
	if req.Reasoning != "" {
		p.setEffort(&params, req.Reasoning)
	}
	if p.config.PreserveThinking && params.Thinking.Type != "disabled" {
		params.Thinking = thinkingSwitch{Type: "enabled", ClearThinking: new(false)}
	}
	return params
}

func (p *Chat) setEffort(params *chatParams, requestedEffort llm.Effort) {
	effort := wire.NearestEffort(requestedEffort, p.config.Efforts)
	isEnabled := effort != llm.EffortOff
	switch p.config.Effort {
	case EffortField:
		params.Effort = formatEffort(requestedEffort, p.config.Efforts)
	case EffortObject:
		params.Reasoning.Effort = formatEffort(requestedEffort, p.config.Efforts)
	case EffortEnabled:
		params.Reasoning.Enabled = &isEnabled
	case EffortSwitch, EffortSwitchAndField:
		params.Thinking.Type = "disabled"
		if isEnabled {
			params.Thinking.Type = "enabled"
		}
		if isEnabled && p.config.Effort == EffortSwitchAndField && len(p.config.Efforts) > 0 {
			params.Effort = string(effort)
		}
	case EffortTemplate:
		params.Template = &templateOptions{requestedEffort != llm.EffortOff, wire.NearestEffort(requestedEffort, wire.BasicEfforts())}
	}
}

func (p *Chat) buildBody(req *llm.Request) (*wire.Body, error) {
	body, err := wire.NewBody(p.buildParams(req), "messages")
	if err != nil {
		return nil, err
	}
	marker := wire.SelectCacheMarker(req)
	if !wire.IsBlank(req.System) {
		p.appendInput(body, "system", wire.Turn{Content: [][]byte{wire.EscapeString(req.System)}, IsCacheBreakpoint: true}, marker)
	}
	for _, turn := range p.codec.EncodeTurns(req.Messages) {
		if turn.Assistant {
			body.AppendElements(turn.Content)
			continue
		}
		body.AppendElements(turn.Results)
		if len(turn.Content)+len(turn.Media) == 0 {
			if turn.IsCacheBreakpoint && p.config.CacheMarkers {
				body.MarkCache(marker, "}]}")
			}
			continue
		}
		if len(turn.Results) > 0 && p.config.NoUserAfterTool {
			body.StartElement().AppendString(`{"role":"assistant","content":"Noted."}`)
		}
		p.appendInput(body, "user", turn, marker)
	}
	return body.Close(), nil
}

// appendInput appends the text and media of turn as one message, because chat templates
// require alternating roles. Plain text is sent as a string, which every server
// accepts.
func (p *Chat) appendInput(body *wire.Body, role string, turn wire.Turn, cacheMarker string) {
	body.StartElement().AppendString(`{"role":"` + role + `","content":`)
	if len(turn.Media) == 0 && !p.config.CacheMarkers {
		body.AppendString(`"`).AppendJoined(`\n\n`, turn.Content).AppendString(`"}`)
		return
	}
	body.AppendString("[").AppendJoined(",", turn.Media)
	if len(turn.Content) > 0 {
		if len(turn.Media) > 0 {
			body.AppendString(",")
		}
		body.AppendString(`{"type":"text","text":"`).AppendJoined(`\n\n`, turn.Content).AppendString(`"}`)
	}
	if turn.IsCacheBreakpoint && p.config.CacheMarkers {
		body.MarkCache(cacheMarker, "}")
	}
	body.AppendString("]}")
}

// encodeMessage returns a complete JSON message, or for a user message only the escaped
// text, which the caller merges. Media is returned separately, because a tool message
// can contain only text.
func (p *Chat) encodeMessage(m *llm.Message, sameOrigin bool) (content, media []byte) {
	if m.Role == llm.Assistant {
		return p.encodeAssistant(wire.SelectReplayableBlocks(m, sameOrigin), sameOrigin), nil
	}
	text, attachments := wire.SplitTextAndMedia(wire.SelectInputBlocks(m))
	switch {
	case m.Role != llm.Tool:
		content = wire.EscapeString(text)
	case p.config.CacheMarkers:
		content = wire.EncodeJSON(toolMessage[[]chatPart]{llm.Tool, p.normalizeCallID(m.CallID, sameOrigin), []chatPart{{Type: "text", Text: text}}})
	default:
		content = wire.EncodeJSON(toolMessage[string]{llm.Tool, p.normalizeCallID(m.CallID, sameOrigin), text})
	}
	var parts []chatPart
	for _, item := range attachments {
		if item.IsImage() {
			parts = append(parts, chatPart{Type: "image_url", Image: imageURL{wire.DataURL(item)}})
		} else {
			parts = append(parts, chatPart{Type: "file", File: newFileContent(item)})
		}
	}
	return content, wire.EncodeItems(parts)
}

func (p *Chat) encodeAssistant(blocks []llm.Block, sameOrigin bool) []byte {
	if len(blocks) == 0 {
		return nil
	}
	message := assistantMessage{Role: llm.Assistant}
	var text, thinkingPart string
	for _, b := range blocks {
		switch b.Type {
		case llm.TextBlock:
			text += b.Text
		case llm.CallBlock:
			function := chatFunction{wire.NormalizeCallName(b.Call.Name), wire.LenientString(b.Call.Input())}
			message.Calls = append(message.Calls, chatCall{wire.LenientString(p.normalizeCallID(b.Call.ID, sameOrigin)), "function", function, b.Opaque})
		case llm.ThinkingBlock:
			reasoning := wire.DecodeOpaque[chatReasoning](b)
			message.Details = reasoning.Details
			switch {
			case reasoning.Field == "content":
				thinkingPart = b.Text
			case p.config.Echo == EchoNever:
			case reasoning.Field == "reasoning":
				message.Reasoning = b.Text
			case reasoning.Field == "reasoning_content":
				message.ReasoningContent = &b.Text
			}
		}
	}
	if p.config.Echo == EchoAlways && len(message.Calls) > 0 && message.ReasoningContent == nil {
		message.ReasoningContent = new("")
	}
	message.Content = encodeAssistantContent(text, thinkingPart)
	return wire.EncodeJSON(message)
}

// encodeAssistantContent returns a string, a list of parts if thinking is not
// blank, or nil if there is no content.
func encodeAssistantContent(text, thinking string) json.RawMessage {
	if wire.IsBlank(thinking) {
		if text == "" {
			return nil
		}
		return wire.EncodeJSON(text)
	}
	parts := []chatPart{{Type: "thinking", Thinking: []chatPart{{Type: "text", Text: thinking}}}}
	if text != "" {
		parts = append(parts, chatPart{Type: "text", Text: text})
	}
	return wire.EncodeJSON(parts)
}

func (p *Chat) normalizeCallID(id string, sameOrigin bool) string {
	const shortIDLength = 9
	if p.config.ShortCallIDs && (!sameOrigin || len(id) != shortIDLength) {
		return wire.Digest(id)[:shortIDLength]
	}
	return wire.NormalizeCallID(id, sameOrigin)
}
