package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"uuid"

	"github.com/errand/errand"
	"github.com/errand/errand/agent"
	"github.com/errand/errand/internal/config/effective"
	"github.com/errand/errand/internal/frontend/output"
	"github.com/errand/errand/internal/git"
)

// Batch is one run of a task file.
type Batch struct {
	// File is the path of the task file, and Jobs the maximum number of concurrent tasks.
	File        string
	Concurrency int
	// Options and Attach apply to every task. The cost and time limits are shared by all tasks.
	Options     errand.Options
	Attachments []string
	// RecordPath overrides the path of the progress record. Fresh reruns the tasks that it lists as
	// succeeded.
	RecordPath string
	Fresh      bool

	Stdout  io.Writer
	Console *output.Console

	limits   agent.Limits
	tempDir  string
	record   *progressRecord
	reporter *progressReporter
	abort    context.CancelCauseFunc
	// modelErrors maps a model name to the error with which every further task on it would fail.
	modelErrors sync.Map
}

// Run executes the tasks that have not yet succeeded, and prints a result for every task. It
// returns nil only if all tasks succeeded.
func (b *Batch) Run(ctx context.Context) (err error) {
	b.Options, err = ResolveOptionPaths(b.Options)
	if err != nil {
		return err
	}
	setup, err := errand.Prepare(b.Options)
	if err != nil {
		return err
	}
	settings := effective.Unseal(setup)
	b.Attachments = newPathBase(b.Options).ExpandAll(b.Attachments)
	jobs, err := b.readJobs()
	if err != nil {
		return err
	}
	if err := b.openRecord(settings.Dirs.State, jobs); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, b.record.close()) }()

	o := &b.Options
	b.limits = settings.Budget.ToBudgetLimits(o.MaxCost, o.MaxTime)
	o.Budget = agent.NewBudget(o.Budget, b.limits)
	o.Backoff = &agent.Backoff{}
	ctx, releaseBudget := o.Budget.Bound(ctx)
	defer releaseBudget()
	ctx, b.abort = context.WithCancelCause(ctx)
	defer b.abort(nil)

	b.reporter = &progressReporter{
		lines: output.NewLines(b.Stdout), console: b.Console, budget: o.Budget, taskCount: len(jobs),
		runningJobs: map[string]string{}, finishedJobs: map[string]bool{}, seenWarnings: map[string]bool{},
	}
	if err := b.cleanUpAbandonedTasks(settings.Dirs.Cache); err != nil {
		return err
	}
	defer b.createTempDir()()
	b.runJobs(ctx, b.skipSucceededJobs(ctx, jobs))
	return b.reporter.printSummary(ctx)
}

func (b *Batch) openRecord(state string, jobs []plannedTask) (err error) {
	if b.RecordPath == "" && state == "" {
		err = errors.New("HOME is not set")
	} else {
		b.record, err = openRecord(cmp.Or(b.RecordPath, getRecordPath(state, b.File, b.Options.Dir, jobs)))
	}
	if _, isFailure := errors.AsType[*agent.Failure](err); err == nil || isFailure {
		return err
	}
	if b.RecordPath != "" {
		return agent.Fail(agent.BadUsage, "--progress: %v", err)
	}
	b.Console.Warn("progress is not saved, so a rerun would repeat every task; set a file with --progress: " + err.Error())
	return nil
}

// skipSucceededJobs prints the recorded results of earlier successes and returns the remaining
// jobs.
func (b *Batch) skipSucceededJobs(ctx context.Context, jobs []plannedTask) (remainingJobs []plannedTask) {
	if b.record == nil || b.Fresh {
		return jobs
	}
	branches := map[string][]string{}
	for _, j := range jobs {
		result := b.record.succeededJobs[j.key]
		if result == nil {
			remainingJobs = append(remainingJobs, j)
			continue
		}
		b.printResult(j, *result, sourceSkipped)
		if result.Branch != "" {
			branches[j.root] = append(branches[j.root], result.Branch)
		}
	}
	for root, recordedBranches := range branches {
		b.warnOfMissingBranches(ctx, root, recordedBranches)
	}
	return remainingJobs
}

