package verification

import (
	"context"

	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/tools/bashtool"
)

// Checker runs the check commands of one prompt, and counts the failed rounds.
type Checker struct {
	Commands []string
	// MaxRounds is the number of failed rounds at which Review fails the prompt.
	MaxRounds int
	Shell     *bashtool.Shell
	// IsSandboxed reports whether the commands, which execute the model's code, run in the sandbox.
	IsSandboxed func() bool
	// BeginChange is called before each round, because a check can modify files.
	BeginChange func(ctx context.Context, paths ...string) (done func())
	// OnFailedRound is called with the 1-based number and the report of each failed round
	// that is not the last. Its result sets [agent.ReviewFeedback.Restart].
	OnFailedRound func(round int, report string) (shouldRestart bool)
	Mask          func(string) string
	Emit          func(agent.Event)

	results      []CheckResult
	failedRounds int
	isFailing    bool
}

// Results returns the results of the last round.
func (c *Checker) Results() []CheckResult { return c.results }

// IsFailing reports whether a check failed in the last round or in the baseline.
func (c *Checker) IsFailing() bool { return c.isFailing }

// RunRound runs every command once, and emits a notice for each.
func (c *Checker) RunRound(ctx context.Context) (Failures, error) {
	c.results = nil
	c.isFailing = false
	if len(c.Commands) == 0 {
		return nil, nil
	}
	defer c.BeginChange(ctx)()
	return RunChecks(ctx, c.Shell, c.Commands, c.IsSandboxed(), func(result CheckResult) {
		c.results = append(c.results, result)
		c.isFailing = c.isFailing || result.Failed()
		c.Emit(agent.Notice{Kind: agent.CheckRan, Text: result.Summary()})
		for _, hint := range result.Hints {
			c.Emit(agent.Notice{Kind: agent.Warning, Text: hint})
		}
	})
}

// RunBaseline is RunRound before any work is done. It leaves Results empty.
func (c *Checker) RunBaseline(ctx context.Context) (Failures, error) {
	failures, err := c.RunRound(ctx)
	c.results = nil
	return failures, err
}

// Review is a [Reviewer] that runs one round, and sends the output of failed checks to the model.
func (c *Checker) Review(ctx context.Context, _ string) (agent.ReviewFeedback, error) {
	failures, err := c.RunRound(ctx)
	if failures == nil {
		return agent.ReviewFeedback{}, err
	}
	c.failedRounds++
	if c.failedRounds >= c.MaxRounds {
		return agent.ReviewFeedback{}, agent.Fail(agent.CheckFailed, "the check %s still fails in round %d, the final round; raise the setting maxCheckRounds to allow more rounds", failures.FormatCommands(), c.failedRounds)
	}
	report := failures.FormatReport()
	shouldRestart := c.OnFailedRound(c.failedRounds, report)
	feedback := NewFeedback(c.Mask("The task is incomplete. " + report + "\nFix the cause; do not change the check."))
	feedback.Restart = shouldRestart
	return feedback, nil
}
