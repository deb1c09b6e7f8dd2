package fleet

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/base/sanitize"
	"github.com/errand/errand/internal/frontend/batch"
	"github.com/errand/errand/internal/secret"
	"github.com/errand/errand/internal/tools"
	"github.com/errand/errand/internal/workspace/snapshot"
	"github.com/errand/errand/permission"
)

// billingRetryDelay postpones a task whose account has no credit, on a worker
// that can still run other tasks.
const billingRetryDelay = 30 * time.Minute

// taskRunner executes tasks on a worker. Anyone with access to Temporal can submit a task, so a
// task gets only the permissions that the worker's flags grant.
type taskRunner struct {
	*application
	jobs    int
	repos   []repoLocation
	models  []string
	options errand.Options
	gitEnv  []string
	masker  *secret.Masker
	// hasCommandPolicy is set if a policy or a PreToolUse hook can restrict commands.
	hasCommandPolicy bool

	temporal         client.Client
	stopCtx          context.Context
	stop             context.CancelCauseFunc
	name, scratchDir string
}

// runActivity is the Temporal activity. An error without an outcomeRef causes a retry.
func (r *taskRunner) runActivity(ctx context.Context, task batch.Task) (outcomeRef, error) {
	info := activity.GetInfo(ctx)
	heartbeatCtx, stopHeartbeats := context.WithCancel(ctx)
	defer stopHeartbeats()
	go sendHeartbeats(heartbeatCtx, info.HeartbeatTimeout)
	taskCtx, cancelTask := context.WithCancel(ctx)
	defer cancelTask()
	defer context.AfterFunc(r.stopCtx, cancelTask)()

	o := taskOutcome{Origin: resultOrigin{Worker: r.name, Attempt: int(info.Attempt)}, Result: errand.Failed(ctx, nil)}
	failure := agent.FailureOf(taskCtx, r.runAttempt(taskCtx, task, &o))
	if failure != nil && taskCtx.Err() != nil {
		return outcomeRef{}, cmp.Or(ctx.Err(), errors.New("the worker was stopped"))
	}
	if failure != nil {
		failure.Message = r.masker.MaskText(failure.Message)
	}
	o.Result = o.Result.With(failure)
	o.Failure = failure
	r.printMessage(strings.Join(append([]string{info.WorkflowExecution.ID, o.Result.Subtype}, o.Result.Errors...), ": "))

	storedOutcome, err := storeOutcome(ctx, r.temporal, info.TaskQueue, o)
	if err != nil || failure == nil {
		return storedOutcome, err
	}
	isRetryable := failure.Reason == agent.RateLimited || failure.Reason == agent.NetworkUnreachable
	retryDelay := max(time.Until(failure.RetryAt), 0)
	switch {
	case batch.IsAccessFailure(failure) && r.hasLostAccess(taskCtx, task):
		// Otherwise this worker would drain the queue by failing every task in it.
		r.stop(failure)
		isRetryable = true
	case batch.IsAccessFailure(failure) && taskCtx.Err() != nil: // The access check was canceled.
		isRetryable = true
	case batch.IsBillingFailure(failure):
		isRetryable = true
		retryDelay = billingRetryDelay
	}
	return storedOutcome, temporal.NewApplicationErrorWithOptions(sanitize.Line(failure.Message, 500), taskFailedErrorType, temporal.ApplicationErrorOptions{
		NonRetryable: !isRetryable, NextRetryDelay: retryDelay, Details: []any{storedOutcome},
		Category: temporal.ApplicationErrorCategoryBenign, // Otherwise the SDK logs the error again.
	})
}

// hasLostAccess reports whether the provider denies requests that are unrelated
// to task's content: on the worker's default model if task uses it, and
// otherwise on every model that the worker offers.
func (r *taskRunner) hasLostAccess(ctx context.Context, task batch.Task) bool {
	options := r.options
	options.Dir = r.scratchDir
	modelNames := []string{""}
	if !r.isDefaultModel(task.Model) {
		modelNames = append(modelNames, r.models...)
	}
	return !slices.ContainsFunc(modelNames, func(name string) bool { return !batch.IsModelDenied(ctx, options, name) })
}

// isDefaultModel reports whether model selects the worker's --model.
func (r *taskRunner) isDefaultModel(model string) bool {
	return model == "" || model == r.options.Model
}

