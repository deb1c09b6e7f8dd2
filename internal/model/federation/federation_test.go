package federation

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/errand/errand/llm"
)

// tokenServer issues "access-N" for its Nth exchange. Like Anthropic's, it
// rejects a request body that it has already accepted.
type tokenServer struct {
	*httptest.Server
	mu      sync.Mutex
	bodies  []string
	request *http.Request
}

func startTokenServer(t *testing.T) *tokenServer {
	s := &tokenServer{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		if slices.Contains(s.bodies, string(body)) {
			http.Error(w, "jti_reused in "+string(body), http.StatusUnauthorized)
			return
		}
		s.bodies = append(s.bodies, string(body))
		s.request = r
		fmt.Fprintf(w, `{"access_token":"access-%d","token_type":"Bearer","expires_in":600}`, len(s.bodies))
	}))
	t.Cleanup(s.Close)
	return s
}

func newGetenv(variables map[string]string) func(string) string {
	return func(name string) string { return variables[name] }
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func newFileConfig(t *testing.T, tokenURL string) Config {
	file := writeFile(t, filepath.Join(t.TempDir(), "token"), "identity-1\n")
	return Config{Vendor: Anthropic, TokenURL: tokenURL, Identity: Identity{File: file, FileVariable: AnthropicTokenFileVariable}}
}

func assertEqual[T comparable](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s: expected %v, got %v", name, expected, actual)
	}
}

func assertAccessToken(t *testing.T, cache *tokenCache, expected string) {
	t.Helper()
	actual, err := cache.getToken(t.Context())
	if err != nil {
		t.Errorf("expected access token %q, got error %v", expected, err)
		return
	}
	assertEqual(t, "access token", actual.accessToken, expected)
}

func assertFailure(t *testing.T, err error, expectedKind llm.ErrorKind, expectedText string) {
	t.Helper()
	actual, ok := errors.AsType[*llm.Error](err)
	if !ok {
		t.Fatalf("expected an *llm.Error, got %v", err)
	}
	assertEqual(t, "error kind", actual.Kind, expectedKind)
	if !strings.Contains(actual.Message, expectedText) {
		t.Errorf("expected an error containing %q, got %q", expectedText, actual.Message)
	}
}

func TestExchangeRequestFormat(t *testing.T) {
	server := startTokenServer(t)
	file := writeFile(t, filepath.Join(t.TempDir(), "token"), "\uFEFFjwt\r\n")
	getenv := newGetenv(map[string]string{
		"ANTHROPIC_FEDERATION_RULE_ID": "rule", "ANTHROPIC_ORGANIZATION_ID": "org", "ANTHROPIC_SERVICE_ACCOUNT_ID": "account", "ANTHROPIC_IDENTITY_TOKEN": "jwt",
		"OPENAI_IDENTITY_PROVIDER_ID": "idp", "OPENAI_SERVICE_ACCOUNT_ID": "account", "OPENAI_IDENTITY_TOKEN_FILE": file,
		"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client", "AZURE_FEDERATED_TOKEN_FILE": file, "AZURE_AUTHORITY_HOST": server.URL + "/",
	})
	openAI := ConfigureOpenAI(getenv)
	assertEqual(t, "OpenAI token URL", openAI.TokenURL, "https://auth.openai.com/oauth/token")
	openAI.TokenURL = server.URL + "/oauth/token"
	for index, c := range []struct {
		config                 *Config
		path, betaHeader, body string
	}{
		{
			ConfigureAnthropic(getenv, server.URL), "/v1/oauth/token", "oauth-2025-04-20,oidc-federation-2026-04-01",
			`{"federation_rule_id":"rule","organization_id":"org","service_account_id":"account","grant_type":"urn:ietf:params:oauth:grant-type:jwt-bearer","assertion":"jwt"}`,
		},
		{
			openAI, "/oauth/token", "",
			`{"identity_provider_id":"idp","service_account_id":"account","grant_type":"urn:ietf:params:oauth:grant-type:token-exchange",` +
				`"subject_token":"jwt","subject_token_type":"urn:ietf:params:oauth:token-type:jwt"}`,
		},
		{
			ConfigureEntra(getenv, "s"), "/tenant/oauth2/v2.0/token", "",
			"client_assertion=jwt&client_assertion_type=urn%3Aietf%3Aparams%3Aoauth%3Aclient-assertion-type%3Ajwt-bearer&client_id=client&grant_type=client_credentials&scope=s",
		},
	} {
		assertAccessToken(t, getCache(*c.config), fmt.Sprint("access-", index+1))
		assertEqual(t, "path", server.request.URL.Path, c.path)
		assertEqual(t, "beta header", server.request.Header.Get("Anthropic-Beta"), c.betaHeader)
		assertEqual(t, "body", server.bodies[index], c.body)
	}
}

