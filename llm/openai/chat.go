package openai

import (
	"cmp"
	"context"
	"fmt"
	"net/http"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

// EffortStyle selects the Chat Completions parameter that controls reasoning. It is
// sent only if a request sets an effort.
type EffortStyle string

// The reasoning parameters.
const (
	// EffortField sends reasoning_effort.
	EffortField EffortStyle = ""
	// EffortObject sends reasoning.effort (OpenRouter).
	EffortObject EffortStyle = "object"
	// EffortSwitch sends thinking.type, enabled or disabled (Kimi K2).
	EffortSwitch EffortStyle = "switch"
	// EffortSwitchAndField sends thinking.type and, if Efforts is not empty,
	// reasoning_effort (DeepSeek, Z.ai).
	EffortSwitchAndField EffortStyle = "switch+field"
	// EffortEnabled sends reasoning.enabled (Together).
	EffortEnabled EffortStyle = "enabled"
	// EffortTemplate sends chat_template_kwargs (llama.cpp, vLLM).
	EffortTemplate EffortStyle = "template"
	// EffortIgnored is for models that reject all of these.
	EffortIgnored EffortStyle = "ignored"
)

// Echo selects how reasoning is sent back to the model that generated it. OpenRouter's
// reasoning_details and Mistral's thinking parts are always sent back.
type Echo string

// The echo modes.
const (
	// EchoAsReceived sends reasoning back in the field in which it was received.
	EchoAsReceived Echo = ""
	// EchoAlways also adds an empty reasoning_content to a message that has tool calls
	// and no reasoning, as DeepSeek requires.
	EchoAlways Echo = "always"
	// EchoNever is for servers that reject their own reasoning field.
	EchoNever Echo = "never"
)

// ChatConfig configures one model on Chat Completions. BaseURL includes "/v1", and
// defaults to OpenAI's. The zero values of the compatibility options are suitable for
// an unknown server.
type ChatConfig struct {
	llm.Endpoint
	Model string
	// KeyHeader names a header whose value is the API key, such as Azure's "api-key". By
	// default the key is sent as a bearer token.
	KeyHeader string
	// MaxCompletionTokens sends the output limit as max_completion_tokens instead of
	// max_tokens.
	MaxCompletionTokens bool
	Effort              EffortStyle
	// Efforts lists the supported levels; the nearest to the requested one is sent. Empty
	// means all levels.
	Efforts []llm.Effort
	Echo    Echo
	// CacheMarkers adds cache_control, which Claude needs behind OpenRouter.
	CacheMarkers bool
	// CacheKey sends prompt_cache_key.
	CacheKey bool
	// AffinityHeader names a header that carries Request.CacheKey, so that the
	// host routes a conversation to the replica that has its cache.
	AffinityHeader string
	// PreserveThinking sends thinking.clear_thinking as false (Z.ai).
	PreserveThinking bool
	// ToolStream sends tool_stream, without which Z.ai buffers tool arguments.
	ToolStream bool
	// QuotaCodes lists vendor-specific error codes that mean an empty balance or a
	// plan limit. They are reported as llm.Forbidden, whatever the HTTP status.
	QuotaCodes []string
	// NoStreamOptions is for servers that reject stream_options.
	NoStreamOptions bool
	// ReasoningBilledApart is for servers whose completion_tokens excludes reasoning
	// (xAI).
	ReasoningBilledApart bool
	// ShortCallIDs sends call ids as nine letters and digits (Mistral).
	ShortCallIDs bool
	// NoUserAfterTool inserts an assistant message between a tool result and a user
	// message, for servers that reject that sequence (Mistral).
	NoUserAfterTool bool
}

// Chat implements llm.Provider.
type Chat struct {
	config     ChatConfig
	codec      wire.Codec
	endTracker streamEndTracker
}

// NewChat returns a provider. It does no I/O.
func NewChat(config ChatConfig) *Chat {
	config.BaseURL = cmp.Or(config.BaseURL, defaultBaseURL)
	p := &Chat{config: config}
	p.codec = wire.Codec{
		Origin:  wire.Origin("chat", config.BaseURL, config.Model),
		Dialect: fmt.Sprint(config.Echo, config.CacheMarkers, config.ShortCallIDs),
		Encode:  p.encodeMessage,
	}
	return p
}

// Stream implements llm.Provider.
func (p *Chat) Stream(ctx context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	body, err := p.buildBody(req)
	if err != nil {
		return nil, err
	}
	stream := &chatStream{
		Draft:                   wire.NewDraft(p.codec.Origin, req, onDelta),
		excludesReasoningTokens: p.config.ReasoningBilledApart,
		text:                    wire.Block{Type: llm.TextBlock},
		thinking:                wire.Block{Type: llm.ThinkingBlock},
		calls:                   map[int]*wire.Block{},
		endTracker:              &p.endTracker,
	}
	stream.Blocks = []*wire.Block{&stream.thinking, &stream.text}
	request := wire.Request{
		Endpoint: p.config.Endpoint, Path: "/chat/completions", KeyHeader: p.config.KeyHeader, Body: body,
		Framing: wire.ReadSSEOrJSON, IsCompleteAtEOF: stream.isCompleteAtEOF, QuotaCodes: p.config.QuotaCodes,
	}
	if p.config.AffinityHeader != "" && req.CacheKey != "" {
		request.Prepare = func(httpRequest *http.Request) error {
			header := httpRequest.Header
			header.Set(p.config.AffinityHeader, cmp.Or(header.Get(p.config.AffinityHeader), shortenCacheKey(req.CacheKey)))
			return nil
		}
	}
	return request.Stream(ctx, stream.Draft, stream.decodeEvent)
}
