// Package tui implements the terminal UI. It renders inline: the conversation is printed to
// the terminal's scrollback, and only the bottom rows are redrawn.
//
// A [Terminal] is a synchronous loop that reads a prompt and runs it. It writes output through
// a transcript, and reads input through a screen, which wraps the bubbletea program.
package tui

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/model/catalog"
	"github.com/errand/errand/internal/session"
	"github.com/errand/errand/permission"
)

// Store persists API keys and user settings.
type Store interface {
	SaveKey(provider, key string) (path string, err error)
	SetUserSetting(key string, value any) error
}

// Terminal is an interactive session. The caller must set its fields, call Run once, and then call
// Close.
type Terminal struct {
	In, Out *os.File
	Color   bool
	// Options configure each agent. Options.Dir must be absolute.
	Options errand.Options
	// OnAgentStart is called each time an agent starts.
	OnAgentStart func(errand.Info)
	// InitialPrompt is submitted immediately if it has text. Otherwise its files are attached to the user's first
	// prompt.
	InitialPrompt errand.Prompt
	// Sessions, if not empty, are shown in a picker of sessions to resume.
	Sessions []session.Summary
	// UntrustedSettings lists the project settings that require trust, and OnTrustDecision is called
	// with the user's decision.
	UntrustedSettings []string
	OnTrustDecision   func(trusted bool) error

	Store Store
	// Resolver returns a model resolver that uses the currently stored API keys.
	Resolver func() (*catalog.Resolver, error)

	screen     *screen
	transcript *transcript
	// agent is nil until an agent starts successfully, and startErr is the most recent start-up error.
	agent      *errand.Agent
	startErr   error
	lastResult errand.Result
}

// Run reads and runs prompts until the user exits or ctx is canceled, and returns the last prompt's
// result. It restores the terminal state before it returns, including on panic.
func (t *Terminal) Run(ctx context.Context) (errand.Result, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	t.lastResult = errand.Failed(ctx, nil)
	t.screen = openScreen(t.In, t.Out, t.Options.Env, t.Color, stop)
	defer t.screen.close()
	// Restore the terminal as soon as ctx is canceled, without waiting for the run to stop.
	defer context.AfterFunc(ctx, t.screen.close)()

	t.transcript = &transcript{screen: t.screen, pendingCalls: map[string]string{}, promptedDiffs: map[string]string{}}
	observeEvent := t.Options.Observe
	t.Options.CanUseTool = t.canUseTool
	t.Options.Attended = true
	t.Options.Observe = func(event errand.Event) {
		observeEvent(event)
		t.transcript.handleEvent(event)
	}
	if t.runStartup(ctx) {
		t.runPromptLoop(ctx)
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, errQuit) {
		return t.lastResult, cause
	}
	return t.lastResult, t.startErr
}

// Close closes the agent and, if the session was saved, prints the command that resumes it.
func (t *Terminal) Close() error {
	if t.agent == nil {
		return nil
	}
	isResumable := len(t.agent.History()) > 0 && !t.Options.NoSessionPersistence
	id := t.agent.Info().SessionID
	err := t.agent.Close()
	if isResumable {
		t.screen.printRows("", t.screen.currentOptions().applyStyle(styleDim, "To resume: errand --resume "+sanitizeLine(id))) // not wrapped, so that it can be copied
	}
	return err
}

// runStartup prints the banner, shows the trust, resume and login dialogs as needed, and starts the
// agent. It reports whether the prompt loop should run.
func (t *Terminal) runStartup(ctx context.Context) bool {
	l := t.screen.currentOptions()
	t.screen.printRows(l.truncateRow(l.applyStyle(styleBold, "errand "+errand.Version) + l.applyStyle(styleDim, " · /help · "+sanitizeLine(t.Options.Dir))))
	t.refreshStatus()
	if !t.promptForTrust(ctx) || !t.selectSession(ctx) {
		return false
	}
	if t.ensureAgent(ctx) == nil {
		return true
	}
	if !needsAPIKey(t.startErr) {
		return false
	}
	t.transcript.printMessage(styleNormal, t.startErr.Error())
	t.printError(t.runLogin(ctx, ""))
	return true
}

func needsAPIKey(err error) bool {
	failure, ok := errors.AsType[*agent.Failure](err)
	return ok && (failure.Reason == agent.NoModels || failure.Reason == agent.NotAuthenticated)
}

func (t *Terminal) promptForTrust(ctx context.Context) bool {
	if len(t.UntrustedSettings) == 0 {
		return true
	}
	t.transcript.printMessage(styleNormal, "This project has settings that take effect only if you trust it:\n  "+strings.Join(t.UntrustedSettings, "\n  "))
	d := &dialog{kind: confirmDialog, title: "Trust this project?", options: []dialogOption{
		{"yes", "its hooks, servers and rules can then run code with your privileges"},
		{"no", "ignore these settings; run errand trust to enable them"},
	}}
	if !t.screen.showDialog(ctx, d) {
		return false
	}
	t.printError(t.OnTrustDecision(d.selectedIndex == 0))
	return true
}

