// Package probe sends metadata requests to a model server, such as a model listing or
// an API key check. Keys, proxies, redirects and errors are handled as for a streaming
// request.
package probe

import (
	"context"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/wire"
)

// Request is a request whose response is one JSON value.
type Request struct {
	llm.Endpoint
	// Path is appended to the endpoint's BaseURL.
	Path string
	// KeyHeader names a header whose value is the API key. By default the key is sent as
	// a bearer token.
	KeyHeader string
	// Body is the JSON to POST. If it is nil, the method is GET.
	Body []byte
}

// Fetch sends the request and decodes the JSON response into target. The error is an
// *llm.Error or the context's error.
func (q Request) Fetch(ctx context.Context, target any) error {
	request := wire.Request{Endpoint: q.Endpoint, Path: q.Path, KeyHeader: q.KeyHeader}
	if q.Body != nil {
		request.Body = new(wire.Body).AppendBytes(q.Body)
	}
	return request.Fetch(ctx, target)
}
