package anthropic

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

const (
	defaultMaxTokens  = 32000
	minThinkingBudget = 1024
)

// requestParams holds all request fields except the messages.
type requestParams struct {
	Model       string           `json:"model,omitempty"`
	Version     string           `json:"anthropic_version,omitempty"`
	Stream      bool             `json:"stream,omitempty"`
	MaxTokens   int              `json:"max_tokens"`
	Temperature *float64         `json:"temperature,omitempty"`
	Thinking    thinkingOptions  `json:"thinking,omitzero"`
	Output      outputOptions    `json:"output_config,omitzero"`
	Tools       []toolDefinition `json:"tools,omitempty"`
	System      []contentBlock   `json:"system,omitempty"`

	// cacheMarker is inserted into the messages. It is empty if caching is off.
	cacheMarker string
}

type thinkingOptions struct {
	Type         string `json:"type"`
	BudgetTokens int    `json:"budget_tokens,omitempty"`
	Display      string `json:"display,omitempty"`
}

type outputOptions struct {
	Effort llm.Effort `json:"effort"`
}

type cacheControl struct {
	Type string `json:"type"`
	TTL  string `json:"ttl,omitempty"`
}

type toolDefinition struct {
	Name         string          `json:"name"`
	Description  string          `json:"description,omitempty"`
	Schema       json.RawMessage `json:"input_schema"`
	CacheControl cacheControl    `json:"cache_control,omitzero"`
}

// contentBlock is a content block of any type.
type contentBlock struct {
	Type         string          `json:"type"`
	Text         string          `json:"text,omitempty"`
	Thinking     *string         `json:"thinking,omitempty"`
	Signature    *string         `json:"signature,omitempty"`
	Data         string          `json:"data,omitempty"`
	Source       mediaSource     `json:"source,omitzero"`
	ID           string          `json:"id,omitempty"`
	Name         string          `json:"name,omitempty"`
	Input        json.RawMessage `json:"input,omitempty"`
	CallID       string          `json:"tool_use_id,omitempty"`
	IsError      bool            `json:"is_error,omitempty"`
	Content      []contentBlock  `json:"content,omitempty"`
	CacheControl cacheControl    `json:"cache_control,omitzero"`
}

type mediaSource struct {
	Type string `json:"type"`
	MIME string `json:"media_type"`
	Data []byte `json:"data"`
}

// thinkingOpaque is the opaque data of a thinking block. At most one field is set.
type thinkingOpaque struct {
	Signature    string `json:"signature,omitempty"`
	RedactedData string `json:"redacted,omitempty"`
}

func (p *Provider) buildParams(req *llm.Request) requestParams {
	params := requestParams{MaxTokens: cmp.Or(req.MaxTokens, p.config.MaxTokens, defaultMaxTokens), Temperature: req.Temperature}
	p.setThinkingOptions(&params, req)
	if params.Thinking.Type == "enabled" || params.Thinking.Type == "adaptive" {
		params.Temperature = nil // The API rejects a temperature together with thinking.
	}
	for _, spec := range req.Tools {
		params.Tools = append(params.Tools, toolDefinition{Name: spec.Name, Description: spec.Description, Schema: wire.NormalizeSchema(spec.Schema)})
	}
	if !wire.IsBlank(req.System) {
		params.System = []contentBlock{{Type: "text", Text: req.System}}
	}
	if p.config.NoCache || req.NoCache {
		return params
	}
	params.cacheMarker = wire.SelectCacheMarker(req)
	// This marker lets other runs reuse the tools and the system prompt.
	marker := cacheControl{Type: "ephemeral"}
	if req.LongCache {
		marker.TTL = "1h"
	}
	switch {
	case len(params.System) > 0:
		params.System[0].CacheControl = marker
	case len(params.Tools) > 0:
		params.Tools[len(params.Tools)-1].CacheControl = marker
	}
	return params
}

func (p *Provider) setThinkingOptions(params *requestParams, req *llm.Request) {
	style := p.config.Thinking
	effort := req.Reasoning
	switch {
	case effort == "" || style == ThinkingNone:
	case effort == llm.EffortOff && style != ThinkingAlways:
		params.Thinking.Type = "disabled"
	case style == ThinkingBudget:
		// The budget is part of max_tokens, so reserve a quarter for the answer.
		budget := min(wire.ThinkingBudget(effort), max(params.MaxTokens*3/4, minThinkingBudget))
		if budget < params.MaxTokens && p.canEnableThinking(req.Messages) {
			params.Thinking = thinkingOptions{Type: "enabled", BudgetTokens: budget}
		}
	default:
		if effort == llm.EffortOff {
			effort = llm.EffortLow
		}
		params.Thinking = thinkingOptions{Type: "adaptive", Display: "summarized"}
		params.Output.Effort = wire.NearestEffort(effort, p.config.Efforts)
	}
}

