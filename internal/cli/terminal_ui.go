package cli

import (
	"context"
	"io"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/frontend/output"
	"github.com/errand/errand/internal/frontend/tui"
	"github.com/errand/errand/internal/model/catalog"
	"github.com/errand/errand/internal/session"
)

// runTerminalUI runs the terminal UI. A normal exit is a success, regardless of the last prompt's result.
func (a *app) runTerminalUI(ctx context.Context, promptArgs []string) error {
	if a.getenv("TERM") == "dumb" {
		return a.runChat(ctx, promptArgs)
	}
	a.printer = output.Text{W: io.Discard} // The UI renders responses, but --transcript requires a printer.
	options, err := a.buildOptions()
	if err != nil {
		return err
	}
	options.Observe = func(event errand.Event) { _ = a.printer.Event(event) }

	// Settings warnings are not printed here, because the agent emits them as events that the UI renders.
	c, err := resolveEffectiveConfig(options)
	if err != nil {
		return err
	}
	// The budget is shared by all sessions of the process, so that /clear does not reset the limits.
	options.Dir = c.Dir
	options.Budget = agent.NewBudget(nil, c.Budget.ToBudgetLimits(options.MaxCost, options.MaxTime))
	t := &tui.Terminal{
		In: a.stdin, Out: a.stdout, Color: a.getenv("NO_COLOR") == "", Options: options,
		InitialPrompt: errand.Prompt{Text: strings.Join(promptArgs, " "), Files: a.flags.files},
		Store:         c.Dirs, OnAgentStart: func(info errand.Info) { _ = a.printer.Init(info) },
		Resolver: func() (*catalog.Resolver, error) {
			latestConfig, err := resolveEffectiveConfig(options)
			if err != nil {
				return nil, err
			}
			return latestConfig.Resolver(), nil
		},
	}
	t.UntrustedSettings, t.OnTrustDecision = buildTrustPrompt(c)
	if a.flags.pickSession {
		t.Sessions, err = listResumableSessions(session.Store{Dir: c.Dirs.State}, c.Dir)
		if err != nil {
			return err
		}
	}
	// By default, SIGQUIT would terminate errand with the terminal in raw mode.
	quitCtx, stopSignals := signal.NotifyContext(ctx, syscall.SIGQUIT)
	defer stopSignals()
	a.closers = append(a.closers, t.Close)
	lastResult, err := t.Run(quitCtx)
	a.result = lastResult.With(nil)
	if quitCtx.Err() != nil && ctx.Err() == nil {
		return newSignalFailure(syscall.SIGQUIT)
	}
	return err
}

// listResumableSessions returns the latest sessions in cwd, followed by those of other directories.
func listResumableSessions(store session.Store, cwd string) ([]session.Summary, error) {
	const limit = 100
	inCwd, err := store.List(cwd, limit)
	if err != nil {
		return nil, err
	}
	allSessions, err := store.List("", limit)
	if err == nil && len(allSessions) == 0 {
		err = newUsageError("no resumable session found; omit --resume to start a new session")
	}
	inOtherDirs := slices.DeleteFunc(allSessions, func(s session.Summary) bool {
		return slices.ContainsFunc(inCwd, func(listedSessions session.Summary) bool { return listedSessions.ID == s.ID })
	})
	return append(inCwd, inOtherDirs...), err
}
