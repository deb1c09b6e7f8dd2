// Package batch runs the tasks of a file concurrently in one process. The fleet module shares its
// file format and its task execution.
package batch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
)

// Task is a line of a task file.
type Task struct {
	ID     string   `json:"id"`
	Prompt string   `json:"prompt"`
	Cwd    string   `json:"cwd,omitempty"`
	Checks []string `json:"check,omitempty"`
	Model  string   `json:"model,omitempty"`
	// Repo and Ref select the commit that a fleet worker checks out.
	Repo string `json:"repo,omitempty"`
	Ref  string `json:"ref,omitempty"`
}

// Digest returns a hash of the task that is independent of JSON whitespace and key order.
func (t Task) Digest() string { return computeDigest(t) }

func computeDigest(parts ...any) string {
	encodedParts, _ := json.Marshal(parts) // Marshaling strings and slices cannot fail.
	sum := sha256.Sum256(encodedParts)
	return hex.EncodeToString(sum[:16])
}

// Slug returns the ID in a form that is safe in a path or a git ref. It is not unique.
func (t Task) Slug() string {
	const maxLength = 40
	idParts := strings.FieldsFunc(strings.ToLower(t.ID), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	slug := strings.Join(idParts, "-")
	if slug == "" {
		return "task"
	}
	return strings.TrimSuffix(slug[:min(len(slug), maxLength)], "-")
}

// Run executes the task with options plus its own checks and model, and attaches files. A panic
// fails only this task.
func (t Task) Run(ctx context.Context, options errand.Options, files []string) (result errand.Result) {
	defer func() {
		if panicValue := recover(); panicValue != nil {
			result = errand.Failed(ctx, agent.Fail(agent.Internal, "%v\n%s", panicValue, debug.Stack()))
		}
	}()
	if options.Checks == nil && t.Checks != nil {
		// options.Checks replaces the checks of the settings, but a task's checks must add to
		// them.
		setup, err := errand.Prepare(options)
		if err != nil {
			return errand.Failed(ctx, err)
		}
		options.Checks = setup.Options().Checks
	}
	options.Checks = slices.Concat(options.Checks, t.Checks)
	if t.Model != "" {
		options.Model = t.Model
	}
	worker, err := errand.New(ctx, options)
	if err != nil {
		return errand.Failed(ctx, err)
	}
	defer func() {
		if err := worker.Close(); err != nil && !result.IsError {
			result = result.With(agent.FailureOf(ctx, err))
		}
	}()
	return worker.Run(ctx, errand.Prompt{Text: t.Prompt, Files: files})
}
