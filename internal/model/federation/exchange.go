package federation

import (
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/llm"
)

const (
	maxResponseBytes = 1 << 20
	maxErrorLength   = 400
)

// jsonRequest is the request body for Anthropic (RFC 7523) and OpenAI (RFC 8693).
type jsonRequest struct {
	Parameters
	GrantType        string `json:"grant_type"`
	Assertion        string `json:"assertion,omitempty"`
	SubjectToken     string `json:"subject_token,omitempty"`
	SubjectTokenType string `json:"subject_token_type,omitempty"`
}

// encodeRequest returns the body and headers of the exchange request for identityToken.
func (c Config) encodeRequest(identityToken string) (string, http.Header) {
	header := http.Header{"Content-Type": {"application/json"}}
	request := jsonRequest{Parameters: c.Parameters}
	switch c.Vendor {
	case Entra:
		header.Set("Content-Type", "application/x-www-form-urlencoded")
		return url.Values{
			"grant_type":            {"client_credentials"},
			"client_id":             {c.Parameters.ClientID},
			"scope":                 {c.Parameters.Scope},
			"client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
			"client_assertion":      {identityToken},
		}.Encode(), header
	case Anthropic:
		header.Set("Anthropic-Beta", AnthropicBeta+",oidc-federation-2026-04-01")
		request.GrantType = "urn:ietf:params:oauth:grant-type:jwt-bearer"
		request.Assertion = identityToken
	case OpenAI:
		request.GrantType = "urn:ietf:params:oauth:grant-type:token-exchange"
		request.SubjectToken = identityToken
		request.SubjectTokenType = "urn:ietf:params:oauth:token-type:jwt"
	}
	body, _ := json.Marshal(request) // Invalid UTF-8 yields a body that the server rejects.
	return string(body), header
}

// exchangeToken returns an access token for identityToken, and its lifetime.
func (c Config) exchangeToken(ctx context.Context, identityToken string) (string, time.Duration, error) {
	operation := string(c.Vendor) + " token exchange"
	body, header := c.encodeRequest(identityToken)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.TokenURL, strings.NewReader(body))
	if err != nil {
		return "", 0, newError(llm.Unauthenticated, "%s: the token URL is invalid", operation)
	}
	req.Header = header
	var response struct {
		AccessToken string  `json:"access_token"`
		ExpiresIn   float64 `json:"expires_in"`
	}
	if err := fetchJSON(req, operation, identityToken, &response); err != nil {
		return "", 0, err
	}
	if response.AccessToken == "" || response.ExpiresIn <= 0 {
		return "", 0, newError(llm.Unauthenticated, `%s: the response must have "access_token" and a positive "expires_in", got a token of %d bytes and %v`, operation, len(response.AccessToken), response.ExpiresIn)
	}
	return response.AccessToken, time.Duration(response.ExpiresIn * float64(time.Second)), nil
}

// fetchJSON sends req and decodes a 200 response into result. Errors start with
// operation, and contain neither the URL nor credential.
func fetchJSON(req *http.Request, operation, credential string, result any) error {
	if req.URL.Scheme != "https" && !isLoopback(req.URL.Hostname()) {
		return newError(llm.Unauthenticated, "%s: the URL must use https, got %s://%s", operation, req.URL.Scheme, req.URL.Host)
	}
	req.Header.Set("User-Agent", "errand")
	// A redirect would forward the credential in the body to another host.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		return newError(llm.Unreachable, "%s: no response from %s: %v", operation, req.URL.Host, urlErr.Err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxResponseBytes))
	if err != nil {
		return newError(llm.Transient, "%s: cannot read the response: %v", operation, err)
	}
	if resp.StatusCode != http.StatusOK {
		detail := strings.ReplaceAll(string(body), cmp.Or(credential, "\x00"), "[redacted]")
		failure := newError(classifyStatus(resp.StatusCode), "%s failed: %s", operation, sanitize.Line(detail, maxErrorLength))
		failure.Status = resp.StatusCode
		return failure
	}
	if json.Unmarshal(body, result) != nil {
		return newError(llm.Unauthenticated, "%s: the response from %s is not the expected JSON object", operation, req.URL.Host)
	}
	return nil
}

func classifyStatus(status int) llm.ErrorKind {
	switch {
	case status == http.StatusTooManyRequests:
		return llm.RateLimited
	case status == http.StatusRequestTimeout, status >= http.StatusInternalServerError:
		return llm.Transient
	}
	return llm.Unauthenticated
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func newError(kind llm.ErrorKind, format string, args ...any) *llm.Error {
	return &llm.Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}
