package agent

import (
	"fmt"

	"github.com/errand/errand/llm"
)

// Note returns a user-role message that errand, not the user, wrote.
func Note(text string) *llm.Message {
	return &llm.Message{Role: llm.User, Blocks: llm.Blocks(text), Note: true}
}

func (l *Loop) queueNote(text string) { l.pendingMessages = append(l.pendingMessages, Note(text)) }

// recordStall counts an empty or truncated reply, and reports whether there are more
// than maxStalls in a row.
func (l *Loop) recordStall(maxStalls int) bool {
	l.stallCount++
	return l.stallCount > maxStalls
}

func (l *Loop) handleEmptyReply() error {
	if l.recordStall(1) {
		return Fail(DuringExecution, "the model returned an empty answer twice")
	}
	l.queueNote("Your reply was empty. Continue the task, or give your final answer.")
	return nil
}

// handleTruncatedReply raises the output limit if it can, and otherwise asks for
// a shorter reply. It runs none of the reply's calls: arguments that parse may
// still contain only part of a file.
func (l *Loop) handleTruncatedReply(reply *llm.Reply) error {
	const prefix = "Your reply reached the output limit"
	callResult := "Not run. " + prefix + ". Reduce the argument size: split a large file across multiple calls."
	reminder := prefix + " and was truncated. Resend a complete, shorter reply."
	wasRaised := l.Request.MaxTokens == 0 && l.raiseOutputLimit(reply.Usage.Output, l.estimateContextTokens())
	if wasRaised {
		reminder = prefix + ", which has been raised. Resend the complete reply."
		callResult = "Not run. " + reminder
	}
	calls := reply.Message.Calls()
	for _, call := range calls {
		l.emitToolCall(call)
		l.recordToolResult(call, Outcome{Failed: true, Text: callResult})
	}
	maxStalls := 3
	if len(calls) == 0 {
		maxStalls = 1
		l.queueNote(reminder)
	}
	if err := l.Budget.Exhausted(); err != nil || wasRaised || !l.recordStall(maxStalls) {
		return err
	}
	advice := "split the task, or use a model with a higher limit"
	if l.Request.MaxTokens > 0 || l.Model.MaxOutput == 0 {
		advice = "raise --max-tokens"
	}
	return Fail(DuringExecution, "the model's replies were repeatedly truncated at the output limit; %s", advice)
}

func (l *Loop) warnIfNearLimit(turnNumber int) {
	const warningTurnCount = 3
	if l.limitWarningSent || turnNumber == 1 {
		return
	}
	if remainingTurnCount := l.MaxTurns - turnNumber + 1; remainingTurnCount <= warningTurnCount {
		l.limitWarningSent = true
		l.queueNote(fmt.Sprintf("Remaining turns, including this one: %d. Complete the highest-priority work, and report what is incomplete.", remainingTurnCount))
	} else if limit := l.Budget.findNearLimit(); limit != "" {
		l.limitWarningSent = true
		l.queueNote(fmt.Sprintf("The %s budget is nearly exhausted. Complete the highest-priority work, and report what is incomplete.", limit))
	}
}
