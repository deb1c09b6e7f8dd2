package verification

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/prompt/structured"
	"github.com/errand/errand/llm"
)

// Reviewer decides whether an answer ends a prompt. Feedback with messages continues the
// loop, and an error fails the prompt.
type Reviewer = func(ctx context.Context, answer string) (agent.ReviewFeedback, error)

// ChainReviewers returns a Reviewer that calls reviewers in order, and stops at the first feedback or error.
func ChainReviewers(reviewers ...Reviewer) Reviewer {
	return func(ctx context.Context, answer string) (agent.ReviewFeedback, error) {
		for _, reviewAnswer := range reviewers {
			feedback, err := reviewAnswer(ctx, answer)
			if len(feedback.Messages) > 0 || err != nil {
				return feedback, err
			}
		}
		return agent.ReviewFeedback{}, nil
	}
}

// NewFeedback returns feedback that sends text to the model. The caller must mask secrets in text.
func NewFeedback(text string) agent.ReviewFeedback {
	return agent.ReviewFeedback{Messages: []*llm.Message{agent.Note(text)}}
}

// NewDenialReviewer returns a Reviewer that asks the model, at most once, to confirm that the
// task is complete if needsConfirmation reports true. It prevents exit code 0 for an answer
// that only explains a denied call.
func NewDenialReviewer(needsConfirmation func() bool) Reviewer {
	hasAsked := false
	return func(context.Context, string) (agent.ReviewFeedback, error) {
		if hasAsked || !needsConfirmation() {
			return agent.ReviewFeedback{}, nil
		}
		hasAsked = true
		feedback := NewFeedback("A tool call was denied. If the task is incomplete as a result, call GiveUp. If it is complete, reply OK.")
		feedback.ConfirmationOnly = true
		return feedback, nil
	}
}

// SchemaReviewer validates the answers to one prompt against a JSON Schema.
type SchemaReviewer struct {
	// Schema is nil if every answer is valid.
	Schema *structured.Schema
	Mask   func(string) string

	value       json.RawMessage
	repairCount int
}

// Value returns the JSON value of the last reviewed answer, if it was valid.
func (s *SchemaReviewer) Value() json.RawMessage { return s.value }

// Review is a [Reviewer] that requests a limited number of repairs of an invalid answer.
func (s *SchemaReviewer) Review(_ context.Context, answer string) (feedback agent.ReviewFeedback, err error) {
	const maxRepairs = 3
	if s.Schema == nil {
		return feedback, nil
	}
	s.value, err = s.Schema.Extract(s.Mask(answer))
	if err == nil {
		return feedback, nil
	}
	s.repairCount++
	if s.repairCount > maxRepairs {
		return feedback, agent.Fail(agent.StructuredOutput, "the answer does not match the schema after %d repairs: %v", maxRepairs, err)
	}
	return NewFeedback(s.Mask(fmt.Sprintf("That reply does not match the JSON Schema: %v\nReply again with only the JSON value.", err))), nil
}
