// Package agent implements the agent loop: it requests a reply, executes the reply's
// tool calls, and repeats until the model answers. Permissions, hooks, storage and
// output are injected as functions.
package agent

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/errand/errand/llm"
)

// Loop runs one prompt on a conversation.
type Loop struct {
	*Client
	// Summarizer is the model for compaction summaries. If nil, Client.Model is used.
	Summarizer *llm.Model
	// Request is the template for each request; the loop sets Messages.
	Request  llm.Request
	History  *History
	MaxTurns int

	// Dispatch prepares a Job for a call. It must have no side effects, since it may be
	// called twice for one call.
	Dispatch func(llm.Call) Job
	// PollMessages, if set, returns the messages that have arrived since its previous call.
	PollMessages func(context.Context) ([]*llm.Message, error)
	// Review, if set, is called with each answer and may return feedback that continues the loop.
	Review func(ctx context.Context, answer string) (ReviewFeedback, error)
	// AllowCompaction, if set, is called before a compaction and blocks it by returning false.
	AllowCompaction func(context.Context) bool
	// OffloadMessage, if set, returns a pinned message with its large content moved to a file, or
	// the message unchanged. It is called only if pinned messages fill the context window.
	OffloadMessage func(*llm.Message) *llm.Message
	// Evictor, if set, lets compaction remove pinned messages that can be loaded again.
	Evictor Evictor

	// prompt holds the messages passed to Run, and pendingMessages those to add at the next turn.
	prompt           []*llm.Message
	pendingMessages  []*llm.Message
	detector         loopDetector
	limitWarningSent bool
	stallCount       int
	// compactedForRequest reports that an error of the current request led to a compaction.
	compactedForRequest bool
}

// ReviewFeedback is feedback that continues the loop after an answer. The zero value accepts the answer.
type ReviewFeedback struct {
	Messages []*llm.Message
	// ConfirmationOnly marks a request for confirmation: the previous answer is kept unless the model
	// calls a tool. The turn does not count toward MaxTurns.
	ConfirmationOnly bool
	// Restart removes the current prompt's unpinned messages from the history
	// before Messages are added. Earlier prompts' turns and pinned messages stay.
	Restart bool
}

// Answer is the result of Run. Its fields are also valid when Run returns an error.
type Answer struct {
	Text  string
	Stop  llm.StopReason
	Turns int
}

// Run appends prompt to the history and runs turns until the model answers or a limit is reached.
func (l *Loop) Run(ctx context.Context, prompt ...*llm.Message) (answer Answer, err error) {
	l.prompt = slices.Clone(prompt)
	l.pendingMessages = append(l.History.buildInterruptedResults(), prompt...)
	var feedback ReviewFeedback
	for {
		if err := l.startTurn(ctx, answer.Turns+1); err != nil {
			return answer, err
		}
		reply, err := l.requestReply(ctx)
		if err != nil {
			return answer, err
		}
		answer.Turns++
		answer.Stop = reply.Stop
		text := reply.Message.Answer()
		calls := reply.Message.Calls()

		switch {
		case reply.Stop == llm.StopRefusal:
			return answer, Fail(DuringExecution, "%s", describeRefusal(reply))
		case reply.Stop == llm.StopMaxTokens:
			err = l.handleTruncatedReply(reply)
		case len(calls) > 0:
			answer.Text = ""
			feedback = ReviewFeedback{}
			l.stallCount = 0
			err = l.runCalls(ctx, calls)
		case reply.Stop == llm.StopPause:
			l.queueNote("Go on.")
		case isBlank(text) && !feedback.ConfirmationOnly:
			err = l.handleEmptyReply()
		default:
			if !feedback.ConfirmationOnly {
				answer.Text = text
			}
			feedback, err = l.reviewAnswer(ctx, answer.Text)
			if len(feedback.Messages) == 0 {
				return answer, err
			}
		}
		if err != nil {
			return answer, err
		}
	}
}

// startTurn checks the limits, then appends the pending messages to the history.
func (l *Loop) startTurn(ctx context.Context, turnNumber int) error {
	if err := errors.Join(ctx.Err(), l.Budget.Exhausted()); err != nil {
		return err
	}
	if turnNumber > l.MaxTurns {
		return Fail(MaxTurns, "the limit of %d turns was reached; raise --max-turns", l.MaxTurns)
	}
	if l.PollMessages != nil {
		newMessages, err := l.PollMessages(ctx)
		if err != nil {
			return err
		}
		l.pendingMessages = append(l.pendingMessages, newMessages...)
	}
	l.warnIfNearLimit(turnNumber)
	l.History.appendMessages(l.pendingMessages...)
	l.Emit(TurnStart{Scope: l.Scope, Turn: turnNumber, Model: l.Model.Name, Input: l.pendingMessages})
	l.pendingMessages = nil
	return nil
}

// requestReply returns the next reply. After a recoverable error it changes the
// history and sends the request again.
func (l *Loop) requestReply(ctx context.Context) (*llm.Reply, error) {
	l.compactedForRequest = false
	l.enforceMediaLimits()
	if err := l.compactIfOverThreshold(ctx); err != nil {
		return nil, err
	}
	for {
		req := l.Request
		req.Messages = l.History.messages
		reply, err := l.sendWithRetries(ctx, &pendingRequest{
			Request: &req, inputTokens: l.estimateContextTokens(),
			onDelta: func(delta llm.Delta) {
				l.Emit(TextDelta{Scope: l.Scope, Text: delta.Text, Thinking: delta.Thinking})
			},
			isRecoverable: func(err *llm.Error) bool { return l.chooseRecovery(err) != recoverNothing },
		})
		if err == nil {
			l.recordReply(reply)
			return reply, nil
		}
		if err := l.recoverFromRequestError(ctx, err); err != nil {
			return nil, err
		}
	}
}

// recordReply appends reply to the history, except a refusal or an empty reply, which APIs reject as input.
func (l *Loop) recordReply(reply *llm.Reply) {
	message := reply.Message
	text := message.Text()
	if reply.Stop == llm.StopRefusal || isBlank(text) && len(message.Calls()) == 0 {
		return
	}
	if answer := message.Answer(); !isBlank(answer) {
		text = answer // Commentary is reported only in a message that has no answer.
	}
	l.History.appendReply(reply)
	l.Emit(AssistantMessage{Scope: l.Scope, Model: l.Model.Name, Text: text, Stop: reply.Stop, Usage: reply.Usage, Message: message})
}

func (l *Loop) reviewAnswer(ctx context.Context, answer string) (feedback ReviewFeedback, err error) {
	if l.Review != nil {
		feedback, err = l.Review(ctx, answer)
	}
	if feedback.ConfirmationOnly {
		l.MaxTurns++
	}
	if feedback.Restart {
		l.restartPrompt()
	}
	l.pendingMessages = append(l.pendingMessages, feedback.Messages...)
	l.stallCount = 0
	return feedback, err
}

// restartPrompt removes the unpinned messages that follow the start of the
// current prompt, and resets the count of repeated calls.
func (l *Loop) restartPrompt() {
	messages := l.History.messages
	start := max(slices.IndexFunc(messages, func(m *llm.Message) bool { return slices.Contains(l.prompt, m) }), 0)
	retainedMessages := slices.DeleteFunc(slices.Clone(messages[start:]), isUnpinned)
	l.replaceHistory("trim", slices.Concat(messages[:start], retainedMessages))
	l.detector = loopDetector{}
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
