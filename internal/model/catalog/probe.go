package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/errand/errand/internal/model/llamaserver"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/probe"
)

// metadataTimeout limits a metadata request, which never loads a model.
const metadataTimeout = 10 * time.Second

// ValidateKey validates the API key for name, which is a model or "provider/", with a free
// request. It returns an error if the key is rejected or the server is unavailable.
// isAccepted is false without an error if there is no key, or no endpoint that validates
// it.
func (r *Resolver) ValidateKey(ctx context.Context, name string) (isAccepted bool, err error) {
	p, _ := r.splitModelName(name)
	if p.name == localName {
		return false, classifyLocalError(llamaserver.CheckInstalled(r.Getenv))
	}
	if p.name == "" || p.isCloud() {
		return false, nil
	}
	rt, err := r.resolveRoute(p)
	if err != nil || rt.federation != nil { // An exchange would consume a single-use identity token.
		return false, err
	}
	path := cmp.Or(p.keyPath, rt.getListingPath())
	err = fetchMetadata(ctx, rt, path, nil, new(struct{}))
	if isFatalProbeError(err) {
		return false, rt.addAuthHint(err)
	}
	if err != nil || rt.APIKey == "" {
		return false, ctx.Err()
	}
	// A successful listing validates the key only if the endpoint requires one.
	rt.APIKey = ""
	err = fetchMetadata(ctx, rt, path, nil, new(struct{}))
	return hasErrorKind(err, llm.Unauthenticated) || hasErrorKind(err, llm.Forbidden), ctx.Err()
}

// getListingPath returns the path of the provider's model listing.
func (p providerPreset) getListingPath() string {
	switch p.api {
	case Anthropic:
		return "/v1/models"
	case Gemini:
		return "/v1beta/models"
	case Ollama:
		return "/api/tags"
	}
	return "/models"
}

// withoutVersionPath returns rt with the last path segment ("/v1") removed from its base URL, for
// server-specific endpoints.
func (rt route) withoutVersionPath() route {
	rt.BaseURL = parseURL(rt.BaseURL).JoinPath("..").String()
	return rt
}

// fetchMetadata sends a request to path and decodes the JSON response into reply. The method is
// POST if body is not nil, and otherwise GET.
func fetchMetadata(ctx context.Context, rt route, path string, body []byte, reply any) error {
	q := probe.Request{Endpoint: rt.Endpoint, Path: path, KeyHeader: rt.chatOptions.KeyHeader, Body: body}
	q.FirstByteTimeout = metadataTimeout
	q.IdleTimeout = metadataTimeout
	switch rt.api {
	case Gemini:
		q.KeyHeader = "X-Goog-Api-Key"
	case Anthropic:
		q.Header = http.Header{"Anthropic-Version": {"2023-06-01"}}
		maps.Copy(q.Header, rt.Header)
		if !rt.usesBearerToken() {
			q.KeyHeader = "X-Api-Key"
		}
	}
	err := q.Fetch(ctx, reply)
	if failure, ok := errors.AsType[*llm.Error](err); ok && failure.Status == 0 && failure.Retryable() {
		hint := "check the network"
		if rt.selfHosted || isLocalNetwork(rt.BaseURL) {
			hint = "start it"
		}
		return &llm.Error{Kind: llm.Unreachable, Message: fmt.Sprintf("no response from %s (%v): %s, or set %s", rt.name, err, hint, rt.urlSource())}
	}
	return err
}

// isFatalProbeError reports whether err from a metadata request would also fail a completion
// request. Other errors mean only that the server lacks the endpoint.
func isFatalProbeError(err error) bool {
	failure, ok := errors.AsType[*llm.Error](err)
	return ok && (failure.Status == 0 || failure.Kind == llm.Unauthenticated)
}

func hasErrorKind(err error, kind llm.ErrorKind) bool {
	failure, ok := errors.AsType[*llm.Error](err)
	return ok && failure.Kind == kind
}
