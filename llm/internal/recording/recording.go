// Package recording replays recorded API traffic to providers, for tests.
// ERRAND_RECORDINGS names a directory of go-vcr cassettes.
package recording

import (
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/anthropic"
	"github.com/errand/errand/llm/cloud"
	"github.com/errand/errand/llm/gemini"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/llm/openai"
)

// Exchange is one request and its response.
type Exchange struct {
	Request  struct{ URL, Body string }
	Response struct{ Body responseBody }
}

// responseBody is text, or binary data for Bedrock.
type responseBody string

func (b *responseBody) UnmarshalYAML(unmarshal func(any) error) error {
	var value any
	err := unmarshal(&value)
	switch value := value.(type) {
	case []byte:
		*b = responseBody(value)
	case string:
		*b = responseBody(value)
	}
	return err
}

// RunEach runs test as a subtest for each cassette.
func RunEach(t *testing.T, test func(*testing.T, []Exchange)) {
	root := os.Getenv("ERRAND_RECORDINGS")
	if root == "" {
		t.Skip("ERRAND_RECORDINGS is not set")
	}
	found := 0
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(name) != ".yaml" {
			return err
		}
		found++
		t.Run(name, func(t *testing.T) { test(t, loadCassette(t, filepath.Join(root, name))) })
		return nil
	})
	if err != nil || found == 0 {
		t.Fatalf("expected at least one cassette in %s, got none (error: %v)", root, err)
	}
}

func loadCassette(t *testing.T, path string) []Exchange {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var cassette struct{ Interactions []Exchange }
	if err := yaml.Unmarshal(data, &cassette); err != nil || len(cassette.Interactions) == 0 {
		t.Fatalf("expected at least one exchange in %s, got none (error: %v)", path, err)
	}
	return cassette.Interactions
}

// IsBedrock reports whether the response uses Bedrock's binary framing.
func (e Exchange) IsBedrock() bool { return strings.Contains(e.Request.URL, "bedrock-runtime") }

// API returns the wire format of the exchange.
func (e Exchange) API() llmtest.API {
	switch url := e.Request.URL; {
	case strings.HasSuffix(url, "/chat/completions"):
		return llmtest.Chat
	case strings.HasSuffix(url, "/responses"):
		return llmtest.Responses
	case strings.Contains(url, "streamGenerateContent"):
		return llmtest.Gemini
	}
	return llmtest.Anthropic
}

// Replay sends req to a provider that receives the recorded response. It returns the
// reply and the request body.
func (e Exchange) Replay(t *testing.T, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, []byte) {
	t.Helper()
	stub := &StubTransport{Response: string(e.Response.Body)}
	reply, err := e.newProvider(stub.Endpoint()).Stream(t.Context(), req, onDelta)
	if err != nil {
		t.Fatal(err)
	}
	return reply, stub.RequestBody
}

func (e Exchange) newProvider(endpoint llm.Endpoint) llm.Provider {
	switch e.API() {
	case llmtest.Chat:
		return openai.NewChat(openai.ChatConfig{Endpoint: endpoint, Model: "m"})
	case llmtest.Responses:
		return openai.NewResponses(openai.ResponsesConfig{Endpoint: endpoint, Model: "m"})
	case llmtest.Gemini:
		return gemini.New(gemini.Config{Endpoint: endpoint, Model: "m"})
	}
	config := anthropic.Config{Endpoint: endpoint, Model: "m"}
	if e.IsBedrock() {
		config.Bedrock = &cloud.Bedrock{Region: "us-east-1"}
	}
	return anthropic.New(config)
}

// StubTransport is an http.RoundTripper that returns a fixed response without network
// access.
type StubTransport struct {
	Response string
	// Status defaults to 200.
	Status int
	Header http.Header
	// Request is the latest request, and RequestBody is its body.
	Request     *http.Request
	RequestBody []byte
}

// Endpoint returns an endpoint with a dummy key that uses the transport.
func (c *StubTransport) Endpoint() llm.Endpoint {
	return llm.Endpoint{BaseURL: "http://127.0.0.1:1", APIKey: "dummy-key-0123", Client: &http.Client{Transport: c}}
}

// RoundTrip implements http.RoundTripper.
func (c *StubTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	requestBody, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, err
	}
	c.Request = req
	c.RequestBody = requestBody
	return &http.Response{
		StatusCode: max(c.Status, http.StatusOK), Header: c.Header, Request: req,
		Body: io.NopCloser(strings.NewReader(c.Response)),
	}, nil
}
