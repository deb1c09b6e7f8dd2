package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/errand/errand/llm"
)

// Client sends requests to a model with retries and fallback models, and charges
// every attempt to Budget. It is not safe for concurrent use.
type Client struct {
	Scope
	Model llm.Model
	// Fallbacks names the fallback models, in order. These and Model.Predecessors
	// are passed to Resolve only when needed, since resolving may start a server.
	Fallbacks []string
	Resolve   func(ctx context.Context, name string) (llm.Model, error)
	// Purpose labels the Usage events.
	Purpose    string
	MaxRetries int
	// OverloadRetries is added to MaxRetries for a rate limit or an overload.
	OverloadRetries int
	Budget          *Budget
	Backoff         *Backoff
	Emit            func(Event)

	// hasConnected and raisedOutputLimit apply to the current Model.
	hasConnected      bool
	raisedOutputLimit int
}

// pendingRequest is a request together with the state that its attempts share.
type pendingRequest struct {
	*llm.Request
	inputTokens int
	onDelta     func(llm.Delta)
	// isRecoverable reports whether the caller handles an error by changing the
	// request. Such an error is returned without trying a fallback model.
	isRecoverable     func(*llm.Error) bool
	requireFullOutput bool
}

// attemptResult is the result of sending a request once.
type attemptResult struct {
	reply *llm.Reply
	// hasStreamed reports that at least one delta arrived.
	hasStreamed bool
	// exceededShare reports that reply was truncated only because concurrent
	// requests had reserved the rest of the budget.
	exceededShare bool
}

// SwitchModel sets the model and emits a ModelSwitch notice that gives reason.
func (c *Client) SwitchModel(model llm.Model, reason string) {
	c.Emit(Notice{Scope: c.Scope, Kind: ModelSwitch, Text: fmt.Sprintf("switching from %s to %s: %s", c.Model.Name, model.Name, reason)})
	c.setModel(model)
}

func (c *Client) setModel(model llm.Model) {
	c.Model = model
	c.hasConnected = false
	c.raisedOutputLimit = 0
}

// SendRequest sends req until it gets a complete reply, or the retries and fallback
// models are exhausted. onDelta may be nil.
func (c *Client) SendRequest(ctx context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	return c.sendWithRetries(ctx, &pendingRequest{
		Request: req, onDelta: onDelta,
		inputTokens:   estimateOverhead(req) + estimateTokens(req.Messages...),
		isRecoverable: func(err *llm.Error) bool { return err.Kind == llm.Overflow },
	})
}

// sendWithRetries tries the current model, its predecessors if it is not found,
// and then each fallback model.
func (c *Client) sendWithRetries(ctx context.Context, req *pendingRequest) (*llm.Reply, error) {
	for {
		reply, err := c.sendToCurrentModel(ctx, req)
		requestErr, isRequestErr := errors.AsType[*llm.Error](err)
		var reason string
		switch {
		case ctx.Err() != nil:
		case isRequestErr && requestErr.ModelNotFound && c.switchToPredecessor(ctx, requestErr):
			continue
		case isRequestErr && !req.isRecoverable(requestErr):
			reason = cmp.Or(requestErr.Error(), string(requestErr.Kind))
		case err == nil && reply.Stop == llm.StopRefusal:
			reason = describeRefusal(reply)
		}
		if reason == "" || !c.switchToFallback(ctx, reason) {
			return reply, err
		}
		if err == nil && len(reply.Message.Blocks) > 0 {
			c.discardDeltas(llm.Rejected, "the reply was a refusal")
		}
	}
}

// discardDeltas emits the Retry event that invalidates the deltas of a complete
// reply which is about to be requested again.
func (c *Client) discardDeltas(kind llm.ErrorKind, reason string) {
	c.Emit(Retry{Scope: c.Scope, Attempt: 1, MaxRetries: 1, Kind: kind, Error: reason})
}

func (c *Client) sendToCurrentModel(ctx context.Context, req *pendingRequest) (*llm.Reply, error) {
	startTime := time.Now()
	for attemptNumber := 1; ; attemptNumber++ {
		result, err := c.sendOnce(ctx, req)
		if result.exceededShare {
			req.requireFullOutput = true
			c.discardDeltas(llm.Transient, "the reply exceeded the output reserved for a concurrent request")
			continue
		}
		requestErr, isRequestErr := errors.AsType[*llm.Error](err)
		if !isRequestErr || ctx.Err() != nil {
			return result.reply, err
		}
		retryLimit := c.getRetryLimit(requestErr, result.hasStreamed, time.Since(startTime))
		if attemptNumber > retryLimit {
			return nil, fmt.Errorf("%s: %w", c.Model.Name, requestErr)
		}
		if err := c.waitBeforeRetry(ctx, requestErr, attemptNumber, retryLimit); err != nil {
			return nil, err
		}
	}
}

