package llmtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/errand/errand/llm"
)

// Step is the response to one request. Create one with Say, Call, Fail, Status or Func,
// and modify it with the methods, each of which returns a copy.
type Step struct {
	thinking, text string
	calls          []llm.Call
	stop           llm.StopReason
	usage          *llm.Usage

	failure *llm.Error
	header  http.Header
	body    string
	fault   Fault

	selectStep  func(*Request) Step
	conditions  []func(*Request) bool
	repeatCount int
}

// Fault is an injected transport or protocol failure.
type Fault string

// The faults. On a Provider, a stall lasts until the context is canceled,
// StopBesideCalls has no effect, and the others are transient errors.
const (
	// Cut drops the connection in the middle of the stream.
	Cut Fault = "cut"
	// NoEnd ends the stream cleanly, with all its content but no end marker.
	NoEnd Fault = "no-end"
	// StreamError reports an overload in the middle of the stream.
	StreamError Fault = "stream-error"
	// StallBefore sends nothing until the client cancels the request.
	StallBefore Fault = "stall"
	// StallInside stops sending in the middle of the stream.
	StallInside Fault = "stall-inside"
	// StopBesideCalls reports the end-of-turn stop reason for a reply that has tool
	// calls.
	StopBesideCalls Fault = "stop-beside-calls"
)

// Say responds with text.
func Say(text string) Step { return Step{text: text} }

// Call responds with a tool call. If args is a string, it is sent as the JSON arguments
// and may be malformed; any other value is marshaled. Chain it for several calls:
//
//	llmtest.Say("Looking.").Call("Read", `{"file_path":"a"}`).Call("Glob", args)
func Call(name string, args any) Step { return Step{}.Call(name, args) }

// Fail responds with err. A Server sends the API's error body for err.Kind.
func Fail(err *llm.Error) Step { return Step{failure: err} }

// Status responds with an HTTP error in the API's error format.
func Status(code int) Step {
	kind := llm.Rejected
	switch {
	case code == http.StatusUnauthorized:
		kind = llm.Unauthenticated
	case code == http.StatusPaymentRequired, code == http.StatusForbidden:
		kind = llm.Forbidden
	case code == http.StatusTooManyRequests:
		kind = llm.RateLimited
	case code == http.StatusRequestTimeout, code == http.StatusConflict, code >= 500:
		kind = llm.Transient
	}
	return Fail(&llm.Error{Kind: kind, Status: code, Message: cmp.Or(http.StatusText(code), "Overloaded")})
}

// Func calls choose to compute the response from the request. choose runs on the
// request's goroutine with no lock held, so it may block. With Always, it handles every
// request:
//
//	llmtest.Func(func(r *llmtest.Request) llmtest.Step { … r.Turn() … }).Always()
func Func(selectStep func(*Request) Step) Step { return Step{selectStep: selectStep} }

// Call adds a tool call to the reply.
func (s Step) Call(name string, args any) Step {
	text, ok := args.(string)
	if !ok {
		data, err := json.Marshal(args)
		if err != nil {
			panic(fmt.Sprintf("llmtest: arguments of %s: %v", name, err))
		}
		text = string(data)
	}
	s.calls = append(slices.Clip(s.calls), llm.Call{Name: name, Args: text})
	return s
}

// Think starts the reply with signed reasoning. A client must either omit it from later
// requests, or send it and the preceding history unchanged.
func (s Step) Think(reasoning string) Step { s.thinking = reasoning; return s }

// Stop sets the stop reason, such as llm.StopMaxTokens.
func (s Step) Stop(reason llm.StopReason) Step { s.stop = reason; return s }

// Usage sets the token counts. The default is a token for every four bytes.
func (s Step) Usage(usage llm.Usage) Step { s.usage = &usage; return s }

// Break injects fault into the reply.
func (s Step) Break(fault Fault) Step { s.fault = fault; return s }

// Header adds a header to a Server's response.
func (s Step) Header(name, value string) Step {
	s.header = s.header.Clone()
	if s.header == nil {
		s.header = http.Header{}
	}
	s.header.Add(name, value)
	return s
}

// Body replaces the body of a Server's error response.
func (s Step) Body(body string) Step { s.body = body; return s }

// When restricts the step to requests for which match returns true; other requests skip
// it. Use it to script concurrent conversations. match must not block.
func (s Step) When(match func(*Request) bool) Step {
	s.conditions = append(slices.Clip(s.conditions), match)
	return s
}

// Times uses the step for n requests. It panics if n is less than 1.
func (s Step) Times(n int) Step {
	if n < 1 {
		panic(fmt.Sprintf("llmtest: Times: n must be at least 1, got %d", n))
	}
	s.repeatCount = n
	return s
}

// Always uses the step for all remaining requests.
func (s Step) Always() Step { s.repeatCount = unlimitedTimes; return s }

const unlimitedTimes = -1

func (s Step) matches(req *Request) bool {
	for _, match := range s.conditions {
		if !match(req) {
			return false
		}
	}
	return true
}

// resolveForRequest evaluates Func steps and sets the call ids and default usage.
func (s Step) resolveForRequest(req *Request) Step {
	for s.selectStep != nil {
		s = s.selectStep(req)
	}
	size := len(s.thinking) + len(s.text)
	s.calls = slices.Clone(s.calls)
	for i := range s.calls {
		s.calls[i].ID = req.newCallID()
		size += len(s.calls[i].Name) + len(s.calls[i].Args)
	}
	if s.usage == nil {
		s.usage = &llm.Usage{Input: req.Size/llm.BytesPerToken + 1, Output: size/llm.BytesPerToken + 1}
	}
	s.stop = cmp.Or(s.stop, llm.StopEndTurn)
	if s.stop == llm.StopEndTurn && len(s.calls) > 0 {
		s.stop = llm.StopToolUse
	}
	return s
}
