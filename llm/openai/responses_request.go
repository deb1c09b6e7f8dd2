package openai

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

const minOutputTokens = 16

// The phases of an assistant message.
const (
	phaseCommentary  = "commentary"
	phaseFinalAnswer = "final_answer"
)

// responsesParams holds all request fields except the input.
type responsesParams struct {
	Model        string           `json:"model"`
	Stream       bool             `json:"stream"`
	Store        bool             `json:"store"`
	Include      []string         `json:"include,omitempty"`
	MaxTokens    int              `json:"max_output_tokens,omitempty"`
	Temperature  *float64         `json:"temperature,omitempty"`
	Reasoning    reasoningOptions `json:"reasoning,omitzero"`
	CacheKey     string           `json:"prompt_cache_key,omitempty"`
	CacheOptions cacheOptions     `json:"prompt_cache_options,omitzero"`
	Tools        []responsesTool  `json:"tools,omitempty"`
	Instructions string           `json:"instructions,omitempty"`
}

type cacheOptions struct {
	Mode string `json:"mode"`
}

type responsesTool struct {
	Type string `json:"type"`
	wire.Function
	// Strict is always sent, because the default may be true.
	Strict bool `json:"strict"`
}

// itemMetadata holds the fields that must be sent back with a message or tool call.
type itemMetadata struct {
	ID     string `json:"id,omitempty"`
	Status string `json:"status,omitempty"`
	Phase  string `json:"phase,omitempty"`
}

type messageItem[Content string | []inputPart | []outputText] struct {
	Type string `json:"type"`
	itemMetadata
	Role    llm.Role `json:"role"`
	Content Content  `json:"content"`
}

type callItem struct {
	Type string `json:"type"`
	itemMetadata
	CallID    string `json:"call_id"`
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

type resultItem[Output string | []inputPart] struct {
	Type   string `json:"type"`
	CallID string `json:"call_id"`
	Output Output `json:"output"`
}

type inputPart struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	ImageURL string `json:"image_url,omitempty"`
	Detail   string `json:"detail,omitempty"`
	fileContent
}

type outputText struct {
	Type        string      `json:"type"`
	Text        string      `json:"text"`
	Annotations [0]struct{} `json:"annotations"`
}

func (p *Responses) buildBody(req *llm.Request, withSummaries bool) (*wire.Body, error) {
	params := responsesParams{
		Model: p.config.Model, Stream: true, Temperature: req.Temperature,
		CacheKey: shortenCacheKey(req.CacheKey), Instructions: req.System,
	}
	if req.NoCache && p.config.ExplicitCache {
		params.CacheOptions.Mode = "explicit"
	}
	if req.MaxTokens > 0 {
		params.MaxTokens = max(req.MaxTokens, minOutputTokens)
	}
	if !p.config.NoReasoning {
		params.Include = []string{"reasoning.encrypted_content"}
		params.Reasoning.Effort = formatEffort(req.Reasoning, p.config.Efforts)
		if withSummaries {
			params.Reasoning.Summary = "auto"
		}
	}
	for _, tool := range wire.ToFunctionTools(req.Tools) {
		params.Tools = append(params.Tools, responsesTool{Type: tool.Type, Function: tool.Function})
	}
	body, err := wire.NewBody(params, "input")
	if err != nil {
		return nil, err
	}
	for _, turn := range p.codec.EncodeTurns(req.Messages) {
		body.AppendElements(turn.Results)
		body.AppendElements(turn.Content)
	}
	return body.Close(), nil
}

func (p *Responses) encodeItems(m *llm.Message, sameOrigin bool) (content, media []byte) {
	if m.Role == llm.Assistant {
		return wire.EncodeItems(p.encodeOutputItems(wire.SelectReplayableBlocks(m, sameOrigin), sameOrigin)), nil
	}
	const result = "function_call_output"
	switch parts := encodeInputParts(wire.SelectInputBlocks(m)); {
	case len(parts) == 0:
	case m.Role != llm.Tool:
		content = wire.EncodeJSON(messageItem[[]inputPart]{Type: "message", Role: llm.User, Content: parts})
	case len(parts) == 1:
		content = wire.EncodeJSON(resultItem[string]{result, wire.NormalizeCallID(m.CallID, sameOrigin), parts[0].Text})
	default:
		content = wire.EncodeJSON(resultItem[[]inputPart]{result, wire.NormalizeCallID(m.CallID, sameOrigin), parts})
	}
	return content, nil
}

func encodeInputParts(blocks []llm.Block) []inputPart {
	var parts []inputPart
	for _, b := range blocks {
		switch {
		case b.Type == llm.TextBlock:
			parts = append(parts, inputPart{Type: "input_text", Text: b.Text})
		case b.Media.IsImage():
			parts = append(parts, inputPart{Type: "input_image", ImageURL: wire.DataURL(b.Media), Detail: "auto"})
		default:
			parts = append(parts, inputPart{Type: "input_file", fileContent: newFileContent(b.Media)})
		}
	}
	return parts
}

func (p *Responses) encodeOutputItems(blocks []llm.Block, sameOrigin bool) []json.RawMessage {
	// An item's id references the preceding reasoning item, and is rejected without it.
	withIDs := slices.ContainsFunc(blocks, func(b llm.Block) bool { return b.Type == llm.ThinkingBlock && b.Opaque != nil })
	hasCalls := slices.ContainsFunc(blocks, func(b llm.Block) bool { return b.Type == llm.CallBlock })
	var items []json.RawMessage
	for _, b := range blocks {
		if b.Type == llm.ThinkingBlock {
			if b.Opaque != nil {
				items = append(items, b.Opaque)
			}
			continue
		}
		metadata := wire.DecodeOpaque[itemMetadata](b)
		if !withIDs {
			metadata.ID = ""
			metadata.Status = ""
		}
		if b.Commentary {
			metadata.Phase = phaseCommentary
		} else if p.config.Phases && !hasCalls {
			metadata.Phase = cmp.Or(metadata.Phase, phaseFinalAnswer)
		}
		switch {
		case b.Type == llm.CallBlock:
			items = append(items, wire.EncodeJSON(callItem{
				"function_call", metadata, wire.NormalizeCallID(b.Call.ID, sameOrigin), wire.NormalizeCallName(b.Call.Name), string(b.Call.Input()),
			}))
		case metadata.ID != "":
			metadata.Status = cmp.Or(metadata.Status, "completed")
			text := []outputText{{Type: "output_text", Text: b.Text}}
			items = append(items, wire.EncodeJSON(messageItem[[]outputText]{"message", metadata, llm.Assistant, text}))
		case b.Text != "":
			items = append(items, wire.EncodeJSON(messageItem[string]{"message", metadata, llm.Assistant, b.Text}))
		}
	}
	return items
}
