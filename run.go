package errand

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/model/advisor"
	"github.com/errand/errand/internal/model/replay"
	"github.com/errand/errand/internal/prompt/compose"
	"github.com/errand/errand/internal/prompt/input"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/internal/verification"
	"github.com/errand/errand/internal/workspace/snapshot"
	"github.com/errand/errand/llm"
)

// Prompt is the input of [Agent.Run] and [Agent.Stream].
type Prompt struct {
	// Text is the user's request. A leading /name invokes a skill, and each
	// @path attaches a file if the model is allowed to read it.
	Text string
	// Literal disables /name and @path. Set it if Text is untrusted.
	Literal bool
	// Files are the paths of text files, images or PDFs to attach.
	Files []string
	// Media are in-memory images or PDFs to attach.
	Media []llm.Media
	// Piped is appended to Text, or replaces an empty Text. It is read until EOF, and
	// /name and @path in it are not expanded.
	Piped io.Reader
	// LatePiped delivers piped input that is not available yet. If it delivers during the run,
	// the model receives the input before its final answer. Close it if there will be none.
	LatePiped <-chan io.Reader
}

// MaxPiped is the maximum size of a prompt's piped input, in bytes.
const MaxPiped = input.MaxPipedBytes

var (
	// ErrNoPrompt is the error for a [Prompt] without text, piped input or media.
	ErrNoPrompt = compose.ErrEmpty
	// ErrPipedTooLarge is the error for piped input that exceeds [MaxPiped].
	ErrPipedTooLarge = input.ErrTooLarge
)

// promptRunner produces the answer to a prompt: [singleRunner] or [attemptRunner].
type promptRunner interface {
	// runPrompt sets the result's answer, turns, denials, checks, stdin state and
	// structured output, even if it returns an error.
	runPrompt(ctx context.Context, run *promptRun, prompt Prompt) (Result, error)
}

// promptRun holds the state of one prompt that the main conversation, its subagents and
// their tool calls share.
type promptRun struct {
	*agentServices
	mainConversation *conversation
	// promptBudget is a child of the agent's budget.
	promptBudget *agent.Budget
	// advisor is nil if there is no advisor model.
	advisor *advisor.Advisor
	// checker, message and mainLoop are set before the first turn.
	checker  *verification.Checker
	message  *llm.Message
	mainLoop *agent.Loop

	// unappliedChanges are the changes of the best attempt, if no attempt was applied.
	unappliedChanges snapshot.Changes
	// cleanupGroup is awaited only after Done, because cleanup can outlast the grace period of a signal.
	cleanupGroup sync.WaitGroup
	// approvalMutex serializes the permission prompts of concurrent calls.
	approvalMutex sync.Mutex

	denialMutex sync.Mutex
	denials     []agent.Denial
}

func newPromptRun(services *agentServices, mainConversation *conversation) *promptRun {
	r := &promptRun{
		agentServices: services, mainConversation: mainConversation, denials: []agent.Denial{},
		promptBudget: agent.NewBudget(services.budget, services.config.settings.Budget.PerPrompt.ToBudgetLimits(0, 0)),
	}
	if model := services.models.Advisor; model != nil {
		r.advisor = &advisor.Advisor{Task: mainConversation.joinUserPrompts, Diff: services.tracker.Diff, Mask: services.maskText}
		if services.replies.sendsRequests() {
			r.advisor.Client = r.newClient(agent.Scope{}, *model, "advice")
		}
	}
	return r
}

// newClient returns a client that charges the prompt's budget.
func (r *promptRun) newClient(scope agent.Scope, model llm.Model, purpose string) *agent.Client {
	maxRetries, overloadRetries := r.config.resolveRetries()
	return &agent.Client{
		Scope: scope, Model: model, Purpose: purpose, Resolve: r.models.Resolve, MaxRetries: maxRetries, OverloadRetries: overloadRetries,
		Budget: r.promptBudget, Backoff: r.backoff, Emit: r.events.emitEvent,
	}
}

func (r *promptRun) recordDenial(denial agent.Denial) {
	r.denialMutex.Lock()
	defer r.denialMutex.Unlock()
	r.denials = append(r.denials, denial)
}

func (r *promptRun) hasDenials() bool {
	r.denialMutex.Lock()
	defer r.denialMutex.Unlock()
	return len(r.denials) > 0
}