func sendHeartbeats(ctx context.Context, timeout time.Duration) {
	ticks := time.Tick(min(max(timeout/5, 100*time.Millisecond), 5*time.Second))
	for {
		select {
		case <-ticks:
			activity.RecordHeartbeat(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// runAttempt executes task in a new clone and stores the result, origin and patch in o.
func (r *taskRunner) runAttempt(ctx context.Context, task batch.Task, o *taskOutcome) error {
	source, err := r.authorizeTask(task)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(r.scratchDir, "task")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	clone := filepath.Join(dir, "repo")
	options := r.options
	if err := os.Mkdir(clone, 0o700); err != nil {
		return err
	}
	o.Origin.Commit, err = checkOutTask(ctx, r.gitEnv, task, source, clone)
	if err != nil {
		return agent.Fail(agent.NetworkUnreachable, "cannot check out %s: %v", task.Repo, err)
	}
	options.Dir, err = resolveTaskDir(clone, task.Cwd)
	if err != nil {
		return err
	}
	if err := authorizeChecks(ctx, task, options); err != nil {
		return err
	}
	options.Patch = filepath.Join(dir, "changes.patch")
	options.Observe = func(event errand.Event) {
		if notice, ok := event.(errand.Notice); ok && notice.Kind == agent.Warning {
			o.Origin.Warnings = append(o.Origin.Warnings, notice.Text)
		}
	}
	o.Result = task.Run(ctx, options, nil)
	o.Patch, err = readPatch(options.Patch)
	if err == nil && len(o.Result.LeftOut) > 0 {
		err = agent.Fail(agent.DuringExecution, "the patch omits %s, and those changes are deleted with the worker's clone", snapshot.FormatNames(o.Result.LeftOut))
	}
	return cmp.Or(o.Result.Err(), err)
}

func (r *taskRunner) authorizeTask(task batch.Task) (repoLocation, error) {
	if err := validateTask(task); err != nil {
		return "", newUsageError("%v", err)
	}
	source, _ := parseRepoLocation(task.Repo)
	switch {
	case !slices.ContainsFunc(r.repos, source.isWithin):
		return "", agent.Fail(agent.AccessDenied, "the worker does not allow the repository %s; start it with --allow-repo", task.Repo)
	case !r.isDefaultModel(task.Model) && !slices.Contains(r.models, task.Model):
		return "", agent.Fail(agent.AccessDenied, "the worker does not allow the model %s; start it with --allow-model", task.Model)
	case r.hasCommandPolicy && len(task.Checks) > 0:
		return "", agent.Fail(agent.AccessDenied, "a task's check would bypass the worker's policy or hooks; start the worker with --check instead")
	}
	return source, nil
}

// authorizeChecks applies the Bash permission rules to task's checks. A run trusts its checks and
// would not evaluate them.
func authorizeChecks(ctx context.Context, task batch.Task, options errand.Options) error {
	hasShell := options.Tools == nil || slices.ContainsFunc(options.Tools, func(name string) bool {
		name, _ = permission.ToolName(name)
		return name == tools.Bash
	})
	for _, check := range task.Checks {
		decision, err := errand.Judge(ctx, "Bash("+check+"\n)", options)
		if err != nil {
			return err
		}
		if decision.Verdict != permission.Allow || !hasShell {
			return agent.Fail(agent.AccessDenied, "the worker does not allow the check `%s`: %s", check, cmp.Or(decision.Reason, "its --tools flag excludes Bash"))
		}
	}
	return nil
}

// resolveTaskDir returns the directory cwd in clone. It rejects symlinks that leave the clone.
func resolveTaskDir(clone, cwd string) (string, error) {
	root, err := os.OpenRoot(clone)
	if err != nil {
		return "", err
	}
	defer root.Close()
	cwd = filepath.Clean(cwd)
	if info, err := root.Stat(cwd); err != nil || !info.IsDir() {
		return "", newUsageError("the cwd %q is not a directory inside the repository", cwd)
	}
	return filepath.Join(clone, cwd), nil
}

func readPatch(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, os.ErrNotExist):
		return nil, nil // The run failed during startup.
	case err != nil:
		return nil, err
	case info.Size() > maxPatchBytes:
		return nil, agent.Fail(agent.DuringExecution, "the patch exceeds the limit of %d MiB; add build output to .gitignore", maxPatchBytes>>20)
	}
	return os.ReadFile(path)
}
