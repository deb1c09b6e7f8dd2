package output

import (
	"cmp"
	"crypto/rand"
	"encoding/json"

	"github.com/errand/errand"
	"github.com/errand/errand/llm"
)

// partialReply converts a streaming reply from any provider to Anthropic stream events.
type partialReply struct {
	id, model string
	isStarted bool
	// openBlockType is the type of the content block in progress, and blockIndex is its index.
	openBlockType string
	blockIndex    int
	pendingEvents []streamEvent
}

type streamEvent struct {
	Type    string        `json:"type"`
	Message *wireReply    `json:"message,omitempty"`
	Index   *int          `json:"index,omitempty"`
	Block   *contentBlock `json:"content_block,omitempty"`
	Delta   any           `json:"delta,omitempty"`
	Usage   *llm.Usage    `json:"usage,omitempty"`
}

type streamLine struct {
	Event streamEvent `json:"event"`
	parentRef
}

func (s *StreamJSON) beginReply(event errand.Event, model string) {
	if s.replies == nil {
		s.replies = map[string]*partialReply{}
	}
	s.replies[event.Subagent()] = &partialReply{id: "msg_" + rand.Text(), model: model}
}

func (s *StreamJSON) currentReply(event errand.Event) *partialReply {
	if s.replies[event.Subagent()] == nil {
		s.beginReply(event, "")
	}
	return s.replies[event.Subagent()]
}

func (s *StreamJSON) writeDelta(e errand.TextDelta) error {
	if !s.Partial {
		return nil
	}
	reply := s.currentReply(e)
	if emptyBlock := newTextBlock("", e.Thinking); reply.openBlockType != emptyBlock.Type {
		reply.startBlock(emptyBlock)
	}
	delta := newTextBlock(e.Text, e.Thinking)
	delta.Type += "_delta"
	delta.Signature = nil
	reply.enqueueEvent(streamEvent{Type: "content_block_delta", Index: new(reply.blockIndex), Delta: delta})
	return s.flushEvents(e)
}

// endPartial writes the stream events for the tool calls, which providers deliver complete, and for
// the end of the reply.
func (s *StreamJSON) endPartial(e errand.AssistantMessage) error {
	if !s.Partial {
		return nil
	}
	reply := s.currentReply(e)
	for _, call := range e.Message.Calls() {
		reply.startBlock(contentBlock{Type: "tool_use", ID: call.ID, Name: call.Name, Input: json.RawMessage("{}")})
		reply.enqueueEvent(streamEvent{Type: "content_block_delta", Index: new(reply.blockIndex), Delta: contentBlock{Type: "input_json_delta", PartialJSON: string(call.Input())}})
	}
	reply.stopBlock()
	reply.enqueueEvent(streamEvent{Type: "message_delta", Usage: &e.Usage, Delta: struct {
		Stop llm.StopReason `json:"stop_reason"`
	}{e.Stop}})
	reply.enqueueEvent(streamEvent{Type: "message_stop"})
	return s.flushEvents(e)
}

func (s *StreamJSON) flushEvents(source errand.Event) (err error) {
	reply := s.currentReply(source)
	for _, event := range reply.pendingEvents {
		err = cmp.Or(err, s.writeLine("stream_event", "", streamLine{event, newParentRef(source)}))
	}
	reply.pendingEvents = reply.pendingEvents[:0]
	return err
}

func (r *partialReply) buildMessage(usage llm.Usage, content ...contentBlock) wireReply {
	return wireReply{wireMessage: wireMessage{llm.Assistant, append([]contentBlock{}, content...)}, ID: r.id, Type: "message", Model: r.model, Usage: usage}
}

func (r *partialReply) enqueueEvent(event streamEvent) {
	if !r.isStarted {
		r.isStarted = true
		r.pendingEvents = append(r.pendingEvents, streamEvent{Type: "message_start", Message: new(r.buildMessage(llm.Usage{}))})
	}
	r.pendingEvents = append(r.pendingEvents, event)
}

func (r *partialReply) startBlock(content contentBlock) {
	r.stopBlock()
	r.openBlockType = content.Type
	r.enqueueEvent(streamEvent{Type: "content_block_start", Index: new(r.blockIndex), Block: &content})
}

func (r *partialReply) stopBlock() {
	if r.openBlockType != "" {
		r.enqueueEvent(streamEvent{Type: "content_block_stop", Index: new(r.blockIndex)})
		r.openBlockType = ""
		r.blockIndex++
	}
}
