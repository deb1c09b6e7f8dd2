// Package llm defines the types that errand and its model providers share: messages,
// requests, usage and errors. Each subpackage implements one wire API.
package llm

import (
	"context"
	"encoding/json"
)

// Provider sends requests to one model. It leaves the retries of transient errors
// to the caller. It is safe for concurrent use.
type Provider interface {
	// Stream sends req and calls onDelta, which may be nil, for each fragment of the
	// reply. It returns either a reply or an error. The error is an *Error or the
	// context's error, which may be wrapped in an *Abandoned.
	Stream(ctx context.Context, req *Request, onDelta func(Delta)) (*Reply, error)
}

// Model is a provider with its limits, prices and capabilities.
type Model struct {
	Provider Provider
	// Name is the qualified model name, such as "anthropic/claude-opus-5-5".
	Name string
	// Predecessors names earlier versions of the model, newest first. They are
	// tried after an Error with ModelNotFound. It is empty for a pinned version.
	Predecessors []string
	// Window is the context window and MaxOutput the output limit, in tokens. Zero means
	// unknown.
	Window    int
	MaxOutput int
	// DefaultMaxTokens is the output limit of a request that sets none; zero
	// leaves it to the server. The loop raises it toward MaxOutput on demand.
	DefaultMaxTokens int
	// Profile selects the assistance that the model gets.
	Profile Profile
	// Price is nil when it is unknown, and zero for a model that runs locally.
	Price *Price
	// Patches is set for models that were trained on the ApplyPatch format.
	Patches bool
	// TextOnly is set for models that are known to reject images and PDFs.
	TextOnly bool
	// NoPDFs is set for models whose API does not support PDF input.
	NoPDFs bool
}

// Takes reports whether the model accepts media. It is true if that is unknown.
func (m Model) Takes(media Media) bool {
	return !m.TextOnly && (!m.NoPDFs || media.MIME != "application/pdf")
}

// Request is the complete input of one model call.
type Request struct {
	System   string
	Tools    []ToolSpec
	Messages []*Message
	// MaxTokens is the output limit; zero selects the provider's default.
	MaxTokens   int
	Temperature *float64
	Reasoning   Effort
	// ReplySchema is a JSON Schema for the reply text, on servers that support
	// constrained decoding.
	ReplySchema json.RawMessage
	// CacheKey is the same for requests that share a prefix.
	CacheKey string
	// NoCache omits cache markers, for a prefix that no later request will share.
	NoCache bool
	// LongCache requests a cache TTL of one hour instead of five minutes, from
	// the APIs that take cache markers.
	LongCache bool
	// AbortAfterTokens is enforced by the client, whatever the server does with
	// MaxTokens: once the output exceeds it, the stream is closed and the reply
	// has StopMaxTokens. Zero means no limit.
	AbortAfterTokens int
	// StopSequences end generation. Chat Completions and Ollama send them.
	StopSequences []string
	// ReasoningBudget is the maximum number of reasoning tokens, on servers that
	// can end reasoning early (llama.cpp). Zero means no limit.
	ReasoningBudget int
}

// ToolSpec describes a tool to a model.
type ToolSpec struct {
	Name        string
	Description string
	Schema      json.RawMessage
}

// Effort is a reasoning level. The empty value selects the model's default.
type Effort string

// The levels of reasoning.
const (
	EffortOff    Effort = "off"
	EffortLow    Effort = "low"
	EffortMedium Effort = "medium"
	EffortHigh   Effort = "high"
	EffortXHigh  Effort = "xhigh"
	EffortMax    Effort = "max"
)

// Delta is a fragment of a streaming reply.
type Delta struct {
	Text     string
	Thinking bool
}

// Reply is the complete response to a request.
type Reply struct {
	Message *Message
	Stop    StopReason
	// StopDetail is the provider's explanation of a refusal, if it gave one.
	StopDetail string
	Usage      Usage
	// Estimated is set when the provider omitted a token count and Usage holds an
	// estimate.
	Estimated bool
	// CostUSD is set when the provider itself reports what it charged.
	CostUSD *float64
	// Indirect is set when Usage covers additional or different requests than the
	// caller's, and so does not measure the size of the caller's context.
	Indirect bool
}

// StopReason is the reason why generation ended.
type StopReason string

// The stop reasons. A reply that has tool calls and was not truncated has StopToolUse,
// regardless of the provider's own value.
const (
	StopEndTurn   StopReason = "end_turn"
	StopToolUse   StopReason = "tool_use"
	StopMaxTokens StopReason = "max_tokens"
	StopRefusal   StopReason = "refusal"
	// StopPause means that the caller must resend the conversation, including this reply,
	// for the model to continue.
	StopPause StopReason = "pause_turn"
)
