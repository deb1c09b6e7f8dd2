package errand

import (
	"context"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/model/assist"
	"github.com/errand/errand/internal/prompt/systemprompt"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/internal/verification"
	"github.com/errand/errand/llm"
)

// modelProfile holds the behavior that depends on [llm.Model.Profile]. [smallProfile] extends
// [openProfile], which extends [standardProfile].
type modelProfile interface {
	getSystemPrompt() string
	// adaptLocation returns the text to send for the description of the working directory.
	adaptLocation(description string) string
	// formatFileListing returns the file listing that accompanies userPrompt, or "".
	formatFileListing(userPrompt *llm.Message, listFiles func() string) string
	// runBaselineChecks returns the check output to send with the prompt, or "".
	runBaselineChecks(ctx context.Context, checker *verification.Checker, state *profileState) (string, error)
	// shouldRestart reports whether to discard the prompt's turns after a check round failed with report.
	shouldRestart(report string, state *profileState) bool
	// checksSyntax reports whether the result of an edit lists the syntax errors that it introduced.
	checksSyntax() bool
	// isGiveUpPremature reports whether to reject the GiveUp call at the end of history.
	isGiveUpPremature(history []*llm.Message) bool
	// reviewEdits reviews an answer for which there is no check, denial or user.
	reviewEdits(history []*llm.Message, hasChanges func() bool, state *profileState) (agent.ReviewFeedback, error)
}

// profileState is the per-prompt state of the profiles. It persists across a model switch.
type profileState struct {
	checkRepeats         assist.RepeatDetector
	askedAboutFailedEdit bool
}

func (c *conversation) getProfile() modelProfile {
	switch profile := c.getModel().Profile; {
	case profile == llm.ProfileSmall:
		return smallProfile{}
	case profile.IsOpen():
		return openProfile{}
	}
	return standardProfile{}
}

// withAssistance returns model with the assistance of its profile, unless custom tools
// replace the built-in ones that the assistance relies on.
func (c *conversation) withAssistance(run *promptRun, model llm.Model) llm.Model {
	o := &c.services.config.options
	if slices.ContainsFunc([]string{tools.Read, tools.Write, tools.Edit, tools.Bash}, o.isCustomTool) {
		return model
	}
	return assist.Apply(model, assist.Workspace{
		Dir: o.Dir,
		// The checks review only the main conversation.
		HasFailingCheck: func() bool { return c.isMain() && run.checker.IsFailing() },
		ListFiles: func(ctx context.Context) iter.Seq[string] {
			return c.services.tools.files.ListFiles(ctx, c.gate.IsHidden)
		},
		CanRead: func(path string) bool { return c.canRead(path) && !run.enforcer.IsHidden(path) },
	})
}

// filterToolsForModel removes the built-in tools that do not suit the model,
// unless Options.Tools names them.
func (c *conversation) filterToolsForModel(specs []llm.ToolSpec) []llm.ToolSpec {
	o := &c.services.config.options
	omittedTools := assist.ListOmittedTools(c.getModel(), containsTool(specs, tools.Bash))
	return slices.DeleteFunc(specs, func(spec llm.ToolSpec) bool {
		return slices.Contains(omittedTools, spec.Name) && !o.isCustomTool(spec.Name) && !slices.Contains(o.Tools, spec.Name)
	})
}

// standardProfile adds no assistance.
type standardProfile struct{}

func (standardProfile) getSystemPrompt() string { return systemprompt.System }

func (standardProfile) adaptLocation(description string) string { return description }

func (standardProfile) formatFileListing(_ *llm.Message, listFiles func() string) string {
	return "Files:\n" + listFiles()
}

func (standardProfile) runBaselineChecks(context.Context, *verification.Checker, *profileState) (string, error) {
	return "", nil
}

func (standardProfile) shouldRestart(string, *profileState) bool { return false }

func (standardProfile) checksSyntax() bool { return false }

func (standardProfile) isGiveUpPremature([]*llm.Message) bool { return false }

func (standardProfile) reviewEdits([]*llm.Message, func() bool, *profileState) (agent.ReviewFeedback, error) {
	return agent.ReviewFeedback{}, nil
}

// openProfile verifies the edits and the GiveUp calls of an open-weight model.
type openProfile struct{ standardProfile }

func (openProfile) checksSyntax() bool { return true }

func (openProfile) isGiveUpPremature(history []*llm.Message) bool {
	return assist.IsGiveUpPremature(history)
}

// reviewEdits requests confirmation, once, of an answer that follows a failed edit.
func (openProfile) reviewEdits(history []*llm.Message, _ func() bool, state *profileState) (agent.ReviewFeedback, error) {
	if state.askedAboutFailedEdit || !assist.GetEditStatus(history).LastFailed {
		return agent.ReviewFeedback{}, nil
	}
	state.askedAboutFailedEdit = true
	feedback := verification.NewFeedback("Your last edit failed and changed nothing. If the task needs it, try again or call GiveUp. If the task is done, reply OK.")
	feedback.ConfirmationOnly = true
	return feedback, nil
}

// smallProfile also simplifies the context of a small model.
type smallProfile struct{ openProfile }

func (smallProfile) getSystemPrompt() string { return systemprompt.Small }

// adaptLocation omits the absolute path, which a small model corrupts or uses as a file name.
func (smallProfile) adaptLocation(string) string { return "File paths are relative.\n" }

// formatFileListing omits the listing if the prompt names a file, because a small model prefers
// a listed file. It adds commas, because such a model reads space-separated names as one path.
func (smallProfile) formatFileListing(userPrompt *llm.Message, listFiles func() string) string {
	if regexp.MustCompile(`\w\.[a-z]{1,4}\b`).MatchString(userPrompt.Text()) {
		return ""
	}
	names := listFiles()
	if !strings.Contains(names, `"`) {
		names = strings.NewReplacer(": ", ": ", " ", ", ").Replace(names)
	}
	return "Files:\n" + names
}

func (smallProfile) runBaselineChecks(ctx context.Context, checker *verification.Checker, state *profileState) (string, error) {
	failures, err := checker.RunBaseline(ctx)
	if failures == nil {
		return "", err
	}
	report := failures.FormatReport()
	state.checkRepeats.Observe(report)
	return report, nil
}

// shouldRestart detects a repeated failure, because a small model repeats the mistakes in its context.
func (smallProfile) shouldRestart(report string, state *profileState) bool {
	return state.checkRepeats.Observe(report)
}

// reviewEdits also fails the prompt if no edit had an effect, because a small model always confirms success.
func (p smallProfile) reviewEdits(history []*llm.Message, hasChanges func() bool, state *profileState) (agent.ReviewFeedback, error) {
	feedback, err := p.openProfile.reviewEdits(history, hasChanges, state)
	if len(feedback.Messages) == 0 && assist.GetEditStatus(history).Attempted && !hasChanges() {
		return feedback, agent.Fail(agent.Blocked, "the model attempted file edits, but no file was modified")
	}
	return feedback, err
}
