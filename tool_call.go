package errand

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/suggest"
	"github.com/errand/errand/internal/config/hook"
	"github.com/errand/errand/internal/governance"
	"github.com/errand/errand/internal/model/replay"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/internal/tools/mcp"
	"github.com/errand/errand/internal/tools/syntax"
	"github.com/errand/errand/llm"
	"github.com/errand/errand/permission"
	"github.com/errand/errand/tool"
)

// toolInvocation is the state of one tool call, from parsing through authorization to
// execution. It is also the call's [tool.Gate].
type toolInvocation struct {
	*agentServices
	agent.CallRef
	run          *promptRun
	conversation *conversation

	tool     tool.Tool
	input    json.RawMessage
	action   tool.Action
	decision permission.Decision
	// hookRequiresApproval is set if a hook requests a permission prompt regardless of the rules.
	hookRequiresApproval bool
	// resultNotes are appended to the result's text.
	resultNotes []string
}

// dispatchCall is the only path from a model's call to a tool. It has no side effects until the job runs.
func dispatchCall(run *promptRun, c *conversation, call llm.Call) agent.Job {
	name, input := mcp.UnwrapProxyCall(call.Name, json.RawMessage(cmp.Or(strings.TrimSpace(call.Args), "{}")))
	v := &toolInvocation{agentServices: c.services, ID: call.ID, Name: name, run: run, conversation: c}
	var found bool
	var prepareErr error
	v.tool, found = c.findTool(name)
	if found {
		prepareErr = v.prepareAction(input)
	} else {
		prepareErr = newUnknownToolError(name, c.listOfferedTools())
	}
	return agent.Job{
		Concurrent: v.action.Concurrent || v.hasAccess(tool.Exec) && v.decision.ReadOnly,
		Run: func(ctx context.Context) agent.Outcome {
			var result tool.Result
			err := prepareErr
			if err == nil {
				result, err = v.authorizeAndExecute(replay.WithSubagent(ctx, call.ID))
			}
			outcome := v.buildOutcome(result, err)
			run.advisor.RecordCall(call, outcome.Result)
			outcome.End = cmp.Or(run.replies.verifyOutcome(c.scope, call, outcome), outcome.End)
			return outcome
		},
	}
}

// getInvocation returns the invocation that created call.
func getInvocation(call *tool.Call) *toolInvocation { return call.Gate.(*toolInvocation) }

func newUnknownToolError(name string, offeredTools []llm.ToolSpec) error {
	if len(offeredTools) == 0 {
		return errors.New("no tools are enabled in this run; answer in text")
	}
	var names []string
	for _, spec := range offeredTools {
		names = append(names, spec.Name)
	}
	canonicalName, _ := permission.ToolName(name) // resolves Claude Code's names, such as Task
	return fmt.Errorf("unknown tool %q; %s", name, suggest.FormatHint(cmp.Or(canonicalName, name), names))
}

// prepareAction parses input, which is the model's or a replacement, and evaluates it against the gate.
func (v *toolInvocation) prepareAction(input json.RawMessage) (err error) {
	v.input = input
	v.action, err = v.tool.Prepare(input)
	if err != nil {
		return err
	}
	gate := v.conversation.gate
	// Plan mode forbids changes, and a custom tool that declares no access may make some.
	if len(v.action.Needs) == 0 && !v.action.Concurrent && gate.Mode() == permission.Plan && v.isCustom() {
		v.action.Needs = []tool.Access{{Kind: tool.External}}
	}
	v.decision = gate.Evaluate(v.Name, v.action.Needs)
	return nil
}

func (v *toolInvocation) isCustom() bool { return v.config.options.isCustomTool(v.Name) }

func (v *toolInvocation) hasAccess(kind tool.Kind) bool {
	return slices.ContainsFunc(v.action.Needs, func(access tool.Access) bool { return access.Kind == kind })
}

func (v *toolInvocation) addResultNote(text string) { v.resultNotes = append(v.resultNotes, text) }

func (v *toolInvocation) authorizeAndExecute(ctx context.Context) (tool.Result, error) {
	if v.hasAccess(tool.Exec) {
		v.environment.PrestartSandbox(v.conversation.gate, v.decision) // overlaps the secret scan and the snapshot
	}
	v.scanForSecrets()
	if err := v.authorizeCall(ctx); err != nil {
		return tool.Result{}, err
	}
	v.scanForSecrets() // the input may have been replaced
	return v.executeCall(ctx)
}

// scanForSecrets scans the workspace, at most once per agent, unless the call returns only file names.
func (v *toolInvocation) scanForSecrets() {
	if !v.action.NamesOnly {
		v.environment.Masker.ReadFiles()
	}
}

