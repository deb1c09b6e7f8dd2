package llmtest

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/errand/errand/llm"
)

// Request is a request that the model received. A Server decodes it from the wire
// format, so the same script and assertions work for every API.
type Request struct {
	llm.Request
	// Number is the 1-based sequence number, including failed requests.
	Number int
	// Size is the size in bytes of the body, or on a Provider of the content.
	Size int

	// API, Model, Header and Body are set by a Server only.
	API    API
	Model  string
	Header http.Header
	Body   []byte

	url            *url.URL
	includeUsage   bool // Chat Completions reports usage only on request.
	windowBytes    int  // The request's own context window, in bytes.
	bindsPrefix    bool // Reasoning becomes invalid if the preceding history changes.
	ctx            context.Context
	lastCallNumber int
}

// Context returns a context that is canceled when the client cancels the request.
func (r *Request) Context() context.Context { return r.ctx }

// Turn returns the number of assistant messages in the history, which is 0 in a first
// request. Unlike Number, it is the same after a retry or a resume.
func (r *Request) Turn() int {
	turn := 0
	for _, message := range r.Messages {
		if message.Role == llm.Assistant {
			turn++
		}
	}
	return turn
}

// Last returns the final message.
func (r *Request) Last() *llm.Message { return r.Messages[len(r.Messages)-1] }

// Results returns the results of the calls in the model's latest reply.
func (r *Request) Results() []*llm.Message {
	return slices.DeleteFunc(slices.Clone(r.getNewMessages()), func(m *llm.Message) bool { return m.Role != llm.Tool })
}

// getNewMessages returns the messages after the last assistant message.
func (r *Request) getNewMessages() []*llm.Message {
	for i, message := range slices.Backward(r.Messages) {
		if message.Role == llm.Assistant {
			return r.Messages[i+1:]
		}
	}
	return r.Messages
}

// Offers reports whether the request defines the named tool.
func (r *Request) Offers(tool string) bool {
	return slices.ContainsFunc(r.Tools, func(spec llm.ToolSpec) bool { return spec.Name == tool })
}

// Text renders the messages for searching, each after a line with its role.
func (r *Request) Text() string { return renderMessages(r.Messages) }

// NewText is like Text for the messages after the model's latest reply.
func (r *Request) NewText() string { return renderMessages(r.getNewMessages()) }

// TaskText is like Text for the messages before the model's first reply.
func (r *Request) TaskText() string {
	if i := slices.IndexFunc(r.Messages, func(m *llm.Message) bool { return m.Role == llm.Assistant }); i >= 0 {
		return renderMessages(r.Messages[:i])
	}
	return r.Text()
}

func renderMessages(messages []*llm.Message) string {
	var out strings.Builder
	for _, message := range messages {
		if message.Failed {
			fmt.Fprintf(&out, "[%s failed]\n", message.Role)
		} else {
			fmt.Fprintf(&out, "[%s]\n", message.Role)
		}
		for _, block := range message.Blocks {
			switch block.Type {
			case llm.TextBlock:
				fmt.Fprintln(&out, block.Text)
			case llm.ThinkingBlock:
				fmt.Fprintln(&out, "[thinking]", block.Text)
			case llm.MediaBlock:
				fmt.Fprintf(&out, "[media] %s %d bytes\n", block.Media.MIME, len(block.Media.Data))
			case llm.CallBlock:
				fmt.Fprintln(&out, "[call]", block.Call.Name, block.Call.Args)
			}
		}
	}
	return out.String()
}

// newCallID continues from the highest id in the history, so that ids are predictable
// and remain unique when a second script resumes a conversation.
func (r *Request) newCallID() string {
	if r.lastCallNumber == 0 {
		for _, message := range r.Messages {
			var n int
			if _, err := fmt.Sscanf(message.CallID, "call_%d", &n); err == nil {
				r.lastCallNumber = max(r.lastCallNumber, n)
			}
		}
	}
	r.lastCallNumber++
	return fmt.Sprintf("call_%d", r.lastCallNumber)
}
