package agent

import (
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/errand/errand/llm"
)

const (
	initialRetryDelay = 250 * time.Millisecond
	maxRetryDelay     = time.Minute
	// overloadRetryTimeout ends Client.OverloadRetries early if the attempts themselves are slow.
	overloadRetryTimeout = 5 * time.Minute
	// An address that has never responded is more likely wrong than temporarily down.
	maxRetriesIfNeverConnected = 2
	// With a fallback model, only one short retry is faster than switching.
	maxRetriesBeforeFallback = 1
	maxDelayBeforeFallback   = 2 * time.Second
)

// getRetryLimit returns the number of retries that requestErr allows. hasStreamed
// reports that part of a reply arrived; elapsedTime is the time since the first attempt.
func (c *Client) getRetryLimit(requestErr *llm.Error, hasStreamed bool, elapsedTime time.Duration) int {
	switch {
	case !requestErr.Retryable() || requestErr.RetryAfter > maxRetryDelay:
		return 0
	case len(c.Fallbacks) > 0 && !hasStreamed && requestErr.RetryAfter > maxDelayBeforeFallback:
		return 0
	case len(c.Fallbacks) > 0 && !hasStreamed:
		return min(c.MaxRetries, maxRetriesBeforeFallback)
	case requestErr.Kind == llm.Unreachable && !c.hasConnected:
		return min(c.MaxRetries, maxRetriesIfNeverConnected)
	case requestErr.Kind == llm.Unreachable, requestErr.Status == http.StatusInternalServerError:
		return c.MaxRetries // a stopped server or a server bug rarely recovers within minutes
	case hasStreamed, elapsedTime > overloadRetryTimeout:
		return c.MaxRetries
	}
	return c.MaxRetries + c.OverloadRetries
}

// waitBeforeRetry emits a Retry event and sleeps for the Retry-After of
// requestErr, or else for an exponential backoff with jitter.
func (c *Client) waitBeforeRetry(ctx context.Context, requestErr *llm.Error, attemptNumber, retryLimit int) error {
	const maxDoublings = 8
	delay := requestErr.RetryAfter
	if delay <= 0 {
		maxDelay := min(initialRetryDelay<<min(attemptNumber-1, maxDoublings), maxRetryDelay)
		delay = maxDelay/2 + rand.N(maxDelay/2)
	}
	if requestErr.Kind == llm.RateLimited {
		c.Backoff.extendDeadline(delay)
	}
	c.Emit(Retry{
		Scope: c.Scope, Attempt: attemptNumber, MaxRetries: retryLimit, DelayMS: delay.Milliseconds(),
		Kind: requestErr.Kind, Status: requestErr.Status, Error: requestErr.Error(),
	})
	return sleepContext(ctx, delay)
}

// Backoff delays every client that shares it when one of them is rate limited.
// The zero value is ready to use.
type Backoff struct {
	mu       sync.Mutex
	deadline time.Time
}

func (b *Backoff) extendDeadline(delay time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if deadline := time.Now().Add(delay); deadline.After(b.deadline) {
		b.deadline = deadline
	}
}

func (b *Backoff) waitForDeadline(ctx context.Context) error {
	for ctx.Err() == nil {
		b.mu.Lock()
		delay := time.Until(b.deadline)
		b.mu.Unlock()
		if delay <= 0 {
			return nil
		}
		// Jitter prevents all clients from retrying at the same time.
		_ = sleepContext(ctx, delay+rand.N(delay/10+1))
	}
	return ctx.Err()
}

func sleepContext(ctx context.Context, delay time.Duration) error {
	select {
	case <-time.After(delay):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
