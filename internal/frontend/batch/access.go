package batch

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config/effective"
	"github.com/errand/errand/llm"
)

const (
	accessCheckTimeout = 30 * time.Second
	// accessCheckMaxTokens is the lowest output limit that every API accepts.
	accessCheckMaxTokens = 16
)

// IsAccessFailure reports whether err is a provider's rejection of the
// credentials or the account.
func IsAccessFailure(err error) bool {
	providerErr, ok := errors.AsType[*llm.Error](err)
	return ok && (providerErr.Kind == llm.Unauthenticated || providerErr.Kind == llm.Forbidden)
}

// IsBillingFailure reports whether err means that the account's credit or quota
// is exhausted. A 403 is excluded because it is ambiguous: content filters and
// per-model permissions return it too. [IsModelDenied] resolves that case.
func IsBillingFailure(err error) bool {
	providerErr, ok := errors.AsType[*llm.Error](err)
	return ok && providerErr.Kind == llm.Forbidden && providerErr.Status != http.StatusForbidden
}

// IsModelDenied sends modelName a minimal request, charged to options.Budget,
// and reports whether access is denied regardless of a task's content. An empty
// modelName means the model of options.
func IsModelDenied(ctx context.Context, options errand.Options, modelName string) bool {
	options.Model = cmp.Or(modelName, options.Model)
	setup, err := errand.Prepare(options)
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, accessCheckTimeout)
	defer cancel()
	resolver := effective.Unseal(setup).Resolver()
	defer resolver.Close()
	model, err := resolver.Resolve(ctx, resolver.Main)
	if failure, ok := errors.AsType[*agent.Failure](err); ok {
		return failure.Reason == agent.NotAuthenticated || failure.Reason == agent.NoModels && ctx.Err() == nil
	}
	if err == nil {
		client := agent.Client{
			Model: model, Resolve: resolver.Resolve, MaxRetries: 2, Budget: agent.NewBudget(options.Budget, agent.Limits{}),
			Backoff: options.Backoff, Emit: func(agent.Event) {},
		}
		request := &llm.Request{Messages: []*llm.Message{llm.UserText("Say OK.")}, MaxTokens: accessCheckMaxTokens, NoCache: true}
		_, err = client.SendRequest(ctx, request, nil)
	}
	return IsAccessFailure(err)
}