// canEnableThinking reports whether the current sequence of tool calls, if any,
// includes this model's thinking. Budget-based models reject thinking that starts in
// the middle of a sequence, as it would after a fallback.
func (p *Provider) canEnableThinking(messages []*llm.Message) bool {
	hasThinking := true
	for _, m := range slices.Backward(messages) {
		if m.Role == llm.User && !m.Note || m.Role == llm.Assistant && len(m.Calls()) == 0 {
			break
		}
		if m.Role == llm.Assistant {
			hasThinking = m.Origin == p.codec.Origin && m.Blocks[0].Type == llm.ThinkingBlock
			if hasThinking {
				break
			}
		}
	}
	return hasThinking
}

func (p *Provider) buildBody(params requestParams, messages []*llm.Message) (*wire.Body, error) {
	body, err := wire.NewBody(params, "messages")
	if err != nil {
		return nil, err
	}
	for _, turn := range p.codec.EncodeTurns(messages) {
		turnPrefix := `{"role":"user","content":[`
		if turn.Assistant {
			turnPrefix = `{"role":"assistant","content":[`
		}
		body.StartElement().AppendString(turnPrefix).AppendJoined(",", slices.Concat(turn.Results, turn.Media, turn.Content))
		if turn.IsCacheBreakpoint {
			body.MarkCache(params.cacheMarker, "}")
		}
		body.AppendString("]}")
	}
	return body.Close(), nil
}

func encodeMessage(m *llm.Message, sameOrigin bool) (content, media []byte) {
	if m.Role == llm.Assistant {
		return wire.EncodeItems(encodeOutputBlocks(wire.SelectReplayableBlocks(m, sameOrigin), sameOrigin)), nil
	}
	blocks := encodeInputBlocks(wire.SelectInputBlocks(m))
	if m.Role != llm.Tool {
		return wire.EncodeItems(blocks), nil
	}
	result := contentBlock{Type: "tool_result", CallID: wire.NormalizeCallID(m.CallID, sameOrigin), IsError: m.Failed}
	var attachments []contentBlock
	for _, b := range blocks {
		if m.Failed && b.Type != "text" { // An error result may hold only text.
			attachments = append(attachments, b)
		} else {
			result.Content = append(result.Content, b)
		}
	}
	return wire.EncodeJSON(result), wire.EncodeItems(attachments)
}

func encodeInputBlocks(sourceBlocks []llm.Block) []contentBlock {
	var blocks []contentBlock
	for _, b := range sourceBlocks {
		switch {
		case b.Type == llm.TextBlock:
			blocks = append(blocks, contentBlock{Type: "text", Text: b.Text})
		case b.Media.IsImage():
			blocks = append(blocks, contentBlock{Type: "image", Source: mediaSource{"base64", b.Media.MIME, b.Media.Data}})
		default:
			blocks = append(blocks, contentBlock{Type: "document", Source: mediaSource{"base64", b.Media.MIME, b.Media.Data}})
		}
	}
	return blocks
}

func encodeOutputBlocks(sourceBlocks []llm.Block, sameOrigin bool) []contentBlock {
	var blocks []contentBlock
	for _, b := range sourceBlocks {
		switch opaque := wire.DecodeOpaque[thinkingOpaque](b); {
		case b.Type == llm.CallBlock:
			blocks = append(blocks, contentBlock{
				Type: "tool_use", ID: wire.NormalizeCallID(b.Call.ID, sameOrigin), Name: wire.NormalizeCallName(b.Call.Name), Input: b.Call.Input(),
			})
		case b.Type == llm.TextBlock && !wire.IsBlank(b.Text):
			blocks = append(blocks, contentBlock{Type: "text", Text: b.Text})
		case b.Type == llm.ThinkingBlock && opaque.RedactedData != "":
			blocks = append(blocks, contentBlock{Type: "redacted_thinking", Data: opaque.RedactedData})
		case b.Type == llm.ThinkingBlock && b.Opaque != nil:
			blocks = append(blocks, contentBlock{Type: "thinking", Thinking: &b.Text, Signature: &opaque.Signature})
		}
	}
	return blocks
}
