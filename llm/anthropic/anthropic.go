// Package anthropic implements the Messages API, directly or through Bedrock or Vertex.
package anthropic

import (
	"cmp"
	"context"
	"net/http"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/cloud"
	"github.com/errand/errand/llm/internal/route"
	"github.com/errand/errand/llm/internal/wire"
)

// Thinking selects the request format that controls a model's reasoning.
type Thinking string

// The reasoning formats. The zero value is for the newest models.
const (
	// ThinkingAdaptive accepts an effort level, and can be disabled.
	ThinkingAdaptive Thinking = ""
	// ThinkingAlways accepts an effort level; "off" maps to the lowest one.
	ThinkingAlways Thinking = "always"
	// ThinkingBudget accepts a token budget.
	ThinkingBudget Thinking = "budget"
	// ThinkingNone is for models that cannot reason.
	ThinkingNone Thinking = "none"
)

// Config configures one model. BaseURL excludes "/v1", and defaults to the URL of Anthropic or of
// the cloud platform.
type Config struct {
	llm.Endpoint
	Model string
	// MaxTokens is sent if a request sets none, because the API requires it. It defaults to
	// 32,000.
	MaxTokens int
	Thinking  Thinking
	// Efforts lists the supported effort levels; the nearest one is sent. Empty means all levels.
	Efforts []llm.Effort
	// NoCache omits the cache markers.
	NoCache bool
	// Bearer sends the key in the Authorization header instead of X-Api-Key.
	Bearer bool
	// Bedrock or Vertex, if set, routes requests through that cloud.
	Bedrock *cloud.Bedrock
	Vertex  *cloud.Vertex
}

// Provider implements llm.Provider.
type Provider struct {
	config  Config
	codec   wire.Codec
	bedrock *route.Bedrock
	vertex  *route.Vertex
}

// New returns a provider. It does no I/O.
func New(config Config) *Provider {
	p := &Provider{config: config}
	switch {
	case config.Bedrock != nil:
		p.bedrock = &route.Bedrock{Bedrock: *config.Bedrock}
	case config.Vertex != nil:
		p.vertex = &route.Vertex{Vertex: *config.Vertex}
	default:
		p.config.BaseURL = cmp.Or(wire.TrimVersion(config.BaseURL, "/v1"), "https://api.anthropic.com")
	}
	p.codec = wire.Codec{Origin: wire.Origin("anthropic", p.config.BaseURL, config.Model), Encode: encodeMessage}
	return p
}

// Stream implements llm.Provider.
func (p *Provider) Stream(ctx context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	request := &wire.Request{Endpoint: p.config.Endpoint}
	head := p.buildParams(req)
	var err error
	switch {
	case p.bedrock != nil && p.bedrock.Mantle:
		head.Model = p.config.Model
		head.Stream = true
		request.Header = withVersion(request.Header)
		err = p.bedrock.PrepareRequest(ctx, request, p.config.Model)
	case p.bedrock != nil:
		head.Version = "bedrock-2023-05-31"
		err = p.bedrock.PrepareRequest(ctx, request, p.config.Model)
	case p.vertex != nil:
		head.Version = "vertex-2023-10-16"
		head.Stream = true
		err = p.vertex.PrepareRequest(ctx, request, "anthropic", p.config.Model, "streamRawPredict")
	default:
		head.Model = p.config.Model
		head.Stream = true
		request.Path = "/v1/messages"
		request.Header = withVersion(request.Header)
		if !p.config.Bearer {
			request.KeyHeader = "X-Api-Key"
		}
	}
	if err != nil {
		return nil, err
	}
	request.Body, err = p.buildBody(head, req.Messages)
	if err != nil {
		return nil, err
	}
	stream := &streamDecoder{Draft: wire.NewDraft(p.codec.Origin, req, onDelta), openBlocks: map[int]*openBlock{}}
	return request.Stream(ctx, stream.Draft, stream.decodeEvent)
}

// withVersion returns a copy of header with a default Anthropic-Version, which
// gateways and other vendors also support.
func withVersion(header http.Header) http.Header {
	mergedHeader := http.Header{"Anthropic-Version": {"2023-06-01"}}
	for name, values := range header {
		mergedHeader[http.CanonicalHeaderKey(name)] = values
	}
	return mergedHeader
}
