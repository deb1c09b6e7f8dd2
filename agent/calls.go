package agent

import (
	"cmp"
	"context"

	"github.com/errand/errand/llm"
	"github.com/errand/errand/tool"
)

const maxConcurrentCalls = 16

// Job is a prepared tool call. Its Run function checks permissions and executes it.
type Job struct {
	// Concurrent allows the job to run in parallel with adjacent concurrent jobs of the same reply.
	Concurrent bool
	Run        func(context.Context) Outcome
}

// Outcome is the result of a Job.
type Outcome struct {
	tool.Result
	Denial *Denial
	// End, if set, ends the run after every call of the reply has a result.
	End error
}

// runCalls appends a result for every call, in order, even after an error, because
// APIs reject a history that contains a call without a result.
func (l *Loop) runCalls(ctx context.Context, calls []llm.Call) (endErr error) {
	type runningJob struct {
		call    llm.Call
		outcome chan Outcome
	}
	var runningJobs []runningJob
	completeJob := func(call llm.Call, outcome Outcome) {
		l.recordToolResult(call, outcome)
		endErr = cmp.Or(endErr, outcome.End, l.detectLoop(call, outcome.Text))
	}
	waitForJobs := func(maxRunning int) {
		for ; len(runningJobs) > maxRunning; runningJobs = runningJobs[1:] {
			completeJob(runningJobs[0].call, <-runningJobs[0].outcome)
		}
	}

	for _, call := range calls {
		job := l.Dispatch(call)
		isConcurrent := job.Concurrent && len(calls) > 1
		if isConcurrent {
			waitForJobs(maxConcurrentCalls - 1)
		} else if len(runningJobs) > 0 {
			waitForJobs(0)
			job = l.Dispatch(call) // the completed jobs may have changed its permission decision
		}
		l.emitToolCall(call)
		endErr = cmp.Or(endErr, context.Cause(ctx))
		if endErr == nil {
			endErr = l.Budget.chargeToolCall()
		}
		switch {
		case endErr != nil:
			waitForJobs(0)
			l.recordToolResult(call, Outcome{Failed: true, Text: "Not run: " + endErr.Error()})
		case isConcurrent:
			outcome := make(chan Outcome, 1)
			runningJobs = append(runningJobs, runningJob{call, outcome})
			go func() { outcome <- job.Run(ctx) }()
		default:
			completeJob(call, job.Run(ctx))
		}
	}
	waitForJobs(0)
	return endErr
}

func (l *Loop) emitToolCall(call llm.Call) {
	l.Emit(ToolCall{Scope: l.Scope, CallRef: CallRef{call.ID, call.Name}, Input: call.Input()})
}

func (l *Loop) recordToolResult(call llm.Call, outcome Outcome) {
	message := newResultMessage(call, outcome.Result)
	l.History.appendMessages(message)
	if outcome.Denial != nil {
		l.Emit(ToolDenied{Scope: l.Scope, Denial: *outcome.Denial})
	}
	l.Emit(ToolResult{
		Scope: l.Scope, CallRef: CallRef{call.ID, call.Name},
		Text: message.Text(), Failed: outcome.Failed, Diff: outcome.Diff, Denial: outcome.Denial, Message: message,
	})
}

func newResultMessage(call llm.Call, result tool.Result) *llm.Message {
	if isBlank(result.Text) && len(result.Media) == 0 {
		result.Text = "(no output)"
	}
	return &llm.Message{
		Role: llm.Tool, CallID: call.ID, CallName: call.Name, Failed: result.Failed,
		Blocks: llm.Blocks(result.Text, result.Media...),
	}
}
