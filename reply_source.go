package errand

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/model/llamaserver"
	"github.com/errand/errand/internal/model/replay"
	"github.com/errand/errand/internal/model/selection"
	"github.com/errand/errand/internal/verification"
	"github.com/errand/errand/llm"
)

// replySource abstracts where replies come from: models ([liveSource]) or a recording ([replaySource]).
type replySource interface {
	getModels() *selection.Set
	// sendsRequests reports whether the models can answer a request that is not in a recording.
	sendsRequests() bool
	// selectPromptText returns the text to run for the caller's text.
	selectPromptText(text string) string
	// verifyOutcome returns an error if the outcome of call must end the run.
	verifyOutcome(scope agent.Scope, call llm.Call, outcome agent.Outcome) error
	// rejectsGiveUp reports whether to reject the GiveUp call with callID. isPremature is the profile's verdict.
	rejectsGiveUp(scope agent.Scope, callID string, isPremature bool) bool
	// selectReviewer returns standard or a replacement built from checker and schema.
	selectReviewer(defaultReviewer verification.Reviewer, checker *verification.Checker, schema *verification.SchemaReviewer) verification.Reviewer
	// selectAnswer returns the final answer of a loop that succeeded with text.
	selectAnswer(text string) string
}

type liveSource struct{ models *selection.Set }

// openLiveSource resolves the models. lastModel is the resumed session's model, or empty.
func openLiveSource(ctx context.Context, c *resolvedConfig, scope projectScope, lastModel string, budget *agent.Budget, events *eventStream, closers *closerStack) (replySource, error) {
	o := &c.options
	resolver := c.newResolver()
	resolver.Local = llamaserver.Runner{
		Launcher: scope.environment.Host, Dir: o.Dir, CacheDir: c.settings.Dirs.Cache,
		Progress: func(progress llamaserver.Progress) { events.emitEvent(selection.NewDownloadNotice(progress)) },
	}
	resolver.AddSecrets = scope.environment.Masker.Add
	closers.pushCloser(func() error {
		resolver.Close()
		return nil
	})
	defaultModel, sessionModel := c.resolveModelNames(scope.mainDefinition, lastModel)
	models, err := selection.ResolveSet(ctx, selection.Config{
		Custom: o.Models, Resolver: resolver, Default: defaultModel, SessionModel: sessionModel, Fallbacks: o.FallbackModels, Advisor: o.Advisor,
		RequirePrice: budget.LimitsCost() || c.settings.Budget.PerPrompt.Cost > 0, Warn: events.emitWarning,
	})
	return liveSource{models}, err
}

func (s liveSource) getModels() *selection.Set { return s.models }

func (liveSource) sendsRequests() bool { return true }

func (liveSource) selectPromptText(text string) string { return text }

func (liveSource) verifyOutcome(agent.Scope, llm.Call, agent.Outcome) error { return nil }

func (liveSource) rejectsGiveUp(_ agent.Scope, _ string, isPremature bool) bool { return isPremature }

func (liveSource) selectReviewer(defaultReviewer verification.Reviewer, _ *verification.Checker, _ *verification.SchemaReviewer) verification.Reviewer {
	return defaultReviewer
}

func (liveSource) selectAnswer(text string) string { return text }

type replaySource struct{ player *replay.Player }

// openReplaySource loads the recording, and rewrites its paths to the workspace and to tempDir.
func openReplaySource(c *resolvedConfig, tempDir string) (replySource, error) {
	player, err := replay.Load(c.replayPath)
	if err != nil {
		return nil, newUsageError("--replay: %v", err)
	}
	if dir := getRelativeDir(c); dir != cmp.Or(player.Header.Dir, ".") {
		return nil, newUsageError("--replay: the recorded working directory is %q (relative to the workspace), got %q; pass -C", player.Header.Dir, dir)
	}
	player.RewritePaths(c.settings.Root, tempDir)
	return replaySource{player}, nil
}

func (s replaySource) getModels() *selection.Set {
	header := s.player.Header
	return selection.NewFixedSet(llm.Model{Name: "replay/" + header.Model, Provider: s.player, Price: &llm.Price{}}, header.Advisor)
}

func (replaySource) sendsRequests() bool { return false }

func (s replaySource) selectPromptText(text string) string {
	if isBlank(text) {
		return s.player.Prompt
	}
	return text
}

func (s replaySource) verifyOutcome(scope agent.Scope, call llm.Call, outcome agent.Outcome) error {
	return s.player.CompareResult(scope.Parent, call, outcome.Failed, outcome.Text)
}

// rejectsGiveUp follows the recording, because a replay has no model profile.
func (s replaySource) rejectsGiveUp(scope agent.Scope, callID string, _ bool) bool {
	return s.player.ContinuesAfter(scope.Parent, callID)
}

// selectReviewer continues the loop while recorded replies remain. Only the last answer is
// verified, because a recording cannot react to feedback.
func (s replaySource) selectReviewer(_ verification.Reviewer, checker *verification.Checker, schema *verification.SchemaReviewer) verification.Reviewer {
	return func(ctx context.Context, _ string) (agent.ReviewFeedback, error) {
		failures, err := checker.RunRound(ctx)
		switch {
		case err != nil:
			return agent.ReviewFeedback{}, err
		case s.player.HasReplies():
			return verification.NewFeedback("Go on."), nil
		case failures != nil:
			return agent.ReviewFeedback{}, agent.Fail(agent.CheckFailed, "the check %s fails after the replay", failures.FormatCommands())
		case s.player.RecordedError() != nil:
			return agent.ReviewFeedback{}, s.player.RecordedError()
		}
		return schema.Review(ctx, s.player.End.Answer)
	}
}

// selectAnswer returns the recorded answer, because the last reply may be only a confirmation.
func (s replaySource) selectAnswer(string) string { return s.player.End.Answer }

// openRecorder creates the file for Options.Record and subscribes it to events. It returns nil
// if that option is not set.
func openRecorder(c *resolvedConfig, models *selection.Set, tempDir string, events *eventStream, closers *closerStack) (*replay.Recorder, error) {
	if c.recordPath == "" {
		return nil, nil
	}
	file, err := os.OpenFile(c.recordPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, newUsageError("--record: %v", err)
	}
	closers.pushCloser(file.Close)
	recorder := replay.NewRecorder(file, replay.Header{
		Model: models.Main.Name, Root: c.settings.Root, Temp: tempDir, Dir: getRelativeDir(c), Advisor: models.Advisor != nil,
	})
	events.prependObserver(recorder.RecordEvent)
	return recorder, nil
}

// getRelativeDir returns the working directory relative to the workspace root, with forward slashes.
func getRelativeDir(c *resolvedConfig) string {
	dir, _ := filepath.Rel(c.settings.Root, c.options.Dir) // cannot fail, because both are absolute
	return filepath.ToSlash(dir)
}
