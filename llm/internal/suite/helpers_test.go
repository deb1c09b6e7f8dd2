package suite

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/anthropic"
	"github.com/errand/errand/llm/gemini"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/llm/ollama"
	"github.com/errand/errand/llm/openai"
)

const dummyKey = "sk-dummy-0123456789"

func newProvider(api llmtest.API, endpoint llm.Endpoint) llm.Provider {
	switch api {
	case llmtest.Anthropic:
		return anthropic.New(anthropic.Config{Endpoint: endpoint, Model: "m"})
	case llmtest.Responses:
		return openai.NewResponses(openai.ResponsesConfig{Endpoint: endpoint, Model: "m"})
	case llmtest.Chat:
		return openai.NewChat(openai.ChatConfig{Endpoint: endpoint, Model: "m"})
	case llmtest.Gemini:
		return gemini.New(gemini.Config{Endpoint: endpoint, Model: "m"})
	}
	return ollama.New(ollama.Config{Endpoint: endpoint, Model: "m", Window: 1 << 24})
}

func runOnEachAPI(t *testing.T, test func(*testing.T, llmtest.API)) {
	for _, api := range llmtest.APIs() {
		t.Run(string(api), func(t *testing.T) { test(t, api) })
	}
}

// startServer starts a strict server, and returns it with its endpoint.
func startServer(t testing.TB, steps ...llmtest.Step) (*llmtest.Server, llm.Endpoint) {
	server := (&llmtest.Server{Key: dummyKey}).Start(steps...)
	t.Cleanup(server.Close)
	return server, llm.Endpoint{BaseURL: server.URL, APIKey: dummyKey}
}

func newHelloRequest() *llm.Request {
	return &llm.Request{Messages: []*llm.Message{llm.UserText("Hello.")}}
}

func mustStream(t testing.TB, p llm.Provider, req *llm.Request) *llm.Reply {
	t.Helper()
	reply, err := p.Stream(t.Context(), req, nil)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

// buildNextRequest returns req extended with reply and the tool results or a user
// message.
func buildNextRequest(req *llm.Request, reply *llm.Reply) *llm.Request {
	nextRequest := *req
	results := recording.NewToolResults(reply.Message)
	if len(results) == 0 {
		results = []*llm.Message{llm.UserText("Go on.")}
	}
	nextRequest.Messages = slices.Concat(req.Messages, []*llm.Message{reply.Message}, results)
	return &nextRequest
}

func assertStreamFails(t *testing.T, p llm.Provider, kind llm.ErrorKind) llm.Error {
	t.Helper()
	reply, err := p.Stream(t.Context(), newHelloRequest(), nil)
	failure, ok := errors.AsType[*llm.Error](err)
	if reply != nil || !ok || failure.Kind != kind {
		t.Fatalf("expected no reply and an error of kind %s, got reply %v and error %#v", kind, reply, err)
	}
	return *failure
}

func formatEvents(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

func assertEqual[T any](t testing.TB, label string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s:\nexpected %+v\n     got %+v", label, expected, actual)
	}
}

// assertContains checks that text contains each of substrings, and that it does not
// contain those that have a "!" prefix.
func assertContains[T string | []byte](t *testing.T, text T, substrings ...string) {
	t.Helper()
	for _, expected := range substrings {
		expected, isAbsent := strings.CutPrefix(expected, "!")
		switch isPresent := strings.Contains(string(text), expected); {
		case isAbsent && isPresent:
			t.Errorf("expected no substring %s, got\n%s", expected, text)
		case !isAbsent && !isPresent:
			t.Errorf("expected substring %s, got\n%s", expected, text)
		}
	}
}

// canonicalizeJSON sorts object keys and removes whitespace.
func canonicalizeJSON(text string) string {
	var value any
	if json.Unmarshal([]byte(text), &value) != nil {
		return text
	}
	data, _ := json.Marshal(value)
	return string(data)
}

func joinThinking(m *llm.Message) (text string) {
	for _, block := range m.Blocks {
		if block.Type == llm.ThinkingBlock {
			text += block.Text
		}
	}
	return text
}
