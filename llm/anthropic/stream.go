package anthropic

import (
	"encoding/json"
	"strings"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

type streamEvent struct {
	Type    string
	Error   json.RawMessage
	Index   int
	Message struct {
		Usage *usageReport
	}
	Usage *usageReport
	Block eventPayload `json:"content_block"`
	Delta eventPayload
}

// usageReport is llm.Usage with the breakdown of cache writes by TTL.
type usageReport struct {
	llm.Usage
	CacheCreation struct {
		OneHour *int `json:"ephemeral_1h_input_tokens"`
	} `json:"cache_creation"`
}

// eventPayload is the payload of a block start, a block delta or a message delta.
type eventPayload struct {
	Type, Text, Thinking, Signature, Data, ID, Name string

	Input       json.RawMessage
	PartialJSON string `json:"partial_json"`
	StopReason  string `json:"stop_reason"`
	StopDetails struct {
		Category, Explanation string
	} `json:"stop_details"`
}

type streamDecoder struct {
	*wire.Draft
	openBlocks    map[int]*openBlock
	reportedUsage usageReport
}

type openBlock struct {
	*wire.Block
	opaque thinkingOpaque
	// initialInput is the tool input in content_block_start. Some gateways send all of it
	// there.
	initialInput json.RawMessage
}

func (s *streamDecoder) decodeEvent(data []byte) (isLast bool, err error) {
	// Counts are cumulative, so decoding in place overwrites only the fields present.
	e := streamEvent{Usage: &s.reportedUsage}
	e.Message.Usage = &s.reportedUsage
	err = wire.DecodeEvent(data, &e)
	s.updateUsage()
	if e.Type == "error" || wire.IsPresent(e.Error) {
		return false, wire.StreamError(data)
	}
	if err != nil && (e.Type == "" || strings.HasPrefix(e.Type, "message_") || strings.HasPrefix(e.Type, "content_block_")) {
		return false, err // Other event types may use the same field names with different JSON types.
	}
	switch e.Type {
	case "message_start":
		if len(s.openBlocks) > 0 { // A gateway retried its upstream request on the same connection.
			return false, wire.Errorf(llm.Transient, "received a second message_start before message_stop")
		}
	case "content_block_stop":
		if block := s.openBlocks[e.Index]; block != nil && block.Type == llm.ThinkingBlock {
			block.finalizeBlock()
		}
	case "content_block_start":
		s.startBlock(e.Index, e.Block)
	case "content_block_delta":
		block, isStarted := s.openBlocks[e.Index]
		if !isStarted {
			return false, wire.Errorf(llm.Transient, "received a delta for block %d before its content_block_start", e.Index)
		}
		s.applyDelta(block, e.Delta)
	case "message_delta":
		return false, s.applyStopReason(e.Delta)
	case "message_stop":
		for _, block := range s.openBlocks {
			block.finalizeBlock()
		}
		return true, nil
	}
	return false, nil
}

func (s *streamDecoder) updateUsage() {
	if s.reportedUsage.Prompt() == 0 { // Some gateways end with zeros for the input counts.
		s.Usage.Output = s.reportedUsage.Output
		s.reportedUsage.Usage = s.Usage
	}
	s.Usage = s.reportedUsage.Usage
	if oneHour := s.reportedUsage.CacheCreation.OneHour; oneHour != nil {
		s.Usage.LongCacheWrite = min(*oneHour, s.Usage.CacheWrite)
	} else {
		s.InferLongCacheWrite()
	}
}

func (s *streamDecoder) startBlock(index int, start eventPayload) {
	s.openBlocks[index].finalizeBlock()
	var block *openBlock // It remains nil for block types that errand does not request.
	switch start.Type {
	case "text":
		block = &openBlock{Block: s.OpenBlock(llm.TextBlock)}
	case "thinking", "redacted_thinking":
		block = &openBlock{Block: s.OpenBlock(llm.ThinkingBlock), opaque: thinkingOpaque{RedactedData: start.Data}}
	case "tool_use":
		block = &openBlock{Block: s.OpenBlock(llm.CallBlock), initialInput: start.Input}
		block.ID = start.ID
		block.Name = start.Name
	}
	if block == nil {
		s.OpenBlock(llm.TextBlock) // The placeholder counts toward the memory limit, and is dropped as empty.
	}
	s.openBlocks[index] = block
	s.CountOpaque(len(start.Data) + len(start.Name))
	if len(start.Input) > len("{}") {
		s.CountOpaque(len(start.Input))
	}
	s.applyDelta(block, start)
}

func (s *streamDecoder) applyDelta(block *openBlock, delta eventPayload) {
	if block != nil {
		s.WriteText(block.Block, delta.Text+delta.Thinking+delta.PartialJSON)
		block.opaque.Signature += delta.Signature
		s.CountOpaque(len(delta.Signature))
	}
}

func (b *openBlock) finalizeBlock() {
	switch {
	case b == nil:
	case b.Type == llm.ThinkingBlock:
		b.Opaque = wire.EncodeJSON(b.opaque)
	case b.Text.Len() == 0:
		b.Text.Write(b.initialInput)
	}
}

func (s *streamDecoder) applyStopReason(delta eventPayload) error {
	switch delta.StopReason {
	case "":
	case "end_turn", "tool_use", "stop_sequence":
		s.Stop = llm.StopEndTurn
	case "max_tokens":
		s.Stop = llm.StopMaxTokens
	case "refusal":
		s.Stop = llm.StopRefusal
		s.StopDetail = wire.JoinDetail(delta.StopDetails.Category, delta.StopDetails.Explanation)
	case "pause_turn":
		s.Stop = llm.StopPause
	case "model_context_window_exceeded":
		return wire.NewWindowExceededError(delta.StopReason)
	default:
		return wire.NewStopReasonError(delta.StopReason)
	}
	return nil
}
