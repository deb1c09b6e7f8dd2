package errand

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync/atomic"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/fileutil"
	"github.com/errand/errand/internal/model/selection"
	"github.com/errand/errand/internal/session"
	"github.com/errand/errand/internal/workspace"
	"github.com/errand/errand/internal/workspace/attempt"
	"github.com/errand/errand/internal/workspace/snapshot"
	"github.com/errand/errand/permission"
)

// attemptRole is the role of an agent that runs one attempt. It shares its parent's
// models, and so any local server, and never commits its worktree.
type attemptRole struct {
	owner      ownerInfo
	parentGate *permission.Gate
	models     *selection.Set
}

func (r attemptRole) selectOwner(ownerInfo) ownerInfo { return r.owner }

func (r attemptRole) selectCopyGate(func() *permission.Gate) *permission.Gate { return r.parentGate }

func (attemptRole) selectTree(worktree *workspace.Copy) workspace.Tree { return worktree }

func (r attemptRole) selectReplySource(func() (replySource, error)) (replySource, error) {
	return liveSource{r.models}, nil
}

// warnsAboutTampering is false because the parent warns about the attempt that it applies.
func (attemptRole) warnsAboutTampering() bool { return false }

// attemptRunner runs a prompt in count concurrent agents, each in its own worktree, and
// applies the changes of the first that passes the checks.
type attemptRunner struct{ count int }

func (r attemptRunner) runPrompt(ctx context.Context, run *promptRun, prompt Prompt) (Result, error) {
	for _, name := range prompt.Files {
		if err := fileutil.RejectPipes(run.config.options.expandPath(name)); err != nil {
			return Result{Denials: run.denials, Stdin: stdinNone}, newUsageError("%v", err)
		}
	}
	attemptRuns := make([]attemptRun, r.count)
	newPipedReader := attempt.ShareReader(prompt.Piped)
	lateReaders := attempt.ShareLateReader(ctx, prompt.LatePiped, r.count)
	attempts, bestAttempt := attempt.Run(ctx, r.count, func(ctx context.Context, entry *attempt.Attempt) {
		prompt := prompt
		prompt.Piped = newPipedReader()
		prompt.LatePiped = lateReaders[entry.Number-1]
		attemptRuns[entry.Number-1].executeAttempt(ctx, run, entry, prompt)
	})

	selectedRun := &attemptRuns[bestAttempt.Number-1]
	if selectedRun.agent != nil {
		run.mainConversation.history = selectedRun.agent.mainConversation.history
		run.events.importEvents(selectedRun.events)
	}
	err := cmp.Or(selectedRun.result.Err(), context.Cause(ctx))
	if err == nil {
		err = applyAttempt(ctx, run, bestAttempt)
	}
	if err != nil {
		writePatch := func(entry *attempt.Attempt, path string) error {
			_, err := attemptRuns[entry.Number-1].agent.services.tracker.WritePatch(path, entry.FilterUnignoredChanges(), run.events.emitWarning)
			return err
		}
		attempt.SavePatches(attempts, func() (string, error) { return createPatchDir(run.agentServices) }, writePatch, run.events.emitWarning)
		recordUnappliedChanges(run, bestAttempt.FilterUnignoredChanges())
	}
	result := &selectedRun.result
	return Result{
		Text: result.Text, StopReason: result.StopReason, Turns: result.Turns,
		Denials: result.Denials, Stdin: result.Stdin, Checks: result.Checks, StructuredOutput: result.StructuredOutput,
	}, err
}

// attemptRun is the state of one attempt.
type attemptRun struct {
	name string
	// agent is nil if start-up failed.
	agent *Agent
	// isRunning suppresses the start-up warnings, which the parent has already emitted.
	isRunning atomic.Bool
	// events are those of the attempt's main conversation. They are saved if it is chosen.
	events []Event
	result Result
}