func TestConcurrentAgentsShareOneExchange(t *testing.T) {
	config := newFileConfig(t, startTokenServer(t).URL)
	var waitGroup sync.WaitGroup
	for range 16 {
		waitGroup.Go(func() { assertAccessToken(t, getCache(config), "access-1") })
	}
	waitGroup.Wait()
}

func TestRefreshBeforeExpiry(t *testing.T) {
	config := newFileConfig(t, startTokenServer(t).URL)
	now := time.Now()
	cache := &tokenCache{config: config, now: func() time.Time { return now }}
	assertAccessToken(t, cache, "access-1")

	now = now.Add(9 * time.Minute) // The refresh fails, because the file has not been rotated.
	assertAccessToken(t, cache, "access-1")
	writeFile(t, config.Identity.File, "identity-2")
	assertAccessToken(t, cache, "access-1")
	now = now.Add(refreshRetryDelay)
	assertAccessToken(t, cache, "access-2")

	now = now.Add(10 * time.Minute)
	_, err := cache.getToken(t.Context())
	assertFailure(t, err, llm.Unauthenticated, `jti_reused in {"grant_type":"urn:ietf:params:oauth:grant-type:jwt-bearer","assertion":"[redacted]"}`)
}

// stubClient returns its status as an error, or a reply if the status is zero.
type stubClient int

func (c stubClient) Stream(context.Context, *llm.Request, func(llm.Delta)) (*llm.Reply, error) {
	if c != 0 {
		return nil, &llm.Error{Kind: llm.Unauthenticated, Status: int(c), Message: "rejected"}
	}
	return &llm.Reply{}, nil
}

func TestUnauthorizedRequestIsRetriedOnceWithNewGitHubToken(t *testing.T) {
	issuedCount := 0
	githubServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assertEqual(t, "authorization", r.Header.Get("Authorization"), "Bearer job-token")
		assertEqual(t, "query", r.URL.RawQuery, "api-version=2.0&audience=https%3A%2F%2Fapi.anthropic.com")
		issuedCount++
		fmt.Fprintf(w, `{"value":"identity-%d"}`, issuedCount)
	}))
	defer githubServer.Close()
	config := ConfigureAnthropic(newGetenv(map[string]string{
		"ANTHROPIC_FEDERATION_RULE_ID": "rule", "ANTHROPIC_ORGANIZATION_ID": "org",
		githubURLVariable: githubServer.URL + "?api-version=2.0", githubTokenVariable: "job-token",
	}), startTokenServer(t).URL)
	var secrets []string
	provider := NewProvider(*config, func(accessToken string) llm.Provider {
		if accessToken == "access-3" {
			return stubClient(0)
		}
		return stubClient(http.StatusUnauthorized)
	}, func(values ...string) { secrets = append(secrets, values...) })

	_, err := provider.Stream(t.Context(), &llm.Request{}, nil)
	assertFailure(t, err, llm.Unauthenticated, "rejected")
	_, err = provider.Stream(t.Context(), &llm.Request{}, nil)
	assertEqual(t, "error of the second request", err, nil)
	assertEqual(t, "secrets", strings.Join(secrets, " "), "access-1 identity-1 access-2 identity-2 access-3 identity-3")
}

func TestExchangeErrors(t *testing.T) {
	redirectTarget := startTokenServer(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/redirect":
			http.Redirect(w, r, redirectTarget.URL, http.StatusTemporaryRedirect)
		case "/overloaded":
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			fmt.Fprint(w, `{}`)
		}
	}))
	defer server.Close()
	for name, c := range map[string]struct {
		path     string
		identity Identity
		kind     llm.ErrorKind
		text     string
	}{
		"redirect":       {"/redirect", Identity{Token: "jwt"}, llm.Unauthenticated, "token exchange failed"},
		"server error":   {"/overloaded", Identity{Token: "jwt"}, llm.Transient, "token exchange failed"},
		"empty response": {"/", Identity{Token: "jwt"}, llm.Unauthenticated, `"access_token"`},
		"no identity":    {"/", Identity{}, llm.Unauthenticated, "id-token: write"},
		"missing file":   {"/", Identity{File: filepath.Join(t.TempDir(), "missing"), FileVariable: "FILE"}, llm.Unauthenticated, "cannot read FILE"},
		"empty file":     {"/", Identity{File: writeFile(t, filepath.Join(t.TempDir(), "empty"), "\n")}, llm.Unauthenticated, "contains 0 bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := getCache(Config{Vendor: Anthropic, TokenURL: server.URL + c.path, Identity: c.identity}).getToken(t.Context())
			assertFailure(t, err, c.kind, c.text)
		})
	}
	assertEqual(t, "requests to the redirect target", len(redirectTarget.bodies), 0)
}
