package suite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/llmtest"
)

func TestInterruptedStreamsAreTransient(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		for _, fault := range []llmtest.Fault{llmtest.NoEnd, llmtest.Cut, llmtest.StreamError} {
			t.Run(string(fault), func(t *testing.T) {
				server, endpoint := startServer(t, newTwoCallStep().Break(fault))
				assertStreamFails(t, newProvider(api, endpoint), llm.Transient)
				assertEqual(t, "requests", len(server.Requests()), 1)
			})
		}
	})
}

// A stream that is truncated at any offset must be an error, never a partial reply.
func TestTruncationAtEveryOffset(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		stream := captureStream(t, api, newTwoCallStep())
		for n := range len(strings.TrimSpace(stream)) {
			stub := &recording.StubTransport{Response: stream[:n]}
			_, err := newProvider(api, stub.Endpoint()).Stream(t.Context(), newHelloRequest(), nil)
			if failure, ok := errors.AsType[*llm.Error](err); !ok || failure.Kind != llm.Transient {
				t.Fatalf("truncated after %q: expected a transient error, got %#v", stream[:n], err)
			}
		}
	})
}

// captureStream returns the response body that the server sends for step.
func captureStream(t testing.TB, api llmtest.API, step llmtest.Step) string {
	stub := new(recording.StubTransport)
	_, _ = newProvider(api, stub.Endpoint()).Stream(t.Context(), newHelloRequest(), nil)
	stub.Request.Body = io.NopCloser(strings.NewReader(string(stub.RequestBody)))
	script := new(llmtest.Server)
	recorder := httptest.NewRecorder()
	script.Add(step)
	script.ServeHTTP(recorder, stub.Request)
	return recorder.Body.String()
}

func TestInterruptedStreamReportsUsage(t *testing.T) {
	usage := llm.Usage{Input: 50, Output: 25}
	_, endpoint := startServer(t, newTwoCallStep().Usage(usage).Break(llmtest.NoEnd))
	assertEqual(t, "usage", assertStreamFails(t, newProvider(llmtest.Anthropic, endpoint), llm.Transient).Usage, usage)
}

func TestErrorKindsOnEveryAPI(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		for _, kind := range []llm.ErrorKind{llm.Transient, llm.RateLimited, llm.Overflow, llm.InvalidMedia, llm.Unauthenticated, llm.Forbidden, llm.Rejected} {
			expected := &llm.Error{Kind: kind, Message: "No."}
			if kind == llm.RateLimited {
				expected.RetryAfter = 3 * time.Second
			}
			server, endpoint := startServer(t, llmtest.Fail(expected))
			assertEqual(t, "RetryAfter", assertStreamFails(t, newProvider(api, endpoint), kind).RetryAfter, expected.RetryAfter)
			assertEqual(t, "requests", len(server.Requests()), 1)
		}
	})
}

func TestErrorsRedactCredentials(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		echoedSecrets := strings.Repeat("x", 990) + " " + dummyKey + " gateway-secret query-secret"
		for _, stub := range []*recording.StubTransport{
			{Status: 401, Response: `{"error":"` + echoedSecrets + `"}`},
			{Status: 401, Response: `{"error":"` + echoedSecrets[990:] + `"}`},
			{Response: `{"error":{"code":401,"message":"` + echoedSecrets[990:] + `"}}`},
		} {
			endpoint := stub.Endpoint()
			endpoint.APIKey = dummyKey
			endpoint.Header = http.Header{"x-gateway-token": {"gateway-secret"}}
			endpoint.BaseURL += "?api-key=query-secret"
			assertContains(t, assertStreamFails(t, newProvider(api, endpoint), llm.Unauthenticated).Message, "!sk-d", "!-secret")
		}
	})
}

func TestRedirects(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		var wasReached atomic.Bool
		otherServer := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { wasReached.Store(true) }))
		defer otherServer.Close()
		script := &llmtest.Server{Key: dummyKey}
		script.Add(llmtest.Say("Moved."))
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if remainder, ok := strings.CutPrefix(r.RequestURI, "/away"); ok {
				http.Redirect(w, r, otherServer.URL+remainder, http.StatusTemporaryRedirect)
			} else if remainder, ok := strings.CutPrefix(r.RequestURI, "/old"); ok {
				http.Redirect(w, r, remainder, http.StatusTemporaryRedirect)
			} else {
				script.ServeHTTP(w, r)
			}
		}))
		defer server.Close()

		crossOrigin := llm.Endpoint{BaseURL: server.URL + "/away", APIKey: dummyKey, Client: new(http.Client)}
		assertContains(t, assertStreamFails(t, newProvider(api, crossOrigin), llm.Rejected).Message, otherServer.URL)
		assertEqual(t, "redirect target received a request", wasReached.Load(), false)
		sameOrigin := llm.Endpoint{BaseURL: server.URL + "/old", APIKey: dummyKey}
		assertEqual(t, "text", mustStream(t, newProvider(api, sameOrigin), newHelloRequest()).Message.Text(), "Moved.")
	})
}