// executeAttempt starts the attempt's agent, runs prompt, and stores the outcome in entry.
func (r *attemptRun) executeAttempt(ctx context.Context, parent *promptRun, entry *attempt.Attempt, prompt Prompt) {
	r.name = entry.Name()
	parentGate := parent.environment.RootGate
	role := attemptRole{owner: parent.owner, parentGate: parentGate, models: parent.models.WithMain(parent.mainConversation.getNextModel())}
	childAgent, err := startAgent(ctx, r.deriveConfig(parent), role)
	if err != nil {
		r.result = Failed(ctx, err)
		return
	}
	r.agent = childAgent
	childAgent.mainConversation.history = agent.NewHistory(slices.Clone(parent.mainConversation.history.Messages()))
	childAgent.SetPermissionMode(parentGate.Mode())
	r.isRunning.Store(true)
	r.result = childAgent.Run(ctx, prompt)
	r.isRunning.Store(false)
	if ctx.Err() == nil && r.result.IsError {
		parent.events.emitWarning(r.name + " failed: " + r.result.Failure().Message)
	}

	entry.Passed = !r.result.IsError
	entry.Changes = childAgent.services.tracker.Changes()
	for _, check := range r.result.Checks {
		if check.ExitCode == 0 {
			entry.ChecksPassed++
		}
	}
	// The changes are stored in the parent's scratch directory, so the worktree can be removed concurrently.
	parent.cleanupGroup.Go(func() { _ = childAgent.Close() })
}

// deriveConfig returns the parent's configuration, adapted to one attempt. It does not
// read the settings again, because they may have come from a pipe.
func (r *attemptRun) deriveConfig(parent *promptRun) *resolvedConfig {
	c := *parent.config
	c.newSessionID = ""
	o := &c.options
	o.Attempts = 0
	o.Worktree = true
	o.Patch = ""
	o.Log = nil
	o.Continue = false
	o.Resume = ""
	o.Fork = false
	o.NoSessionPersistence = true
	o.Budget = parent.promptBudget
	o.Backoff = parent.backoff
	o.Observe = func(event Event) { r.forwardEvent(event, parent.events) }
	if canUseTool := o.CanUseTool; canUseTool != nil {
		o.CanUseTool = func(ctx context.Context, question Question) (Permit, error) {
			parent.approvalMutex.Lock()
			defer parent.approvalMutex.Unlock()
			question.Subagent = cmp.Or(question.Subagent, r.name)
			return canUseTool(ctx, question)
		}
	}
	return &c
}

// forwardEvent emits event on parentEvents as a subagent's, which every output format can interleave.
func (r *attemptRun) forwardEvent(event Event, parentEvents *eventStream) {
	if _, isDone := event.(Done); isDone || !r.isRunning.Load() {
		return
	}
	if notice, ok := event.(Notice); ok && notice.Text != "" {
		notice.Text = r.name + ": " + notice.Text
		event = notice
	}
	if event.Subagent() == "" {
		if _, isDelta := event.(TextDelta); !isDelta {
			r.events = append(r.events, event)
		}
		event = agent.InScope(event, agent.Scope{Parent: r.name})
	}
	parentEvents.emitEvent(event)
}

func applyAttempt(ctx context.Context, run *promptRun, passedAttempt *attempt.Attempt) error {
	root := run.config.settings.Root
	paths := passedAttempt.ListPaths(root)
	if len(paths) > 0 {
		defer run.tracker.BeginChange(context.WithoutCancel(ctx), paths...)()
		defer run.environment.AllowProtectedChanges()()
	}
	if err := run.enforcer.WithFileLocks(paths, func() error { return passedAttempt.Apply(root, run.events.emitWarning) }); err != nil {
		return agent.Fail(agent.DuringExecution, "%s passed, but was not applied: %v", passedAttempt.Name(), err)
	}
	return nil
}

// createPatchDir returns the directory for the patches of unapplied attempts: the session's
// snapshot store, or a temporary directory if the session is not saved.
func createPatchDir(s *agentServices) (string, error) {
	if s.session.Session().Path == "" {
		return os.MkdirTemp(s.config.options.getenv("TMPDIR"), "errand-attempts-")
	}
	dir := snapshot.GetStoreDir(s.config.settings.Dirs.State, s.session.ID())
	return dir, os.MkdirAll(dir, 0o700)
}

// recordUnappliedChanges adds changes to the patch, and tells a resumed model that the workspace lacks them.
func recordUnappliedChanges(run *promptRun, changes snapshot.Changes) {
	run.unappliedChanges = changes
	if len(changes) == 0 {
		return
	}
	note := run.newNote("The changes above were made in a copy of the workspace, and were not applied.")
	run.mainConversation.history = agent.NewHistory(append(run.mainConversation.history.Messages(), note))
	_ = run.session.Session().Append(session.Step{Message: note}) // importEvents has already reported a write error
}
