// Package web implements the WebFetch and WebSearch tools.
package web

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
)

const (
	requestTimeout = 60 * time.Second
	maxBodyBytes   = 5 << 20
)

// Client creates the web tools of one run.
type Client struct {
	// Getenv, if not nil, returns the proxy variables and the search backends' API keys.
	Getenv func(string) string

	lookupIP func(ctx context.Context, network, host string) ([]netip.Addr, error) // Replaced in tests.
}

func (c Client) getVariable(name string) string {
	if c.Getenv == nil {
		return ""
	}
	return c.Getenv(name)
}

// selectProxy returns the proxy URL for u, or nil for a direct connection.
func (c Client) selectProxy(u *url.URL) (*url.URL, error) {
	getEitherCase := func(name string) string { return cmp.Or(c.getVariable(name), c.getVariable(strings.ToLower(name))) }
	config := httpproxy.Config{HTTPProxy: getEitherCase("HTTP_PROXY"), HTTPSProxy: getEitherCase("HTTPS_PROXY"), NoProxy: getEitherCase("NO_PROXY")}
	return config.ProxyFunc()(u)
}

// bufferedResponse is an HTTP response whose body has been read.
type bufferedResponse struct {
	status int
	header http.Header
	body   []byte
}

func (r bufferedResponse) isError() bool { return r.status < 200 || r.status > 299 }

func (r bufferedResponse) statusText() string {
	return fmt.Sprintf("%d %s", r.status, http.StatusText(r.status))
}

// sendRequest sends request on a new connection and does not follow redirects.
func sendRequest(request *http.Request, proxy *url.URL, dialer *net.Dialer) (bufferedResponse, error) {
	ctx, cancel := context.WithTimeoutCause(request.Context(), requestTimeout, fmt.Errorf("timed out after %v", requestTimeout))
	defer cancel()
	transport := &http.Transport{
		Proxy: http.ProxyURL(proxy), DialContext: dialer.DialContext,
		ForceAttemptHTTP2: true, DisableKeepAlives: true, MaxResponseHeaderBytes: 256 << 10,
	}
	request.Header.Set("User-Agent", "errand")
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return bufferedResponse{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes+1))
	if len(body) > maxBodyBytes {
		err = fmt.Errorf("the response exceeds the limit of %d MiB", maxBodyBytes>>20)
	}
	return bufferedResponse{response.StatusCode, response.Header, body}, err
}