// warnOfMissingBranches warns if any of branches no longer exists in root. It cannot rerun their
// tasks, because a merged and deleted branch is indistinguishable from a lost one.
func (b *Batch) warnOfMissingBranches(ctx context.Context, root string, branches []string) {
	host := git.NewHost(b.Options.Env)
	defer host.Close()
	refOutput, err := git.Repo{Root: root, Launcher: host}.Output(ctx, "for-each-ref", "--format=%(refname:lstrip=2)", git.BranchRefPrefix)
	existingBranches := slices.Sorted(strings.FieldsSeq(refOutput))
	missingBranches := slices.DeleteFunc(branches, func(branch string) bool {
		_, found := slices.BinarySearch(existingBranches, branch)
		return found
	})
	if err == nil && len(missingBranches) > 0 {
		b.reporter.printWarning(fmt.Sprintf("%s no longer has the branch of %d of the skipped tasks; unless that work was merged or pushed, run again with --fresh", root, len(missingBranches)))
	}
}

func (b *Batch) runJobs(ctx context.Context, jobs []plannedTask) {
	jobGroups := partitionJobs(jobs)
	if len(jobGroups) < len(jobs) {
		b.reporter.printWarning("outside a git repository tasks have no worktrees, so tasks that share a directory run sequentially")
	}
	queue := make(chan []plannedTask, len(jobGroups))
	for _, group := range jobGroups {
		queue <- group
	}
	close(queue)
	var workers sync.WaitGroup
	for range min(b.Concurrency, len(jobGroups)) {
		workers.Go(func() {
			for group := range queue {
				for _, j := range group {
					b.runJob(ctx, j)
				}
			}
		})
	}
	stopCallback := context.AfterFunc(ctx, func() { b.reporter.reportCancellation(ctx, jobs) })
	defer stopCallback()
	workers.Wait()
}

func (b *Batch) runJob(ctx context.Context, j plannedTask) {
	if err := b.checkPreconditions(ctx, j); err != nil {
		b.printResult(j, errand.Failed(ctx, err), sourceNotStarted)
		return
	}
	options := b.Options
	options.Dir = j.dir
	options.Worktree = j.inGit
	options.Checks = j.checks
	options.SessionID = uuid.New().String()
	recordProgress := func(e recordEntry) {
		e.Job = j.key
		e.Session = options.SessionID
		if err := b.record.appendEntry(e); err != nil {
			b.reporter.handleEvent(j.ID, errand.Notice{Kind: agent.Warning, Text: err.Error()})
			b.abort(err)
		}
	}
	options.Observe = func(event errand.Event) {
		// Record the success before the worktree is removed, which is slow and may be interrupted.
		if done, ok := event.(errand.Done); ok && !done.Result.IsError {
			recordProgress(recordEntry{Step: stepSucceeded, Result: &done.Result})
		}
		b.reporter.handleEvent(j.ID, event)
	}

	if !b.reporter.startTask(j.ID, options.SessionID) {
		return
	}
	recordProgress(recordEntry{Step: stepStarted, Temp: b.tempDir})
	result := j.Run(ctx, options, b.Attachments)
	if failure := result.Failure(); failure != nil {
		recordProgress(recordEntry{Step: stepFailed})
		if b.affectsAllTasks(ctx, failure, options, j.Model) {
			b.modelErrors.Store(j.Model, result.Err())
		}
	}
	recordProgress(recordEntry{Step: stepCleanedUp})
	b.printResult(j, result, sourceExecuted)
}

// affectsAllTasks reports whether every other task on modelName would end with failure too.
func (b *Batch) affectsAllTasks(ctx context.Context, failure *agent.Failure, options errand.Options, modelName string) bool {
	if failure.Reason == agent.RateLimited || failure.Reason == agent.NotAuthenticated || IsBillingFailure(failure) {
		return true
	}
	return IsAccessFailure(failure) && IsModelDenied(ctx, options, modelName)
}

// checkPreconditions returns the error that prevents j from starting, if any.
func (b *Batch) checkPreconditions(ctx context.Context, j plannedTask) error {
	if modelErr, ok := b.modelErrors.Load(j.Model); ok {
		return modelErr.(error)
	}
	if limit := b.limits.ToolCalls; limit > 0 && b.Options.Budget.Spent().ToolCalls >= limit {
		return agent.Fail(agent.OverBudget, "the limit of %d tool calls was reached; raise budget.toolCalls", limit)
	}
	return cmp.Or(ctx.Err(), b.Options.Budget.Exhausted())
}

func (b *Batch) printResult(j plannedTask, result errand.Result, source resultSource) {
	if err := b.reporter.writeResult(j.ID, result, source); err != nil {
		b.abort(agent.Fail(agent.DuringExecution, "cannot write the output: %v", err))
	}
}
