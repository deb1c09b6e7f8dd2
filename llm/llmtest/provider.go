// Package llmtest implements a scripted model, for tests that run without an API key or
// network access.
//
// A script is a list of steps. Each step is the response to one request:
//
//	provider := llmtest.NewProvider(
//		llmtest.Call("Read", `{"file_path":"go.mod"}`),
//		llmtest.Status(529),
//		llmtest.Say("It needs Go 1.27."),
//	)
//
// A Provider runs the script in process, and a Server serves it on loopback in the wire
// format of any API. Like real APIs, both reject tool calls without results, empty
// messages, invalid UTF-8 and modified reasoning. Err returns the rejections.
package llmtest

import (
	"context"
	"slices"

	"github.com/errand/errand/llm"
)

// Provider is an llm.Provider that runs a script. It is safe for concurrent use.
type Provider struct {
	script
	// Name is the name of the Model and the origin of its messages.
	Name string
	// MaxBytes, if set, makes a larger request fail with llm.Overflow.
	MaxBytes int
}

// NewProvider returns a provider that responds with steps, in order.
func NewProvider(steps ...Step) *Provider {
	return &Provider{Name: "test/scripted", steps: slices.Clone(steps)}
}

// Model returns the provider as a model with a context window of 200,000 tokens, priced
// at $1 per million input tokens and $5 per million output tokens.
func (p *Provider) Model() llm.Model {
	return llm.Model{
		Provider: p, Name: p.Name, Window: 200_000, MaxOutput: 8192,
		Price: &llm.Price{Input: 1, Output: 5},
	}
}

// Stream responds with the next matching step.
func (p *Provider) Stream(ctx context.Context, sentRequest *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	req := &Request{Request: *sentRequest, Size: measureContent(sentRequest), ctx: ctx}
	req.Messages = slices.Clone(sentRequest.Messages)
	p.recordRequest(req, true)
	step := p.selectResponse(req, p.MaxBytes, func() error {
		// A real provider omits the reasoning of other origins.
		return checkReasoning(p.Name, &req.Request, func(m *llm.Message) bool { return m.Origin == p.Name })
	})
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if step.failure != nil {
		failure := *step.failure
		return nil, &failure
	}
	if onDelta != nil && step.fault != StallBefore {
		for _, fragment := range splitInHalf(step.thinking) {
			onDelta(llm.Delta{Text: fragment, Thinking: true})
		}
		for _, fragment := range splitInHalf(step.text) {
			onDelta(llm.Delta{Text: fragment})
		}
	}
	switch step.fault {
	case StallBefore, StallInside:
		<-ctx.Done()
		return nil, ctx.Err()
	case Cut, NoEnd, StreamError:
		return nil, &llm.Error{Kind: llm.Transient, Message: "the stream was interrupted"}
	}
	return &llm.Reply{Message: p.buildMessage(req, step), Stop: step.stop, Usage: *step.usage}, nil
}

func (p *Provider) buildMessage(req *Request, step Step) *llm.Message {
	message := &llm.Message{Role: llm.Assistant, Origin: p.Name}
	if step.thinking != "" {
		message.Blocks = append(message.Blocks, newSignedBlock(step.thinking, signReasoning(p.Name, &req.Request, step.thinking)))
	}
	message.Blocks = append(message.Blocks, llm.Blocks(step.text)...)
	for i := range step.calls {
		message.Blocks = append(message.Blocks, llm.Block{Type: llm.CallBlock, Call: &step.calls[i]})
	}
	return message
}

func measureContent(req *llm.Request) int {
	size := len(req.System)
	for _, tool := range req.Tools {
		size += len(tool.Name) + len(tool.Description) + len(tool.Schema)
	}
	for _, message := range req.Messages {
		for _, block := range message.Blocks {
			size += len(block.Text)
			if block.Call != nil {
				size += len(block.Call.Name) + len(block.Call.Args)
			}
		}
	}
	return size
}

// splitInHalf splits text at a rune boundary, so that clients must concatenate deltas.
func splitInHalf(text string) []string {
	for offset := range text {
		if offset > 0 && offset >= len(text)/2 {
			return []string{text[:offset], text[offset:]}
		}
	}
	if text == "" {
		return nil
	}
	return []string{text}
}
