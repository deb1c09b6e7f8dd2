package suite

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/llm/internal/recording"
	"github.com/errand/errand/llm/llmtest"
)

// discardTransport discards each request body and responds with its own value.
type discardTransport string

func (s discardTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	_, err := io.Copy(io.Discard, struct{ io.Reader }{req.Body})
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(string(s)))}, err
}

func benchmarkStream(b *testing.B, api llmtest.API, req *llm.Request, stream string, size int) {
	p := newProvider(api, llm.Endpoint{BaseURL: "http://127.0.0.1:1", Client: &http.Client{Transport: discardTransport(stream)}})
	mustStream(b, p, req)
	b.SetBytes(int64(size))
	b.ReportAllocs()
	for b.Loop() {
		mustStream(b, p, req)
	}
}

// BenchmarkRequest measures a request with 1 MB of history in 200 messages.
func BenchmarkRequest(b *testing.B) {
	output := strings.Repeat("if a < b {\n\treturn \"x\"\n}\n", 400)
	req := newHelloRequest()
	req.Tools = recording.NewEdgeCaseRequest().Tools[:1]
	for i := range 100 {
		call := &llm.Call{ID: fmt.Sprint("id", i), Name: "Read", Args: `{"file_path":"a"}`}
		req.Messages = append(req.Messages,
			&llm.Message{Role: llm.Assistant, Blocks: []llm.Block{{Type: llm.CallBlock, Call: call}}},
			&llm.Message{Role: llm.Tool, CallID: call.ID, CallName: call.Name, Blocks: llm.Blocks(output)})
	}
	for _, api := range llmtest.APIs() {
		b.Run(string(api), func(b *testing.B) {
			benchmarkStream(b, api, req, captureStream(b, api, llmtest.Say("Done.")), 100*len(output))
		})
	}
}

// BenchmarkAnswer checks that throughput is independent of the reply size, for both
// small and large deltas.
func BenchmarkAnswer(b *testing.B) {
	fragmentText := strings.Repeat("x", 100)
	for _, api := range llmtest.APIs() {
		for _, sizeMB := range []int{1, 5} {
			size := sizeMB << 20
			b.Run(fmt.Sprintf("%s/%dMB/small", api, sizeMB), func(b *testing.B) {
				// The server sends the text in two halves; the first is repeated.
				stream := captureStream(b, api, llmtest.Say(fragmentText+fragmentText))
				end := "\n"
				if api != llmtest.Ollama {
					stream = strings.ReplaceAll(stream, "\r", "")
					end = "\n\n"
				}
				frames := strings.SplitAfter(strings.ReplaceAll(stream, fragmentText+fragmentText, ""), end)
				for i, frame := range frames {
					if strings.Contains(frame, fragmentText) {
						frames[i] = strings.Repeat(frame, size/len(fragmentText))
						break
					}
				}
				benchmarkStream(b, api, newHelloRequest(), strings.Join(frames, ""), size)
			})
			b.Run(fmt.Sprintf("%s/%dMB/huge", api, sizeMB), func(b *testing.B) {
				benchmarkStream(b, api, newHelloRequest(), captureStream(b, api, llmtest.Say(strings.Repeat("x", size))), size)
			})
		}
	}
}

// BenchmarkTools measures a first request, which consists mostly of tool definitions.
func BenchmarkTools(b *testing.B) {
	req := newHelloRequest()
	req.Tools = slices.Repeat(recording.NewEdgeCaseRequest().Tools[:1], 10)
	benchmarkStream(b, llmtest.Anthropic, req, captureStream(b, llmtest.Anthropic, llmtest.Say("Done.")), 0)
}
