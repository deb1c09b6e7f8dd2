package llm

import (
	"net/http"
	"time"
)

// Endpoint holds a provider's base URL, credentials and timeouts.
type Endpoint struct {
	BaseURL string
	APIKey  string
	// Header is added to every request.
	Header http.Header
	// Client defaults to a shared client that uses the proxy environment variables.
	Client *http.Client
	// FirstByteTimeout limits the time to the first byte of the response body, and
	// IdleTimeout the interval between reads after that. Zero means no limit.
	FirstByteTimeout time.Duration
	IdleTimeout      time.Duration
}
