package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/errand/errand/llm"
)

// Failure describes why a run did not succeed. The exit code, the result's subtype and
// the fatal line all derive from it; a nil Failure means success.
type Failure struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	// Step names the step that timed out, for StartupTimeout.
	Step string `json:"step,omitempty"`
	// RetryAt is the earliest time to retry, for RateLimited.
	RetryAt time.Time `json:"retry_at,omitzero"`
	// Signal is the number of the signal, for Interrupted.
	Signal int `json:"-"`
	// Cause is the underlying error, if any, for errors.Is and errors.As.
	Cause error `json:"-"`
}

// Reason is the machine-readable cause of a failure.
type Reason string

// Reasons that are their own subtype.
const (
	DuringExecution  Reason = "error_during_execution"
	MaxTurns         Reason = "error_max_turns"
	StructuredOutput Reason = "error_structured_output"
	BadUsage         Reason = "error_usage"
	PromptBlocked    Reason = "prompt_blocked"
	MaxCost          Reason = "error_max_budget_usd"
	MaxTime          Reason = "error_max_time"
	OverBudget       Reason = "error_budget"
	CheckFailed      Reason = "error_check_failed"
	Blocked          Reason = "error_blocked"
	RateLimited      Reason = "error_rate_limited"
	Interrupted      Reason = "interrupted"
)

// Reasons whose subtype is DuringExecution.
const (
	NotAuthenticated   Reason = "not_authenticated"
	AccessDenied       Reason = "access_denied"
	NoModels           Reason = "no_models"
	InvalidConfig      Reason = "invalid_config"
	NetworkUnreachable Reason = "network_unreachable"
	StartupTimeout     Reason = "startup_timeout"
	ProviderError      Reason = "provider_error"
	Internal           Reason = "internal"
)

// Fail returns a Failure with a formatted message. The first error in args becomes its Cause.
func Fail(reason Reason, format string, args ...any) *Failure {
	failure := &Failure{Reason: reason, Message: fmt.Sprintf(format, args...)}
	for _, arg := range args {
		if cause, ok := arg.(error); ok && failure.Cause == nil {
			failure.Cause = cause
		}
	}
	return failure
}

func (f *Failure) Unwrap() error { return f.Cause }
func (f *Failure) Error() string { return f.Message }

// Subtype is the subtype of the run's result.
func (f *Failure) Subtype() string {
	if f == nil {
		return "success"
	}
	switch f.Reason {
	case NotAuthenticated, AccessDenied, NoModels, InvalidConfig, NetworkUnreachable, StartupTimeout, ProviderError, Internal:
		return string(DuringExecution)
	}
	return string(f.Reason)
}

// ExitCode returns the process exit code for f, which may be nil.
func (f *Failure) ExitCode() int {
	const (
		sigint   = 2
		tempFail = 75 // EX_TEMPFAIL
	)
	if f == nil {
		return 0
	}
	switch f.Reason {
	case BadUsage, PromptBlocked:
		return 2
	case MaxCost, MaxTime, OverBudget:
		return 3
	case CheckFailed:
		return 4
	case Blocked:
		return 5
	case RateLimited:
		return tempFail
	case Interrupted:
		return 128 + cmp.Or(f.Signal, sigint)
	}
	return 1
}

// FailureOf converts err to a Failure, or returns nil for nil. If ctx is done, its
// cause replaces err, which is then only a consequence of the cancellation.
func FailureOf(ctx context.Context, err error) *Failure {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure
	}
	if requestErr, ok := errors.AsType[*llm.Error](err); ok {
		return newProviderFailure(requestErr, err.Error())
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return Fail(MaxTime, "the context deadline was exceeded")
	case ctx.Err() != nil:
		return Fail(Interrupted, "interrupted")
	}
	return Fail(Internal, "%v", err)
}

func newProviderFailure(requestErr *llm.Error, message string) *Failure {
	failure := &Failure{Reason: ProviderError, Message: message, Cause: requestErr}
	switch {
	case requestErr.Kind == llm.RateLimited, requestErr.Retryable() && requestErr.RetryAfter > maxRetryDelay:
		failure.Reason = RateLimited
		failure.RetryAt = time.Now().Add(cmp.Or(requestErr.RetryAfter, maxRetryDelay)).UTC().Round(time.Second)
	case requestErr.Kind == llm.Unauthenticated:
		failure.Reason = NotAuthenticated
	case requestErr.Kind == llm.Forbidden:
		failure.Reason = AccessDenied
	case requestErr.Kind == llm.Unreachable:
		failure.Reason = NetworkUnreachable
	}
	return failure
}
