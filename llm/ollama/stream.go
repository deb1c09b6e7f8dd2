package ollama

import (
	"bytes"
	"encoding/json"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

type streamEvent struct {
	Error            json.RawMessage
	Message          chatMessage
	Done             bool
	Reason           string `json:"done_reason"`
	PromptTokenCount int    `json:"prompt_eval_count"`
	CachedTokenCount int    `json:"prompt_eval_cached_count"`
	Output           int    `json:"eval_count"`
}

type streamDecoder struct{ *wire.Draft }

func (s streamDecoder) decodeEvent(line []byte) (isLast bool, err error) {
	line = bytes.TrimSpace(line)
	if len(line) == 0 {
		return false, nil
	}
	if line[0] != '{' {
		return false, wire.NewNotStreamError(line)
	}
	var e streamEvent
	if err := wire.DecodeEvent(line, &e); err != nil {
		return false, err
	}
	if wire.IsPresent(e.Error) {
		return false, wire.StreamError(line)
	}
	s.AppendText(llm.ThinkingBlock, e.Message.Thinking)
	s.AppendText(llm.TextBlock, e.Message.Content)
	for _, call := range e.Message.Calls {
		block := s.OpenBlock(llm.CallBlock)
		block.ID = call.ID
		block.Name = call.Function.Name
		s.CountOpaque(len(block.ID) + len(block.Name))
		s.WriteText(block, string(call.Function.Arguments))
	}
	if !e.Done {
		return false, nil
	}
	s.SetPromptUsage(e.PromptTokenCount, e.CachedTokenCount, 0)
	s.Usage.Output = e.Output
	switch e.Reason {
	case "", "stop":
	case "length":
		s.Stop = llm.StopMaxTokens
	default:
		return true, wire.NewStopReasonError(e.Reason)
	}
	return true, nil
}
