package federation

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

const (
	exchangeTimeout = 30 * time.Second
	// refreshMargin is how long before its expiry an access token is refreshed.
	refreshMargin = 2 * time.Minute
	// refreshRetryDelay is the minimum interval between failed early refreshes.
	refreshRetryDelay = 10 * time.Second
)

// caches maps each Config to its *tokenCache. It is process-wide because
// Anthropic accepts an identity token only once, so the agents of a batch or a
// server cannot each exchange the same token file.
var caches sync.Map

// token is an access token and the identity token that it was issued for.
type token struct {
	accessToken, identityToken string
	refreshAt, expiresAt       time.Time
}

// tokenCache stores the current token of one Config. It is safe for concurrent use.
type tokenCache struct {
	config       Config
	now          func() time.Time
	currentToken atomic.Pointer[token]
	inFlight     singleflight.Group
}

func getCache(config Config) *tokenCache {
	cache, _ := caches.LoadOrStore(config, &tokenCache{config: config, now: time.Now})
	return cache.(*tokenCache)
}

// getToken returns the cached token, or waits for the exchange that all
// concurrent callers share.
func (c *tokenCache) getToken(ctx context.Context) (*token, error) {
	select {
	case result := <-c.inFlight.DoChan("", func() (any, error) { return c.refreshIfDue() }):
		return result.Val.(*token), result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *tokenCache) refreshIfDue() (*token, error) {
	previousToken := c.currentToken.Load()
	if previousToken != nil && c.now().Before(previousToken.refreshAt) {
		return previousToken, nil
	}
	nextToken, err := c.requestToken()
	if err == nil {
		c.currentToken.Store(nextToken)
		return nextToken, nil
	}
	if previousToken == nil || !c.now().Before(previousToken.expiresAt) {
		return nil, err
	}
	// The token file may not have been rotated yet, and the previous token is still valid.
	postponedToken := *previousToken
	postponedToken.refreshAt = c.now().Add(min(refreshRetryDelay, previousToken.expiresAt.Sub(c.now())))
	c.currentToken.CompareAndSwap(previousToken, &postponedToken)
	return &postponedToken, nil
}

// requestToken ignores the callers' contexts, because a canceled exchange would
// consume the identity token and discard the result.
func (c *tokenCache) requestToken() (*token, error) {
	ctx, cancel := context.WithTimeout(context.Background(), exchangeTimeout)
	defer cancel()
	identityToken, err := c.config.Identity.readToken(ctx)
	if err != nil {
		return nil, err
	}
	requestedAt := c.now()
	accessToken, lifetime, err := c.config.exchangeToken(ctx, identityToken)
	if err != nil {
		return nil, err
	}
	expiresAt := requestedAt.Add(lifetime)
	return &token{
		accessToken: accessToken, identityToken: identityToken,
		refreshAt: expiresAt.Add(-min(refreshMargin, lifetime/2)), expiresAt: expiresAt,
	}, nil
}

// invalidateToken discards rejectedToken, unless another caller has already replaced it.
func (c *tokenCache) invalidateToken(rejectedToken *token) {
	currentToken := c.currentToken.Load()
	if currentToken != nil && currentToken.accessToken == rejectedToken.accessToken {
		c.currentToken.CompareAndSwap(currentToken, nil)
	}
}
