package ollama

import (
	"encoding/json"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

// requestParams holds all request fields except the messages.
type requestParams struct {
	Model  string `json:"model"`
	Stream bool   `json:"stream"`
	// If Truncate or Shift is true, the server silently drops old messages or tokens.
	Truncate bool                `json:"truncate"`
	Shift    bool                `json:"shift"`
	Think    json.RawMessage     `json:"think,omitempty"`
	Format   json.RawMessage     `json:"format,omitempty"`
	Options  modelOptions        `json:"options,omitzero"`
	Tools    []wire.FunctionTool `json:"tools,omitempty"`
}

type modelOptions struct {
	ContextWindow int      `json:"num_ctx,omitempty"`
	MaxTokens     int      `json:"num_predict,omitempty"`
	Temperature   *float64 `json:"temperature,omitempty"`
	Stop          []string `json:"stop,omitempty"`
}

type chatMessage struct {
	Role     llm.Role   `json:"role"`
	Content  string     `json:"content"`
	Thinking string     `json:"thinking,omitempty"`
	Calls    []toolCall `json:"tool_calls,omitempty"`
	CallName string     `json:"tool_name,omitempty"`
	CallID   string     `json:"tool_call_id,omitempty"`
}

type toolCall struct {
	ID       string       `json:"id,omitempty"`
	Function toolFunction `json:"function"`
}

type toolFunction struct {
	Index     int             `json:"index"`
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

func (p *Provider) buildBody(req *llm.Request) (*wire.Body, error) {
	params := requestParams{
		Model: p.config.Model, Stream: true, Format: req.ReplySchema, Tools: wire.ToFunctionTools(req.Tools),
		Options: modelOptions{p.config.Window, req.MaxTokens, req.Temperature, req.StopSequences},
	}
	switch {
	case req.Reasoning == "":
	case p.config.Thinking == ThinkingSwitch:
		params.Think = wire.EncodeJSON(req.Reasoning != llm.EffortOff)
	case p.config.Thinking == ThinkingLevel:
		params.Think = wire.EncodeJSON(wire.NearestEffort(req.Reasoning, wire.BasicEfforts()))
	}
	body, err := wire.NewBody(params, "messages")
	if err != nil {
		return nil, err
	}
	if !wire.IsBlank(req.System) {
		body.StartElement().AppendBytes(wire.EncodeJSON(chatMessage{Role: "system", Content: req.System}))
	}
	for _, turn := range p.codec.EncodeTurns(req.Messages) {
		body.AppendElements(turn.Results)
		switch {
		case turn.Assistant:
			body.AppendElements(turn.Content)
		case len(turn.Content)+len(turn.Media) > 0:
			body.StartElement().AppendString(`{"role":"user","content":"`).AppendJoined(`\n\n`, turn.Content).AppendString(`"`)
			if len(turn.Media) > 0 {
				body.AppendString(`,"images":[`).AppendJoined(",", turn.Media).AppendString("]")
			}
			body.AppendString("}")
		}
	}
	return body.Close(), nil
}

// encodeMessage returns a complete JSON message, or for a user message only the escaped
// text, which the caller merges. Images are returned separately, because chat templates
// render them only in user messages.
func encodeMessage(m *llm.Message, sameOrigin bool) (content, media []byte) {
	if m.Role == llm.Assistant {
		return encodeAssistant(wire.SelectReplayableBlocks(m, sameOrigin), sameOrigin), nil
	}
	text, attachments := wire.SplitTextAndMedia(wire.SelectInputBlocks(m))
	var images [][]byte
	for _, item := range attachments {
		if item.IsImage() {
			images = append(images, item.Data)
		} else {
			text += "\n\n[The attached " + item.MIME + " " + item.Name + " is omitted: this server does not support documents.]"
		}
	}
	if m.Role == llm.Tool {
		result := chatMessage{Role: llm.Tool, Content: text, CallName: wire.NormalizeCallName(m.CallName), CallID: wire.NormalizeCallID(m.CallID, sameOrigin)}
		return wire.EncodeJSON(result), wire.EncodeItems(images)
	}
	return wire.EscapeString(text), wire.EncodeItems(images)
}

func encodeAssistant(blocks []llm.Block, sameOrigin bool) []byte {
	if len(blocks) == 0 {
		return nil
	}
	m := chatMessage{Role: llm.Assistant}
	for _, b := range blocks {
		switch b.Type {
		case llm.TextBlock:
			m.Content += b.Text
		case llm.ThinkingBlock:
			m.Thinking += b.Text
		case llm.CallBlock:
			m.Calls = append(m.Calls, toolCall{wire.NormalizeCallID(b.Call.ID, sameOrigin), toolFunction{len(m.Calls), wire.NormalizeCallName(b.Call.Name), b.Call.Input()}})
		}
	}
	return wire.EncodeJSON(m)
}
