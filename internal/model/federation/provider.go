package federation

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/errand/errand/llm"
)

// NewProvider returns a provider that authenticates with access tokens obtained
// through config. It calls newClient once for each new access token. If
// addSecrets is not nil, it receives each token before the token is used.
func NewProvider(config Config, newClient func(accessToken string) llm.Provider, addSecrets func(...string)) llm.Provider {
	return &federatedProvider{cache: getCache(config), newClient: newClient, addSecrets: addSecrets}
}

type federatedProvider struct {
	cache      *tokenCache
	newClient  func(accessToken string) llm.Provider
	addSecrets func(...string)

	mu          sync.Mutex
	accessToken string
	client      llm.Provider
}

// Stream implements llm.Provider. After a 401 it retries once with a new token.
func (p *federatedProvider) Stream(ctx context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	for isRetry := false; ; isRetry = true {
		currentToken, err := p.cache.getToken(ctx)
		if err != nil {
			return nil, err
		}
		reply, err := p.getClient(currentToken).Stream(ctx, req, onDelta)
		failure, ok := errors.AsType[*llm.Error](err)
		if !ok || failure.Status != http.StatusUnauthorized || isRetry {
			return reply, err
		}
		p.cache.invalidateToken(currentToken)
	}
}

func (p *federatedProvider) getClient(currentToken *token) llm.Provider {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.accessToken != currentToken.accessToken {
		if p.addSecrets != nil {
			p.addSecrets(currentToken.accessToken, currentToken.identityToken)
		}
		p.accessToken = currentToken.accessToken
		p.client = p.newClient(currentToken.accessToken)
	}
	return p.client
}
