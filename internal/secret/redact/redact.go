// Package redact masks secrets in the output of models and servers. Prompts and tool results are
// masked earlier, when they are created, so that the model never receives a secret.
package redact

import (
	"slices"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/llm"
)

// Filter masks a stream of events. The zero value is ready to use.
type Filter struct {
	// streams buffers, per subagent ID, the trailing delta text that may be the prefix of a secret.
	streams map[string]*deltaStream
}

type deltaStream struct {
	*secret.Stream
	isThinking bool
}

// FilterEvent returns the events that are safe to emit: any previously buffered text, then the masked event.
func (f *Filter) FilterEvent(masker *secret.Masker, event agent.Event) (readyEvents []agent.Event) {
	parent := event.Subagent()
	emitDelta := func(text string, isThinking bool) {
		if text != "" {
			readyEvents = append(readyEvents, agent.TextDelta{Parent: parent, Text: text, Thinking: isThinking})
		}
	}
	delta, isDelta := event.(agent.TextDelta)
	if pendingStream := f.streams[parent]; pendingStream != nil && (!isDelta || pendingStream.isThinking != delta.Thinking) {
		delete(f.streams, parent)
		emitDelta(pendingStream.Flush(), pendingStream.isThinking)
	}
	if !isDelta {
		return append(readyEvents, maskEvent(masker, event))
	}
	if f.streams == nil {
		f.streams = map[string]*deltaStream{}
	}
	if f.streams[parent] == nil {
		f.streams[parent] = &deltaStream{masker.NewStream(), delta.Thinking}
	}
	emitDelta(f.streams[parent].MaskChunk(delta.Text), delta.Thinking)
	return readyEvents
}

func maskEvent(masker *secret.Masker, event agent.Event) agent.Event {
	maskText := masker.MaskText
	switch e := event.(type) {
	case agent.AssistantMessage:
		e.Text = maskText(e.Text)
		e.Message = maskMessage(masker, e.Message)
		return e
	case agent.Compacted:
		e.History = slices.Clone(e.History)
		for i := range e.History {
			e.History[i] = maskMessage(masker, e.History[i])
		}
		return e
	case agent.ToolCall:
		e.Input = masker.MaskJSON(e.Input)
		return e
	case agent.ToolProgress:
		e.Text = maskText(e.Text)
		return e
	case agent.Retry:
		e.Error = maskText(e.Error)
		return e
	case agent.Notice:
		e.Text = maskText(e.Text)
		if e.Hook != nil {
			e.Hook.Name = maskText(e.Hook.Name)
			e.Hook.Stdout = maskText(e.Hook.Stdout)
			e.Hook.Stderr = maskText(e.Hook.Stderr)
		}
		return e
	}
	return event
}

// maskMessage returns m if it contains no secret, and otherwise a masked copy. The copy has no
// Origin, because the provider would reject the modified message.
func maskMessage(masker *secret.Masker, m *llm.Message) *llm.Message {
	blocks := slices.Clone(m.Blocks)
	hasChanged := false
	for i, block := range blocks {
		blocks[i].Text = masker.MaskText(block.Text)
		hasChanged = hasChanged || blocks[i].Text != block.Text
		if call := block.Call; call != nil {
			args := masker.MaskText(string(masker.MaskJSON([]byte(call.Args))))
			blocks[i].Call = &llm.Call{ID: call.ID, Name: call.Name, Args: args}
			hasChanged = hasChanged || args != call.Args
		}
	}
	if !hasChanged {
		return m
	}
	masked := m.With(blocks)
	masked.Origin = ""
	return masked
}

// MaskFailure returns a copy of failure with its message masked, or nil if failure is nil.
func MaskFailure(masker *secret.Masker, failure *agent.Failure) *agent.Failure {
	if failure == nil {
		return nil
	}
	masked := *failure
	masked.Message = masker.MaskText(failure.Message)
	return &masked
}
