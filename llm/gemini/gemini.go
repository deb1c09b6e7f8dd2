// Package gemini implements Google's generateContent API, directly or through Vertex.
package gemini

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/cloud"
	"github.com/errand/errand/llm/internal/route"
	"github.com/errand/errand/llm/internal/wire"
)

// Thinking selects the request parameter that controls reasoning.
type Thinking string

// The reasoning parameters. The zero value applies to the newest models.
const (
	// ThinkingLevel takes a named level (Gemini 3 and later).
	ThinkingLevel Thinking = ""
	// ThinkingBudget takes a number of tokens (Gemini 2.5).
	ThinkingBudget Thinking = "budget"
	// ThinkingNone is for models that cannot reason.
	ThinkingNone Thinking = "none"
)

// Config configures one model. BaseURL excludes "/v1beta", and defaults to the endpoint
// of Google or Vertex.
type Config struct {
	llm.Endpoint
	Model    string
	Thinking Thinking
	// Efforts lists the supported levels; the nearest to the requested one is sent. Empty
	// means low, medium and high.
	Efforts []llm.Effort
	// IncludeThoughts requests thought summaries when a request sets no effort,
	// so that the stream is not idle while the model reasons.
	IncludeThoughts bool
	// Vertex, if set, routes requests through that cloud.
	Vertex *cloud.Vertex
}

// Provider implements llm.Provider.
type Provider struct {
	config Config
	codec  wire.Codec
	vertex *route.Vertex
}

// New returns a provider. It does no I/O.
func New(config Config) *Provider {
	config.Model = strings.TrimPrefix(config.Model, "models/")
	p := &Provider{config: config}
	if config.Vertex != nil {
		p.vertex = &route.Vertex{Vertex: *config.Vertex}
	} else {
		p.config.BaseURL = cmp.Or(wire.TrimVersion(config.BaseURL, "/v1beta"), "https://generativelanguage.googleapis.com")
	}
	p.codec = wire.Codec{
		Origin:  wire.Origin("gemini", p.config.BaseURL, config.Model),
		Dialect: string(config.Thinking),
		Encode:  p.encodeMessage,
	}
	return p
}

// Stream implements llm.Provider. If the server splits a long reply with the
// finish reason CONTINUATION, Stream requests the rest, up to req.MaxTokens.
func (p *Provider) Stream(ctx context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	decoder := &streamDecoder{Draft: wire.NewDraft(p.codec.Origin, req, onDelta)}
	for {
		reply, err := p.streamSegment(ctx, req, decoder)
		if err != nil || !decoder.canContinue(req.MaxTokens) {
			return reply, err
		}
	}
}

// streamSegment sends one HTTP request, and returns the reply so far.
func (p *Provider) streamSegment(ctx context.Context, req *llm.Request, decoder *streamDecoder) (*llm.Reply, error) {
	const method = "streamGenerateContent?alt=sse"
	body, err := p.buildBody(req, decoder.startSegment())
	if err != nil {
		return nil, err
	}
	// This API has no end marker.
	request := &wire.Request{Endpoint: p.config.Endpoint, Body: body, IsCompleteAtEOF: func() bool { return decoder.Stop != "" }}
	if p.vertex == nil {
		request.Path = "/v1beta/models/" + url.PathEscape(p.config.Model) + ":" + method
		request.KeyHeader = "X-Goog-Api-Key"
	} else if err := p.vertex.PrepareRequest(ctx, request, "google", p.config.Model, method); err != nil {
		return nil, err
	}
	return request.Stream(ctx, decoder.Draft, decoder.decodeEvent)
}