// switchToPredecessor replaces the model that failed with notFoundErr by its
// newest predecessor that resolves, and reports whether there is one.
func (c *Client) switchToPredecessor(ctx context.Context, notFoundErr *llm.Error) bool {
	for i, name := range c.Model.Predecessors {
		model, err := c.Resolve(ctx, name)
		if err != nil {
			c.Emit(Notice{Scope: c.Scope, Kind: Warning, Text: fmt.Sprintf("cannot fall back to %s: %v", name, err)})
			continue
		}
		c.Emit(Retry{Scope: c.Scope, Attempt: 1, MaxRetries: 1, Kind: notFoundErr.Kind, Status: notFoundErr.Status, Error: notFoundErr.Error()})
		c.Emit(Notice{Scope: c.Scope, Kind: Warning, Text: fmt.Sprintf("%s is unavailable, so this prompt uses %s: %v", c.Model.Name, model.Name, notFoundErr)})
		model.Predecessors = c.Model.Predecessors[i+1:]
		c.setModel(model)
		return true
	}
	return false
}

func (c *Client) switchToFallback(ctx context.Context, reason string) bool {
	for len(c.Fallbacks) > 0 {
		name := c.Fallbacks[0]
		c.Fallbacks = c.Fallbacks[1:]
		model, err := c.Resolve(ctx, name)
		if err == nil {
			c.SwitchModel(model, reason)
			return true
		}
		c.Emit(Notice{Scope: c.Scope, Kind: Warning, Text: fmt.Sprintf("cannot fall back to %s: %v", name, err)})
	}
	return false
}

// sendOnce reserves the cost of one request, sends it, and charges its usage.
func (c *Client) sendOnce(ctx context.Context, pendingReq *pendingRequest) (result attemptResult, err error) {
	if err := c.Backoff.waitForDeadline(ctx); err != nil {
		return result, err
	}
	req := *pendingReq.Request
	if c.Model.TextOnly { // the history may contain media after a fallback or a resume
		req.Messages = mapMessages(req.Messages, func(m *llm.Message) *llm.Message { return withoutMedia(m, "this model supports only text input") })
	}
	c.applyOutputLimits(&req, pendingReq.inputTokens)
	grantedReservation, err := c.Budget.reserveCapacity(ctx, reservationRequest{
		price: c.Model.Price, inputTokens: pendingReq.inputTokens,
		outputTokens: req.AbortAfterTokens, requireFullOutput: pendingReq.requireFullOutput,
	})
	if err != nil {
		return result, err
	}
	defer c.Budget.releaseReservation(grantedReservation)
	isReduced := grantedReservation.isReduced && grantedReservation.outputTokens != req.MaxTokens
	c.applyAllowance(&req, grantedReservation.outputTokens)

	startTime := time.Now()
	reply, err := c.Model.Provider.Stream(ctx, &req, func(delta llm.Delta) {
		result.hasStreamed = true
		if pendingReq.onDelta != nil {
			pendingReq.onDelta(delta)
		}
	})
	c.chargeAttempt(reply, err, time.Since(startTime))
	result.reply = reply
	result.exceededShare = err == nil && isReduced && reply.Stop == llm.StopMaxTokens && reply.Usage.Output >= grantedReservation.outputTokens
	return result, err
}

// chargeAttempt charges the usage of a reply, or of a request that ended with err.
func (c *Client) chargeAttempt(reply *llm.Reply, err error, duration time.Duration) {
	if requestErr, ok := errors.AsType[*llm.Error](err); ok {
		c.chargeUsage(requestErr.Usage, nil, duration)
	} else if abandonedErr, ok := errors.AsType[*llm.Abandoned](err); ok {
		c.chargeUsage(abandonedErr.Usage, nil, duration)
	} else if err == nil && !isSynthesized(reply) {
		// The usage of an aborted stream is estimated even if the provider reports usage.
		if reply.Estimated && !c.hasConnected && reply.Stop != llm.StopMaxTokens {
			c.Emit(Notice{Scope: c.Scope, Kind: Warning, Text: c.Model.Name + " does not report its usage, so tokens and cost are estimates"})
		}
		c.hasConnected = true
		c.chargeUsage(reply.Usage, reply.CostUSD, duration)
	}
}

// isSynthesized reports whether a provider produced reply locally, without a request.
func isSynthesized(reply *llm.Reply) bool {
	return reply.Usage == llm.Usage{} && reply.CostUSD == nil && !reply.Estimated
}

// chargeUsage adds usage to the budget. A nil cost is computed from the model's price.
func (c *Client) chargeUsage(usage llm.Usage, cost *float64, duration time.Duration) {
	hasUsage := usage != llm.Usage{}
	if cost == nil && hasUsage && c.Model.Price != nil {
		cost = new(c.Model.Price.Cost(usage))
	}
	c.Budget.chargeRequest(c.Model, usage, cost, duration)
	if hasUsage {
		c.Emit(Usage{Scope: c.Scope, Model: c.Model.Name, Purpose: c.Purpose, Usage: usage, CostUSD: cost})
	}
}

// describeRefusal returns the provider's explanation of a refusal, followed by the reply's text.
func describeRefusal(reply *llm.Reply) string {
	detail := ""
	if reply.StopDetail != "" {
		detail = " (" + reply.StopDetail + ")"
	}
	return strings.TrimSpace("the model refused" + detail + ". " + reply.Message.Text())
}
