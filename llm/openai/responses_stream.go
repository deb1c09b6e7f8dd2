package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

type responsesEvent struct {
	Type     string
	Index    int `json:"output_index"`
	Summary  int `json:"summary_index"`
	Delta    wire.LenientString
	Item     json.RawMessage
	Error    json.RawMessage
	Response responseObject
}

type responseObject struct {
	Status     string
	Output     []json.RawMessage
	Error      json.RawMessage
	Incomplete struct{ Reason string } `json:"incomplete_details"`
	Usage      *struct {
		Input  int         `json:"input_tokens"`
		Output int         `json:"output_tokens"`
		Cache  cacheCounts `json:"input_tokens_details"`
	}
}

type outputItem struct {
	Type string
	itemMetadata
	CallID           string `json:"call_id"`
	Name             string
	Arguments        wire.LenientString
	Encrypted        string `json:"encrypted_content"`
	Summary, Content []struct{ Type, Text, Refusal string }
}

type responsesStream struct {
	*wire.Draft
	// openBlocks holds the unfinished items by output index.
	openBlocks map[int]*wire.Block
}

func (s *responsesStream) decodeEvent(data []byte) (isLast bool, err error) {
	var e responsesEvent
	if err := wire.DecodeEvent(data, &e); err != nil {
		return false, err
	}
	if e.Type == "error" || wire.IsPresent(e.Error) {
		return false, wire.StreamError(data)
	}
	switch strings.TrimPrefix(e.Type, "response.") {
	case "output_item.added":
		delete(s.openBlocks, e.Index)
		return false, s.applyItem(e.Index, e.Item, false)
	case "output_item.done":
		return false, s.applyItem(e.Index, e.Item, true)
	case "output_text.delta", "refusal.delta":
		s.WriteText(s.getOrOpenBlock(e.Index, llm.TextBlock), string(e.Delta))
	case "reasoning_summary_part.added":
		if e.Summary > 0 {
			s.WriteText(s.getOrOpenBlock(e.Index, llm.ThinkingBlock), "\n\n")
		}
	case "reasoning_summary_text.delta", "reasoning_text.delta":
		s.WriteText(s.getOrOpenBlock(e.Index, llm.ThinkingBlock), string(e.Delta))
	case "function_call_arguments.delta":
		s.WriteText(s.getOrOpenBlock(e.Index, llm.CallBlock), string(e.Delta))
	case "completed", "incomplete", "failed":
		return true, s.finalizeResponse(strings.TrimPrefix(e.Type, "response."), e.Response)
	}
	return false, nil
}

func (s *responsesStream) getOrOpenBlock(index int, kind llm.BlockType) *wire.Block {
	if block := s.openBlocks[index]; block == nil || block.Type != kind {
		s.openBlocks[index] = s.OpenBlock(kind)
	}
	return s.openBlocks[index]
}

// applyItem applies an output item. done is true if raw is the item's final version.
func (s *responsesStream) applyItem(index int, raw json.RawMessage, done bool) error {
	var item outputItem
	if err := wire.DecodeEvent(raw, &item); err != nil {
		return err
	}
	var block *wire.Block
	var text string
	switch item.Type {
	case "message":
		block = s.getOrOpenBlock(index, llm.TextBlock)
		block.Opaque = wire.EncodeJSON(item.itemMetadata)
		block.Commentary = item.Phase == phaseCommentary
		for _, part := range item.Content {
			text += part.Text + part.Refusal
			if part.Type == "refusal" {
				s.Stop = llm.StopRefusal
			}
		}
	case "function_call":
		block = s.getOrOpenBlock(index, llm.CallBlock)
		block.Opaque = wire.EncodeJSON(item.itemMetadata)
		block.ID = item.CallID
		block.Name = item.Name
		text = string(item.Arguments)
		s.CountOpaque(len(block.ID) + len(block.Name))
	case "reasoning":
		block = s.getOrOpenBlock(index, llm.ThinkingBlock)
		block.ID = item.ID
		var paragraphs []string
		for _, part := range append(item.Summary, item.Content...) {
			paragraphs = append(paragraphs, part.Text)
		}
		text = strings.Join(paragraphs, "\n\n")
		// An id without content would reference an item that the server did not store.
		if done && (item.Encrypted != "" || len(item.Content) > 0) {
			block.Opaque = raw
			s.CountOpaque(len(raw))
		}
	default:
		return nil
	}
	if done {
		s.finalizeText(block, text)
		delete(s.openBlocks, index)
	}
	return nil
}

// finalizeText replaces the text of block with the final text, and emits any suffix
// that the deltas omitted.
func (s *responsesStream) finalizeText(block *wire.Block, text string) {
	if remainder, ok := strings.CutPrefix(text, block.Text.String()); ok {
		s.WriteText(block, remainder)
	} else if text != "" {
		s.CountOpaque(len(text))
		block.Text.Reset()
		block.Text.WriteString(text)
	}
}

func (s *responsesStream) finalizeResponse(event string, r responseObject) error {
	if u := r.Usage; u != nil {
		s.SetPromptUsage(u.Input, u.Cache.ReadTokenCount, u.Cache.WriteTokenCount)
		s.Usage.Output = u.Output
	}
	incomplete := event == "incomplete" || r.Status == "incomplete" || r.Status == "cancelled"
	switch reason := r.Incomplete.Reason; {
	case event == "failed" || r.Status == "failed" || wire.IsPresent(r.Error):
		return wire.StreamError(r.Error)
	case !incomplete:
	case reason == "content_filter":
		s.Stop = llm.StopRefusal
		s.StopDetail = reason
	case strings.HasPrefix(reason, "max_"):
		s.Stop = llm.StopMaxTokens
	default:
		return wire.Errorf(llm.Transient, "the response has status incomplete: %s", cmp.Or(reason, "no reason specified"))
	}
	hasStreamedBlocks := len(s.Blocks) > 0
	for index, raw := range r.Output {
		if !hasStreamedBlocks || s.openBlocks[index] != nil {
			if err := s.applyItem(index, raw, true); err != nil {
				return err
			}
		}
	}
	s.attachEncryptedReasoning(r.Output)
	return nil
}

// attachEncryptedReasoning copies encrypted reasoning from the final response, which is
// the only event in which Azure sends it.
func (s *responsesStream) attachEncryptedReasoning(output []json.RawMessage) {
	for _, block := range s.Blocks {
		if block.Type != llm.ThinkingBlock || block.Opaque != nil {
			continue
		}
		for _, raw := range output {
			var item outputItem
			if json.Unmarshal(raw, &item) == nil && item.ID == block.ID && item.Encrypted != "" {
				block.Opaque = raw
			}
		}
	}
}
