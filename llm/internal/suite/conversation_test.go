package suite

import (
	"bytes"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/internal/wire"
	"github.com/errand/errand/llm/llmtest"
	"github.com/errand/errand/llm/openai"
)

func newTwoCallStep() llmtest.Step {
	return llmtest.Say("Looking, é😀.").Think("Hmm.").Call("Read", `{"file_path":"a<b"}`).Call("bare", `{}`)
}

func TestConversation(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		usage := llm.Usage{Input: 10, Output: 7}
		if api != llmtest.Ollama {
			usage.CacheRead = 100
		}
		server, endpoint := startServer(t, newTwoCallStep().Usage(usage), llmtest.Say("Done."))
		p := newProvider(api, endpoint)
		req := newHelloRequest()
		req.System = "Be brief."
		req.Tools = recording.NewEdgeCaseRequest().Tools
		streamedText := map[bool]string{}
		reply, err := p.Stream(t.Context(), req, func(d llm.Delta) { streamedText[d.Thinking] += d.Text })
		if err != nil {
			t.Fatal(err)
		}
		assertEqual(t, "deltas", streamedText, map[bool]string{true: "Hmm.", false: "Looking, é😀."})
		assertEqual(t, "text", reply.Message.Text(), "Looking, é😀.")
		assertEqual(t, "usage", reply.Usage, usage)
		assertEqual(t, "stop", reply.Stop, llm.StopToolUse)
		calls := reply.Message.Calls()
		assertEqual(t, "calls", []string{calls[0].Name, canonicalizeJSON(calls[0].Args), calls[1].Name, calls[1].Args},
			[]string{"Read", canonicalizeJSON(`{"file_path":"a<b"}`), "bare", "{}"})

		// The server verifies the signature of the reasoning in this request.
		assertEqual(t, "stop", mustStream(t, p, buildNextRequest(req, reply)).Stop, llm.StopEndTurn)
		secondRequest := server.Requests()[1]
		assertEqual(t, "system", secondRequest.System, "Be brief.")
		assertEqual(t, "results", len(secondRequest.Results()), 2)
		assertContains(t, secondRequest.Text(), "[thinking]")
	})
}

func TestRequestPrefixIsStableAcrossTurnsAndResume(t *testing.T) {
	runTest := func(t *testing.T, buildProvider func(llm.Endpoint) llm.Provider) {
		server, endpoint := startServer(t, newTwoCallStep(), llmtest.Say("So.").Think("Well."), newTwoCallStep(), llmtest.Say("Done.").Always())
		req := recording.NewEdgeCaseRequest()
		for range 3 {
			req = buildNextRequest(req, mustStream(t, buildProvider(endpoint), req))
		}
		mustStream(t, buildProvider(endpoint), req)
		var previous []byte
		for i, sentRequest := range server.Requests() {
			body := bytes.ReplaceAll(sentRequest.Body, []byte(wire.CacheMarker), nil)
			if !bytes.HasPrefix(body, previous) {
				t.Fatalf("request %d: expected prefix\n%s\ngot\n%s", i, previous, body)
			}
			previous = bytes.TrimSuffix(body, []byte("]}"))
		}

		serializedMessages, _ := json.Marshal(req.Messages)
		req.Messages = nil
		if err := json.Unmarshal(serializedMessages, &req.Messages); err != nil {
			t.Fatal(err)
		}
		mustStream(t, buildProvider(endpoint), req)
		assertEqual(t, "the resumed request", string(server.Requests()[4].Body), string(server.Requests()[3].Body))
	}
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		runTest(t, func(e llm.Endpoint) llm.Provider { return newProvider(api, e) })
	})
	t.Run("chat with cache markers", func(t *testing.T) {
		runTest(t, func(e llm.Endpoint) llm.Provider {
			return openai.NewChat(openai.ChatConfig{Endpoint: e, Model: "m", CacheMarkers: true})
		})
	})
}