func TestInvalidEndpoints(t *testing.T) {
	htmlServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "<html>Welcome</html>") }))
	defer htmlServer.Close()
	untrustedServer := httptest.NewUnstartedServer(nil)
	untrustedServer.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrustedServer.StartTLS()
	defer untrustedServer.Close()
	closedServer := httptest.NewServer(nil)
	closedServer.Close()
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		for _, test := range []struct {
			url, key        string
			kind            llm.ErrorKind
			expectedMessage string
		}{
			{closedServer.URL, dummyKey, llm.Unreachable, "cannot connect to " + closedServer.Listener.Addr().String()},
			{htmlServer.URL, dummyKey, llm.Rejected, "check the base URL"},
			{strings.Replace(htmlServer.URL, "http:", "https:", 1), dummyKey, llm.Rejected, "plain HTTP"},
			{untrustedServer.URL, dummyKey, llm.Rejected, "SSL_CERT_FILE"},
			{htmlServer.Listener.Addr().String(), dummyKey, llm.Rejected, "https://host/path"},
			{htmlServer.URL, "sk-a\nb", llm.Unauthenticated, "line break"},
		} {
			assertContains(t, assertStreamFails(t, newProvider(api, llm.Endpoint{BaseURL: test.url, APIKey: test.key}), test.kind).Message, test.expectedMessage)
		}
	})
}

func TestTimeoutsAndCancellation(t *testing.T) {
	runOnEachAPI(t, func(t *testing.T, api llmtest.API) {
		_, endpoint := startServer(t, newTwoCallStep().Break(llmtest.StallBefore))
		endpoint.FirstByteTimeout = 20 * time.Millisecond
		_, err := newProvider(api, endpoint).Stream(t.Context(), newHelloRequest(), nil)
		if failure, ok := errors.AsType[*llm.Error](err); !ok || !failure.Retryable() || !strings.Contains(failure.Message, "first-byte timeout") {
			t.Errorf("expected a retryable first-byte timeout, got %v", err)
		}

		_, endpoint = startServer(t, newTwoCallStep().Break(llmtest.StallInside).Always())
		endpoint.IdleTimeout = 20 * time.Millisecond
		assertContains(t, assertStreamFails(t, newProvider(api, endpoint), llm.Transient).Message, "idle timeout")

		endpoint.IdleTimeout = 0
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		_, err = newProvider(api, endpoint).Stream(ctx, newHelloRequest(), func(llm.Delta) { cancel() })
		if abandoned, ok := errors.AsType[*llm.Abandoned](err); !ok || !errors.Is(err, context.Canceled) || abandoned.Usage.Output == 0 {
			t.Errorf("expected *llm.Abandoned with context.Canceled and output usage, got %#v", err)
		}
	})
}

// delayedTransport waits before each chunk of its response, and leaves the response
// open after the last one.
type delayedTransport struct {
	delays []time.Duration
	chunks []string
	ctx    context.Context
}

func (p *delayedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	p.ctx = req.Context()
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(p)}, nil
}

func (p *delayedTransport) Read(buffer []byte) (int, error) {
	var delayElapsed <-chan time.Time
	if len(p.chunks) > 0 {
		delayElapsed = time.After(p.delays[0])
	}
	select {
	case <-p.ctx.Done():
		return 0, p.ctx.Err()
	case <-delayElapsed:
	}
	n := copy(buffer, p.chunks[0])
	p.delays = p.delays[1:]
	p.chunks = p.chunks[1:]
	return n, nil
}

func TestSlowStreamDoesNotTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const idleTimeout = time.Minute
		transport := &delayedTransport{
			// One long delay after the headers, then short delays whose sum exceeds the idle
			// timeout.
			delays: []time.Duration{5 * idleTimeout, idleTimeout - 1, idleTimeout - 1, idleTimeout - 1, time.Millisecond},
			chunks: []string{
				formatEvents(`{"choices":[{"delta":{"content":"Hi."}}]}`), ": keep-alive\n\n",
				formatEvents(`{"choices":[{"finish_reason":"stop"}]}`), formatEvents("[DONE]"), ": the end\n",
			},
		}
		p := newProvider(llmtest.Chat, llm.Endpoint{
			BaseURL: "http://127.0.0.1:1", Client: &http.Client{Transport: transport}, FirstByteTimeout: 6 * idleTimeout, IdleTimeout: idleTimeout,
		})
		start := time.Now()
		slowConsumer := func(llm.Delta) { time.Sleep(10 * idleTimeout) }
		if _, err := p.Stream(t.Context(), newHelloRequest(), slowConsumer); err != nil {
			t.Fatal(err)
		}
		assertEqual(t, "elapsed time", time.Since(start).Round(time.Second), 18*idleTimeout)
		assertEqual(t, "unread chunk count", len(transport.chunks), 0)
	})
}
