package cli

import (
	"context"
	"sync"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/frontend/output"
)

// prepareRun starts the time budget and then resolves the flags, so that the time limit covers
// every wait for input. The returned context is canceled when that limit is reached.
func (a *app) prepareRun(ctx context.Context) (context.Context, errand.Options, error) {
	if a.flags.pickSession {
		return ctx, errand.Options{}, newUsageError("--resume requires a session ID outside the terminal UI; run errand sessions list to find one")
	}
	budget := agent.NewBudget(nil, agent.Limits{Time: a.flags.MaxTime})
	ctx, releaseBudget := budget.Bound(ctx)
	a.closers = append(a.closers, func() error { releaseBudget(); return nil })
	if a.flags.MaxTime > 0 {
		time.AfterFunc(a.flags.MaxTime+shutdownTimeout, func() {
			if budget.Spent().Requests > 0 {
				time.Sleep(finalizeTimeout)
			}
			a.deadlineMissed <- agent.FailureOf(ctx, ctx.Err())
		})
	}
	options, err := a.buildOptions()
	options.Budget = budget
	return ctx, options, err
}

// eventDisplay writes a run's events to stdout and stderr, serialized by outputMu.
type eventDisplay struct {
	*app
	// isStreaming is set if responses are streamed to stdout, so that stderr does not repeat them.
	isStreaming bool

	outputMu     sync.Mutex
	nextProgress time.Time
}

// startAgent creates an agent and prints its init message. The returned context is canceled if a write to stdout fails.
func (d *eventDisplay) startAgent(ctx context.Context, options errand.Options) (context.Context, *errand.Agent, error) {
	ctx, abort := context.WithCancelCause(ctx)
	options.Observe = func(event errand.Event) {
		if err := d.writeEvent(event); err != nil {
			abort(newOutputFailure(err))
		}
	}
	runner, err := errand.New(ctx, options)
	if err != nil {
		abort(err)
		return ctx, nil, err
	}
	d.closers = append(d.closers, runner.Close)
	info := runner.Info()
	d.result.SessionID = info.SessionID

	// Components started by errand.New, such as MCP servers, may already be emitting events.
	d.outputMu.Lock()
	defer d.outputMu.Unlock()
	_ = d.console.Init(info)
	if err := d.printer.Init(info); err != nil {
		abort(newOutputFailure(err))
	}
	return ctx, runner, context.Cause(ctx)
}

func (d *eventDisplay) writeEvent(event errand.Event) error {
	d.outputMu.Lock()
	defer d.outputMu.Unlock()
	if _, isText := event.(errand.TextDelta); isText && d.isStreaming {
		d.console.Clear()
		return d.printer.Event(event)
	}
	err := d.printer.Event(event)
	_ = d.console.Event(event)
	d.logProgress(event)
	return err
}

// logProgress periodically logs progress notices if stderr has no status line, so that a long download does not appear to hang.
func (d *eventDisplay) logProgress(event errand.Event) {
	const interval = 15 * time.Second
	if notice, ok := event.(errand.Notice); ok && notice.Kind == agent.Progress && d.console.Width == 0 && !time.Now().Before(d.nextProgress) {
		d.nextProgress = time.Now().Add(interval)
		d.console.Warn(notice.Text)
	}
}

func (a *app) newPrinter() output.Printer {
	stdout := a.withWriteDeadline(a.stdout)
	lines := output.NewLines(stdout)
	switch a.flags.outputFormat {
	case "json":
		return output.JSON{Lines: lines}
	case "events":
		return output.NewInitFirstPrinter(output.Events{Lines: lines})
	case "stream-json":
		return output.NewInitFirstPrinter(a.newStreamJSONPrinter(lines))
	}
	inCI := a.getenv("GITHUB_ACTIONS")+a.getenv("TF_BUILD")+a.getenv("TEAMCITY_VERSION") != ""
	return output.Text{W: stdout, InCI: inCI}
}

func (a *app) newStreamJSONPrinter(lines *output.Lines) *output.StreamJSON {
	return &output.StreamJSON{Lines: lines, Partial: a.flags.includePartial, ReplayUser: a.flags.replayUser}
}