// executeCall runs an authorized call, with the snapshot before it and the diagnostics and hooks after it.
func (v *toolInvocation) executeCall(ctx context.Context) (tool.Result, error) {
	c := v.conversation
	startTime := time.Now()
	call := &tool.Call{
		ID: v.ID, Unsandboxed: v.decision.Unsandboxed || !v.environment.IsSandboxed(c.gate), Gate: v, OnNotice: v.events.emitWarning,
		OnProgress: func(text string) {
			v.events.emitEvent(ToolProgress{Scope: c.scope, CallRef: v.CallRef, Text: text, Elapsed: time.Since(startTime).Seconds()})
		},
	}
	var writtenPaths []string
	for _, access := range v.action.Needs {
		if access.Kind == tool.Write {
			writtenPaths = append(writtenPaths, access.Target)
		}
		if access.Kind == tool.Read || access.Kind == tool.Write {
			v.loadPathContext(access.Target)
		}
	}
	if !v.decision.ReadOnly && !v.hasNoFileEffects() {
		defer v.tracker.BeginChange(ctx, writtenPaths...)()
		if ctx.Err() != nil { // the snapshot may be incomplete
			return tool.Result{}, context.Cause(ctx)
		}
	}
	if v.isRejectedGiveUp() {
		return tool.Result{Failed: true, Text: "The task has not been attempted. Read the relevant files and attempt it. If it is impossible, call GiveUp again."}, nil
	}
	reportSyntaxErrors := v.watchSyntax(writtenPaths)
	result, err := v.runAction(ctx, call)
	if err == nil && !result.Failed && len(writtenPaths) > 0 {
		v.resultNotes = append(v.resultNotes, reportSyntaxErrors(ctx), v.tools.lspServers.ReportDiagnostics(ctx, call, writtenPaths...))
	}
	hookNotes, hookErr := c.hooks.FinishToolCall(ctx, v.newHookInput, result, err)
	v.resultNotes = append(v.resultNotes, hookNotes...)
	return result, cmp.Or(hookErr, err)
}

func (v *toolInvocation) isRejectedGiveUp() bool {
	if v.Name != tools.GiveUp || v.isCustom() {
		return false
	}
	c := v.conversation
	// A denial is a valid reason to give up.
	isPremature := !v.run.hasDenials() && c.getProfile().isGiveUpPremature(c.history.Messages())
	return v.replies.rejectsGiveUp(c.scope, v.ID, isPremature)
}

// loadPathContext registers the secrets in path, and queues the nested instructions that apply to it.
func (v *toolInvocation) loadPathContext(path string) {
	v.environment.Masker.ReadFile(path)
	if instructions := v.conversation.nestedInstructions.LoadForPath(path); instructions != "" {
		v.environment.Masker.ReadFiles()
		v.conversation.queueNote(v.newPinnedNote(instructions))
	}
}

// hasNoFileEffects reports whether the tool is a built-in one that modifies no file itself,
// even if the gate does not classify its call as read-only.
func (v *toolInvocation) hasNoFileEffects() bool {
	return tools.IsBuiltIn(v.Name) && !tools.Lookup(v.Name).ModifiesFiles && !v.isCustom()
}

// watchSyntax returns a function that reports the syntax errors that the call has introduced in paths.
func (v *toolInvocation) watchSyntax(paths []string) func(context.Context) string {
	// Without a sandbox, the interpreter that the project selects would run unapproved.
	if !v.conversation.getProfile().checksSyntax() || v.environment.IsSandboxUnavailable() {
		paths = nil
	}
	return syntax.Checker{Launcher: v.environment.ProjectLauncher(), Dir: v.config.options.Dir}.Watch(paths)
}

func (v *toolInvocation) runAction(ctx context.Context, call *tool.Call) (result tool.Result, err error) {
	defer v.conversation.gate.TrackCreatedFiles(v.decision)()
	if v.hasAccess(tool.Write) {
		defer v.environment.AllowProtectedChanges()()
	}
	// A panic in a tool must not terminate the process, which may host other agents.
	defer func() {
		if panicValue := recover(); panicValue != nil {
			err = agent.Fail(agent.Internal, "the tool %s panicked: %v", v.Name, panicValue)
		}
	}()
	result, err = v.action.Run(ctx, call)
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return tool.Result{Failed: true, Text: agent.InterruptedResultText}, nil
	}
	return result, err
}

func (v *toolInvocation) newHookInput(event hook.Event) hook.Input {
	return hook.Input{
		Event: event, ToolName: v.Name, ToolUseID: v.ID, ToolInput: v.input, Needs: v.action.Needs,
		Matches: func(text string) bool {
			rules, err := permission.ParseRules(text, permission.Source{Lenient: true, Root: v.config.settings.Root})
			return err != nil || v.conversation.gate.MatchesAny(rules, v.Name, v.action.Needs)
		},
	}
}

// buildOutcome combines result, err and the notes into the masked outcome for the model, and records a denial.
func (v *toolInvocation) buildOutcome(result tool.Result, err error) agent.Outcome {
	masker := v.environment.Masker
	outcome := agent.Outcome{Result: result}
	if refusal, ok := errors.AsType[*governance.Refusal](err); ok {
		outcome.Denial = &agent.Denial{CallRef: v.CallRef, Input: masker.MaskJSON(v.input), Rule: masker.MaskText(refusal.Rule), Message: masker.MaskText(refusal.ForUser)}
		v.run.recordDenial(*outcome.Denial)
	}
	if failure, ok := errors.AsType[*agent.Failure](err); ok {
		outcome.End = failure
	}
	lines := []string{outcome.Text}
	if err != nil {
		outcome.Failed = true
		lines = append(lines, err.Error())
	}
	lines = append(lines, v.resultNotes...)
	model := v.conversation.getModel()
	if slices.ContainsFunc(outcome.Media, func(media llm.Media) bool { return !model.Takes(media) }) {
		outcome.Media = nil
		lines = append(lines, "This model does not support that media type.")
	}
	outcome.Text = masker.MaskText(strings.Join(slices.DeleteFunc(lines, isBlank), "\n"))
	outcome.Diff = masker.MaskText(outcome.Diff)
	return outcome
}