func (t *Terminal) selectSession(ctx context.Context) bool {
	if len(t.Sessions) == 0 {
		return true
	}
	d := &dialog{title: "Resume which session?"}
	for _, s := range t.Sessions {
		details := []string{formatAge(time.Since(s.Updated))}
		if s.Status != "success" {
			details = append(details, s.Status)
		}
		details = append(details, s.ID[:min(len(s.ID), 8)])
		if s.Cwd != t.Options.Dir {
			details = append(details, s.Cwd)
		}
		d.options = append(d.options, dialogOption{sanitizeLine(s.Title), sanitizeLine(strings.Join(details, " · "))})
	}
	if !t.screen.showDialog(ctx, d) {
		return false
	}
	t.Options.Resume = t.Sessions[d.selectedIndex].ID
	return true
}

func formatAge(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return "just now"
	case d < time.Hour:
		return fmt.Sprintf("%dm ago", d/time.Minute)
	case d < day:
		return fmt.Sprintf("%dh ago", d/time.Hour)
	}
	return fmt.Sprintf("%dd ago", d/day)
}

// ensureAgent starts an agent if none is running, and prints the history of a resumed session.
func (t *Terminal) ensureAgent(ctx context.Context) error {
	if t.agent == nil && t.startAgent(ctx) == nil {
		prompts := t.transcript.replayHistory(t.agent.History())
		t.screen.updateModel(func(m *inputModel) { m.draft.history = append(prompts, m.draft.history...) })
	}
	return t.startErr
}

func (t *Terminal) startAgent(ctx context.Context) error {
	ctx, done := t.screen.startSpinner(ctx, "starting")
	defer done()
	t.agent, t.startErr = errand.New(ctx, t.Options)
	if t.startErr == nil {
		t.OnAgentStart(t.agent.Info())
	}
	t.refreshStatus()
	return t.startErr
}

// restartAgent replaces the agent with one that resumes the session with the ID resume, or starts a
// new session if resume is empty.
func (t *Terminal) restartAgent(ctx context.Context, resume string) error {
	o := &t.Options
	if t.agent != nil {
		if o.Worktree || o.Patch != "" || o.Record != "" || o.Replay != "" {
			return errors.New("cannot restart the agent when --worktree, --patch, --record or --replay is set; quit with /exit and run errand again")
		}
		t.printError(t.agent.Close())
	}
	o.Resume = resume
	o.Continue = false
	o.Fork = false
	o.SessionID = ""
	return t.startAgent(ctx)
}

// refreshStatus updates the status line and the command completions.
func (t *Terminal) refreshStatus() {
	var info errand.Info
	if t.agent != nil {
		info = t.agent.Info()
	}
	t.transcript.setAgentInfo(info, string(t.permissionMode()))
	commands := t.listCommandOptions()
	t.screen.updateModel(func(m *inputModel) { m.commands = commands })
}

func (t *Terminal) permissionMode() permission.Mode {
	if t.agent == nil {
		return t.Options.PermissionMode
	}
	mode, _ := permission.ParseMode(t.agent.Info().PermissionMode) // the agent reports only valid mode names
	return mode
}

func (t *Terminal) runPromptLoop(ctx context.Context) {
	if text := t.InitialPrompt.Text; strings.TrimSpace(text) != "" {
		t.screen.updateModel(func(m *inputModel) {
			m.queue = slices.Insert(m.queue, 0, text)
			m.draft.history = append(m.draft.history, text)
		})
	}
	for ctx.Err() == nil {
		text, ok := t.screen.readPrompt(ctx)
		if !ok {
			return
		}
		err := t.dispatchInput(ctx, text)
		if errors.Is(err, errQuit) {
			return
		}
		t.printError(err)
		t.refreshStatus()
	}
}

func (t *Terminal) runPrompt(ctx context.Context, text string) error {
	if err := t.ensureAgent(ctx); err != nil {
		return err
	}
	ctx, done := t.screen.startSpinner(ctx, "working")
	defer done()
	t.lastResult = t.agent.Run(ctx, errand.Prompt{Text: text, Files: t.InitialPrompt.Files})
	t.InitialPrompt.Files = nil
	return t.lastResult.Err()
}

func (t *Terminal) printError(err error) {
	failure, _ := errors.AsType[*agent.Failure](err)
	switch {
	case err == nil:
	case failure != nil && failure.Reason == agent.Interrupted:
		t.transcript.printMessage(styleYellow, "Interrupted.")
	case needsAPIKey(err):
		t.transcript.printMessage(styleRed, err.Error()+"\nUse /login to store an API key, or /model to select a model.")
	default:
		t.transcript.printMessage(styleRed, err.Error())
	}
}
