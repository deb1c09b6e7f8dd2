package errand

import (
	"context"
	"encoding/json"
	"time"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/session"
	"github.com/errand/errand/llm"
)

// The values of Result.Stdin.
const (
	stdinNone   = "none"
	stdinRead   = "read"
	stdinLate   = "late"
	stdinSilent = "silent"
)

// Result is the outcome of a prompt. Its JSON encoding is the result line of the JSON output formats.
type Result struct {
	// Subtype, IsError, ExitCode, Errors and RetryAt are all derived from the
	// failure that [Result.Failure] returns.
	Subtype  string `json:"subtype"`
	IsError  bool   `json:"is_error"`
	ExitCode int    `json:"exit_code"`
	// Text is the model's final answer. It never contains errand's error message.
	Text string `json:"result"`
	// SessionID identifies the session for [Options.Resume].
	SessionID string `json:"session_id"`
	// StopReason is the stop reason of the last reply.
	StopReason llm.StopReason `json:"stop_reason"`

	// Turns counts the replies in the main conversation.
	Turns int `json:"num_turns"`
	// DurationMS is the prompt's wall-clock time, and APIDurationMS the time spent in model requests.
	DurationMS    int64 `json:"duration_ms"`
	APIDurationMS int64 `json:"duration_api_ms"`
	// Usage covers this prompt, while ModelUsage and CostUSD are cumulative for
	// the agent. All include subagents, the advisor and compaction.
	Usage      llm.Usage             `json:"usage"`
	ModelUsage map[string]ModelUsage `json:"modelUsage"`
	// CostUSD is nil if the price of a model is unknown.
	CostUSD *float64 `json:"total_cost_usd"`

	// Denials lists the calls that were denied.
	Denials []agent.Denial `json:"permission_denials"`
	// Stdin is the state of the piped input: "none", "read", "late" if [Prompt.LatePiped]
	// delivered, or "silent" if it was still pending.
	Stdin string `json:"stdin"`

	// Errors holds the failure's message.
	Errors []string `json:"errors,omitempty"`
	// RetryAt is the time after which a retry may succeed, if it is known.
	RetryAt time.Time `json:"retry_at,omitzero"`
	// StructuredOutput is the value that matches [Options.JSONSchema]. It is nil after a failure.
	StructuredOutput json.RawMessage `json:"structured_output,omitempty"`
	// FilesChanged lists the files that this prompt changed, relative to the workspace root.
	FilesChanged []string `json:"files_changed,omitempty"`
	// TestsChanged lists the test files among FilesChanged. It is set only if there are checks.
	TestsChanged []string `json:"tests_changed,omitempty"`
	// Branch is the git branch that contains the changes of [Options.Worktree].
	Branch string `json:"branch,omitempty"`
	// LeftOut lists the changed files that the patch or the branch omits, such as those that contain a secret.
	LeftOut []string `json:"left_out,omitempty"`
	// Checks holds the results of the last round of [Options.Checks].
	Checks []Check `json:"checks,omitempty"`
	// Intent is [Options.Intent].
	Intent string `json:"intent,omitempty"`

	failure *agent.Failure
}

// ModelUsage is the cumulative usage and cost of one model, with that model's limits.
type ModelUsage struct {
	InputTokens      int      `json:"inputTokens"`
	OutputTokens     int      `json:"outputTokens"`
	CacheReadTokens  int      `json:"cacheReadInputTokens"`
	CacheWriteTokens int      `json:"cacheCreationInputTokens"`
	CostUSD          *float64 `json:"costUSD"`
	ContextWindow    int      `json:"contextWindow"`
	MaxOutputTokens  int      `json:"maxOutputTokens"`
}

// Check is the last result of one command of [Options.Checks].
type Check struct {
	Command  string `json:"command"`
	ExitCode int    `json:"exit_code"`
	// FilesChanged lists the changed files that are arguments or configuration of the command.
	FilesChanged []string `json:"files_changed,omitempty"`
}

// Failed returns the result of a run that failed to start with err, such as an error from [New].
func Failed(ctx context.Context, err error) Result {
	result := Result{ModelUsage: map[string]ModelUsage{}, CostUSD: new(0.0), Denials: []agent.Denial{}, Stdin: stdinNone}
	return result.With(agent.FailureOf(ctx, err))
}

// With returns a copy of r whose outcome is failure. A nil failure means success.
func (r Result) With(failure *agent.Failure) Result {
	r.failure = failure
	r.Subtype = failure.Subtype()
	r.ExitCode = failure.ExitCode()
	r.IsError = failure != nil
	r.Errors = nil
	r.RetryAt = time.Time{}
	if failure != nil {
		r.Errors = []string{failure.Message}
		r.RetryAt = failure.RetryAt
	}
	return r
}

// Failure returns the reason why the prompt failed, or nil if it succeeded.
func (r Result) Failure() *agent.Failure { return r.failure }

// Err returns [Result.Failure] as an error, or nil if the prompt succeeded.
func (r Result) Err() error {
	if r.failure == nil {
		return nil
	}
	return r.failure
}

// setSpending sets the usage of the prompt, and the agent's total usage and cost.
func (r *Result) setSpending(promptSpending, totalSpending agent.Spending) {
	r.Usage = promptSpending.Usage
	r.APIDurationMS = promptSpending.APITime.Milliseconds()
	r.CostUSD = toOptionalCost(totalSpending.CostUSD, totalSpending.Unpriced)
	r.ModelUsage = make(map[string]ModelUsage, len(totalSpending.ByModel))
	for name, spending := range totalSpending.ByModel {
		r.ModelUsage[name] = ModelUsage{
			InputTokens: spending.Usage.Input, OutputTokens: spending.Usage.Output,
			CacheReadTokens: spending.Usage.CacheRead, CacheWriteTokens: spending.Usage.CacheWrite,
			CostUSD:       toOptionalCost(spending.CostUSD, spending.Unpriced),
			ContextWindow: spending.Model.Window, MaxOutputTokens: spending.Model.MaxOutput,
		}
	}
}

// toSessionOutcome returns the fields of r that the session stores.
func (r Result) toSessionOutcome() session.Outcome {
	outcome := session.Outcome{Subtype: r.Subtype, ExitCode: r.ExitCode, Errors: r.Errors, CostUSD: r.CostUSD, FilesChanged: r.FilesChanged, Answer: r.Text}
	for _, check := range r.Checks {
		outcome.Checks = append(outcome.Checks, session.Check{Command: check.Command, ExitCode: check.ExitCode})
	}
	return outcome
}

func toOptionalCost(cost float64, isUnpriced bool) *float64 {
	if isUnpriced {
		return nil
	}
	return &cost
}
