package gemini

import (
	"encoding/json"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

type streamEvent struct {
	Error      json.RawMessage
	Candidates []struct {
		Content                     turnContent
		FinishReason, FinishMessage string
		ContinuationToken           string
	}
	PromptFeedback struct{ BlockReason, BlockReasonMessage string }
	UsageMetadata  *usageMetadata
}

type usageMetadata struct {
	PromptTokenCount     int `json:"promptTokenCount"`
	CachedTokenCount     int `json:"cachedContentTokenCount"`
	CandidatesTokenCount int `json:"candidatesTokenCount"`
	ThoughtsTokenCount   int `json:"thoughtsTokenCount"`
}

type streamDecoder struct {
	*wire.Draft
	// segmentUsage is the usage of the current segment, and previousUsage that of the
	// earlier segments of a continued reply.
	segmentUsage  usageMetadata
	previousUsage llm.Usage
	// continuationToken is set when the segment ended with CONTINUATION.
	continuationToken string
}

// startSegment resets the state of one HTTP response, and returns the
// continuation token to send, which is empty for the first segment.
func (s *streamDecoder) startSegment() string {
	token := s.continuationToken
	s.continuationToken = ""
	s.previousUsage = s.Usage
	s.segmentUsage = usageMetadata{}
	s.Stop = ""
	return token
}

// canContinue reports whether the reply is unfinished, has grown in the last
// segment and is under its limits.
func (s *streamDecoder) canContinue(maxTokens int) bool {
	return s.continuationToken != "" && s.Usage.Output > s.previousUsage.Output &&
		s.Usage.Output < maxTokens && !s.ExceedsTokenLimit()
}

// decodeEvent never reports a last event, because the API has no end marker and usage
// may follow the finish reason.
func (s *streamDecoder) decodeEvent(data []byte) (isLast bool, err error) {
	if string(data) == "[DONE]" { // Gateways add it to every API.
		return false, nil
	}
	// Counts are cumulative, so decoding in place overwrites only the fields present.
	e := streamEvent{UsageMetadata: &s.segmentUsage}
	if err := wire.DecodeEvent(data, &e); err != nil {
		return false, err
	}
	s.SetPromptUsage(s.segmentUsage.PromptTokenCount, s.segmentUsage.CachedTokenCount, 0)
	s.Usage.Output = s.segmentUsage.CandidatesTokenCount + s.segmentUsage.ThoughtsTokenCount
	s.Usage = s.Usage.Plus(s.previousUsage)
	if wire.IsPresent(e.Error) {
		return false, wire.StreamError(data)
	}
	if e.PromptFeedback.BlockReason != "" {
		s.Stop = llm.StopRefusal
		s.StopDetail = wire.JoinDetail(e.PromptFeedback.BlockReason, e.PromptFeedback.BlockReasonMessage)
	}
	if len(e.Candidates) == 0 {
		return false, nil
	}
	candidate := e.Candidates[0]
	for _, p := range candidate.Content.Parts {
		s.addPart(p)
	}
	if candidate.FinishReason == "CONTINUATION" {
		s.continuationToken = candidate.ContinuationToken
	}
	return false, s.applyFinishReason(candidate.FinishReason, candidate.FinishMessage)
}

func (s *streamDecoder) addPart(p contentPart) {
	kind := llm.TextBlock
	text := ""
	switch {
	case p.Call != nil:
		kind = llm.CallBlock
		text = string(p.Call.Args)
	case p.IsThought:
		kind = llm.ThinkingBlock
	}
	if p.Call == nil && p.Text != nil {
		text = *p.Text
	}
	if p.Call == nil && p.Signature == "" {
		s.AppendText(kind, text)
		return
	}
	// A signed part must be sent back unchanged, so it is not merged with others.
	block := s.OpenBlock(kind)
	s.WriteText(block, text)
	s.CountOpaque(len(p.Signature))
	if p.Call != nil {
		block.ID = p.Call.ID
		block.Name = p.Call.Name
		s.CountOpaque(len(block.ID) + len(block.Name))
	}
	if p.Signature != "" {
		block.Opaque = wire.EncodeJSON(p.Signature)
	}
}

func (s *streamDecoder) applyFinishReason(reason, detail string) error {
	switch reason {
	case "", "FINISH_REASON_UNSPECIFIED":
	case "STOP":
		s.Stop = llm.StopEndTurn
	case "MAX_TOKENS", "CONTINUATION":
		s.Stop = llm.StopMaxTokens
	case "SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "ESCALATION",
		"PUP_LIMITED_DISABLED", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION":
		s.Stop = llm.StopRefusal
		s.StopDetail = wire.JoinDetail(reason, detail)
	case "MISSING_THOUGHT_SIGNATURE":
		return wire.Errorf(llm.StaleReasoning, "the model stopped with %s %s", reason, detail)
	default: // For example MALFORMED_FUNCTION_CALL, which a retry may not reproduce.
		return wire.Errorf(llm.Transient, "the model stopped with %s %s", reason, detail)
	}
	return nil
}
