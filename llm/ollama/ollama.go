// Package ollama implements Ollama's native chat API. Unlike its Chat Completions
// endpoint, that API can set the context window and disable silent truncation.
package ollama

import (
	"context"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

// Thinking selects the request parameter that controls reasoning. It is sent only if a
// request sets an effort.
type Thinking string

// The reasoning parameters.
const (
	// ThinkingSwitch turns reasoning on or off.
	ThinkingSwitch Thinking = ""
	// ThinkingLevel takes low, medium or high (gpt-oss).
	ThinkingLevel Thinking = "level"
	// ThinkingNone is for models that cannot reason.
	ThinkingNone Thinking = "none"
)

// Config configures one model. BaseURL is required, and is the server's root without
// "/api".
type Config struct {
	llm.Endpoint
	Model string
	// Window is the context window to load the model with, in tokens. Zero selects the
	// server's default. A longer request fails with llm.Overflow.
	Window   int
	Thinking Thinking
}

// Provider implements llm.Provider.
type Provider struct {
	config Config
	codec  wire.Codec
}

// New returns a provider. It does no I/O.
func New(config Config) *Provider {
	config.BaseURL = wire.TrimVersion(config.BaseURL, "/v1")
	return &Provider{config, wire.Codec{Origin: wire.Origin("ollama", config.BaseURL, config.Model), Encode: encodeMessage}}
}

// Stream implements llm.Provider.
func (p *Provider) Stream(ctx context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	body, err := p.buildBody(req)
	if err != nil {
		return nil, err
	}
	request := wire.Request{Endpoint: p.config.Endpoint, Path: "/api/chat", Body: body, Framing: wire.ReadLines}
	decoder := streamDecoder{wire.NewDraft(p.codec.Origin, req, onDelta)}
	return request.Stream(ctx, decoder.Draft, decoder.decodeEvent)
}