func TestEdgeCaseHistoryIsAccepted(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		server, endpoint := startServer(t, llmtest.Say("Done."))
		mustStream(t, newProvider(api, endpoint), recording.NewEdgeCaseRequest())
		actual := server.Requests()[0]
		assertContains(t, actual.Body, "!FOREIGN", "<b> &")
		assertContains(t, actual.Text(), "First <b> & \"more\".", "Second.", "Looking.", "A note.", "No such tool.", "Last.")
		assertEqual(t, "images", strings.Count(string(actual.Body), "iVBORw=="), 3)
		if api == llmtest.Ollama {
			assertEqual(t, "PDF placeholder count", strings.Count(actual.Text(), "docs/a.pdf is omitted"), 2)
		} else {
			assertEqual(t, "PDFs", strings.Count(actual.Text(), "application/pdf 4 bytes"), 2)
		}
	})
}

// The exact bytes are asserted because prompt caches depend on them, and the encoder
// changes with the toolchain.
func TestJSONEscaping(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		server, endpoint := startServer(t, llmtest.Say("Done."))
		req := newHelloRequest()
		req.System = "<a&b> é😀 \u2028\x1b\b\"\\/"
		call := &llm.Call{ID: "1", Name: "Write", Args: `{"half":"\ud83d","whole":"\ud83d\ude00"}`}
		req = buildNextRequest(req, &llm.Reply{Message: &llm.Message{Role: llm.Assistant, Blocks: []llm.Block{
			{Type: llm.TextBlock, Text: "cut \xf0"}, {Type: llm.CallBlock, Call: call},
		}}})
		mustStream(t, newProvider(api, endpoint), req)
		sentRequest := server.Requests()[0]
		assertContains(t, sentRequest.Body, `"<a&b> é😀 \u2028\u001b\b\"\\/"`, "\"cut \uFFFD\"")
		assertEqual(t, "arguments", sentRequest.Messages[1].Calls()[0].Args, "{\"half\":\"\uFFFD\",\"whole\":\"😀\"}")
	})
}

func TestHistoryIsPortableBetweenAPIs(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, sourceAPI llmtest.API) {
		runOnEachAPI(t, func(t *testing.T, to llmtest.API) {
			server, endpoint := startServer(t, newTwoCallStep().Always())
			req := newHelloRequest()
			for _, api := range []llmtest.API{sourceAPI, to, sourceAPI} {
				req = buildNextRequest(req, mustStream(t, newProvider(api, endpoint), req))
			}
			assertEqual(t, "reasoning sent", strings.Contains(server.Requests()[1].Text(), "[thinking]"), sourceAPI == to)
		})
	})
}

func TestReasoningIsSentOnlyToItsOrigin(t *testing.T) {
	stub := &recording.StubTransport{Response: formatEvents(`{"choices":[{"delta":{"reasoning":"Hmm.","content":"Hi."},"finish_reason":"stop"}]}`, "[DONE]")}
	newChatProvider := func(url, model string) llm.Provider {
		config := openai.ChatConfig{Endpoint: stub.Endpoint(), Model: model}
		config.BaseURL = url
		return openai.NewChat(config)
	}
	nextRequest := buildNextRequest(newHelloRequest(), mustStream(t, newChatProvider("http://127.0.0.1:1", "a"), newHelloRequest()))
	for expected, p := range map[string]llm.Provider{
		"Hmm.":       newChatProvider("http://127.0.0.1:2", "a"),
		"!Hmm.":      newChatProvider("http://127.0.0.1:1", "b"),
		"!reasoning": newChatProvider("http://127.0.0.2:1", "a"),
	} {
		mustStream(t, p, nextRequest)
		assertContains(t, stub.RequestBody, expected)
	}
}

func TestEndTurnWithCallsIsToolUse(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		_, endpoint := startServer(t, newTwoCallStep().Break(llmtest.StopBesideCalls))
		assertEqual(t, "stop", mustStream(t, newProvider(api, endpoint), newHelloRequest()).Stop, llm.StopToolUse)
	})
}

