package hook

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/tool"
)

// Dispatcher fires the hook events of one conversation, and converts their outcomes to
// errors, warnings and feedback. It is safe for concurrent use.
type Dispatcher struct {
	*Runner
	// AddCommonFields sets the input fields that describe the session and the conversation.
	AddCommonFields func(*Input)
	Mask            func(string) string
	Warn            func(string)

	hasHalted atomic.Bool
}

// Fire runs the hooks for in.Event. It returns an error if a hook ends the run.
func (d *Dispatcher) Fire(ctx context.Context, in Input) (Outcome, error) {
	if !d.HasHooks(in.Event) {
		return Outcome{}, nil
	}
	d.AddCommonFields(&in)
	outcome := d.Run(ctx, in)
	for _, note := range outcome.Notes {
		d.Warn(note)
	}
	if outcome.Halt {
		d.hasHalted.Store(true)
		return outcome, agent.Fail(agent.DuringExecution, "a %s hook ended the run: %s", in.Event, cmp.Or(outcome.HaltReason, "no reason specified"))
	}
	return outcome, nil
}

// HasHalted reports whether a hook has ended the run.
func (d *Dispatcher) HasHalted() bool { return d.hasHalted.Load() }

// HasPromptHooks reports whether a hook runs during a prompt, where it may change files.
func (d *Dispatcher) HasPromptHooks() bool {
	return slices.ContainsFunc([]Event{UserPromptSubmit, PreToolUse, PostToolUse, PostToolUseFailure, Stop, SubagentStop}, d.HasHooks)
}

// SubmitPrompt fires UserPromptSubmit, and returns the context that the hooks add for the model.
func (d *Dispatcher) SubmitPrompt(ctx context.Context, prompt string) (addedContext string, err error) {
	outcome, err := d.Fire(ctx, Input{Event: UserPromptSubmit, Prompt: prompt})
	if outcome.Blocked || err != nil {
		return "", agent.Fail(agent.PromptBlocked, "a hook blocked the prompt: %s", cmp.Or(outcome.Reason, outcome.HaltReason))
	}
	return outcome.Context, nil
}

// FinishToolCall fires PostToolUse, or PostToolUseFailure if result has failed or callErr is set.
// newInput describes the call. The returned notes are to be appended to the tool's result.
func (d *Dispatcher) FinishToolCall(ctx context.Context, newInput func(Event) Input, result tool.Result, callErr error) (notes []string, err error) {
	event := PostToolUse
	if callErr != nil || result.Failed {
		event = PostToolUseFailure
	}
	if !d.HasHooks(event) {
		return nil, nil
	}
	if callErr != nil {
		result.Text += callErr.Error()
	}
	in := newInput(event)
	if event == PostToolUse {
		in.ToolResponse, _ = json.Marshal(d.Mask(result.Text)) // a string always encodes
	} else {
		in.Error = d.Mask(result.Text)
	}
	outcome, err := d.Fire(ctx, in)
	if outcome.Blocked {
		d.Warn(fmt.Sprintf("a %s hook returned a blocking error: %s", event, outcome.Reason))
		notes = append(notes, "Hook feedback: "+outcome.Reason)
	}
	return append(notes, outcome.Context), err
}

// NewStopReviewer returns an [agent.Loop] review function for one prompt. It fires event,
// which is Stop or SubagentStop, and fails after MaxStopBlocks rejections.
func (d *Dispatcher) NewStopReviewer(event Event) func(context.Context, string) (agent.ReviewFeedback, error) {
	blockCount := 0
	return func(ctx context.Context, answer string) (agent.ReviewFeedback, error) {
		outcome, _ := d.Fire(ctx, Input{Event: event, LastAssistantMessage: d.Mask(answer), StopHookActive: blockCount > 0})
		// A halt is not an error here, because the model is stopping anyway.
		if outcome.Halt || !outcome.Blocked {
			return agent.ReviewFeedback{}, nil
		}
		blockCount++
		if blockCount > MaxStopBlocks {
			return agent.ReviewFeedback{}, agent.Fail(agent.DuringExecution, "a %s hook still rejects the answer after %d retries: %s", event, MaxStopBlocks, outcome.Reason)
		}
		d.Warn("a " + string(event) + " hook rejected the answer: " + outcome.Reason)
		return agent.ReviewFeedback{Messages: []*llm.Message{agent.Note(d.Mask("A hook reported that the task is incomplete: " + outcome.Reason))}}, nil
	}
}

// AllowCompaction fires PreCompact, and reports whether compaction may proceed.
func (d *Dispatcher) AllowCompaction(ctx context.Context) bool {
	outcome, err := d.Fire(ctx, Input{Event: PreCompact, Trigger: "auto"})
	if outcome.Blocked {
		d.Warn("a hook blocked compaction: " + outcome.Reason)
	}
	return !outcome.Blocked && err == nil
}
