package wire

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/errand/errand/llm"
)

// staleConnectionThreshold is the time within which a request fails if its pooled
// connection was already closed.
const staleConnectionThreshold = time.Second

// roundTrip sends req and returns the response, or a classified *llm.Error.
func roundTrip(client http.Client, req *http.Request, timeoutWatchdog *watchdog) (*http.Response, error) {
	var isConnecting, isReused atomic.Bool
	ctx := httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GetConn: func(string) { isConnecting.Store(true) },
		GotConn: func(conn httptrace.GotConnInfo) {
			isConnecting.Store(false)
			isReused.Store(conn.Reused)
		},
	})
	client.CheckRedirect = rejectCrossOriginRedirect
	start := time.Now()
	resp, err := client.Do(req.WithContext(ctx))
	if err != nil && isReused.Load() && ctx.Err() == nil && time.Since(start) < staleConnectionThreshold {
		// The server closed the pooled connection as it was being reused. llama.cpp closes
		// it after every stream, so this race is common after a fast tool call.
		if req.GetBody != nil {
			req.Body, _ = req.GetBody()
		}
		resp, err = client.Do(req.WithContext(ctx))
	}
	if err == nil {
		return resp, nil
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // The wrapper's message includes the URL and its query.
	}
	host := req.URL.Host
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return nil, Errorf(llm.Rejected, "cannot verify the TLS certificate of %s: %v; set SSL_CERT_FILE to a file of trusted CA certificates", host, err)
	}
	switch {
	case errors.Is(err, http.ErrSchemeMismatch):
		return nil, Errorf(llm.Rejected, "%s uses plain HTTP; start the base URL with http://", host)
	case isConnecting.Load():
		return nil, Errorf(llm.Unreachable, "cannot connect to %s: %v", host, timeoutWatchdog.describeTimeout(err))
	}
	return nil, Errorf(llm.Transient, "no response from %s: %v", host, timeoutWatchdog.describeTimeout(err))
}

// rejectCrossOriginRedirect prevents a redirect from sending the API key and the prompt
// to another origin. net/http strips only a few standard headers.
func rejectCrossOriginRedirect(redirectRequest *http.Request, via []*http.Request) error {
	originalRequest := via[0]
	if redirectRequest.URL.Scheme != originalRequest.URL.Scheme || redirectRequest.URL.Host != originalRequest.URL.Host ||
		redirectRequest.Method != originalRequest.Method || len(via) > 5 {
		return http.ErrUseLastResponse
	}
	return nil
}

// Client returns the endpoint's HTTP client, or the shared one.
func Client(endpoint llm.Endpoint) *http.Client {
	if endpoint.Client != nil {
		return endpoint.Client
	}
	return sharedClient()
}

var sharedClient = sync.OnceValue(func() *http.Client {
	return &http.Client{Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 15 * time.Second}).DialContext,
		TLSHandshakeTimeout: 15 * time.Second,
		IdleConnTimeout:     90 * time.Second,
		MaxIdleConnsPerHost: 64,   // Batches and subagents share one host.
		DisableCompression:  true, // Gateways buffer a stream to compress it.
		ForceAttemptHTTP2:   true,
		// Without pings, every retry would reuse the same unresponsive connection.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}}
})