func TestMalformedArguments(t *testing.T) {
	const malformedArguments = `{"file_path": "a`
	for _, api := range []llmtest.API{llmtest.Anthropic, llmtest.Responses, llmtest.Chat} {
		_, endpoint := startServer(t, llmtest.Call("Read", malformedArguments), llmtest.Say("Sorry."))
		p := newProvider(api, endpoint)
		reply := mustStream(t, p, newHelloRequest())
		assertEqual(t, string(api), reply.Message.Calls()[0].Args, malformedArguments)
		mustStream(t, p, buildNextRequest(newHelloRequest(), reply))
	}
	// Gemini parses the arguments itself, and sends no call.
	_, endpoint := startServer(t, llmtest.Call("Read", malformedArguments))
	assertContains(t, assertStreamFails(t, newProvider(llmtest.Gemini, endpoint), llm.Transient).Message, "MALFORMED_FUNCTION_CALL")
}

func TestTruncatedReplyStopReasons(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		for name, step := range map[string]llmtest.Step{
			"in text":     llmtest.Say("It was"),
			"in thinking": llmtest.Say("").Think("Hmm"),
			"in a call":   llmtest.Say("Writing.").Call("Write", `{"content":"half`),
			"after calls": newTwoCallStep(),
		} {
			if api == llmtest.Ollama && name == "in a call" {
				continue // Ollama never sends a partial tool call.
			}
			_, endpoint := startServer(t, step.Stop(llm.StopMaxTokens), llmtest.Say("Done."))
			p := newProvider(api, endpoint)
			reply := mustStream(t, p, newHelloRequest())
			assertEqual(t, name, reply.Stop, llm.StopMaxTokens)
			mustStream(t, p, buildNextRequest(newHelloRequest(), reply))
		}
		_, endpoint := startServer(t, newTwoCallStep().Usage(llm.Usage{Input: 1, Output: 99}))
		limitedRequest := newHelloRequest()
		limitedRequest.MaxTokens = 99
		assertEqual(t, "stop reason when output equals MaxTokens", mustStream(t, newProvider(api, endpoint), limitedRequest).Stop, llm.StopMaxTokens)
		if api != llmtest.Ollama {
			_, endpoint := startServer(t, llmtest.Say("No.").Stop(llm.StopRefusal))
			assertEqual(t, "refusal", mustStream(t, newProvider(api, endpoint), newHelloRequest()).Stop, llm.StopRefusal)
		}
	})
}

func TestConnectionIsReused(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		script := new(llmtest.Server)
		script.Add(llmtest.Say("One."), llmtest.Status(500), llmtest.Say("Two."))
		server := httptest.NewUnstartedServer(script)
		var connectionCount atomic.Int32
		server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connectionCount.Add(1)
			}
		}
		server.Start()
		defer server.Close()
		p := newProvider(api, llm.Endpoint{BaseURL: server.URL})
		mustStream(t, p, newHelloRequest())
		assertStreamFails(t, p, llm.Transient)
		mustStream(t, p, newHelloRequest())
		assertEqual(t, "connections", connectionCount.Load(), 1)
	})
}

func TestClosedConnectionIsReplaced(t *testing.T) {
	disconnect := llmtest.Fail(&llm.Error{Kind: llm.Unreachable})
	server, endpoint := startServer(t, disconnect, llmtest.Say("One."), disconnect, llmtest.Say("Two."), disconnect.Always())
	p := newProvider(llmtest.Chat, endpoint)
	assertStreamFails(t, p, llm.Transient) // The provider does not retry a failure on a new connection.
	mustStream(t, p, newHelloRequest())
	assertEqual(t, "text", mustStream(t, p, newHelloRequest()).Message.Text(), "Two.")
	assertStreamFails(t, p, llm.Transient)
	assertEqual(t, "requests", len(server.Requests()), 6)
}

func TestConcurrentProvidersShareHistory(t *testing.T) {
	_, endpoint := startServer(t, llmtest.Say("Done.").Always())
	req := recording.NewEdgeCaseRequest()
	var group sync.WaitGroup
	for _, api := range llmtest.APIs() {
		p := newProvider(api, endpoint)
		for range 4 {
			group.Go(func() {
				if _, err := p.Stream(t.Context(), req, nil); err != nil {
					t.Error(err)
				}
			})
		}
	}
	group.Wait()
}
