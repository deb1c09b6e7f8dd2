package llm

import (
	"fmt"
	"time"
)

// ErrorKind classifies an error by how the caller can recover from it.
type ErrorKind string

// The error kinds.
const (
	// Transient covers overload, server errors, and truncated or stalled streams.
	Transient ErrorKind = "transient"
	// RateLimited means that the request can be retried after a delay.
	RateLimited ErrorKind = "rate_limited"
	// Unreachable means that no connection could be made.
	Unreachable ErrorKind = "unreachable"
	// Overflow means that the request exceeds the context window or a size limit.
	Overflow ErrorKind = "overflow"
	// StaleReasoning means that the history must be resent without its reasoning blocks.
	StaleReasoning ErrorKind = "stale_reasoning"
	// InvalidMedia means that an image or a document in the request was rejected.
	InvalidMedia ErrorKind = "invalid_media"
	// Unauthenticated means that the API key is missing or invalid.
	Unauthenticated ErrorKind = "unauthenticated"
	// Forbidden means that the account lacks permission or has exhausted its quota.
	Forbidden ErrorKind = "forbidden"
	// Rejected covers all other errors that are not retryable.
	Rejected ErrorKind = "rejected"
)

// Error is a failed request.
type Error struct {
	Kind    ErrorKind
	Message string
	// Status is the HTTP status, or zero if there was none.
	Status int
	// ModelNotFound is set if the model does not exist or the account cannot use it.
	ModelNotFound bool
	// RetryAfter is the retry delay that the provider requested, or zero.
	RetryAfter time.Duration
	// Usage is the reported or estimated usage up to the point of failure.
	Usage Usage
}

func (e *Error) Error() string {
	if e.Status == 0 {
		return e.Message
	}
	return fmt.Sprintf("HTTP %d: %s", e.Status, e.Message)
}

// Retryable reports whether the same request could succeed later.
func (e *Error) Retryable() bool {
	return e.Kind == Transient || e.Kind == RateLimited || e.Kind == Unreachable
}

// Abandoned wraps the context's error for a canceled request, and holds the usage up to
// the cancellation.
type Abandoned struct {
	Err   error
	Usage Usage
}

func (e *Abandoned) Error() string { return e.Err.Error() }
func (e *Abandoned) Unwrap() error { return e.Err }
