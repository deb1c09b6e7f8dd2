package agent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/errand/errand/llm"
)

// recoveryAction is a change to the history that may make a rejected request succeed.
type recoveryAction int

const (
	recoverNothing recoveryAction = iota
	recoverByRemovingReasoning
	recoverByRemovingMedia
	recoverByCompacting
)

// chooseRecovery returns the action for requestErr, or recoverNothing if none applies.
func (l *Loop) chooseRecovery(requestErr *llm.Error) recoveryAction {
	isRejectedWith := func(statuses ...int) bool {
		return requestErr.Kind == llm.Rejected && slices.Contains(statuses, requestErr.Status)
	}
	media := l.listRemovableMedia()
	hasMedia := len(media) > 0
	hasUnsentMedia := hasMedia && media[len(media)-1].messageIndex > findLastReply(l.History.messages)
	isTooManyBytes := requestErr.Status == http.StatusRequestEntityTooLarge
	isOverflow := requestErr.Kind == llm.Overflow
	// Servers word an overflow in many ways, so the status and the size count as evidence too.
	mayBeOverflow := isRejectedWith(http.StatusRequestEntityTooLarge) || isRejectedWith(http.StatusBadRequest) && l.isNearWindow()
	switch {
	case requestErr.ModelNotFound:
		return recoverNothing
	case requestErr.Kind == llm.StaleReasoning && slices.ContainsFunc(l.History.messages, hasOrigin):
		return recoverByRemovingReasoning
	case hasMedia && (requestErr.Kind == llm.InvalidMedia || isTooManyBytes || isOverflow && !l.isNearWindow()):
		return recoverByRemovingMedia
	case hasUnsentMedia && isRejectedWith(http.StatusBadRequest, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity):
		return recoverByRemovingMedia
	case isOverflow, mayBeOverflow && !l.compactedForRequest:
		return recoverByCompacting
	}
	return recoverNothing
}

// isNearWindow reports whether the next request may exceed the context window,
// given that the estimate can be half of the real token count.
func (l *Loop) isNearWindow() bool {
	const assumedWindow = 32_000
	if l.Model.Window == 0 {
		return l.estimateContextTokens() >= assumedWindow/2
	}
	return l.estimateContextTokens() >= l.Model.Window/2
}

// recoverFromRequestError changes the history so that the request that failed
// with err may succeed. It returns nil if the caller should send the request again.
func (l *Loop) recoverFromRequestError(ctx context.Context, err error) error {
	requestErr, ok := errors.AsType[*llm.Error](err)
	if !ok {
		return err
	}
	switch l.chooseRecovery(requestErr) {
	case recoverByRemovingReasoning:
		l.replaceHistory("reasoning", l.History.messages)
	case recoverByRemovingMedia:
		l.removeOldestMedia(requestErr)
	case recoverByCompacting:
		return l.recoverFromOverflow(ctx, err, requestErr)
	case recoverNothing:
		if l.compactedForRequest {
			// Compaction did not help, so the size at which the request failed is not a limit.
			delete(l.History.overflowLimits, l.Model.Name)
		}
		return err
	}
	return nil
}

// recoverFromOverflow compacts the history after err, which wraps requestErr.
func (l *Loop) recoverFromOverflow(ctx context.Context, err error, requestErr *llm.Error) error {
	l.compactedForRequest = true
	cause := "a hook blocked compaction"
	if l.AllowCompaction == nil || l.AllowCompaction(ctx) {
		l.History.overflowLimits[l.Model.Name] = l.estimateContextTokens() * 9 / 10
		hasShrunk, compactErr := l.compactHistory(ctx)
		if hasShrunk || compactErr != nil {
			return compactErr
		}
		if l.removeOldestMedia(requestErr) {
			return nil
		}
		cause = "the prompt and instructions alone exceed the context window; shorten them or use a model with a larger window"
	}
	if requestErr.Kind == llm.Overflow {
		return fmt.Errorf("%w (%s)", err, cause)
	}
	delete(l.History.overflowLimits, l.Model.Name)
	if l.switchToFallback(ctx, requestErr.Error()) {
		return nil
	}
	return err
}

// offloadPinned applies OffloadMessage to the pinned messages, and reports whether the history shrank.
func (l *Loop) offloadPinned() bool {
	if l.OffloadMessage == nil {
		return false
	}
	messages := mapMessages(l.History.messages, func(m *llm.Message) *llm.Message {
		if !m.Pinned {
			return m
		}
		offloadedMessage := l.OffloadMessage(m)
		if i := slices.Index(l.prompt, m); i >= 0 {
			l.prompt[i] = offloadedMessage
		}
		return offloadedMessage
	})
	if estimateTokens(messages...) >= l.History.estimatedTokens {
		return false
	}
	l.replaceHistory("trim", messages)
	return true
}
