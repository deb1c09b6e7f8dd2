package batch

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/frontend/output"
)

// resultSource is the origin of a task's result.
type resultSource int

const (
	sourceExecuted resultSource = iota
	// sourceSkipped is a success recorded by an earlier run.
	sourceSkipped
	sourceNotStarted
)

// ResultLabel contains the fields that an output line adds to a task's result.
type ResultLabel struct {
	ID         string `json:"id"`
	Skipped    bool   `json:"skipped,omitempty"`
	NotStarted bool   `json:"not_started,omitempty"`
}

// Tally aggregates task results into one outcome.
type Tally struct {
	Succeeded, Failed int

	firstID         string
	firstFailure    *agent.Failure
	hasMixedReasons bool
}

// Add counts the outcome of the task id. A nil failure is a success.
func (t *Tally) Add(id string, failure *agent.Failure) {
	if failure == nil {
		t.Succeeded++
		return
	}
	t.Failed++
	if t.firstFailure == nil {
		t.firstID = id
		t.firstFailure = failure
	}
	t.hasMixedReasons = t.hasMixedReasons || failure.Reason != t.firstFailure.Reason
}

// Err returns nil if no task failed. The error has the failed tasks' reason, and therefore their
// exit code, if they all have the same one.
func (t *Tally) Err() error {
	if t.firstFailure == nil {
		return nil
	}
	failure := *t.firstFailure
	failure.Message = fmt.Sprintf("%d of %d tasks did not succeed; the first is %q: %s", t.Failed, t.Failed+t.Succeeded, t.firstID, failure.Message)
	if t.hasMixedReasons {
		return agent.Fail(agent.DuringExecution, "%s", failure.Message)
	}
	return &failure
}

// progressReporter serializes the output of all tasks: result lines on stdout, and warnings and
// progress on stderr.
type progressReporter struct {
	lines     *output.Lines
	console   *output.Console
	budget    *agent.Budget
	taskCount int

	mu                            sync.Mutex
	tally                         Tally
	skippedCount, notStartedCount int
	// runningJobs maps the ID of each running task to its session ID.
	runningJobs                map[string]string
	finishedJobs, seenWarnings map[string]bool
	outputFailed               bool
}

// startTask marks the task id as running. It returns false if the task already has a result.
func (r *progressReporter) startTask(id, session string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.finishedJobs[id] {
		return false
	}
	r.runningJobs[id] = session
	r.drawProgress()
	return true
}

// reportCancellation prints a result for every unfinished job after ctx ends. A signal may
// terminate the process before all running tasks have committed their changes.
func (r *progressReporter) reportCancellation(ctx context.Context, jobs []plannedTask) {
	const gracePeriod = time.Second
	result := errand.Failed(ctx, ctx.Err())
	writeResults := func(isRunning bool, source resultSource) {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, j := range jobs {
			if session, ok := r.runningJobs[j.ID]; ok == isRunning {
				result := result
				result.SessionID = session
				_ = r.writeResultLocked(j.ID, result, source) // The batch has already failed.
			}
		}
	}
	if result.Failure().Reason == agent.Interrupted {
		time.AfterFunc(gracePeriod, func() { writeResults(true, sourceExecuted) })
	}
	writeResults(false, sourceNotStarted)
}

func (r *progressReporter) printWarning(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.console.Warn(text)
}

func (r *progressReporter) handleEvent(id string, event errand.Event) {
	var text string
	switch e := event.(type) {
	case errand.ToolCall:
		if r.console.Verbose {
			text = "> " + output.FormatToolCall(e.Name, e.Input)
		}
	case errand.ToolDenied:
		text = e.Message
	case errand.Retry:
		text = fmt.Sprintf("retry %d of %d in %s: %s", e.Attempt, e.MaxRetries, time.Duration(e.DelayMS)*time.Millisecond, e.Error)
	case errand.Notice:
		if e.Kind == agent.ModelSwitch || e.Kind == agent.Warning && r.markWarningSeen(e.Text) || e.Kind != agent.Progress && r.console.Verbose {
			text = e.Text
		}
	case errand.Usage:
		r.mu.Lock()
		defer r.mu.Unlock()
		r.drawProgress()
	}
	if text != "" {
		r.printWarning(id + ": " + text)
	}
}

// markWarningSeen records warning and reports whether it is new, so that a configuration warning
// is printed once per batch.
func (r *progressReporter) markWarningSeen(warning string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	isDuplicate := r.seenWarnings[warning]
	r.seenWarnings[warning] = true
	return !isDuplicate
}

func (r *progressReporter) writeResult(id string, result errand.Result, source resultSource) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.writeResultLocked(id, result, source)
}

// writeResultLocked prints the first result of the task id and ignores later ones. The caller must
// hold r.mu.
func (r *progressReporter) writeResultLocked(id string, result errand.Result, source resultSource) error {
	if r.finishedJobs[id] {
		return nil
	}
	r.finishedJobs[id] = true
	delete(r.runningJobs, id)
	r.tally.Add(id, result.Failure())
	switch source {
	case sourceSkipped:
		r.skippedCount++
	case sourceNotStarted:
		r.notStartedCount++
	case sourceExecuted:
		if result.IsError {
			r.console.Warn(id + " failed: " + result.Failure().Message)
		}
	}
	r.console.Clear()
	defer r.drawProgress()
	err := r.lines.Write(ResultLabel{ID: id, Skipped: source == sourceSkipped, NotStarted: source == sourceNotStarted}, output.NewResultLine(result))
	r.outputFailed = r.outputFailed || err != nil
	return err
}

func (r *progressReporter) drawProgress() {
	if r.console.Width == 0 {
		return
	}
	const width = 20
	done := r.tally.Succeeded + r.tally.Failed
	filledWidth := width * done / r.taskCount
	_ = r.console.Event(errand.Notice{Kind: agent.Progress, Text: fmt.Sprintf("%s%s %d/%d · %d running · %d failed · %s",
		strings.Repeat("█", filledWidth), strings.Repeat("░", width-filledWidth), done, r.taskCount, len(r.runningJobs), r.tally.Failed, r.formatSpending())})
}

func (r *progressReporter) formatSpending() string {
	spending := r.budget.Spent()
	text := fmt.Sprintf("%.1fk tokens", float64(spending.Usage.Total())/1000)
	if !spending.Unpriced {
		text += fmt.Sprintf(", $%.2f", spending.CostUSD)
	}
	return text
}

func (r *progressReporter) printSummary(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.console.Clear()
	var skippedSuffix string
	if r.skippedCount > 0 {
		skippedSuffix = fmt.Sprintf(" (%d in a previous run)", r.skippedCount)
	}
	r.console.Warn(fmt.Sprintf("%d succeeded%s, %d failed, %d not started; %s",
		r.tally.Succeeded, skippedSuffix, r.tally.Failed-r.notStartedCount, r.notStartedCount, r.formatSpending()))
	if r.tally.Failed == 0 && !r.outputFailed {
		return nil
	}
	return cmp.Or(context.Cause(ctx), r.tally.Err())
}