// executePrompt runs prompt with runner, finalizes the changes and the recording, and emits Done.
func (r *promptRun) executePrompt(ctx context.Context, runner promptRunner, prompt Prompt) Result {
	startTime := time.Now()
	ctx, releaseContext := r.promptBudget.Bound(ctx)
	defer releaseContext()

	result, err := runner.runPrompt(ctx, r, prompt)
	if err == nil && r.config.options.FailOnDenied && len(result.Denials) > 0 {
		err = agent.Fail(agent.Blocked, "--fail-on-denied: %s", result.Denials[0].Message)
	}
	result.Text = r.maskText(result.Text)
	result.SessionID = r.session.ID()
	result.Intent = r.config.options.Intent

	failure := agent.FailureOf(ctx, err)
	err = cmp.Or(r.finalizeChanges(ctx, &result), r.finishRecording(result.Text, failure))
	if failure == nil {
		failure = agent.FailureOf(ctx, err)
	} else if err != nil {
		r.events.emitWarning(err.Error())
	}
	result = result.With(r.events.maskFailure(failure))
	if result.IsError {
		result.StructuredOutput = nil
	}
	result.setSpending(r.promptBudget.Spent(), r.budget.Spent())
	result.DurationMS = time.Since(startTime).Milliseconds()
	r.events.emitEvent(Done{Result: result})
	r.cleanupGroup.Wait()
	return result
}

// finalizeChanges adds the changed files to result and exports them, even after a failure.
func (r *promptRun) finalizeChanges(ctx context.Context, result *Result) error {
	changes, err := r.tracker.FinishPrompt(ctx)
	result.FilesChanged = changes.Names()
	r.reportTampering(changes, result)
	if err != nil {
		return err
	}
	result.Branch, result.LeftOut, err = r.tracker.Export(ctx, r.unappliedChanges, r.mainConversation.joinUserPrompts)
	return err
}

func (r *promptRun) reportTampering(changes snapshot.Changes, result *Result) {
	o := &r.config.options
	if len(o.Checks) == 0 {
		return
	}
	tampering := verification.FindTampering(changes, r.config.settings.Root, o.Dir, o.Checks)
	result.TestsChanged = tampering.Tests
	for i := range result.Checks {
		result.Checks[i].FilesChanged = tampering.CommandFiles[i]
	}
	if len(tampering.Preexisting) > 0 && r.role.warnsAboutTampering() {
		r.events.emitWarning("the run modified tests or check dependencies: " + snapshot.FormatNames(tampering.Preexisting))
	}
}

func (r *promptRun) finishRecording(answer string, failure *agent.Failure) error {
	if r.recorder == nil {
		return nil
	}
	if err := r.recorder.RecordEnd(replay.End{Answer: answer, Failure: r.events.maskFailure(failure)}); err != nil {
		return agent.Fail(agent.DuringExecution, "cannot write the recording: %v", err)
	}
	return nil
}

// singleRunner runs a prompt in the main conversation.
type singleRunner struct{}

func (singleRunner) runPrompt(ctx context.Context, run *promptRun, prompt Prompt) (Result, error) {
	d := newLoopDriver(run, prompt)
	answer, err := d.runLoop(ctx, prompt)
	result := Result{
		Text: answer.Text, StopReason: answer.Stop, Turns: answer.Turns,
		Denials: run.denials, Stdin: d.stdinState, StructuredOutput: d.schemaReviewer.Value(),
	}
	for _, check := range d.checker.Results() {
		result.Checks = append(result.Checks, Check{Command: run.maskText(check.Command), ExitCode: check.ExitCode})
	}
	return result, err
}

// loopDriver supplies the input of the main loop and reviews its answers, for one prompt.
type loopDriver struct {
	*promptRun
	lateInput <-chan io.Reader
	// stdinState is the value of Result.Stdin.
	stdinState     string
	schemaReviewer *verification.SchemaReviewer
	profileState   profileState
}

func newLoopDriver(run *promptRun, prompt Prompt) *loopDriver {
	d := &loopDriver{
		promptRun: run, lateInput: prompt.LatePiped, stdinState: stdinNone,
		schemaReviewer: &verification.SchemaReviewer{Schema: run.config.schema, Mask: run.maskText},
	}
	d.checker = &verification.Checker{
		Commands: run.config.options.Checks, MaxRounds: run.config.settings.MaxCheckRounds, Shell: run.environment.Shell,
		IsSandboxed: func() bool { return run.environment.IsSandboxed(run.mainConversation.gate) },
		BeginChange: run.tracker.BeginChange, OnFailedRound: d.handleFailedRound, Mask: run.maskText, Emit: run.events.emitEvent,
	}
	switch {
	case prompt.Piped != nil:
		d.stdinState = stdinRead
	case prompt.LatePiped != nil:
		d.stdinState = stdinSilent
	}
	return d
}

