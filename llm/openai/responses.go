package openai

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

// ResponsesConfig configures one model on the Responses API. BaseURL includes "/v1",
// and defaults to OpenAI's.
type ResponsesConfig struct {
	llm.Endpoint
	Model string
	// KeyHeader names a header whose value is the API key, such as Azure's "api-key". By
	// default the key is sent as a bearer token.
	KeyHeader string
	// NoReasoning is for models that reject the reasoning parameters.
	NoReasoning bool
	// Efforts lists the supported levels; the nearest to the requested one is sent. Empty
	// means all levels.
	Efforts []llm.Effort
	// Phases is for models that label messages with a phase. An answer whose
	// label is unknown, as after compaction, is sent as a final answer.
	Phases bool
	// ExplicitCache is for models that charge for cache writes. It makes
	// Request.NoCache turn off implicit caching.
	ExplicitCache bool
}

// Responses implements llm.Provider. It stores nothing on the server.
type Responses struct {
	config ResponsesConfig
	codec  wire.Codec
	// summariesRejected is set once the server has rejected a request for reasoning summaries.
	summariesRejected atomic.Bool
}

// NewResponses returns a provider. It does no I/O.
func NewResponses(config ResponsesConfig) *Responses {
	config.BaseURL = cmp.Or(config.BaseURL, defaultBaseURL)
	p := &Responses{config: config}
	p.codec = wire.Codec{
		Origin:  wire.Origin("responses", config.BaseURL, config.Model),
		Dialect: strconv.FormatBool(config.Phases),
		Encode:  p.encodeItems,
	}
	return p
}

// Stream implements llm.Provider. OpenAI rejects a request for reasoning summaries
// from an unverified organization, so Stream then sends req again without it.
func (p *Responses) Stream(ctx context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	withSummaries := req.Reasoning != "" && req.Reasoning != llm.EffortOff && !p.summariesRejected.Load()
	reply, err := p.sendRequest(ctx, req, withSummaries, onDelta)
	if !withSummaries || !isSummaryRejection(err) {
		return reply, err
	}
	p.summariesRejected.Store(true)
	return p.sendRequest(ctx, req, false, onDelta)
}

func isSummaryRejection(err error) bool {
	requestErr, ok := errors.AsType[*llm.Error](err)
	return ok && requestErr.Kind == llm.Rejected &&
		(strings.Contains(requestErr.Message, "reasoning summaries") || strings.Contains(requestErr.Message, "reasoning.summary"))
}

func (p *Responses) sendRequest(ctx context.Context, req *llm.Request, withSummaries bool, onDelta func(llm.Delta)) (*llm.Reply, error) {
	body, err := p.buildBody(req, withSummaries)
	if err != nil {
		return nil, err
	}
	request := wire.Request{Endpoint: p.config.Endpoint, Path: "/responses", KeyHeader: p.config.KeyHeader, Body: body}
	stream := &responsesStream{Draft: wire.NewDraft(p.codec.Origin, req, onDelta), openBlocks: map[int]*wire.Block{}}
	return request.Stream(ctx, stream.Draft, stream.decodeEvent)
}
