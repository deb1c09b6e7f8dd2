package agent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/tool"
)

// Token counts are estimated from byte counts, and corrected by the usage of each reply.
const (
	bytesPerToken    = llm.BytesPerToken
	tokensPerMessage = 8
)

// History is the list of messages in a conversation. It is append-only between compactions.
type History struct {
	messages []*llm.Message
	// estimatedTokens is the estimated size of all messages.
	estimatedTokens int
	// measuredTokens is the provider's count at the last reply, including the system
	// prompt and tools. estimateAtMeasurement was estimatedTokens at that time.
	measuredTokens        int
	estimateAtMeasurement int
	// overflowLimits maps a model name to the token limit inferred from an overflow error.
	overflowLimits map[string]int
}

// NewHistory returns a history that starts with the given messages.
func NewHistory(messages []*llm.Message) *History {
	h := &History{overflowLimits: map[string]int{}}
	h.appendMessages(messages...)
	return h
}

// Messages returns the conversation so far.
func (h *History) Messages() []*llm.Message { return slices.Clip(h.messages) }

func (h *History) appendMessages(messages ...*llm.Message) {
	h.messages = append(h.messages, messages...)
	h.estimatedTokens += estimateTokens(messages...)
}

func (h *History) appendReply(reply *llm.Reply) {
	h.appendMessages(reply.Message)
	if reply.Usage != (llm.Usage{}) && !reply.Indirect {
		h.measuredTokens = reply.Usage.Total()
		h.estimateAtMeasurement = h.estimatedTokens
	}
}

func (h *History) replaceMessages(messages []*llm.Message) {
	*h = History{overflowLimits: h.overflowLimits}
	h.appendMessages(messages...)
}

// InterruptedResultText is the result text of a call that was still running when its run ended.
const InterruptedResultText = "Interrupted: the run ended during this call. It may have taken effect; verify its effects before retrying."

// buildInterruptedResults returns a failed result for each call that a killed run left
// without one. Such calls are not executed again, since they may have taken effect.
func (h *History) buildInterruptedResults() []*llm.Message {
	lastReplyIndex := findLastReply(h.messages)
	if lastReplyIndex < 0 {
		return nil
	}
	var results []*llm.Message
	for _, call := range h.messages[lastReplyIndex].Calls() {
		if !slices.ContainsFunc(h.messages[lastReplyIndex:], func(m *llm.Message) bool { return m.Role == llm.Tool && m.CallID == call.ID }) {
			results = append(results, newResultMessage(call, tool.Result{Failed: true, Text: InterruptedResultText}))
		}
	}
	return results
}

func findLastReply(messages []*llm.Message) int {
	for i, message := range slices.Backward(messages) {
		if message.Role == llm.Assistant {
			return i
		}
	}
	return -1
}

func estimateTokens(messages ...*llm.Message) (tokenCount int) {
	for _, message := range messages {
		tokenCount += tokensPerMessage
		for _, block := range message.Blocks {
			tokenCount += len(block.Text) / bytesPerToken
			switch {
			case block.Call != nil:
				tokenCount += tokensPerMessage + len(block.Call.Args)/bytesPerToken
			case block.Media != nil:
				tokenCount += block.Media.Tokens()
			}
		}
	}
	return tokenCount
}

// formatTranscript formats messages as plain text for a summary request. Each item is
// clipped to maxItemBytes.
func formatTranscript(messages []*llm.Message, maxItemBytes int) string {
	var builder strings.Builder
	for _, message := range messages {
		label := string(message.Role)
		limit := maxItemBytes
		switch {
		case message.Role == llm.Tool && message.Failed:
			label = "failed"
		case message.Role == llm.Tool:
			label = "result"
		case message.Role == llm.User:
			// Unlike tool output, prompts and earlier summaries cannot be reproduced.
			limit *= 10
		}
		if text := message.Text(); !isBlank(text) {
			fmt.Fprintf(&builder, "[%s] %s\n", label, tool.Clip(text, limit))
		}
		for _, call := range message.Calls() {
			fmt.Fprintf(&builder, "[call] %s %s\n", call.Name, tool.Clip(call.Args, limit))
		}
	}
	return builder.String()
}
