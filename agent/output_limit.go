package agent

import (
	"cmp"
	"math/bits"

	"github.com/errand/errand/llm"
)

const (
	// assumedMaxOutput replaces a Model.MaxOutput that is unknown.
	assumedMaxOutput = 64_000
	// abortMargin multiplies the output limit for Request.AbortAfterTokens, which
	// is compared with an estimate from the byte count.
	abortMargin = 2
	// A truncated reply multiplies the output limit by outputLimitGrowth. Some
	// hosts count the limit against a rate limit, so it grows in steps.
	outputLimitGrowth    = 4
	minRaisedOutputLimit = 8192
)

// applyOutputLimits sets the MaxTokens and AbortAfterTokens of req for the
// current model. A MaxTokens that the user set is not changed.
func (c *Client) applyOutputLimits(req *llm.Request, inputTokens int) {
	if req.MaxTokens == 0 {
		req.MaxTokens = c.getDefaultOutputLimit(inputTokens)
	}
	fallbackLimit := min(cmp.Or(c.Model.Window, assumedMaxOutput), assumedMaxOutput)
	req.AbortAfterTokens = abortMargin * cmp.Or(req.MaxTokens, c.Model.MaxOutput, fallbackLimit)
}

// applyAllowance lowers the output limits of req to allowance. It sets MaxTokens
// too, since only the server can stop reasoning that is not streamed, unless the
// model's own limit is unknown and allowance might exceed it.
func (c *Client) applyAllowance(req *llm.Request, allowance int) {
	req.AbortAfterTokens = allowance
	if allowance < cmp.Or(req.MaxTokens, c.Model.MaxOutput) {
		req.MaxTokens = allowance
	}
}

// getDefaultOutputLimit returns the limit for a request that sets none; zero leaves it to the server.
func (c *Client) getDefaultOutputLimit(inputTokens int) int {
	return c.clampToWindow(max(c.Model.DefaultMaxTokens, c.raisedOutputLimit), inputTokens)
}

// clampToWindow lowers limit to the space that inputTokens leaves in the context
// window, less a margin because inputTokens is an estimate.
func (c *Client) clampToWindow(limit, inputTokens int) int {
	if c.Model.Window == 0 {
		return limit
	}
	availableTokenCount := max((c.Model.Window-inputTokens)*3/4, min(minOutputTokens, c.Model.Window/8), 2)
	// Rounding down to two significant bits keeps the limit constant over many
	// turns. Reasoning budgets derive from it, and changing one invalidates the cache.
	shift := bits.Len(uint(availableTokenCount)) - 2
	return min(limit, availableTokenCount>>shift<<shift)
}

// raiseOutputLimit raises the default limit after a reply that was truncated at
// outputTokens. It reports whether a request of inputTokens now has a higher limit.
func (c *Client) raiseOutputLimit(outputTokens, inputTokens int) bool {
	currentLimit := cmp.Or(c.getDefaultOutputLimit(inputTokens), outputTokens)
	raisedLimit := min(max(currentLimit*outputLimitGrowth, minRaisedOutputLimit), c.Model.MaxOutput)
	if c.clampToWindow(raisedLimit, inputTokens) <= currentLimit {
		return false
	}
	c.raisedOutputLimit = raisedLimit
	return true
}
