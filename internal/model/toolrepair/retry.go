package toolrepair

import (
	"context"
	"errors"
	"slices"

	"github.com/errand/errand/llm"
)

// Retry sends req in place of the discarded reply, which may be nil. The budget
// sees only the returned reply or error, so that includes the usage of both,
// and both share req.AbortAfterTokens.
func Retry(ctx context.Context, provider llm.Provider, discardedReply *llm.Reply, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	if discardedReply != nil && req.AbortAfterTokens > 0 {
		req = new(*req)
		req.AbortAfterTokens = max(req.AbortAfterTokens-discardedReply.Usage.Output, 1)
	}
	reply, err := provider.Stream(ctx, req, onDelta)
	if err == nil {
		reply.Indirect = true
	}
	if discardedReply == nil {
		return reply, err
	}
	usage := discardedReply.Usage
	if failure, ok := errors.AsType[*llm.Error](err); ok {
		failure.Usage = failure.Usage.Plus(usage)
		return nil, err
	}
	if abandonedErr, ok := errors.AsType[*llm.Abandoned](err); ok {
		usage = usage.Plus(abandonedErr.Usage)
	}
	if err != nil {
		return nil, &llm.Abandoned{Err: err, Usage: usage}
	}
	reply.Usage = reply.Usage.Plus(usage)
	reply.Estimated = reply.Estimated || discardedReply.Estimated
	if reply.CostUSD != nil && discardedReply.CostUSD != nil {
		reply.CostUSD = new(*reply.CostUSD + *discardedReply.CostUSD)
	} else {
		reply.CostUSD = nil // the total is then priced from its tokens
	}
	return reply, nil
}

// WithNote returns a copy of req that continues with the model's own message,
// which may be nil, and a note to the model.
func WithNote(req *llm.Request, previousMessage *llm.Message, note string) *llm.Request {
	extendedRequest := *req
	extendedRequest.Messages = slices.Clip(req.Messages)
	if previousMessage != nil {
		extendedRequest.Messages = append(extendedRequest.Messages, previousMessage)
	}
	extendedRequest.Messages = append(extendedRequest.Messages, &llm.Message{Role: llm.User, Blocks: llm.Blocks(note), Note: true})
	return &extendedRequest
}
