package openai

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

type chatChunk struct {
	Object  string
	Error   json.RawMessage
	Choices []struct {
		Delta *chatDelta
		// Message replaces Delta in a non-streaming response.
		Message json.RawMessage
		Finish  string `json:"finish_reason"`
		Error   json.RawMessage
		Usage   *chatUsage
	}
	Usage *chatUsage
	Groq  struct {
		Usage *chatUsage
		Error json.RawMessage
	} `json:"x_groq"`
}

type chatDelta struct {
	Content          chatContent
	Refusal          string
	Reasoning        string
	ReasoningContent string                       `json:"reasoning_content"`
	Details          []map[string]json.RawMessage `json:"reasoning_details"`
	Calls            []struct {
		Index *int
		chatCall
	} `json:"tool_calls"`
}

// chatContent is a string or, from Mistral's reasoning models, a list of parts.
type chatContent struct{ text, thinking string }

func (c *chatContent) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, &c.text)
	}
	var parts []struct {
		Text     string
		Thinking chatContent
	}
	err := json.Unmarshal(data, &parts)
	for _, part := range parts {
		c.text += part.Text
		c.thinking += part.Thinking.text
	}
	return err
}

type chatUsage struct {
	PromptTokenCount     int         `json:"prompt_tokens"`
	CompletionTokenCount int         `json:"completion_tokens"`
	TotalTokenCount      int         `json:"total_tokens"`
	Cache                cacheCounts `json:"prompt_tokens_details"`
	CacheHitTokenCount   int         `json:"prompt_cache_hit_tokens"` // DeepSeek
	CachedTokenCount     int         `json:"cached_tokens"`           // Moonshot, Together
	Output               struct {
		Reasoning int `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`

	Cost        json.RawMessage // US dollars, if it is a number.
	CostTicks   *float64        `json:"cost_in_usd_ticks"` // xAI
	IsBYOK      bool            `json:"is_byok"`
	CostDetails struct {
		Upstream float64 `json:"upstream_inference_cost"`
	} `json:"cost_details"`
}

// UnmarshalJSON ignores a count that fails to parse, such as 10.0, instead of failing
// the reply. The count is estimated later.
func (u *chatUsage) UnmarshalJSON(data []byte) error {
	type fields chatUsage
	_ = json.Unmarshal(data, (*fields)(u))
	return nil
}

type chatStream struct {
	*wire.Draft
	excludesReasoningTokens bool

	// A message has one text block and one thinking block, even if their deltas are
	// interleaved.
	text, thinking wire.Block
	reasoningField string
	details        []*reasoningDetail
	// calls holds the latest call at each index.
	calls     map[int]*wire.Block
	isRefusal bool

	endTracker *streamEndTracker
	// isNonStreaming is set for a non-streaming response. endsWithUsage is set if no
	// content has followed the latest usage report.
	isNonStreaming, endsWithUsage bool
}

// streamEndTracker records how a server terminates its streams. A standard stream ends
// with a finish reason and then [DONE]. If one is missing, the reply may be truncated
// and is retried, unless the server has omitted it before and has never sent both.
type streamEndTracker struct{ sawStandardEnd, sawPartialEnd atomic.Bool }

func (h *streamEndTracker) allowsMissingTerminator() bool {
	return h.sawPartialEnd.Swap(true) && !h.sawStandardEnd.Load()
}

func (s *chatStream) decodeEvent(data []byte) (isLast bool, err error) {
	if string(data) == "[DONE]" {
		return true, s.handleEndMarker()
	}
	var c chatChunk
	if err := wire.DecodeEvent(data, &c); err != nil {
		return false, err
	}
	s.applyUsage(cmp.Or(c.Usage, c.Groq.Usage))
	switch {
	case wire.IsPresent(c.Error) || c.Object == "error":
		return false, wire.StreamError(data)
	case wire.IsPresent(c.Groq.Error):
		return false, wire.StreamError(c.Groq.Error)
	case len(c.Choices) == 0:
		return false, nil
	}
	choice := &c.Choices[0]
	if wire.IsPresent(choice.Error) {
		return false, wire.StreamError(choice.Error)
	}
	s.applyUsage(choice.Usage)
	if choice.Delta == nil && wire.IsPresent(choice.Message) && s.WrittenBytes() == 0 {
		s.isNonStreaming = true
		if err := wire.DecodeEvent(choice.Message, &choice.Delta); err != nil {
			return false, err
		}
	}
	if choice.Delta != nil {
		previousByteCount := s.WrittenBytes()
		s.applyDelta(choice.Delta)
		s.endsWithUsage = s.endsWithUsage && s.WrittenBytes() == previousByteCount
	}
	return false, s.applyFinishReason(choice.Finish)
}

func (s *chatStream) handleEndMarker() error {
	switch {
	case s.Stop != "":
		s.endTracker.sawStandardEnd.Store(true)
	case !s.isNonStreaming && (!s.endsWithUsage || !s.endTracker.allowsMissingTerminator()):
		// A gateway sends [DONE] even if its upstream stream was truncated.
		return wire.Errorf(llm.Transient, "the stream ended with no finish reason")
	}
	s.finalizeBlocks()
	return nil
}

func (s *chatStream) isCompleteAtEOF() bool {
	s.finalizeBlocks()
	return s.isNonStreaming || s.Stop != "" && s.endTracker.allowsMissingTerminator()
}

func (s *chatStream) applyDelta(delta *chatDelta) {
	switch {
	case delta.ReasoningContent != "":
		s.reasoningField = "reasoning_content"
	case delta.Reasoning != "":
		s.reasoningField = cmp.Or(s.reasoningField, "reasoning")
	case delta.Content.thinking != "":
		s.reasoningField = cmp.Or(s.reasoningField, "content")
	}
	// Some servers send the same reasoning under both names.
	s.WriteText(&s.thinking, cmp.Or(delta.ReasoningContent, delta.Reasoning, delta.Content.thinking))
	s.WriteText(&s.text, delta.Content.text+delta.Refusal)
	s.isRefusal = s.isRefusal || delta.Refusal != ""
	for _, fields := range delta.Details {
		s.addDetail(fields)
	}
	for position, fragment := range delta.Calls {
		key := -1 - position // A fragment without an index is identified by its position in the delta.
		if fragment.Index != nil {
			key = *fragment.Index
		}
		s.addCall(key, fragment.chatCall)
	}
}

func (s *chatStream) addCall(key int, fragment chatCall) {
	call := s.calls[key]
	if call == nil || startsNewCall(fragment, call) {
		call = s.OpenBlock(llm.CallBlock)
		s.calls[key] = call
	}
	previousSize := len(call.ID) + len(call.Name) + len(call.Opaque)
	call.ID = cmp.Or(call.ID, string(fragment.ID))
	call.Name = cmp.Or(call.Name, fragment.Function.Name)
	s.WriteText(call, string(fragment.Function.Arguments))
	if wire.IsPresent(fragment.Extra) {
		call.Opaque = fragment.Extra
	}
	s.CountOpaque(len(call.ID) + len(call.Name) + len(call.Opaque) - previousSize)
}

// startsNewCall reports whether fragment starts a new tool call instead of continuing
// call. Some servers use one index, or none, for all calls, and others repeat the name
// in each fragment.
func startsNewCall(fragment chatCall, call *wire.Block) bool {
	switch args := call.Text.String(); {
	case fragment.Function.Name == "" || call.Name == "":
		return false
	case fragment.Function.Name != call.Name, fragment.ID != "" && call.ID != "" && string(fragment.ID) != call.ID:
		return true
	default:
		return strings.HasPrefix(string(fragment.Function.Arguments), "{") && strings.HasSuffix(args, "}") && json.Valid([]byte(args))
	}
}

// reasoningDetail is one element of OpenRouter's reasoning_details. Its text is
// concatenated from fragments, and its other fields are sent back unchanged.
type reasoningDetail struct {
	fields map[string]json.RawMessage
	// textField is empty for detail types that are not fragmented.
	textField string
	text      strings.Builder
}

func (s *chatStream) addDetail(fields map[string]json.RawMessage) {
	if len(fields) == 0 {
		return
	}
	detail := &reasoningDetail{fields: map[string]json.RawMessage{}}
	switch string(fields["type"]) {
	case `"reasoning.text"`:
		detail.textField = "text"
	case `"reasoning.summary"`:
		detail.textField = "summary"
	}
	if n := len(s.details); n > 0 && detail.textField != "" && s.details[n-1].textField == detail.textField &&
		slices.Equal(s.details[n-1].fields["index"], fields["index"]) && !hasValue(s.details[n-1].fields["signature"]) {
		detail = s.details[n-1]
	} else {
		s.details = append(s.details, detail)
	}
	for name, value := range fields {
		var text string
		if name == detail.textField && json.Unmarshal(value, &text) == nil {
			detail.text.WriteString(text)
			s.CountOpaque(len(text))
		} else if !hasValue(detail.fields[name]) {
			if _, exists := detail.fields[name]; !exists || hasValue(value) {
				s.CountOpaque(len(name) + len(value))
			}
			detail.fields[name] = value
		}
	}
}

func hasValue(value json.RawMessage) bool { return wire.IsPresent(value) && string(value) != `""` }

func (s *chatStream) applyFinishReason(reason string) error {
	switch strings.ToLower(reason) {
	case "", "null", "none":
	case "stop", "tool_calls", "function_call", "tool_call", "tool_use", "stop_sequence",
		"eos", "eos_token", "end", "end_turn", "complete", "completed":
		s.Stop = cmp.Or(s.Stop, llm.StopEndTurn)
	case "length", "max_tokens":
		s.Stop = llm.StopMaxTokens
	case "refusal":
		s.Stop = llm.StopRefusal
	case "content_filter", "sensitive", "safety":
		s.Stop = llm.StopRefusal
		s.StopDetail = reason
	case "model_length", "model_context_window_exceeded":
		return wire.NewWindowExceededError(reason)
	default:
		return wire.NewStopReasonError(reason)
	}
	return nil
}

func (s *chatStream) applyUsage(u *chatUsage) {
	if u == nil || u.PromptTokenCount+u.CompletionTokenCount == 0 {
		return
	}
	s.endsWithUsage = true
	s.SetPromptUsage(u.PromptTokenCount, cmp.Or(u.Cache.ReadTokenCount, u.CacheHitTokenCount, u.CachedTokenCount), u.Cache.WriteTokenCount)
	s.InferLongCacheWrite()
	if s.excludesReasoningTokens {
		u.CompletionTokenCount += u.Output.Reasoning
	}
	// total_tokens reveals reasoning tokens that completion_tokens excludes.
	s.Usage.Output = max(u.CompletionTokenCount, u.TotalTokenCount-u.PromptTokenCount)

	var cost float64
	switch {
	case u.CostTicks != nil:
		s.CostUSD = new(*u.CostTicks / 1e10)
	case wire.IsPresent(u.Cost) && json.Unmarshal(u.Cost, &cost) == nil:
		if u.IsBYOK { // With the user's own key, cost is only OpenRouter's fee.
			cost += u.CostDetails.Upstream
		}
		s.CostUSD = &cost
	}
}

func (s *chatStream) finalizeBlocks() {
	if s.isRefusal {
		s.Stop = llm.StopRefusal
	}
	reasoning := chatReasoning{Field: s.reasoningField}
	var details []map[string]json.RawMessage
	for _, d := range s.details {
		if d.textField != "" {
			d.fields[d.textField] = wire.EncodeJSON(d.text.String())
		}
		details = append(details, d.fields)
	}
	if details != nil {
		reasoning.Details = wire.EncodeJSON(details)
	}
	if reasoning.Field != "" || details != nil {
		s.thinking.Opaque = wire.EncodeJSON(reasoning)
	}
}