func (d *loopDriver) runLoop(ctx context.Context, prompt Prompt) (answer agent.Answer, err error) {
	mainConversation := d.mainConversation
	if mainConversation.hooks.HasPromptHooks() {
		defer d.tracker.BeginChange(ctx)()
	}
	defer mainConversation.revokeSkillRules()

	mainConversation.restoreStoredInputs()
	d.message, err = mainConversation.newComposer().BuildMessage(ctx, compose.Input{
		Text: d.replies.selectPromptText(prompt.Text), Literal: prompt.Literal,
		Files: d.config.locateAttachments(prompt.Files), Media: prompt.Media, Piped: prompt.Piped,
	})
	if err != nil {
		return answer, err
	}
	if err := mainConversation.firePromptSubmit(ctx, d.message.Text()); err != nil {
		return answer, err
	}
	d.mainLoop = mainConversation.newLoop(d.promptRun)
	d.mainLoop.PollMessages = d.pollMessages
	d.mainLoop.Review = d.replies.selectReviewer(d.newReviewer(), d.checker, d.schemaReviewer)

	baselineReport, err := mainConversation.getProfile().runBaselineChecks(ctx, d.checker, &d.profileState)
	if err != nil {
		return answer, err
	}
	hasTools := len(d.mainLoop.Request.Tools) > 0
	messages := slices.Concat(mainConversation.buildContextMessages(d.message, hasTools), mainConversation.takeNotes(), []*llm.Message{d.message}, d.newNotes(baselineReport))
	if schema := d.config.schema; schema != nil {
		messages = append(messages, d.newPinnedNote(schema.Instruction()))
	}
	answer, err = d.mainLoop.Run(ctx, messages...)
	if err == nil {
		answer.Text = d.replies.selectAnswer(answer.Text)
	}
	return answer, err
}

// pollMessages applies a pending SetModel, and returns the messages that have arrived since the last turn.
func (d *loopDriver) pollMessages(ctx context.Context) ([]*llm.Message, error) {
	if model := d.mainConversation.pendingModel.Swap(nil); model != nil {
		d.mainLoop.SwitchModel(d.mainConversation.withAssistance(d.promptRun, *model), "as asked")
		d.session.SaveModel(model.Name)
		d.mainConversation.setModel(*model)
	}
	lateMessages, err := d.pollLateInput(ctx)
	return slices.Concat(d.mainConversation.takeNotes(), lateMessages, d.newNotes(d.advisor.AdviseAfterFailures(ctx))), err
}

// pollLateInput returns Prompt.LatePiped as a message if it has arrived. It does not wait for its arrival.
func (d *loopDriver) pollLateInput(ctx context.Context) ([]*llm.Message, error) {
	var pipedInput io.Reader
	select {
	case pipedInput = <-d.lateInput:
		d.lateInput = nil
	default:
		return nil, nil
	}
	if pipedInput == nil {
		d.stdinState = stdinNone
		return nil, nil
	}
	d.stdinState = stdinLate
	text, err := d.mainConversation.newComposer().ReadPiped(ctx, pipedInput, false)
	if text == "" || err != nil {
		return nil, err
	}
	if err := d.mainConversation.firePromptSubmit(ctx, text); err != nil {
		return nil, err
	}
	return []*llm.Message{d.newPinnedNote("This task input was received after the prompt.\n" + text)}, nil
}

// newReviewer lists the reviews in order. After any feedback, the next answer passes through all of them again.
func (d *loopDriver) newReviewer() verification.Reviewer {
	return verification.ChainReviewers(
		d.reviewLateInput,
		d.checker.Review,
		verification.NewDenialReviewer(func() bool { return d.hasDenials() && d.reliesOnSelfReport() }),
		d.reviewEdits,
		d.reviewWithAdvisor,
		d.mainConversation.hooks.NewStopReviewer(hook.Stop),
		d.schemaReviewer.Review,
		d.reviewLateInput,
	)
}

// reliesOnSelfReport reports whether GiveUp is the only way to detect an incomplete task,
// because there is neither a check nor a user.
func (d *loopDriver) reliesOnSelfReport() bool {
	return len(d.checker.Results()) == 0 && d.config.options.CanUseTool == nil && containsTool(d.mainLoop.Request.Tools, tools.GiveUp)
}

func (d *loopDriver) reviewLateInput(ctx context.Context, _ string) (agent.ReviewFeedback, error) {
	messages, err := d.pollLateInput(ctx)
	return agent.ReviewFeedback{Messages: messages}, err
}

func (d *loopDriver) reviewEdits(ctx context.Context, _ string) (agent.ReviewFeedback, error) {
	if d.hasDenials() || !d.reliesOnSelfReport() {
		return agent.ReviewFeedback{}, nil
	}
	hasChanges := func() bool { return d.tracker.Diff(ctx) != "" }
	return d.mainConversation.getProfile().reviewEdits(d.mainConversation.history.Messages(), hasChanges, &d.profileState)
}

func (d *loopDriver) reviewWithAdvisor(ctx context.Context, answer string) (agent.ReviewFeedback, error) {
	if d.advisor == nil {
		return agent.ReviewFeedback{}, nil
	}
	return agent.ReviewFeedback{Messages: d.newNotes(d.advisor.Review(ctx, answer))}, context.Cause(ctx)
}

// handleFailedRound escalates the model "auto" to its strongest model after repeated check failures.
func (d *loopDriver) handleFailedRound(roundNumber int, report string) (shouldRestart bool) {
	const escalationRound = 2
	if strongestModel := d.models.Strongest; strongestModel != nil && roundNumber == escalationRound {
		d.mainLoop.SwitchModel(d.mainConversation.withAssistance(d.promptRun, *strongestModel), "a check has failed twice")
	}
	return d.mainConversation.getProfile().shouldRestart(report, &d.profileState)
}
