package hook

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/errand/errand/internal/process"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/tool"
)

// Options configures a Runner.
type Options struct {
	Hooks Config
	// Launcher starts the commands. They are trusted, so they are not sandboxed.
	Launcher process.Launcher
	// ProjectDir is the value of $CLAUDE_PROJECT_DIR and $ERRAND_PROJECT_DIR.
	ProjectDir string
	// OnReport may be nil. It is called from the goroutine that called Run.
	OnReport func(Report)
}

// Runner runs hooks. It is safe for concurrent use. A nil Runner has no hooks.
type Runner struct {
	options         Options
	hooks           map[Event][]compiledHook
	invocationCount atomic.Int64
}

type compiledHook struct {
	Hook
	matchesName func(name string) bool
	projectDir  string
}

// New validates options.Hooks and returns a Runner, or nil if there are no hooks.
func New(options Options) (*Runner, error) {
	if len(options.Hooks) == 0 {
		return nil, nil
	}
	r := &Runner{options: options, hooks: map[Event][]compiledHook{}}
	for event, groups := range options.Hooks {
		for _, group := range groups {
			matchesName, err := group.Matcher.compilePattern()
			if err != nil {
				return nil, fmt.Errorf("hooks.%s: %w", event, err)
			}
			for _, hook := range group.Hooks {
				if err := hook.Validate(); err != nil {
					return nil, fmt.Errorf("hooks.%s: %w", event, err)
				}
				r.hooks[event] = append(r.hooks[event], compiledHook{hook, matchesName, cmp.Or(group.ProjectDir, options.ProjectDir)})
			}
		}
	}
	return r, nil
}

// HasHooks reports whether event has hooks, so that the caller can skip building an Input.
func (r *Runner) HasHooks(event Event) bool {
	return r != nil && len(r.hooks[event]) > 0
}

// Run runs the matching hooks concurrently and merges their outputs in configuration order.
func (r *Runner) Run(ctx context.Context, in Input) Outcome {
	if !r.HasHooks(in.Event) {
		return Outcome{}
	}
	invocations := r.planInvocations(in.toClaudeFormat())
	var waitGroup sync.WaitGroup
	for _, inv := range invocations {
		r.sendReport(inv.report)
		waitGroup.Go(func() { r.executeHook(ctx, inv) })
	}
	waitGroup.Wait()
	var merger outcomeMerger
	for _, inv := range invocations {
		r.sendReport(inv.report)
		merger.addResult(inv)
	}
	return merger.buildOutcome()
}

func (r *Runner) sendReport(report Report) {
	if r.options.OnReport != nil {
		r.options.OnReport(report)
	}
}

// invocation is one execution of a hook: its input and its result.
type invocation struct {
	hook compiledHook
	in   Input
	// isPatchFile marks an input that represents one file of a patch as an Edit call.
	isPatchFile bool
	report      Report
	output      Output
	// failure describes the hook's error, as a phrase that follows the hook's name.
	failure string
}

func (r *Runner) planInvocations(in Input) []*invocation {
	var invocations []*invocation
	addInvocation := func(hook compiledHook, in Input, isPatchFile bool) {
		// The same command may come from the user's settings and the project's.
		if hook.Callback == nil && slices.ContainsFunc(invocations, func(other *invocation) bool {
			return slices.Equal(other.hook.buildArgv(), hook.buildArgv()) && other.hook.projectDir == hook.projectDir && slices.Equal(other.in.ToolInput, in.ToolInput)
		}) {
			return
		}
		report := Report{ID: "hook_" + strconv.FormatInt(r.invocationCount.Add(1), 10), Name: string(in.Event), Event: in.Event}
		if subject, _ := in.getMatchSubject(); subject != "" {
			report.Name += ":" + subject
		}
		invocations = append(invocations, &invocation{hook: hook, in: in, isPatchFile: isPatchFile, report: report})
	}
	subject, hasSubject := in.getMatchSubject()
	alias := tools.Lookup(subject).HookAlias
	for _, hook := range r.hooks[in.Event] {
		switch {
		case hook.If != "" && in.Matches != nil && !in.Matches(hook.If):
		case !hasSubject || hook.matchesName(subject) || alias != "" && hook.matchesName(alias):
			addInvocation(hook, in, false)
		case subject == tools.ApplyPatch && (hook.matchesName(tools.Edit) || hook.matchesName(tools.Write)):
			for _, edit := range splitPatchIntoEdits(in) {
				addInvocation(hook, edit, true)
			}
		}
	}
	return invocations
}

// splitPatchIntoEdits returns one Edit input per file of a patch, so that hooks
// written for Edit still run with a model that uses ApplyPatch.
func splitPatchIntoEdits(in Input) (edits []Input) {
	for _, access := range in.Needs {
		if access.Kind == tool.Write {
			in.ToolName = tools.Edit
			in.ToolInput = encodeLine(map[string]string{"file_path": access.Target})
			edits = append(edits, in)
		}
	}
	return edits
}
