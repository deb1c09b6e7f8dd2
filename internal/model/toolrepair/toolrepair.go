// Package toolrepair makes the tool calls of open-weight models usable. It
// repairs only what has one possible meaning. Any other call is passed on
// unchanged, so that the tool returns an error which the model can act on.
package toolrepair

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/errand/errand/llm"
)

const (
	// exampleReply is how the model confirms that call markup in its answer is
	// not meant to run.
	exampleReply = "EXAMPLE"

	undispatchedCallNote = "The tool call in your reply was not run, and any result in it is model-generated, not tool output. " +
		"To run it, reply with only the call. If it was an example, reply " + exampleReply + "."
)

// WithRepair returns a provider that recovers calls written as text and repairs
// their JSON, names and argument types. A truncated reply is returned unchanged.
func WithRepair(provider llm.Provider) llm.Provider { return &repairingProvider{provider: provider} }

type repairingProvider struct {
	provider llm.Provider
	// stopsAtCallEnd is set once the model has written on past a call that the
	// server did not parse. It is off until then, because a server that parses
	// calls needs the closing tag, and the stop sequence prevents parallel calls.
	stopsAtCallEnd atomic.Bool
}

func (p *repairingProvider) Stream(ctx context.Context, req *llm.Request, onDelta func(llm.Delta)) (*llm.Reply, error) {
	if len(req.Tools) == 0 {
		return p.provider.Stream(ctx, req, onDelta)
	}
	filter := &markupFilter{onDelta: onDelta}
	reply, err := p.provider.Stream(ctx, withCallStop(req, p.stopsAtCallEnd.Load()), filter.getListener())
	if err == nil && isDroppedCall(reply) {
		note := "Unknown tool. Available tools: " + strings.Join(listToolNames(req.Tools), ", ") + "."
		reply, err = Retry(ctx, p.provider, reply, WithNote(req, nil, note), filter.getListener())
	}
	if err != nil {
		return nil, err
	}
	reply = recoverCalls(reply, req)
	if hasUndispatchedCall(reply, req) {
		reply, err = p.resolveUndispatchedCall(ctx, req, reply, onDelta)
		if err != nil {
			return nil, err
		}
	}
	if reply.Stop == llm.StopToolUse {
		reply = repairCalls(reply, req.Tools)
	}
	filter.flushBuffer(reply.Message.Text())
	return reply, nil
}

// resolveUndispatchedCall asks the model whether the call markup in firstReply was
// meant to run. The result is a call, an answer without markup, or firstReply itself
// if the model confirms that the markup is an example.
func (p *repairingProvider) resolveUndispatchedCall(ctx context.Context, req *llm.Request, firstReply *llm.Reply, onDelta func(llm.Delta)) (*llm.Reply, error) {
	question := withCallStop(WithNote(req, firstReply.Message, undispatchedCallNote), true)
	secondReply, err := Retry(ctx, p.provider, firstReply, question, ForwardReasoning(onDelta))
	if err != nil {
		return nil, err
	}
	if secondReply.Stop == llm.StopEndTurn && strings.EqualFold(strings.Trim(secondReply.Message.Text(), " \r\n.*`"), exampleReply) {
		secondReply.Message = firstReply.Message
		return secondReply, nil
	}
	recoveredReply := recoverCalls(secondReply, req)
	if secondReply.Stop == llm.StopEndTurn && recoveredReply.Stop == llm.StopToolUse {
		p.stopsAtCallEnd.Store(true)
	}
	if hasUndispatchedCall(recoveredReply, req) {
		// The arguments are not JSON, so the call fails and the model must try again.
		call, _ := findEmbeddedCall(recoveredReply.Message.Text(), req)
		call.Args = "not run: send the call alone, outside any code block"
		return ReplaceContent(recoveredReply, "", call), nil
	}
	return recoveredReply, nil
}

// withCallStop returns req with generation ending after the first call, if isEnabled.
func withCallStop(req *llm.Request, isEnabled bool) *llm.Request {
	if !isEnabled {
		return req
	}
	requestCopy := *req
	requestCopy.StopSequences = append(slices.Clip(req.StopSequences), "</tool_call>")
	return &requestCopy
}

// isDroppedCall reports whether the model generated tokens and the server
// returned none of them. Ollama does that to a call of an unknown tool.
func isDroppedCall(reply *llm.Reply) bool {
	const minCallTokens = 8
	return reply.Stop == llm.StopEndTurn && len(reply.Message.Blocks) == 0 && reply.Usage.Output >= minCallTokens
}

// recoverCalls converts the call markup that ends a text reply into calls.
func recoverCalls(reply *llm.Reply, req *llm.Request) *llm.Reply {
	if reply.Stop != llm.StopEndTurn {
		return reply
	}
	text := reply.Message.Text()
	prose, calls := findCalls(text, req.Tools)
	if len(calls) == 0 || isQuotedFromInput(text[len(prose):], req) {
		return reply
	}
	return ReplaceContent(reply, strings.TrimSpace(prose), calls...)
}

// hasUndispatchedCall reports whether reply would be taken for the final answer
// although its text contains a call of an offered tool.
func hasUndispatchedCall(reply *llm.Reply, req *llm.Request) bool {
	if reply.Stop != llm.StopEndTurn {
		return false
	}
	_, found := findEmbeddedCall(reply.Message.Text(), req)
	return found
}

// isQuotedFromInput reports whether markup occurs in a prompt, a file or a
// command's output. A model that repeats it is quoting, and the markup's author
// must not be able to run it.
func isQuotedFromInput(markup string, req *llm.Request) bool {
	removeSpaces := func(text string) string { return strings.Join(strings.Fields(text), "") }
	markup = removeSpaces(stripCodeFence(strings.TrimSpace(markup)))
	// removeSpaces is slow, so it runs only on a text that has every byte of the markup.
	markupBytes := slices.Compact(slices.Sorted(slices.Values([]byte(markup))))
	return slices.ContainsFunc(req.Messages, func(message *llm.Message) bool {
		text := message.Text()
		isAbsent := func(b byte) bool { return strings.IndexByte(text, b) < 0 }
		return message.Role != llm.Assistant && !slices.ContainsFunc(markupBytes, isAbsent) &&
			strings.Contains(removeSpaces(StripLineNumbers(text)), markup)
	})
}

// ReplaceContent returns a copy of reply with text and calls in place of its
// own, and the same reasoning and usage. Each call gets a new ID.
func ReplaceContent(reply *llm.Reply, text string, calls ...llm.Call) *llm.Reply {
	blocks := slices.DeleteFunc(slices.Clone(reply.Message.Blocks), func(block llm.Block) bool { return block.Type != llm.ThinkingBlock })
	blocks = append(blocks, llm.Blocks(text)...)
	replyCopy := *reply
	replyCopy.Stop = llm.StopEndTurn
	for _, call := range calls {
		const idLength = 9 // the only length that Mistral's templates accept
		call.ID = rand.Text()[:idLength]
		blocks = append(blocks, llm.Block{Type: llm.CallBlock, Call: &call})
		replyCopy.Stop = llm.StopToolUse
	}
	replyCopy.Message = reply.Message.With(blocks)
	return &replyCopy
}

// repairCalls corrects the name and arguments of each call that matches one of tools.
func repairCalls(reply *llm.Reply, tools []llm.ToolSpec) *llm.Reply {
	blocks := slices.Clone(reply.Message.Blocks)
	for i, block := range blocks {
		if block.Type != llm.CallBlock {
			continue
		}
		if spec, ok := matchTool(block.Call.Name, tools); ok {
			blocks[i].Call = &llm.Call{ID: block.Call.ID, Name: spec.Name, Args: repairArgs(block.Call.Args, spec.Schema)}
		}
	}
	repairedReply := *reply
	repairedReply.Message = reply.Message.With(blocks)
	return &repairedReply
}
